"""The points of a run's items, which `embed`, `nearest` and `explore` use."""

import json
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import safetensors.numpy

from hyperform.data.dataset import Colours
from hyperform.data.kinds.hierarchies.dataset import Hierarchy
from hyperform.errors import InputError, check_choice, listing, suggestion
from hyperform.io.table import canonical

FILE = "points.safetensors"
# A run stores the points of at most so many items and coordinates, and at most so many edges between them.
_MOST_ITEMS, _MOST_COORDINATES, MOST_EDGES = 100_000, 2**23, 500_000
# A misspelt item is compared with at most so many ids, and as many names.
_MOST_COMPARED = 20_000


def are_few_enough(items: int, dimension: int) -> bool:
    """Whether a run stores the points of so many items."""
    return items <= _MOST_ITEMS and items * dimension <= _MOST_COORDINATES


def names_add_to_ids(ids: np.ndarray, names: Sequence[str]) -> bool:
    """Whether any item's name is not part of its id, so that a table should show the names too."""
    return any(name not in key.replace("_", " ") for key, name in zip(ids, names, strict=False))


def _comparable(name: str) -> str:
    return canonical(name).replace("_", " ").casefold()


class Points(NamedTuple):
    """A point for each of some items, with what a user knows the items by."""

    ids: np.ndarray  # [items] of str. The two sides of a bipartite graph may share some
    coordinates: np.ndarray  # [items, dimension]: Lorentz coordinates without the time, or Euclidean ones
    curvature: float  # minus that of the space, so 0 for Euclidean space
    edges: np.ndarray = np.empty((2, 0), int)
    names: Sequence[str] = ()  # each item's name, if the items have names
    groups: Sequence[str] = ()  # each item's class or side, likewise
    hierarchy: Hierarchy | None = None  # if the items are its terms
    colours: Colours | None = None
    classes: Sequence[str] = ()  # the values of `colours` that get a colour, in order, if the run has such classes
    predictions: Sequence[str] = ()  # what the run predicts for each item in the column of `colours`
    is_map: bool = False  # whether the points are to keep the distances along the edges
    is_table: bool = False  # whether the edges are only those to each row's nearest rows

    def to_bytes(self) -> bytes:
        """The content of the run's file. It has the coordinates in float32, and neither names nor a hierarchy."""
        facts = {"ids": self.ids.tolist(), "groups": list(self.groups), "curvature": self.curvature}
        text = json.dumps(facts | ({"colours": self.colours._asdict()} if self.colours else {}))
        arrays: dict[str, np.ndarray] = {
            "coordinates": self.coordinates.astype(np.float32, order="C"),
            "edges": self.edges.astype(np.int32, order="C"),
            "text": np.frombuffer(text.encode(), np.uint8),
        }
        return safetensors.numpy.save(arrays)

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        arrays = safetensors.numpy.load(content)
        text = json.loads(arrays["text"].tobytes())
        ids, coordinates = np.array(text["ids"], object), arrays["coordinates"].astype(float)
        colours = Colours(**text["colours"]) if "colours" in text else None
        return cls(ids, coordinates, text["curvature"], arrays["edges"], groups=text["groups"], colours=colours)

    @property
    def is_bipartite(self) -> bool:
        return set(self.groups) - {""} == {"source", "target"}

    def table(self, manifold: str | None, default: str = "lorentz") -> pd.DataFrame:
        """Each item's `id` and its coordinates `x1`, `x2`, ... in a model of hyperbolic space, or its tangent space."""
        check_choice("--manifold", manifold or default, ("lorentz", "poincare", "klein", "tangent"))
        if manifold and not self.curvature:
            raise InputError("--manifold does not apply: these points are Euclidean.")
        coordinates = self.coordinates
        if self.curvature:
            sinh = np.linalg.norm(coordinates, axis=1, keepdims=True).clip(1e-150) * self.curvature**0.5
            cosh = np.hypot(1, sinh)
            divisors = {"lorentz": 1, "poincare": 1 + cosh, "klein": cosh, "tangent": sinh / np.arcsinh(sinh)}
            coordinates = coordinates / divisors[manifold or default]
        rows = pd.DataFrame(coordinates, columns=[f"x{axis + 1}" for axis in range(coordinates.shape[1])])
        rows.insert(0, "id", self.ids)
        rows.attrs["curvature"] = -self.curvature or 0.0
        rows.attrs["manifold"] = (manifold or default) if self.curvature else "euclidean"
        return rows

    def with_sides(self, table: pd.DataFrame) -> pd.DataFrame:
        """Add a column `side` to these points' `table`, if they are those of a bipartite graph."""
        if self.is_bipartite:
            table.insert(1, "side", [side or None for side in self.groups])
        return table

    def find(self, item: str) -> int:
        """The position of an item that is given by its id, by its side and id as in "target:7", or by its name.

        A term is also found by an alternative id, and by a synonym that is no term's name.
        """
        if self.hierarchy:
            item = self.hierarchy.alternative_ids.get(item, item)
        by_id = np.flatnonzero((self.ids == item) | (self.ids == canonical(item)))
        if len(by_id):
            return int(by_id[0])
        if self.groups:
            side, _, key = item.partition(":")
            on_side = np.flatnonzero((self.ids == key) & (np.array(self.groups) == side))
            if len(on_side):
                return int(on_side[0])
        wanted = _comparable(item)
        by_name = [position for position, name in enumerate(self.names) if _comparable(name) == wanted]
        if self.hierarchy and not by_name:
            terms = enumerate(self.hierarchy.terms)
            by_name = [position for position, term in terms if wanted in map(_comparable, term.synonyms)]
        if len(by_name) > 1:
            ids = listing(map(repr, self.ids[by_name]))
            raise InputError(f"Several terms are named {item!r}. Give one of their ids: {ids}.")
        if not by_name:
            raise self.unknown(item)
        return by_name[0]

    def unknown(self, item: str) -> InputError:
        """The error for an item that has no point, which suggests a similar id or name."""
        known = [*self.ids[:_MOST_COMPARED], *self.names[:_MOST_COMPARED]]
        return InputError(f"The run has no point for {item!r}.{suggestion(item, known)}")

    def distances(self, position: int) -> np.ndarray:
        """The distances from one item to all items.

        Hyperbolic ones come from the radii r and the directions e, which keeps them precise for points that are far
        out: sinh(d / 2)^2 = sinh((r - r') / 2)^2 + sinh(r) sinh(r') |e - e'|^2 / 4 at the curvature -1.
        """
        if not self.curvature:
            return np.linalg.norm(self.coordinates - self.coordinates[position], axis=1)
        scaled = self.coordinates * self.curvature**0.5
        sinh_radii = np.linalg.norm(scaled, axis=1)
        radii = np.arcsinh(sinh_radii)
        directions = scaled / sinh_radii.clip(1e-300)[:, None]
        radial = np.sinh((radii - radii[position]) / 2) ** 2
        angular = sinh_radii * sinh_radii[position] * np.square(directions - directions[position]).sum(1) / 4
        return 2 * np.arcsinh(np.sqrt(radial + angular)) / self.curvature**0.5

    def nearest(self, item: str, top: int, side: str | None = None, among: "Points | None" = None) -> pd.DataFrame:
        """The `id` and `distance` of the `top` nearest other items, with their `name` or `side` where that helps.

        The item is one of these points, and so are its neighbours, unless they are to be found `among` others.
        """
        position = self.find(item)
        if among is None:
            return self._nearest_to(position, top, side)
        ids, coordinates = (
            np.r_[self.ids[[position]], among.ids],
            np.r_[self.coordinates[[position]], among.coordinates],
        )
        return Points(ids, coordinates, self.curvature)._nearest_to(0, top, side)

    def _nearest_to(self, position: int, top: int, side: str | None) -> pd.DataFrame:
        distances = self.distances(position)
        order = np.argsort(distances, kind="stable")
        if side is not None:
            check_choice("--side", side, ("source", "target"))
            if not self.is_bipartite:
                raise InputError("--side is for a run that was trained with --bipartite.")
            order = order[np.array(self.groups)[order] == side]
        nearest = order[order != position][:top]
        rows = pd.DataFrame({"id": self.ids[nearest], "distance": distances[nearest]})
        if names_add_to_ids(self.ids, self.names):
            rows["name"] = [self.names[other] for other in nearest]
        if self.is_bipartite:
            rows["side"] = [self.groups[other] for other in nearest]
        return rows
