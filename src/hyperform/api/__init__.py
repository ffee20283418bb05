"""What the command line does, as functions."""

from hyperform.api.loading import load
from hyperform.api.run import Run
from hyperform.api.studies import compare, fit, inspect, tune

__all__ = ["Run", "compare", "fit", "inspect", "load", "tune"]
