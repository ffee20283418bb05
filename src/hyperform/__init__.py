"""Learning from the geometry of graphs, molecules, paths and meshes."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hyperform.errors import InputError

if TYPE_CHECKING:
    from hyperform.api import compare, fit, inspect, load, tune

__all__ = ["InputError", "compare", "fit", "inspect", "load", "tune"]


def __getattr__(name: str) -> Any:
    # Lazy, so that `hyperform.nn` loads no readers and `hyperform --help` no torch.
    if name in __all__:
        return getattr(import_module("hyperform.api"), name)
    raise AttributeError(f"module 'hyperform' has no attribute {name!r}")
