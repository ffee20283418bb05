"""The one training loop, its checkpoints, devices and processes, and the loaders that feed it."""
