"""What can be said of a problem before training: its graph, its leaks, and the memory that it needs."""
