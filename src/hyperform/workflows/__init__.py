"""The jobs that are more than one run: inspect, compare, tune and reproduce."""
