"""From a data set to tensors, by encodings that were learned from the training items alone."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from hyperform import limits
from hyperform.data.dataset import Dataset
from hyperform.data.features import Encoding, Features
from hyperform.data.identity import signatures
from hyperform.data.kinds.descriptors import described
from hyperform.data.outliers import OutlierLimits
from hyperform.data.preprocessing.lifts import Lift
from hyperform.data.preprocessing.settings import FEATURES_KEPT, FeatureSettings
from hyperform.data.structure import degree_profile, edge_keys, simplified
from hyperform.forms import triangles
from hyperform.geometry import Lorentz, hyperboloid, knn_graph

_FARTHEST = 8.0


class EncodedGraph(NamedTuple):
    """The arguments of a network."""

    x: Tensor
    edge_index: Tensor
    edge_weight: Tensor | None
    edge_attr: Tensor | None

    def to(self, device: torch.device) -> "EncodedGraph":
        return EncodedGraph(*(None if tensor is None else tensor.to(device) for tensor in self))  # type: ignore[arg-type]


class EncodedObjects(NamedTuple):
    """Many objects as one graph, whose nodes, edges and faces are in the order of their objects."""

    graph: EncodedGraph
    size: int
    owner: np.ndarray
    face: Tensor
    ring: Tensor | None
    graph_attr: Tensor | None


@dataclass(frozen=True)
class Preparation:
    """The fitted encodings of a data set's features. Called on a data set, it gives the `EncodedGraph`."""

    nodes: Encoding
    degrees: Encoding | None  # where the degree profile is among the features
    edges: Encoding | None
    items: Encoding | None
    oriented: list[int]  # the dimensions whose simplices come with an orientation
    neighbours: int  # the nearest nodes that stand in for edges
    signatures: int
    lift: Lift | None = None  # of paths
    descriptors: Encoding | None = None  # of molecules
    outliers: OutlierLimits | None = None  # of the coordinates of paths or meshes, if training had any outliers

    @classmethod
    def fit(cls, dataset: Dataset, train: np.ndarray, settings: FeatureSettings) -> Self:
        layout, items = dataset.layout, None if dataset.items is None else Encoding.fit(dataset.items, train)
        whole = Encoding.fit(_described(dataset), train) if settings.descriptors else None
        train = dataset.nodes_of(train)
        isotropic, outliers = settings.rotate or layout.coordinates == "own", None
        if layout.kind in ("paths", "meshes"):
            assert dataset.owner is not None
            outliers = OutlierLimits.fit(dataset.nodes.numbers[train], dataset.owner[train], isotropic)
        dataset = _without_outliers(dataset, outliers)
        lift = Lift.fit(dataset, train, settings)
        dataset = lift.placed(dataset) if lift else dataset
        nodes, edges = Encoding.fit(dataset.nodes, train, settings.bins), None
        nodes = lift.scaled(nodes, dataset.nodes, train) if lift else nodes
        if isotropic:
            nodes = nodes.isotropic(dataset.nodes, train)
        if settings.normalise:
            nodes = replace(nodes, total=settings.total) if settings.total else nodes.normalised(dataset.nodes, train)
        if dataset.edges is not None:
            edges = Encoding.fit(dataset.edges, np.flatnonzero(np.isin(dataset.edge_index, train).any(0)))
        profile, neighbours = None, settings.neighbours
        if settings.degree_features or not nodes.width:
            profile = Encoding.fit(_profile(_joined(dataset, nodes, neighbours)), train)
        edges, items = (part if part and part.width else None for part in (edges, items))
        faces = [] if dataset.faces is None else [2]
        oriented = [1] * layout.directed + faces
        return cls(nodes, profile, edges, items, oriented, neighbours, settings.signatures, lift, whole, outliers)

    def to_json(self) -> dict[str, Any]:
        encodings = {"nodes": self.nodes, "degrees": self.degrees, "edges": self.edges, "items": self.items}
        rest: dict[str, Any] = {"oriented": self.oriented, "neighbours": self.neighbours, "signatures": self.signatures}
        optional = ("lift", self.lift), ("descriptors", self.descriptors), ("outliers", self.outliers)
        rest |= {key: part.to_json() for key, part in optional if part}
        return {key: encoding and encoding.to_json() for key, encoding in encodings.items()} | rest

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        optional = (stored[key] for key in ("degrees", "edges", "items"))
        degrees, edges, items = (part and Encoding.from_json(part) for part in optional)
        rest = stored["oriented"], stored["neighbours"], stored["signatures"]
        lift = Lift.from_json(stored["lift"]) if "lift" in stored else None
        whole = Encoding.from_json(stored["descriptors"]) if "descriptors" in stored else None
        outliers = OutlierLimits.from_json(stored["outliers"]) if "outliers" in stored else None
        return cls(Encoding.from_json(stored["nodes"]), degrees, edges, items, *rest, lift, whole, outliers)

    @property
    def in_channels(self) -> int:
        return self.nodes.width + (self.degrees.width if self.degrees else 0) + self.signatures + self.lifted

    @property
    def lifted(self) -> int:
        """How many of the last channels a lift has added."""
        return self.lift.encoding.width if self.lift and self.lift.encoding else 0

    @property
    def edge_dim(self) -> int | None:
        return self.edges.width if self.edges else None

    @property
    def graph_dim(self) -> int:
        return sum(encoding.width for encoding in (self.items, self.descriptors) if encoding)

    def of_whole(self, dataset: Dataset) -> Tensor | None:
        """`[items, graph_dim]`: the user's features of each whole object, and then any descriptors."""
        parts = [self.items(dataset.items).to_dense()] if self.items and dataset.items is not None else []
        parts += [self.descriptors(_described(dataset)).to_dense()] if self.descriptors else []
        return torch.cat(parts, 1) if parts else None

    def unknown(self, dataset: Dataset) -> list[str]:
        """Notes on the categories of a data set that the model has not learned, and on its times."""
        pairs = (self.nodes, dataset.nodes), (self.edges, dataset.edges), (self.items, dataset.items)
        notes = [note for known, found in pairs if known and found is not None for note in known.unknown(found)]
        return notes + list(self.lift.notes(dataset) if self.lift else ())

    def objects(self, dataset: Dataset, lifted: bool) -> EncodedObjects:
        """Encode many objects. If `lifted`, those without faces get their rings, or else their cliques of three."""
        assert dataset.owner is not None
        face = torch.empty(3, 0, dtype=torch.long) if dataset.faces is None else torch.from_numpy(dataset.faces)
        graph, ring = self(dataset), torch.from_numpy(dataset.rings) if lifted and dataset.rings is not None else None
        if lifted and ring is None and dataset.faces is None:
            face = triangles(graph.edge_index, len(graph.x))
        return EncodedObjects(graph, len(dataset.ids), dataset.owner, face, ring, self.of_whole(dataset))

    def __call__(self, dataset: Dataset) -> EncodedGraph:
        dataset = _without_outliers(dataset, self.outliers)
        dataset = _joined(self.lift.placed(dataset) if self.lift else dataset, self.nodes, self.neighbours)
        x = reduce(_beside, self._further(dataset), self.nodes(dataset.nodes))
        edge_index, edge_attr, edge_weight = simplified(torch.from_numpy(dataset.edge_index), *self._edges(dataset))
        return EncodedGraph(x, edge_index, edge_weight, edge_attr)

    def in_parts(self, dataset: Dataset) -> tuple[Callable[[np.ndarray], Tensor], tuple[Any, ...]]:
        """The graph for sampling: a function from some nodes to their features, and the `edge_keys`."""
        dataset = _joined(dataset, self.nodes, self.neighbours)
        further = self._further(dataset)

        def features(nodes: np.ndarray) -> Tensor:
            return reduce(_beside, (part[nodes] for part in further), self.nodes(dataset.nodes.take(nodes)))

        edges, count = edge_keys(dataset.edge_index, *self._edges(dataset)), len(dataset.nodes)
        if count * self.in_channels > FEATURES_KEPT or features(np.arange(min(count, 128))).is_sparse:
            return features, edges
        x = torch.empty(count, self.in_channels)
        for part in np.array_split(np.arange(count), 1 + x.numel() // 2**22):
            x[part] = features(part).to_dense()
        return lambda nodes: x.index_select(0, torch.from_numpy(nodes)), edges

    def _further(self, dataset: Dataset) -> list[Tensor]:
        """The features that are added to the user's: the degree profile, the random signatures, and a path's lifts."""
        profile = [self.degrees(_profile(dataset))] if self.degrees else []
        drawn = [torch.from_numpy(signatures(dataset.node_ids, self.signatures))] if self.signatures else []
        lifted = [self.lift.encoding(self.lift.further(dataset)).to_dense()] if self.lift and self.lift.encoding else []
        return profile + drawn + lifted

    def _edges(self, dataset: Dataset) -> tuple[int, bool, Tensor | None, Tensor | None]:
        attr = self.edges(dataset.edges).to_dense() if self.edges and dataset.edges is not None else None
        weight = None if dataset.edge_weight is None else torch.tensor(dataset.edge_weight, dtype=torch.float32)
        return len(dataset.nodes), dataset.layout.directed, attr, weight


def _described(dataset: Any) -> Features:
    return dataset.cached("descriptors", lambda: described(dataset.structures))


def _beside(x: Tensor, more: Tensor) -> Tensor:
    return torch.cat([x, more.to_sparse()], 1).coalesce() if x.is_sparse else torch.cat([x, more], 1)


def _without_outliers(dataset: Dataset, outliers: OutlierLimits | None) -> Dataset:
    if outliers is None:
        return dataset
    assert dataset.owner is not None
    values = dataset.nodes.numbers
    values = outliers.in_paths(values, dataset.owner) if dataset.layout.kind == "paths" else outliers.compressed(values)
    return replace(dataset, nodes=replace(dataset.nodes, numbers=values))


def _joined(dataset: Dataset, encoding: Encoding, neighbours: int) -> Dataset:
    """Join each node to its nearest in its graph, with its features as a tangent vector of about length 1."""
    if not neighbours:
        return dataset
    owner = torch.zeros(len(dataset.nodes)).long() if dataset.owner is None else torch.from_numpy(dataset.owner)
    limits.check(dataset.name, int(owner.bincount().max()), "nodes without --edges", limits.SEARCHED)
    x = encoding(dataset.nodes).to_dense().double() / max(1, encoding.width) ** 0.5
    points = Lorentz().expmap0(hyperboloid.bound(x, _FARTHEST))
    return replace(dataset, edge_index=knn_graph(points, neighbours, owner).numpy())


def _profile(dataset: Dataset) -> Features:
    nodes = len(dataset.nodes)
    edge_index = simplified(torch.from_numpy(dataset.edge_index), nodes, dataset.layout.directed, None, None)[0]
    return Features.from_matrix(degree_profile(edge_index, nodes).numpy())
