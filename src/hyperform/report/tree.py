"""A hierarchy drawn in the Poincare disk, after Lamping, Rao and Pirolli (1995).

The layout comes from the links. It is for points that keep ancestors, which would make a poor picture, as they put a
term's children far from it.
"""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from hyperform.data.kinds.hierarchies.dataset import Hierarchy
from hyperform.data.kinds.hierarchies.tree import Tree
from hyperform.report import projection
from hyperform.report.canvas import COLOURS, GREY, panels, plain

# Hyperbolic distances: the least from a term to its parent, and the room to each side of a leaf and of any other term.
_SHORTEST_LINK, _LEAF_ROOM, _INNER_ROOM = 0.7, 0.15, 0.45
# A term's children take up at most this angle to each side.
_WIDEST_WEDGE = 0.6 * np.pi
# Beyond this distance from the centre, nothing can be seen in a picture.
_VISIBLE_RADIUS = 7.0
_MOST_DRAWN, _MOST_LABELLED = 4000, 600
# In the units of the disk: half of the picture's width and of a character's, and the height of a label.
_HALF_WIDTH, _HALF_CHARACTER, _LINE_HEIGHT = 1.12, 0.0088, 0.045


def layout(tree: Tree) -> tuple[np.ndarray, np.ndarray]:
    """Each term's angle and hyperbolic distance from its parent, where the angle 0 points away from the grandparent.

    Each term has a wedge, which its children share in proportion to the square roots of their subtrees' sizes. A
    single root lies at the centre. Several roots are placed as the children of the centre.
    """
    count, weights = len(tree.parent), tree.sizes**0.5
    # These three have one more entry, for the centre, which the parent -1 selects.
    children_weights = np.bincount(tree.parent % (count + 1), weights, count + 1).tolist()
    half_wedges, used_angles = [np.pi] * (count + 1), [0.0] * (count + 1)
    angles, lengths = np.zeros(count), np.zeros(count)
    has_single_root = (tree.parent < 0).sum() == 1
    for term in tree.order[1 if has_single_root else 0 :].tolist():
        parent = tree.parent[term]
        half_share = half_wedges[parent] * weights[term] / children_weights[parent]
        angles[term] = used_angles[parent] + half_share - half_wedges[parent]
        used_angles[parent] += 2 * half_share
        room = _INNER_ROOM if tree.sizes[term] > 1 else _LEAF_ROOM
        lengths[term] = max(_SHORTEST_LINK, np.arcsinh(room / half_share))
        # Seen from the term, which is farther out, its share of the parent's wedge is wider.
        half_wedges[term] = min(_WIDEST_WEDGE, 2 * np.arctan(np.exp(lengths[term]) * np.tan(min(half_share, 3) / 2)))
    return angles, lengths


def colours(tree: Tree) -> np.ndarray:
    """The number of each term's branch, from 0 for the largest. The terms above the branches get -1."""
    heads = tree.branches()
    distinct_heads, branch_of_term = np.unique(heads, return_inverse=True)
    sizes = np.where(distinct_heads < 0, 0, tree.sizes[distinct_heads])
    ranks = np.argsort(-sizes, kind="stable").argsort()
    return np.where(heads < 0, -1, ranks[branch_of_term])


def positions(tree: Tree) -> np.ndarray:
    """Each term's point in the disk as a complex number, or NaN if it is too far out to be seen.

    A term's frame is the Moebius map z -> (a z + b) / (conj(b) z + conj(a)), which takes 0 to the term. It is the
    parent's frame composed with a rotation and a translation, whose own coefficients are c and d.
    """
    angles, lengths = layout(tree)
    rotations = np.exp(0.5j * angles)
    # The last entry is the frame of the centre, which the parent -1 selects.
    a, b = np.full(len(angles) + 1, np.nan, complex), np.zeros(len(angles) + 1, complex)
    a[-1] = 1
    for term in tree.order:
        parent = tree.parent[term]
        if abs(a[parent]) < np.cosh(_VISIBLE_RADIUS / 2):
            c, d = rotations[term] * np.cosh(lengths[term] / 2), rotations[term] * np.sinh(lengths[term] / 2)
            a[term] = a[parent] * c + b[parent] * d.conjugate()
            b[term] = a[parent] * d + b[parent] * c.conjugate()
    with np.errstate(invalid="ignore"):
        return (b / a.conjugate())[:-1]


def plot_hierarchy(hierarchy: Hierarchy) -> Figure:
    """Draw the terms around the root, with their names where there is room."""
    tree, in_disk = hierarchy.tree, positions(hierarchy.tree)
    points = np.c_[in_disk.real, in_disk.imag]
    # The disk shrinks lengths by this factor. Terms that appear large and have many descendants come first.
    scales = np.nan_to_num(1 - np.abs(in_disk) ** 2)
    drawn = np.argsort(-scales * np.log1p(tree.sizes), kind="stable")[: min(_MOST_DRAWN, (scales > 1e-4).sum())]
    shades = [GREY if branch < 0 else COLOURS[branch % len(COLOURS)] for branch in colours(tree)[drawn]]

    figure, (axes,) = panels(1, 8.5, 8, aspect=1, xlim=(-_HALF_WIDTH, _HALF_WIDTH), ylim=(-1.03, 1.03))
    axes.set_axis_off()
    axes.add_patch(Circle((0, 0), 1, facecolor="#f7fafc", edgecolor="#4a5568", zorder=0))
    parents = np.where(tree.parent[drawn] < 0, drawn, tree.parent[drawn])
    links = projection.geodesics(np.stack([points[drawn], points[parents]], 1))
    axes.add_collection(LineCollection(list(links), colors=shades, linewidths=0.7, alpha=0.7, rasterized=True))
    x, y = points[drawn].T
    axes.scatter(x, y, s=1 + 45 * scales[drawn], color=shades, linewidths=0, zorder=2, rasterized=True)
    labelled = drawn[:_MOST_LABELLED]
    add_labels(axes, points[labelled], [plain(hierarchy.terms[term].name or hierarchy.ids[term]) for term in labelled])
    return figure


def add_labels(axes: Axes, points: np.ndarray, labels: list[str]) -> None:
    """Write each label above its point, unless it would leave the picture or overlap an earlier label."""
    background = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0.6}
    written: list[tuple[float, float, float]] = []
    for (x, y), label in zip(points, labels, strict=True):
        half_width = _HALF_CHARACTER * len(label) + 0.01
        overlaps = any(
            abs(other_x - x) < other_half_width + half_width and abs(other_y - y) < _LINE_HEIGHT
            for other_x, other_y, other_half_width in written
        )
        if abs(x) + half_width < _HALF_WIDTH and not overlaps:
            axes.text(x, y + 0.012, label, fontsize=7.5, ha="center", va="bottom", bbox=background)
            written.append((x, y, half_width))
