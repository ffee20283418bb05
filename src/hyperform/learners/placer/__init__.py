"""Placing new terms in a hierarchy: ranking its terms as their parents, from their text."""
