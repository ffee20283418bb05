"""The kinds of input, each with its readers."""
