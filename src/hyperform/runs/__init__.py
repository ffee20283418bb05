"""Runs: planning one, training it, storing it, and using it afterwards."""
