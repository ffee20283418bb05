"""The types of data set that the readers return."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from typing import NamedTuple, TypeVar, cast

import numpy as np

from hyperform.data.features import Features
from hyperform.data.layout import Layout
from hyperform.data.targets import Targets
from hyperform.io.table import Table
from hyperform.options import OptionValues

T = TypeVar("T")


class Split(NamedTuple):
    """The indices of the training, validation and test items."""

    train: np.ndarray
    val: np.ndarray
    test: np.ndarray


class Pairs(NamedTuple):
    """Items that are pairs of nodes."""

    ends: np.ndarray  # [2, items]: node indices, with -1 for an unknown node
    names: np.ndarray  # [2, items] of str: the ids of those nodes, as given
    node_ids: np.ndarray  # [nodes] of str: the ids of all nodes of the graph
    carried: bool = False  # whether the graph that scores the test pairs includes the validation links


@dataclass
class Dataset:
    """Some items, with any targets and splits that came with them. The subclasses say what an item is."""

    name: str
    layout: Layout
    ids: np.ndarray  # [items] of str
    _: KW_ONLY
    targets: Table | None = None  # a column for each target, and a row for each item
    target_encoding: Targets | None = None  # the classes or scales, if several learners must share them
    splits: list[Split] = field(default_factory=list)  # the splits that came with the data
    groups: np.ndarray | None = None  # [items] of str: the groups of --group-column
    defaults: OptionValues = field(default_factory=dict)  # options that the data imply, such as the objective
    notes: list[str] = field(default_factory=list)  # warnings for the user
    other_columns: dict[str, list[str]] = field(default_factory=dict)  # by role: columns that the layout does not name
    errors: dict[int, str] = field(default_factory=dict)  # why an item could not be read; it then has no nodes

    def name_columns(self) -> dict[str, np.ndarray]:
        """The columns by which a table of predictions names each item."""
        return {"id": self.ids}

    def readable(self) -> np.ndarray:
        """`[items]` of bool: whether each item could be read."""
        return ~np.isin(np.arange(len(self.ids)), list(self.errors))


class Colours(NamedTuple):
    """The column by which a map is coloured."""

    column: str
    cells: list[str]  # one for each node, which is empty if its value is missing


@dataclass
class Graph(Dataset):
    """One graph, whose items are its nodes unless a subclass says otherwise."""

    nodes: Features
    edge_index: np.ndarray  # [2, E], as given
    edges: Features | None = None
    edge_weight: np.ndarray | None = None
    _: KW_ONLY
    # [nodes], in a bipartite graph: 0 for a source, 1 for a target, -1 for neither. The two sides may share ids.
    sides: np.ndarray | None = None
    edge_time: np.ndarray | None = None  # [E], in any unit
    edge_part: np.ndarray | None = None  # [E]: 0 for training, 1 for validation, 2 for test
    edge_length: np.ndarray | None = None  # [E], for a map. Without it every edge has the length 1
    colours: Colours | None = None

    @property
    def node_names(self) -> np.ndarray:
        """The nodes' ids as the user wrote them."""
        return self.ids

    @property
    def node_ids(self) -> np.ndarray:
        """Unique ids for the nodes. In a bipartite graph, the ids of the targets get a prefix."""
        names = self.node_names
        return names if self.sides is None else np.where(self.sides == 1, "\x1f" + names, names)

    @property
    def side_names(self) -> list[str]:
        """Each node's side of a bipartite graph, "source" or "target". Any other graph has none."""
        return [] if self.sides is None else np.array(["source", "target", ""])[self.sides].tolist()

    def nodes_of(self, items: np.ndarray) -> np.ndarray:
        """The indices of the nodes that these items consist of."""
        return items


@dataclass(kw_only=True)
class Links(Graph):
    """One graph, whose items are pairs of its nodes."""

    pairs: Pairs

    @property
    def node_names(self) -> np.ndarray:
        return self.pairs.node_ids

    def name_columns(self) -> dict[str, np.ndarray]:
        return {"id": self.ids, "source_id": self.pairs.names[0], "target_id": self.pairs.names[1]}

    def nodes_of(self, items: np.ndarray) -> np.ndarray:
        return np.unique(self.pairs.ends[:, items])


@dataclass(kw_only=True)
class Objects(Graph):
    """Many small graphs, each of which is an item. They are stored together as one disconnected graph."""

    owner: np.ndarray  # [nodes], ascending: the item that each node belongs to
    items: Features | None = None  # the features of each object as a whole

    def nodes_of(self, items: np.ndarray) -> np.ndarray:
        return np.flatnonzero(np.isin(self.owner, items))


@dataclass(kw_only=True)
class Paths(Objects):
    """Objects whose nodes follow one another in time."""

    times: np.ndarray | None = None  # [nodes]: the time since the path began, ascending. Dates and clocks give seconds


