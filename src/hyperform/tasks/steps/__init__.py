"""A label for every point of a recording."""
