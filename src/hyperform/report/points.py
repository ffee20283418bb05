"""Pictures of points: the embedding, and the kernel points."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from hyperform.errors import check_choice
from hyperform.nn import HKConv
from hyperform.report import projection
from hyperform.report.canvas import BLUE, COLOURS, GREY, NothingToDraw, Run, panels, plain
from hyperform.report.tree import plot_hierarchy
from hyperform.runs.commands.supervised import supervised_part

_FEWEST_FOR_NEIGHBOURS = 8


def plot_embedding(run: Run, view: str = "disk") -> Figure:
    """Up to 600 items as the first split's model places them, coloured by their first target; or a hierarchy.

    Args:
        run: From `fit` or `load`.
        view: "disk" is the two main directions, in the Poincare disk with geodesic edges, or for a Euclidean model
            in the plane. "tsne" and "umap" keep neighbours together; UMAP's layout is in the Poincare disk.
    """
    check_choice("view", view, ("disk", "tsne", "umap"))
    if (hierarchy := getattr(run.results.learners[0], "hierarchy", None)) is not None and view == "disk":
        return plot_hierarchy(hierarchy)
    if not (sample := run.results.sample):
        raise NothingToDraw("This run has stored no embedding: its model has none, or it is unfinished.")
    points, hyperbolic = np.array(sample["points"], float), sample["hyperbolic"]
    flat = projection.in_disk(points) if hyperbolic else projection.flattened(points)
    figure, (axes,) = panels(1, *((7.6, 6) if view == "disk" else (5.6, 4.2)), aspect=1)
    axes.set_axis_off()
    if view == "disk":
        ends = flat[np.array(sample["edges"], int).reshape(-1, 2)]
        lines = list(projection.geodesics(ends) if hyperbolic else ends)
        axes.add_collection(LineCollection(lines, colors=GREY, linewidths=0.4, alpha=0.5, zorder=1))
    else:
        apart = projection.distances(points, hyperbolic)
        if len(points) < _FEWEST_FOR_NEIGHBOURS or not np.ptp(points, axis=0).any():
            raise NothingToDraw("There are too few different points for this view.")
        flat = projection.tsne(apart) if view == "tsne" else projection.hyperbolic_umap(apart, flat)
    if view == "umap" or (view == "disk" and hyperbolic):
        _disk(axes, np.linalg.norm(flat, axis=1).max())
    _scatter(
        figure,
        axes,
        flat,
        sample["labels"],
        supervised_part(run.results.learners[0]).targets,
        16 if view == "disk" else 9,
    )
    return figure


def _disk(axes: Any, farthest: float) -> None:
    """The rim, and circles at whole distances from the centre. Points that huddle there are shown enlarged."""
    reach = 1.02 if farthest > 0.4 else 1.3 * farthest + 1e-6
    axes.add_patch(Circle((0, 0), 1, facecolor="#f7fafc", edgecolor="#4a5568", zorder=0))
    for radius in (1, 2, 3) if reach > 1 else (float(f"{2 * np.arctanh(farthest + 1e-6):.1g}"),):
        if (size := np.tanh(radius / 2)) < reach:
            axes.add_patch(Circle((0, 0), size, fill=False, edgecolor=GREY, linestyle=":", linewidth=0.6, zorder=0))
            axes.text(0, -size, f"{radius:g}", color="#718096", fontsize=7, ha="center", va="bottom")
    if reach < 1:
        axes.text(0.02, 0.98, "The centre of the disk, enlarged", transform=axes.transAxes, va="top", fontsize=8)
    axes.set(xlim=(-reach, reach), ylim=(-reach, reach))


def _scatter(figure: Figure, axes: Any, flat: np.ndarray, given: list[Any] | None, targets: Any, size: int) -> None:
    style = {"s": size, "linewidths": 0.3, "edgecolors": "white", "zorder": 2}
    if given is None:
        axes.scatter(*flat.T, color=BLUE, **style)
        return
    labels, title = pd.Series(given, dtype=object), plain(targets.names[0])
    if targets.classes:
        common = labels.value_counts().index[: len(COLOURS)]
        names, shown = [name for name in targets.classes[0] if name in common], np.zeros(len(labels), bool)
        for name, colour in zip(names, COLOURS, strict=False):
            axes.scatter(*flat[own := (labels == name).to_numpy()].T, color=colour, label=plain(name), **style)
            shown |= own
    else:
        shown = labels.notna().to_numpy()
        figure.colorbar(axes.scatter(*flat[shown].T, c=labels[shown].astype(float), **style), label=title, shrink=0.6)
    if not shown.all():
        axes.scatter(*flat[~shown].T, color=GREY, label="other or none", **style | {"zorder": 1.5})
    if targets.classes:
        figure.legend(loc="outside right center", title=title, frameon=False, fontsize=8, markerscale=1.6)


def plot_kernel_points(run: Run) -> Figure:
    """The first network's kernel points in the Poincare disk, along their two main directions."""
    network = next(network for part in run.results.learners[0].walk() for network in part.networks)
    layers = [module.kernel_points for module in network.modules() if isinstance(module, HKConv)]
    if not layers:
        raise NothingToDraw(f"{run.results.metrics['model']} has no kernel points.")
    alike = all(points.equal(layers[0]) for points in layers)
    figure, places = panels(1 if alike else len(layers), 3.2, 3.3, aspect=1)
    for number, (axes, points) in enumerate(zip(places, layers, strict=False), 1):
        flat = projection.in_disk(points.detach().cpu().double().numpy(), centred=False)
        _disk(axes, 1.0)
        axes.plot(*np.stack([0 * flat, flat]).transpose(2, 0, 1), color=GREY, linewidth=0.8, zorder=1)
        axes.scatter(*flat.T, 45, BLUE, zorder=2)
        axes.set_title(f"{len(points)} in {points.size(1)} dimensions" + f", layer {number}" * (not alike), fontsize=10)
        axes.set_axis_off()
    return figure
