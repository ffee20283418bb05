"""What can be learned: for each task its splits, its metrics and its table of predictions."""
