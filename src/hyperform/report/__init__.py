"""Plots of a run. Each function takes a run, and returns a Matplotlib figure that displays itself in a notebook."""

from hyperform.report.points import plot_embedding, plot_kernel_points
from hyperform.report.scores import plot_curves, plot_errors
from hyperform.report.simplices import plot_contributions, plot_forms
from hyperform.report.timeline import plot_timeline

__all__ = [
    "plot_contributions",
    "plot_curves",
    "plot_embedding",
    "plot_errors",
    "plot_forms",
    "plot_kernel_points",
    "plot_timeline",
]
