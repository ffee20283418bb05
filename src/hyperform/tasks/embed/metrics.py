"""The metrics of a map. Options name them, so this imports nothing."""

# For each metric, whether higher is better.
MAP_METRICS = {"distortion": False, "neighbours": True}
