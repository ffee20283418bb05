"""explore.html: an interactive view of a run's items in the Poincare disk, in one file that works offline.

The page's script, explorer.js, gets the items as a tree in which each has an angle and a distance from its parent.
The points of an ordinary embedding all have the centre of the disk as their parent.
"""

import base64
import hashlib
import json

import jinja2
import numpy as np
import pandas as pd
from matplotlib.colors import to_hex

from hyperform.data.kinds.hierarchies.dataset import Hierarchy
from hyperform.errors import printable
from hyperform.options import JsonObject
from hyperform.report import projection, tree
from hyperform.report.canvas import COLOURS
from hyperform.runs.points import Points

# An embedding is scaled so that 90% of its points lie within this hyperbolic distance of the centre.
_RADIUS = 2.5


def page(points: Points, title: str) -> str:
    """Render the HTML of the page."""
    loader = jinja2.PackageLoader(__package__, ".")
    environment = jinja2.Environment(loader=loader, autoescape=True)
    script, _, _ = loader.get_source(environment, "explorer.js")
    # The page's content security policy allows only the script with this hash.
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()

    content = _embedding_content(points) if points.hierarchy is None else _hierarchy_content(points.hierarchy)
    content |= {"ids": points.ids.tolist(), "links": points.edges.tolist(), "palette": list(map(to_hex, COLOURS))}
    # With "<" escaped, a user's text cannot close the element that holds the JSON.
    data = json.dumps(content, separators=(",", ":")).replace("<", r"\u003c")
    return environment.get_template("explorer.html").render(
        title=printable(title),
        count=len(points.ids),
        tree=points.hierarchy is not None,
        data=data,
        script=script,
        digest=script_hash,
    )


def _hierarchy_content(hierarchy: Hierarchy) -> JsonObject:
    """Return the texts of the terms, and their layout as a tree."""
    structure = hierarchy.tree
    angles, lengths = tree.layout(structure)
    return {
        "names": [term.name for term in hierarchy.terms],
        "notes": [term.definition for term in hierarchy.terms],
        "synonyms": ["; ".join(term.synonyms) for term in hierarchy.terms],
        **_layout_content(structure.parent, angles, lengths, structure.sizes, tree.colours(structure)),
    }


def _embedding_content(points: Points) -> JsonObject:
    """Return the layout of the points' first two principal components, with a colour for each class."""
    count = len(points.ids)
    if points.curvature:
        x, y = projection.in_disk(points.coordinates * points.curvature**0.5).T
        lengths = 2 * np.arctanh(np.hypot(x, y).clip(max=1 - 1e-9))
    else:
        x, y = projection.flattened(points.coordinates).T
        lengths = np.hypot(x, y)
    lengths = (lengths * _RADIUS / (np.quantile(lengths, 0.9) or 1)).clip(max=4 * _RADIUS)

    groups = pd.Series(points.groups or [""] * count, dtype=object)
    groups_by_size = groups[groups != ""].value_counts().index
    colours = groups_by_size.get_indexer(groups) if len(groups_by_size) else np.zeros(count, int)
    degrees = np.bincount(points.edges.ravel(), minlength=count)
    return {
        **_layout_content(np.full(count, -1), np.arctan2(y, x), lengths, 1 + degrees, colours),
        "notes": groups.tolist(),
        "legend": groups_by_size[: len(COLOURS)].tolist(),
    }


def _layout_content(
    parents: np.ndarray, angles: np.ndarray, lengths: np.ndarray, sizes: np.ndarray, colours: np.ndarray
) -> JsonObject:
    """Convert a layout to JSON. Each argument has an entry for each item.

    Args:
        parents: The index of its parent, or -1 for the centre.
        angles: Its direction from its parent.
        lengths: Its hyperbolic distance from its parent.
        sizes: Its importance, which decides which items get labels.
        colours: Its index in the palette, or -1 for grey.
    """
    columns = {"parents": parents, "angles": angles, "lengths": lengths, "sizes": sizes, "colours": colours}
    return {name: column.round(7).tolist() for name, column in columns.items()}
