"""Learning from the geometry of graphs, hierarchies, molecules, paths and meshes."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hyperform.errors import InputError

if TYPE_CHECKING:
    from hyperform.api import compare, fit, inspect, load, tune
    from hyperform.experiments import reproduce

__all__ = ["InputError", "compare", "fit", "inspect", "load", "reproduce", "tune"]


def __getattr__(name: str) -> Any:
    # Lazy, so that `hyperform.nn` loads no readers and `hyperform --help` no torch.
    if name in __all__:
        return getattr(import_module("hyperform.experiments" if name == "reproduce" else "hyperform.api"), name)
    raise AttributeError(f"module 'hyperform' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*__all__, *(name for name in globals() if name.startswith("__"))})