@dataclass(kw_only=True)
class Steps(Graph):
    """Recordings whose points are the items, in the order of the user's table. A point has its recording's id."""

    order: np.ndarray  # [items]: the indices that sort the items by recording and then by time
    owner: np.ndarray  # [items] in that order: the index of the recording, or of its piece if a split cuts it
    times: np.ndarray | None  # [items] in that order: the time since the recording began
    stamps: np.ndarray  # [items]: the time as the user gave it

    def name_columns(self) -> dict[str, np.ndarray]:
        return {"id": self.ids, "time": self.stamps}

    def recordings(self, items: np.ndarray | None = None) -> Paths:
        """The recordings as paths without edges: all of them, or those that contain any of these items."""
        rows = np.arange(len(self.order))
        if items is not None:
            rows = np.flatnonzero(np.isin(self.owner, self.owner[np.isin(self.order, items)]))
        _, firsts, owner = np.unique(self.owner[rows], return_index=True, return_inverse=True)
        times = None if self.times is None else self.times[rows] - self.times[rows[firsts]][owner]
        kept = self.order[rows]
        nodes = self.nodes.take(kept)
        return Paths(self.name, self.layout, self.ids[kept[firsts]], nodes, self.edge_index, owner=owner, times=times)


@dataclass(kw_only=True)
class Meshes(Objects):
    """Triangle meshes, whose nodes are their vertices."""

    faces: np.ndarray  # [3, F], in the order of their items
    positions: np.ndarray | None = None  # [nodes, 3]: the vertices' positions, once `nodes` holds the model's features


@dataclass(kw_only=True)
class Molecules(Objects):
    """Molecules, whose nodes are their atoms and whose edges are their bonds."""

    rings: np.ndarray  # [3, R], in the order of their items: the two atoms of each bond of a ring, and the ring's index
    structures: np.ndarray  # [items] of str: canonical SMILES
    smiles: np.ndarray | None = None  # [items] of str: the SMILES as given
    # Copies made by `replace` share this dictionary. Each value is stored with the structures that it is valid for.
    _cache: dict[str, tuple[np.ndarray, object]] = field(default_factory=dict, repr=False, compare=False)

    def cached(self, name: str, compute: Callable[[], T]) -> T:
        """Compute something that depends only on the structures, once for all the folds and models that need it."""
        if name not in self._cache or self._cache[name][0] is not self.structures:
            self._cache[name] = self.structures, compute()
        return cast(T, self._cache[name][1])


DatasetT = TypeVar("DatasetT", bound=Dataset)
GraphT = TypeVar("GraphT", bound=Graph)


def converted(graph: Graph, kind: type[GraphT], **changes: object) -> GraphT:
    """Convert a graph to another class. It keeps the fields that both classes have, and `changes` sets any others."""
    shared = {attribute.name for attribute in fields(graph)} & {attribute.name for attribute in fields(kind)}
    values = {name: getattr(graph, name) for name in shared}
    values.update(changes)
    return kind(**values)


def item_features_of(dataset: Dataset) -> Features | None:
    """The features of whole objects, if the items are objects and have such features."""
    return dataset.items if isinstance(dataset, Objects) else None


def numbered(count: int) -> np.ndarray:
    """The ids "0", "1" and so on, for items that have no ids."""
    return np.arange(count).astype(str).astype(object)


def concatenate_objects(
    node_counts: Sequence[int], simplices: Sequence[np.ndarray], corners: int
) -> tuple[np.ndarray, np.ndarray]:
    """Number the nodes of many objects consecutively.

    Args:
        node_counts: The number of nodes of each object.
        simplices: For each object, its `[corners, S]` edges or faces, with its nodes numbered from 0.
        corners: 2 for edges, or 3 for faces.

    Returns:
        `Objects.owner`, and all the simplices in the new numbering.
    """
    starts = np.cumsum([0, *node_counts[:-1]])
    shifted = [index + start for index, start in zip(simplices, starts, strict=True)]
    owner = np.repeat(np.arange(len(node_counts)), node_counts)
    return owner, np.hstack([np.empty((corners, 0), np.int64), *shifted])


def target_table(name: str, values: np.ndarray, header: list[str] | None = None) -> Table:
    """Make a table of targets from an `[items]` or `[items, targets]` array, in which NaN is a missing label."""
    values = values.reshape(len(values), -1)
    is_nan = values != values  # np.isnan would refuse an array of texts
    cells = np.where(is_nan, "", values.astype(str)).astype(object)
    if not header:
        header = ["y"] if values.shape[1] == 1 else [f"y{column}" for column in range(values.shape[1])]
    return Table(name, header, cells, np.arange(len(values)), decimal=".")
