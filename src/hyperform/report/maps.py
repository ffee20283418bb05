"""A learned map as it is drawn: its points in the plane, their colours, and the report's picture of it."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.collections import LineCollection
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle

from hyperform.data.targets import sorted_names
from hyperform.learners.maps.training import HyperbolicTraining, MapProblem
from hyperform.report import projection, tree
from hyperform.report.canvas import BLUE, COLOURS, GREY, distinct_labels, panels, plain
from hyperform.runs.points import Points
from hyperform.tasks.embed.distances import ShortestPaths

# A hierarchy's map of more dimensions is brought into the plane in this many epochs.
_FLATTENING_EPOCHS = 4
# A picture shows 90% of the points within this hyperbolic distance of its centre, since farther ones lie on the rim.
_DRAWN_RADIUS = 3.0
_MOST_POINTS, _MOST_EDGES, _MOST_LABELLED = 20_000, 4000, 300
# A column of more numbers than the palette has colours is divided into this many ranges.
_RANGES = 7


class Colouring(NamedTuple):
    """The colour of each item, and what each colour stands for."""

    indices: np.ndarray  # [items], into the palette. An item that is grey has -1
    palette: list[str]
    legend: list[str] = []
    title: str = ""


def colouring(points: Points) -> Colouring:
    """Colour by the user's column, or else by a hierarchy's branches, or by the items' classes or sides."""
    palette = list(map(to_hex, COLOURS))
    if points.hierarchy and not points.colours:
        branches = tree.colours(points.hierarchy.tree)
        return Colouring(np.where(branches < 0, -1, branches % len(palette)), palette)
    title, cells = points.colours or ("Side" if points.is_bipartite else "", points.groups)
    if points.predictions and not any(cells):
        title, cells = f"Predicted {title}", points.predictions
    values = pd.Series(cells, dtype=object).replace("", None)
    if values.isna().all():
        return Colouring(np.zeros(len(points.ids), int), [BLUE])
    numbers = pd.to_numeric(values, errors="coerce")
    if (
        points.colours
        and not points.classes
        and np.isfinite(numbers).sum() == values.count()
        and numbers.nunique() > len(palette)
    ):
        indices, limits = pd.qcut(numbers, _RANGES, labels=False, retbins=True, duplicates="drop")
        legend = [f"{low:.4g} to {high:.4g}" for low, high in pairwise(limits)]
        palette = [to_hex(colour) for colour in colormaps["viridis"](np.linspace(0, 0.9, len(legend)))]
        return Colouring(indices.fillna(-1).to_numpy(int), palette, legend, title)
    shown = list(points.classes) or sorted_names(values.value_counts().index[: len(palette)].tolist())
    return Colouring(pd.Index(shown, dtype=object).get_indexer(values), palette, shown, title)


def in_plane(points: Points) -> np.ndarray:
    """`[items, 2]`: Lorentz coordinates without the time at the curvature -1, or for flat points Euclidean ones.

    A map of two dimensions is drawn as it is, and most others by their two principal directions. A hierarchy's
    branches would then lie across each other, so its map is trained a little further from there, in the plane.
    """
    if points.is_map and points.coordinates.shape[1] == 2:
        return points.coordinates
    if not points.curvature:
        return projection.flattened(points.coordinates)
    in_disk = projection.in_disk(points.coordinates * points.curvature**0.5)
    if points.hierarchy:
        problem = MapProblem(ShortestPaths.of(points.hierarchy), seed=0, keeps_neighbours=False)
        return HyperbolicTraining(problem, in_disk, _FLATTENING_EPOCHS).run()
    return 2 * in_disk / (1 - np.square(in_disk).sum(1, keepdims=True)).clip(1e-9)


def plot_map(points: Points) -> Figure:
    """Draw the points with their edges: hyperbolic ones in the Poincare disk, and flat ones in the plane."""
    positions = in_plane(points)
    figure, (axes,) = panels(1, 9, 7.6, aspect=1)
    axes.set_axis_off()
    if points.curvature:
        norms = np.linalg.norm(positions, axis=1, keepdims=True).clip(1e-300)
        radii = np.arcsinh(norms)
        positions = positions / norms * np.tanh(radii / max(1, np.quantile(radii, 0.9) / _DRAWN_RADIUS) / 2)
        axes.add_patch(Circle((0, 0), 1, facecolor="#f7fafc", edgecolor="#4a5568", zorder=0))
        axes.set(xlim=(-1.12, 1.12), ylim=(-1.03, 1.03))

    random = np.random.default_rng(0)
    # A table has no edges of its own, and those to each row's nearest rows would hide the points.
    ends = positions[random.permutation(points.edges.T)[: 0 if points.is_table else _MOST_EDGES]]
    axes.add_collection(LineCollection(list(ends), colors=GREY, linewidths=0.4, alpha=0.6, zorder=1, rasterized=True))
    colours, drawn = colouring(points), random.permutation(len(positions))[:_MOST_POINTS]
    shades = np.array([*colours.palette, GREY])[colours.indices[drawn]]
    size = np.clip(12_000 / len(drawn), 2, 24)
    x, y = positions[drawn].T
    axes.scatter(x, y, s=size, color=shades, linewidths=0, zorder=2, rasterized=True)

    if points.hierarchy and points.curvature:
        largest = np.argsort(-points.hierarchy.tree.sizes, kind="stable")[:_MOST_LABELLED]
        tree.add_labels(axes, positions[largest], [plain(points.names[term] or points.ids[term]) for term in largest])
    if colours.legend:
        entries = dict(zip(colours.palette, colours.legend, strict=False))
        entries |= {GREY: "other or none"} if (colours.indices < 0).any() else {}
        markers = [Line2D([], [], color=colour, marker="o", linestyle="") for colour in entries]
        labels = distinct_labels(list(entries.values()))
        figure.legend(
            markers, labels, loc="outside right center", title=plain(colours.title), frameon=False, fontsize=8
        )
    return figure
