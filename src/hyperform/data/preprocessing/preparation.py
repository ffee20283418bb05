"""`Preparation`, which turns a data set into tensors by encodings that were fitted on the training items only."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from hyperform import limits
from hyperform.data.dataset import Graph, Meshes, Molecules, Objects, Paths, Steps, item_features_of
from hyperform.data.features import Encoding, Features
from hyperform.data.identity import signatures
from hyperform.data.kinds.descriptors import descriptors_of
from hyperform.data.outliers import OutlierLimits
from hyperform.data.preprocessing.lifts import Lift
from hyperform.data.preprocessing.motion import Motion
from hyperform.data.preprocessing.settings import FEATURES_KEPT, FeatureSettings
from hyperform.data.structure import degree_profile, edge_keys, simplified
from hyperform.forms import triangles
from hyperform.geometry import Lorentz, hyperboloid, knn_graph
from hyperform.options import JsonObject

# In the search for nearest neighbours, no node lies further than this from the origin of the hyperboloid.
_MAX_RADIUS = 8.0
_VALUES_PER_CHUNK = 2**22


class EncodedGraph(NamedTuple):
    """A graph as the arguments of a network."""

    x: Tensor
    edge_index: Tensor
    edge_weight: Tensor | None
    edge_attr: Tensor | None

    def to(self, device: torch.device) -> "EncodedGraph":
        return EncodedGraph._make(None if tensor is None else tensor.to(device) for tensor in self)


class EncodedObjects(NamedTuple):
    """Many objects as one graph, whose nodes, edges and faces are in the order of their objects."""

    graph: EncodedGraph
    size: int  # the number of objects
    owner: np.ndarray  # [nodes]: the object that each node belongs to
    face: Tensor  # [3, F] triangles
    ring: Tensor | None  # `Molecules.rings`, which take the place of triangles
    graph_attr: Tensor | None  # [objects, graph_dim]: the features of whole objects


@dataclass(frozen=True)
class Preparation:
    """The fitted encodings of a data set's features. Calling it on a data set gives an `EncodedGraph`.

    Attributes:
        nodes: The encoding of the node features.
        degrees: The encoding of the degree profile, if that is added to the node features.
        edges: The encoding of the edge features, if there are any.
        items: The encoding of the user's features of whole objects, if there are any.
        oriented: The dimensions whose simplices have an orientation: 1 for directed edges, and 2 for a mesh's faces.
        neighbours: If not 0, the edges are replaced by those from each node to this many nearest neighbours.
        signatures: The number of pseudo-random features that each node gets from its id.
        lift: The augmentation of paths.
        descriptors: The encoding of RDKit's descriptors of molecules, if those are used.
        outliers: The limits of the coordinates of paths or meshes, if training had outliers.
        motion: What turns GPS tracks into motion, before any other step.
    """

    nodes: Encoding
    degrees: Encoding | None
    edges: Encoding | None
    items: Encoding | None
    oriented: list[int]
    neighbours: int
    signatures: int
    lift: Lift | None = None
    descriptors: Encoding | None = None
    outliers: OutlierLimits | None = None
    motion: Motion | None = None

    @classmethod
    def fit(cls, dataset: Graph, train: np.ndarray, settings: FeatureSettings) -> Self:
        """Fit every encoding on the items `train`, and on the nodes and edges that belong to them."""
        item_features = item_features_of(dataset)
        items = None if item_features is None else Encoding.fit(item_features, train)
        descriptors = None
        if settings.descriptors and isinstance(dataset, Molecules):
            descriptors = Encoding.fit(descriptors_of(dataset), train)

        train_nodes = dataset.nodes_of(train)
        isotropic = settings.rotate or dataset.layout.coordinates == "own"
        motion = Motion.fit(dataset, train_nodes, settings) if isinstance(dataset, Paths) else None
        dataset = _as_motion(dataset, motion)
        outliers = None
        if isinstance(dataset, Paths | Meshes):
            outliers = OutlierLimits.fit(dataset.nodes.numbers[train_nodes], dataset.owner[train_nodes], isotropic)
        dataset = _without_outliers(dataset, outliers)
        lift = Lift.fit(dataset, train_nodes, settings) if isinstance(dataset, Paths) else None
        dataset = _on_globe(dataset, lift)
        nodes = _fit_node_encoding(dataset.nodes, train_nodes, settings, lift, isotropic)

        edges = None
        if dataset.edges is not None:
            train_edges = np.flatnonzero(np.isin(dataset.edge_index, train_nodes).any(0))
            edges = Encoding.fit(dataset.edges, train_edges)
        degrees = None
        if settings.degree_features or not nodes.width:
            profile = _degree_features(_with_knn_edges(dataset, nodes, settings.neighbours))
            degrees = Encoding.fit(profile, train_nodes)

        oriented = [1] if dataset.layout.directed else []
        if isinstance(dataset, Meshes):
            oriented.append(2)
        return cls(
            nodes=nodes,
            degrees=degrees,
            edges=edges if edges and edges.width else None,
            items=items if items and items.width else None,
            oriented=oriented,
            neighbours=settings.neighbours,
            signatures=settings.signatures,
            lift=lift,
            descriptors=descriptors,
            outliers=outliers,
            motion=motion,
        )

    def to_json(self) -> JsonObject:
        encodings = {"nodes": self.nodes, "degrees": self.degrees, "edges": self.edges, "items": self.items}
        stored: JsonObject = {key: encoding.to_json() if encoding else None for key, encoding in encodings.items()}
        stored |= {"oriented": self.oriented, "neighbours": self.neighbours, "signatures": self.signatures}
        optional = {
            "lift": self.lift,
            "descriptors": self.descriptors,
            "outliers": self.outliers,
            "motion": self.motion,
        }
        return stored | {key: part.to_json() for key, part in optional.items() if part}

    @classmethod
    def from_json(cls, stored: JsonObject) -> Self:
        def optional_encoding(values: JsonObject | None) -> Encoding | None:
            return Encoding.from_json(values) if values else None

        return cls(
            nodes=Encoding.from_json(stored["nodes"]),
            degrees=optional_encoding(stored["degrees"]),
            edges=optional_encoding(stored["edges"]),
            items=optional_encoding(stored["items"]),
            oriented=stored["oriented"],
            neighbours=stored["neighbours"],
            signatures=stored["signatures"],
            lift=Lift.from_json(stored["lift"]) if "lift" in stored else None,
            descriptors=optional_encoding(stored.get("descriptors")),
            outliers=OutlierLimits.from_json(stored["outliers"]) if "outliers" in stored else None,
            motion=Motion.from_json(stored["motion"]) if "motion" in stored else None,
        )

    @property
    def in_channels(self) -> int:
        """The number of encoded node features."""
        return self.nodes.width + (self.degrees.width if self.degrees else 0) + self.signatures + self.lifted

    @property
    def lifted(self) -> int:
        """The number of channels that the augmentation of paths adds. They are the last ones."""
        return self.lift.encoding.width if self.lift and self.lift.encoding else 0

    @property
    def edge_dim(self) -> int | None:
        """The number of encoded edge features, or None if there are none."""
        return self.edges.width if self.edges else None

    @property
    def graph_dim(self) -> int:
        """The number of encoded features of a whole object."""
        return sum(encoding.width for encoding in (self.items, self.descriptors) if encoding)

    def of_whole(self, dataset: Objects) -> Tensor | None:
        """`[items, graph_dim]` features of whole objects: the user's, followed by any molecular descriptors."""
        blocks = []
        if self.items and dataset.items is not None:
            blocks.append(self.items(dataset.items).to_dense())
        if self.descriptors and isinstance(dataset, Molecules):
            blocks.append(self.descriptors(descriptors_of(dataset)).to_dense())
        return torch.cat(blocks, 1) if blocks else None

    def unknown(self, dataset: Graph) -> list[str]:
        """Notes on what in new input is unlike training: unknown categories, and unusual time steps."""
        notes: list[str] = []
        parts = (self.nodes, dataset.nodes), (self.edges, dataset.edges), (self.items, item_features_of(dataset))
        for encoding, features in parts:
            if encoding and features is not None:
                notes += encoding.unknown(features)
        if self.lift and isinstance(dataset, Paths | Steps):
            notes += self.lift.notes(dataset.recordings() if isinstance(dataset, Steps) else dataset)
        return notes

    def objects(self, dataset: Objects, lifted: bool) -> EncodedObjects:
        """Encode many objects.

        A mesh always has its faces. If `lifted`, other objects get 2-cells too: a molecule gets its rings, and any
        other graph the triangles of its clique complex.
        """
        graph = self(dataset)
        face = torch.empty(3, 0, dtype=torch.long)
        ring = None
        if isinstance(dataset, Meshes):
            face = torch.from_numpy(dataset.faces)
        elif lifted and isinstance(dataset, Molecules):
            ring = torch.from_numpy(dataset.rings)
        elif lifted:
            face = triangles(graph.edge_index, len(graph.x))
        return EncodedObjects(graph, len(dataset.ids), dataset.owner, face, ring, self.of_whole(dataset))

    def __call__(self, dataset: Graph) -> EncodedGraph:
        """Encode a whole data set."""
        dataset = _on_globe(_without_outliers(_as_motion(dataset, self.motion), self.outliers), self.lift)
        dataset = _with_knn_edges(dataset, self.nodes, self.neighbours)
        x = reduce(_append_columns, self._added_features(dataset), self.nodes(dataset.nodes))
        edge_index, edge_attr, edge_weight = simplified(
            torch.from_numpy(dataset.edge_index), len(x), dataset.layout.directed, *self._edge_values(dataset)
        )
        return EncodedGraph(x, edge_index, edge_weight, edge_attr)

    def in_parts(
        self, dataset: Graph
    ) -> tuple[Callable[[np.ndarray], Tensor], tuple[np.ndarray, Tensor | None, Tensor | None]]:
        """Encode a large graph for neighbour sampling.

        Returns:
            A function from node indices to their encoded features, and the result of `structure.edge_keys`. Dense
            features are encoded in advance if there are at most `FEATURES_KEPT` values, and otherwise on each call.
        """
        dataset = _with_knn_edges(dataset, self.nodes, self.neighbours)
        added = self._added_features(dataset)

        def encode(nodes: np.ndarray) -> Tensor:
            return reduce(_append_columns, (block[nodes] for block in added), self.nodes(dataset.nodes.take(nodes)))

        count = len(dataset.nodes)
        edges = edge_keys(dataset.edge_index, count, dataset.layout.directed, *self._edge_values(dataset))
        if count * self.in_channels > FEATURES_KEPT or encode(np.arange(min(count, 128))).is_sparse:
            return encode, edges
        x = torch.empty(count, self.in_channels)
        for chunk in np.array_split(np.arange(count), 1 + x.numel() // _VALUES_PER_CHUNK):
            x[chunk] = encode(chunk).to_dense()
        return lambda nodes: x.index_select(0, torch.from_numpy(nodes)), edges

    def _added_features(self, dataset: Graph) -> list[Tensor]:
        """The node features that follow the user's: the degree profile, the signatures, and a path's augmentation."""
        blocks = []
        if self.degrees:
            blocks.append(self.degrees(_degree_features(dataset)))
        if self.signatures:
            blocks.append(torch.from_numpy(signatures(dataset.node_ids, self.signatures)))
        if self.lift and self.lift.encoding and isinstance(dataset, Paths):
            blocks.append(self.lift.encoding(self.lift.added_coordinates(dataset)).to_dense())
        return blocks

    def _edge_values(self, dataset: Graph) -> tuple[Tensor | None, Tensor | None]:
        """The encoded features and the weights of the edges as they were given, before duplicates are merged."""
        attr = self.edges(dataset.edges).to_dense() if self.edges and dataset.edges is not None else None
        weight = None if dataset.edge_weight is None else torch.tensor(dataset.edge_weight, dtype=torch.float32)
        return attr, weight


def _fit_node_encoding(
    features: Features, rows: np.ndarray, settings: FeatureSettings, lift: Lift | None, isotropic: bool
) -> Encoding:
    encoding = Encoding.fit(features, rows, settings.bins)
    if lift:
        encoding = lift.with_isotropic_globe(encoding, features, rows)
    if isotropic:
        encoding = encoding.isotropic(features, rows)
    if settings.normalise:
        encoding = replace(encoding, total=settings.total) if settings.total else encoding.normalised(features, rows)
    return encoding


def _append_columns(x: Tensor, columns: Tensor) -> Tensor:
    """Append dense columns to a dense or sparse matrix, which keeps its layout."""
    return torch.cat([x, columns.to_sparse()], 1).coalesce() if x.is_sparse else torch.cat([x, columns], 1)


def _as_motion(dataset: Graph, motion: Motion | None) -> Graph:
    return motion(dataset) if motion and isinstance(dataset, Paths) else dataset


def _on_globe(dataset: Graph, lift: Lift | None) -> Graph:
    return lift.on_globe(dataset) if lift and isinstance(dataset, Paths) else dataset


def _without_outliers(dataset: Graph, outliers: OutlierLimits | None) -> Graph:
    if outliers is None:
        return dataset
    values = dataset.nodes.numbers
    values = outliers.in_paths(values, dataset.owner) if isinstance(dataset, Paths) else outliers.compressed(values)
    return replace(dataset, nodes=replace(dataset.nodes, numbers=values))


def _with_knn_edges(dataset: Graph, encoding: Encoding, neighbours: int) -> Graph:
    """Replace the edges by those from each node to its nearest `neighbours` in the same graph, unless that is 0.

    Distances are hyperbolic. A node's encoded features, scaled to a length of about 1, are its tangent vector.
    """
    if not neighbours:
        return dataset
    if isinstance(dataset, Objects):
        owner = torch.from_numpy(dataset.owner)
    else:
        owner = torch.zeros(len(dataset.nodes), dtype=torch.long)
    limits.check(dataset.name, int(owner.bincount().max()), "nodes without --edges", limits.SEARCHED)
    x = encoding(dataset.nodes).to_dense().double() / max(1, encoding.width) ** 0.5
    points = Lorentz().expmap0(hyperboloid.bound(x, _MAX_RADIUS))
    return replace(dataset, edge_index=knn_graph(points, neighbours, owner).numpy())


def _degree_features(dataset: Graph) -> Features:
    """The `degree_profile` of each node, after duplicate edges are merged."""
    count = len(dataset.nodes)
    edge_index, _, _ = simplified(torch.from_numpy(dataset.edge_index), count, dataset.layout.directed, None, None)
    return Features.from_matrix(degree_profile(edge_index, count).numpy())
