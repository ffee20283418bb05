"""Translating sentences, and probing a translator's encoder for syntax."""
