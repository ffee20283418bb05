"""Plots of points: the embedding of a run's items, and the kernel points of its convolutions."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from hyperform.errors import check_choice
from hyperform.nn import HKConvBase
from hyperform.report import projection
from hyperform.report.canvas import (
    BLUE,
    GREY,
    NothingToDraw,
    Run,
    class_colours,
    distinct_labels,
    panels,
    plain,
)
from hyperform.report.maps import plot_map
from hyperform.report.tree import plot_hierarchy
from hyperform.runs.commands.registry import find_commands
from hyperform.runs.commands.supervised import shown_classes, supervised_part
from hyperform.runs.results import Results

_MIN_POINTS_FOR_TSNE_OR_UMAP = 8


def plot_embedding(run: Run, view: str = "disk") -> Figure:
    """Plot the embedding of up to 600 items under the first split's model, coloured by their first target.

    For a hierarchy or a map, the view "disk" shows all its points instead.

    Args:
        run: From `fit` or `load`.
        view: "disk" shows the first two principal components, in the Poincare disk with geodesic edges, or for a
            Euclidean model in the plane. "tsne" and "umap" keep neighbours together. UMAP's layout is in the disk.
    """
    check_choice("view", view, ("disk", "tsne", "umap"))
    own_points = find_commands(run.results.task.name).own_points(run.results)
    if own_points is not None:
        if view != "disk":
            raise NothingToDraw('A hierarchy or a map has only the view "disk".')
        return (
            plot_hierarchy(own_points.hierarchy)
            if own_points.hierarchy and not own_points.is_map
            else plot_map(own_points)
        )
    sample = run.results.sample
    if not sample:
        raise NothingToDraw("This run has stored no embedding: its model has none, or it is unfinished.")
    points = np.array(sample["points"], float)
    hyperbolic = sample["hyperbolic"]
    layout = _lay_out(points, hyperbolic, view)

    width, height, marker_size = (7.6, 6, 16) if view == "disk" else (5.6, 4.2, 9)
    figure, (axes,) = panels(1, width, height, aspect=1)
    axes.set_axis_off()
    if view == "disk":
        ends = layout[np.array(sample["edges"], int).reshape(-1, 2)]
        lines = projection.geodesics(ends) if hyperbolic else ends
        axes.add_collection(LineCollection(list(lines), colors=GREY, linewidths=0.4, alpha=0.5, zorder=1))
    if view == "umap" or (view == "disk" and hyperbolic):
        _draw_disk(axes, np.linalg.norm(layout, axis=1).max())
    if sample["labels"] is None:
        _draw_points(axes, layout, marker_size, color=BLUE)
    else:
        labels = pd.Series(sample["labels"], dtype=object)
        _draw_labelled_points(figure, axes, layout, marker_size, labels, run.results)
    return figure


def _lay_out(points: np.ndarray, hyperbolic: bool, view: str) -> np.ndarray:
    """Return the `[N, 2]` positions at which a view draws the points."""
    components = projection.in_disk(points) if hyperbolic else projection.flattened(points)
    if view == "disk":
        return components
    if len(points) < _MIN_POINTS_FOR_TSNE_OR_UMAP or not np.ptp(points, axis=0).any():
        raise NothingToDraw("There are too few different points for this view.")
    distances = projection.distances(points, hyperbolic)
    return projection.tsne(distances) if view == "tsne" else projection.hyperbolic_umap(distances, components)


def _draw_disk(axes: Axes, max_norm: float) -> None:
    """Draw the rim of the Poincare disk, and dotted circles that are labelled with their distance from the centre.

    `max_norm` is the Euclidean norm of the farthest point. If it is small, only the centre of the disk is shown.
    """
    axes.add_patch(Circle((0, 0), 1, facecolor="#f7fafc", edgecolor="#4a5568", zorder=0))
    is_zoomed = max_norm <= 0.4
    if is_zoomed:
        limit = 1.3 * max_norm + 1e-6
        # One circle, at the distance of the farthest point, rounded to one significant digit.
        distances = [float(f"{2 * np.arctanh(max_norm + 1e-6):.1g}")]
    else:
        limit = 1.02
        distances = [1, 2, 3]
    for distance in distances:
        radius = np.tanh(distance / 2)
        if radius < limit:
            axes.add_patch(Circle((0, 0), radius, fill=False, edgecolor=GREY, linestyle=":", linewidth=0.6, zorder=0))
            axes.text(0, -radius, f"{distance:g}", color="#718096", fontsize=7, ha="center", va="bottom")
    if is_zoomed:
        axes.text(0.02, 0.98, "The centre of the disk, enlarged", transform=axes.transAxes, va="top", fontsize=8)
    axes.set(xlim=(-limit, limit), ylim=(-limit, limit))


def _draw_points(
    axes: Axes,
    layout: np.ndarray,
    size: int,
    *,
    color: str | None = None,
    values: pd.Series | None = None,
    label: str | None = None,
    zorder: float = 2,
) -> PathCollection:
    """Draw points either in one `color`, or coloured by their `values`."""
    x, y = layout.T
    return axes.scatter(
        x, y, s=size, c=values, color=color, label=label, linewidths=0.3, edgecolors="white", zorder=zorder
    )


def _draw_labelled_points(
    figure: Figure, axes: Axes, layout: np.ndarray, size: int, labels: pd.Series, results: Results
) -> None:
    """Colour the points by their class or by their regression target. Rare classes and missing labels are grey."""
    targets = supervised_part(results.learners[0]).targets
    title = plain(targets.names[0])
    if targets.classes:
        colours = class_colours(shown_classes(results))
        is_coloured = np.zeros(len(labels), bool)
        for (name, colour), label in zip(colours.items(), distinct_labels(list(colours)), strict=True):
            in_class = (labels == name).to_numpy()
            _draw_points(axes, layout[in_class], size, color=colour, label=label)
            is_coloured |= in_class
    else:
        is_coloured = labels.notna().to_numpy()
        markers = _draw_points(axes, layout[is_coloured], size, values=labels[is_coloured].astype(float))
        figure.colorbar(markers, label=title, shrink=0.6)
    if not is_coloured.all():
        _draw_points(axes, layout[~is_coloured], size, color=GREY, label="other or none", zorder=1.5)
    if targets.classes:
        figure.legend(loc="outside right center", title=title, frameon=False, fontsize=8, markerscale=1.6)


def plot_kernel_points(run: Run) -> Figure:
    """Plot the first two principal components of the first network's kernel points, in the Poincare disk.

    There is a panel for each layer, unless all layers have the same kernel points.
    """
    networks = [network for part in run.results.learners[0].walk() for network in part.networks]
    layers = ([module for module in network.modules() if isinstance(module, HKConvBase)] for network in networks)
    points_by_layer = [layer.kernel_points for layer in next(filter(None, layers), [])]
    if not points_by_layer:
        raise NothingToDraw(f"{run.results.metrics['model']} has no kernel points.")
    are_shared = all(points.equal(points_by_layer[0]) for points in points_by_layer)
    figure, all_axes = panels(1 if are_shared else len(points_by_layer), 3.2, 3.3, aspect=1)
    for layer, (axes, points) in enumerate(zip(all_axes, points_by_layer, strict=False), 1):
        x, y = projection.in_disk(points.detach().cpu().double().numpy(), centred=False).T
        _draw_disk(axes, 1.0)
        # A line from the origin to each point.
        origin = np.zeros_like(x)
        axes.plot(np.stack([origin, x]), np.stack([origin, y]), color=GREY, linewidth=0.8, zorder=1)
        axes.scatter(x, y, s=45, c=BLUE, zorder=2)
        title = f"{len(points)} in {points.size(1)} dimensions"
        axes.set_title(title if are_shared else f"{title}, layer {layer}", fontsize=10)
        axes.set_axis_off()
    return figure
