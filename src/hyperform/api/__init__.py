"""What the command line does, as functions. Each imports only what it needs, and only when it is asked for."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hyperform.api.commands import compare, fit, tune
    from hyperform.api.inspection import inspect
    from hyperform.api.run import Run, load

__all__ = ["Run", "compare", "fit", "inspect", "load", "tune"]

_MODULES = {"inspect": "inspection", "Run": "run", "load": "run"}


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(import_module(f"{__name__}.{_MODULES.get(name, 'commands')}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
