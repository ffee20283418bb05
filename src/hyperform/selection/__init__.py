"""Choosing among models, with `compare`, and among a model's settings, with `tune`."""
