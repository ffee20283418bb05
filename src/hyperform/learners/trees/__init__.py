"""forest and boost: a random forest and boosted trees, which are stored as plain arrays."""
