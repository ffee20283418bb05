"""Predicting which pairs of nodes have a link."""
