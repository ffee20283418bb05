"""A hierarchy in the Poincare disk, after Lamping, Rao and Pirolli (1995).

The trained points are no picture: they put a term's children far from it, and have more dimensions.
"""

from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from hyperform.data.kinds.hierarchies.tree import Tree
from hyperform.report import projection
from hyperform.report.canvas import COLOURS, GREY, panels, plain

# The least distance to a parent, and about how far a leaf and any other term stand from their neighbours.
_SHORTEST, _ROOM = 0.7, (0.15, 0.45)
# Past this distance from the centre, a picture shows nothing.
_SEEN, _MOST_DRAWN = 7.0, 4000


def layout(tree: Tree) -> tuple[np.ndarray, np.ndarray]:
    """Each term's angle and distance from its parent, which looks along the angle 0. Roots hang from the centre."""
    count, weights = len(tree.parent), tree.sizes**0.5
    totals, used = np.bincount(tree.parent % (count + 1), weights, count + 1).tolist(), [0.0] * (count + 1)
    angles, lengths, fans = np.zeros(count), np.zeros(count), [np.pi] * (count + 1)
    for term in tree.order[int((tree.parent < 0).sum() == 1) :].tolist():
        parent = tree.parent[term]
        half = fans[parent] * weights[term] / totals[parent]
        angles[term], used[parent] = used[parent] + half - fans[parent], used[parent] + 2 * half
        lengths[term] = max(_SHORTEST, np.arcsinh(_ROOM[int(tree.sizes[term] > 1)] / half))
        # Seen from farther out, the same wedge is wider.
        fans[term] = min(0.6 * np.pi, 2 * np.arctan(np.exp(lengths[term]) * np.tan(min(half, 3) / 2)))
    return angles, lengths


def colours(tree: Tree) -> np.ndarray:
    """`[terms]`: a number for each branch, the largest first, and -1 for the stems."""
    heads = tree.branches()
    distinct, places = np.unique(heads, return_inverse=True)
    return np.where(heads < 0, -1, np.argsort(-tree.sizes[distinct] * (distinct >= 0), kind="stable").argsort()[places])


def positions(tree: Tree) -> np.ndarray:
    """`[terms]` complex points of the disk, or NaN for those that are out of sight."""
    angles, lengths = layout(tree)
    a, b, turns = np.full(len(angles) + 1, np.nan, complex), np.zeros(len(angles) + 1, complex), np.exp(0.5j * angles)
    a[-1] = 1
    # Each term's frame is the map z -> (a z + b) / (conj(b) z + conj(a)).
    for term in tree.order:
        if abs(a[parent := tree.parent[term]]) < np.cosh(_SEEN / 2):
            c, d = turns[term] * np.cosh(lengths[term] / 2), turns[term] * np.sinh(lengths[term] / 2)
            a[term], b[term] = a[parent] * c + b[parent] * d.conjugate(), a[parent] * d + b[parent] * c.conjugate()
    with np.errstate(invalid="ignore"):
        return (b / a.conjugate())[:-1]


def plot_hierarchy(hierarchy: Any) -> Figure:
    """The terms about the root, with names where there is room."""
    tree, points = hierarchy.tree, positions(hierarchy.tree)
    room = np.nan_to_num(1 - np.abs(points) ** 2)
    shown = np.argsort(-room * np.log1p(tree.sizes), kind="stable")[: min(_MOST_DRAWN, (room > 1e-4).sum())]
    flat, shades = (
        np.c_[points.real, points.imag],
        [GREY if n < 0 else COLOURS[n % len(COLOURS)] for n in colours(tree)[shown]],
    )
    figure, (axes,) = panels(1, 8.5, 8, aspect=1, xlim=(-1.12, 1.12), ylim=(-1.03, 1.03))
    axes.set_axis_off()
    axes.add_patch(Circle((0, 0), 1, facecolor="#f7fafc", edgecolor="#4a5568", zorder=0))
    ends = np.stack([flat[shown], flat[np.where(tree.parent[shown] < 0, shown, tree.parent[shown])]], 1)
    axes.add_collection(
        LineCollection(list(projection.geodesics(ends)), colors=shades, linewidths=0.7, alpha=0.7, rasterized=True)
    )
    axes.scatter(*flat[shown].T, 1 + 45 * room[shown], shades, linewidths=0, zorder=2, rasterized=True)
    taken = np.empty((0, 3))
    for term in shown[:600]:
        name = plain(hierarchy.terms[term].name or hierarchy.ids[term])
        (x, y), half = flat[term], 0.0088 * len(name) + 0.01
        if (
            abs(x) + half < 1.12
            and not ((abs(taken[:, 0] - x) < taken[:, 2] + half) & (abs(taken[:, 1] - y) < 0.045)).any()
        ):
            behind = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0.6}
            axes.text(x, y + 0.012, name, fontsize=7.5, ha="center", va="bottom", bbox=behind)
            taken = np.vstack([taken, [x, y, half]])
    return figure
