"""What the command line does, as functions."""

from hyperform.api.commands import compare, fit, inspect, tune
from hyperform.api.run import Run, load

__all__ = ["Run", "compare", "fit", "inspect", "load", "tune"]
