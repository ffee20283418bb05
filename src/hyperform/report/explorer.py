"""explore.html: one file, whose one script fetches nothing."""

import base64
import hashlib
import json
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from matplotlib.colors import to_hex

from hyperform.errors import printable
from hyperform.report import projection, tree
from hyperform.report.canvas import COLOURS
from hyperform.runs.points import Points

# Flat points are scaled so that nine in ten lie within this distance of the centre.
_SPREAD = 2.5


def page(points: Points, title: str) -> str:
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    script = environment.loader.get_source(environment, "explorer.js")[0]  # type: ignore[union-attr]
    content = _of_points(points) if points.hierarchy is None else _of_hierarchy(points.hierarchy)
    content |= {"ids": points.ids.tolist(), "links": points.edges.tolist(), "palette": list(map(to_hex, COLOURS))}
    # Without a "<", no text can end the element that holds it.
    data = json.dumps(content, separators=(",", ":")).replace("<", r"\u003c")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    facts = {"title": printable(title), "count": len(points.ids), "tree": points.hierarchy is not None}
    return environment.get_template("explorer.html").render(facts, data=data, script=script, digest=digest)


def _of_hierarchy(hierarchy: Any) -> dict[str, Any]:
    terms, structure = hierarchy.terms, hierarchy.tree
    texts = {"names": [term.name for term in terms], "notes": [term.definition for term in terms]}
    texts |= {"synonyms": ["; ".join(term.synonyms) for term in terms]}
    return texts | _placed(structure.parent, *tree.layout(structure), structure.sizes, tree.colours(structure))


def _of_points(points: Points) -> dict[str, Any]:
    """The two main directions, with all points hanging from the centre."""
    count = len(points.ids)
    if points.curvature:
        flat = projection.in_disk(points.coordinates * points.curvature**0.5)
        lengths = 2 * np.arctanh(np.hypot(*flat.T).clip(max=1 - 1e-9))
    else:
        flat = projection.flattened(points.coordinates)
        lengths = np.hypot(*flat.T)
    lengths = (lengths * _SPREAD / (np.quantile(lengths, 0.9) or 1)).clip(max=4 * _SPREAD)
    groups = pd.Series(points.groups or [""] * count, dtype=object)
    known = groups[groups != ""].value_counts().index
    colours = known.get_indexer(groups) if len(known) else np.zeros(count, int)
    sizes = 1 + np.bincount(points.edges.ravel(), minlength=count)
    placed = _placed(np.full(count, -1), np.arctan2(flat[:, 1], flat[:, 0]), lengths, sizes, colours)
    return placed | {"notes": groups.tolist(), "legend": known[: len(COLOURS)].tolist()}


def _placed(*columns: np.ndarray) -> dict[str, Any]:
    names = "parents", "angles", "lengths", "sizes", "colours"
    return {name: column.round(7).tolist() for name, column in zip(names, columns, strict=True)}
