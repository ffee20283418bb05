"""The functions and the class that users call: `fit`, `load` and `Run`."""

from hyperform.api.run import Run, load
from hyperform.api.train import fit

__all__ = ["Run", "fit", "load"]
