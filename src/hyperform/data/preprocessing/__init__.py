"""Turning a data set into tensors, by encodings that are fitted on the training items."""
