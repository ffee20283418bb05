"""A run's pictures. Each function takes a run, and returns a Matplotlib figure that shows itself in a notebook."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hyperform.report.points import plot_embedding, plot_kernel_points
    from hyperform.report.scores import plot_curves, plot_errors
    from hyperform.report.simplices import plot_contributions, plot_forms

__all__ = ["plot_contributions", "plot_curves", "plot_embedding", "plot_errors", "plot_forms", "plot_kernel_points"]


def __getattr__(name: str) -> Any:
    # Lazy, so that training without a folder loads no Matplotlib.
    if name in __all__:
        modules = (import_module(f"{__name__}.{module}") for module in ("points", "scores", "simplices"))
        return next(getattr(module, name) for module in modules if hasattr(module, name))
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
