"""The points of a run's own items, which `nearest` and `explore` use."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import safetensors.numpy

from hyperform.errors import InputError, check_choice, listing, suggestion
from hyperform.io.table import canonical

FILE = "points.safetensors"
# A run stores the points of so many items at most, and so many edges between them.
_MOST_ITEMS, _MOST_NUMBERS, MOST_EDGES = 100_000, 2**23, 500_000


def are_few_enough(items: int, dimension: int) -> bool:
    """Whether a run stores the points of so many items."""
    return items <= _MOST_ITEMS and items * dimension <= _MOST_NUMBERS


class Points(NamedTuple):
    ids: np.ndarray  # [items] of str. The two sets of a bipartite graph may share some
    coordinates: np.ndarray  # [items, dimension]: Lorentz without the time, or Euclidean
    curvature: float  # minus that of the space, or 0
    edges: np.ndarray = np.empty((2, 0), int)
    names: Sequence[str] = ()
    groups: Sequence[str] = ()  # each item's class or side, if it has such
    hierarchy: Any = None

    def to_bytes(self) -> bytes:
        text = json.dumps({"ids": self.ids.tolist(), "groups": list(self.groups), "curvature": self.curvature})
        arrays = {
            "coordinates": self.coordinates.astype(np.float32, order="C"),
            "edges": self.edges.astype(np.int32, order="C"),
        }
        return safetensors.numpy.save(arrays | {"text": np.frombuffer(text.encode(), np.uint8)})

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        arrays = safetensors.numpy.load(content)
        text = json.loads(arrays["text"].tobytes())
        found = np.array(text["ids"], object), arrays["coordinates"].astype(float), text["curvature"], arrays["edges"]
        return cls(*found, groups=text["groups"])

    def table(self, manifold: str | None) -> pd.DataFrame:
        """As `embed` gives it."""
        points = self.coordinates
        if manifold is not None:
            check_choice("--manifold", manifold, ("lorentz", "poincare", "klein"))
            if not self.curvature:
                raise InputError("--manifold does not apply: these points are Euclidean.")
            time = np.sqrt(1 + self.curvature * np.square(points).sum(1, keepdims=True))
            points = points / {"lorentz": 1, "poincare": 1 + time, "klein": time}[manifold]
        rows = pd.DataFrame(points, columns=[f"x{axis + 1}" for axis in range(points.shape[1])])
        rows.insert(0, "id", self.ids)
        rows.attrs["curvature"] = -self.curvature or 0.0
        return rows

    def find(self, item: str) -> int:
        """The place of the first item with this id, or as in target:7 on that side, or of the only one of this name."""
        if len(found := np.flatnonzero((self.ids == item) | (self.ids == canonical(item)))):
            return int(found[0])
        side, _, key = item.partition(":")
        if self.groups and len(found := np.flatnonzero((self.ids == key) & (np.array(self.groups) == side))):
            return int(found[0])
        wanted = canonical(item).replace("_", " ").casefold()
        named = [
            place for place, name in enumerate(self.names) if canonical(name).replace("_", " ").casefold() == wanted
        ]
        if len(named) > 1:
            raise InputError(
                f"Several terms are named {item!r}. Give one of their ids: {listing(map(repr, self.ids[named]))}."
            )
        if not named:
            raise InputError(
                f"The run has no point for {item!r}.{suggestion(item, [*self.ids[:20_000], *self.names[:20_000]])}"
            )
        return named[0]

    def distances(self, place: int) -> np.ndarray:
        """From one item to all, by radii and directions, which keeps the digits of far points."""
        if not self.curvature:
            return np.linalg.norm(self.coordinates - self.coordinates[place], axis=1)
        points = self.coordinates * self.curvature**0.5
        sinh = np.linalg.norm(points, axis=1)
        directions, radii = points / sinh.clip(1e-300)[:, None], np.arcsinh(sinh)
        across = sinh * sinh[place] * np.square(directions - directions[place]).sum(1) / 4
        return 2 * np.arcsinh(np.sqrt(np.sinh((radii - radii[place]) / 2) ** 2 + across)) / self.curvature**0.5

    def nearest(self, item: str, top: int) -> pd.DataFrame:
        distances = self.distances(place := self.find(item))
        order = np.argsort(distances, kind="stable")
        order = order[order != place][:top]
        rows = pd.DataFrame({"id": self.ids[order], "distance": distances[order]})
        if any(name not in key.replace("_", " ") for key, name in zip(self.ids, self.names, strict=False)):
            rows["name"] = [self.names[other] for other in order]
        if len(set(self.ids)) < len(self.ids):
            rows["side"] = [self.groups[other] for other in order]
        return rows
