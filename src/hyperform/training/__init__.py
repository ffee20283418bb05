"""Tasks, the one training loop, metrics and the run folder. Nothing here is public."""
