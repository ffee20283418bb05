"""Translation as a task of the training loop, and probes of its encoder."""
