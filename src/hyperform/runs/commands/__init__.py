"""What can be done with a run of each task, and which files it keeps for that."""
