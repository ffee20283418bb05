"""explore.html: an interactive view of a run's items in the Poincare disk, in one file that works offline.

The page's script gets the items as a tree in which each has an angle and a distance from its parent.
A map's tree follows its edges. The points of any other embedding all have the centre of the disk as their parent.
"""

import base64
import hashlib
import json
from typing import NamedTuple

import jinja2
import numpy as np

from hyperform.errors import printable
from hyperform.options import JsonObject
from hyperform.report import maps, tree
from hyperform.runs.points import Points

# An embedding is scaled so that 90% of its points lie within this hyperbolic distance of the centre.
_RADIUS = 2.5
_SCRIPTS = ("explorer_disk.js", "explorer_search.js", "explorer_controls.js")


class _Layout(NamedTuple):
    """Where the items are. Each array has an entry for each item."""

    parents: np.ndarray  # the index of its parent, or -1 for the centre
    angles: np.ndarray  # its direction from its parent
    lengths: np.ndarray  # its hyperbolic distance from its parent
    sizes: np.ndarray  # its importance, which decides which items get labels


def page(points: Points, title: str) -> str:
    """Render the HTML of the page."""
    loader = jinja2.PackageLoader(__package__, ".")
    environment = jinja2.Environment(loader=loader, autoescape=True)
    script = "\n".join(loader.get_source(environment, name)[0] for name in _SCRIPTS)
    # The page's content security policy allows only the script with this hash.
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()

    colours = maps.colouring(points)
    content = {name: column.round(7).tolist() for name, column in _layout(points)._asdict().items()}
    content |= _texts(points) | {"ids": points.ids.tolist(), "links": points.edges.tolist()}
    content |= {"colours": colours.indices.tolist(), "palette": colours.palette, "legend": colours.legend}
    # With "<" escaped, a user's text cannot close the element that holds the JSON.
    data = json.dumps(content, separators=(",", ":")).replace("<", r"\u003c")
    return environment.get_template("explorer.html").render(
        title=printable(title),
        count=len(points.ids),
        tree=points.hierarchy is not None,
        is_map=points.is_map,
        dimension=points.coordinates.shape[1],
        legend_title=printable(colours.title),
        data=data,
        script=script,
        digest=script_hash,
    )


def _texts(points: Points) -> JsonObject:
    """What the page says of each item beside its id."""
    column, cells = points.colours or ("Side", points.groups)
    facts = {column: cells, f"Predicted {column}": points.predictions}
    texts: JsonObject = {"facts": [[name, list(values)] for name, values in facts.items() if values]}
    if points.hierarchy is None:
        return texts
    terms = points.hierarchy.terms
    return texts | {
        "names": [term.name for term in terms],
        "notes": [term.definition for term in terms],
        "synonyms": ["; ".join(term.synonyms) for term in terms],
    }


def _layout(points: Points) -> _Layout:
    if points.hierarchy and not points.is_map:
        structure = points.hierarchy.tree
        return _Layout(structure.parent, *tree.layout(structure), structure.sizes)
    x, y = maps.in_plane(points).T
    norms = np.hypot(x, y)
    radii = np.arcsinh(norms) if points.curvature else norms
    if not (points.is_map and points.curvature):
        radii = (radii * _RADIUS / (np.quantile(radii, 0.9) or 1)).clip(max=4 * _RADIUS)
    angles = np.arctan2(y, x)
    if points.hierarchy:
        parents, sizes = points.hierarchy.tree.parent, points.hierarchy.tree.sizes
    else:
        sizes = 1 + np.bincount(points.edges.ravel(), minlength=len(radii))
        if not points.is_map or points.is_table:
            return _Layout(np.full(len(radii), -1), angles, radii, sizes)
        parents = _outward_tree(points.edges, radii)
    return _Layout(parents, *_steps_from_parents(np.tanh(radii / 2) * np.exp(1j * angles), parents), sizes)


def _outward_tree(edges: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Each node's neighbour that is nearest to the centre, or -1 if none is nearer than the node itself."""
    nodes, neighbours = np.hstack([edges, edges[::-1]])
    inward = np.flatnonzero(radii[neighbours] < radii[nodes])
    inward = inward[np.argsort(radii[neighbours[inward]])]
    children, first = np.unique(nodes[inward], return_index=True)
    parents = np.full(len(radii), -1)
    parents[children] = neighbours[inward[first]]
    return parents


def _steps_from_parents(in_disk: np.ndarray, parents: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The angles and lengths of a `_Layout` with these complex points.

    An item's frame is the translation to its point, after a rotation by its heading. The page computes the frame as its
    parent's, turned by the angle and moved forwards by the length.
    """
    origins = np.append(in_disk, 0)[parents]
    denominators = 1 - origins.conjugate() * in_disk
    steps = (in_disk - origins) / denominators
    # Two translations in turn are one translation after a rotation.
    headings = np.append(np.angle(steps) + 2 * np.angle(denominators), 0)
    return np.angle(steps) - headings[parents], 2 * np.arctanh(np.abs(steps).clip(max=1 - 1e-15))
