"""Learning from the geometry of graphs, hierarchies, molecules, paths and meshes."""

from importlib import import_module
from typing import TYPE_CHECKING

from hyperform.errors import InputError

if TYPE_CHECKING:
    from hyperform.api import fit, load
    from hyperform.workflows.compare import compare
    from hyperform.workflows.inspect import inspect
    from hyperform.workflows.reproduce import reproduce
    from hyperform.workflows.tune import tune

__all__ = ["InputError", "compare", "fit", "inspect", "load", "reproduce", "tune"]


def __getattr__(name: str) -> object:
    # Lazy, so that `hyperform.nn` loads no readers and `hyperform --help` no torch.
    if name in __all__:
        return getattr(
            import_module("hyperform.api" if name in ("fit", "load") else f"hyperform.workflows.{name}"), name
        )
    raise AttributeError(f"module 'hyperform' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*__all__, *(name for name in globals() if name.startswith("__"))})
