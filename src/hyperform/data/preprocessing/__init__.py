"""From a data set to tensors, by encodings that are learned from the training items."""
