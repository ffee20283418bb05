"""The data set that every reader returns."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from typing import Any, NamedTuple, Self, TypeVar, cast

import numpy as np

from hyperform.data.features import Columns, Features
from hyperform.io.table import Table
from hyperform.options import OptionValues

# The rules by which input becomes features, labels, keys and splits. A run or a study keeps those that it began with.
# docs/runs.md says how the editions differ.
EDITION = 2
# The fields of a layout that are stored only when they are set.
_OPTIONAL_KEYS = ("censored", "target_units", "ignored_columns")

T = TypeVar("T")


class Split(NamedTuple):
    """The positions of the items in each part."""

    train: np.ndarray
    val: np.ndarray
    test: np.ndarray


class Pairs(NamedTuple):
    """Items that are pairs of nodes."""

    ends: np.ndarray  # [2, items], with -1 for an unknown node
    names: np.ndarray  # [2, items] of str
    node_ids: np.ndarray
    carried: bool = False  # the graph that scores the test pairs has the validation links too


@dataclass(frozen=True)
class Layout:
    """How training read its input. A run keeps it, and reads new input in the same way."""

    nodes: Columns
    edges: Columns = field(default_factory=Columns)
    edge_weight: str | None = None
    id_column: str | None = None
    directed: bool = False
    kind: str = "nodes"  # what an item is: a key of `kinds.KINDS`
    items: Columns = field(default_factory=Columns)  # features of a whole molecule
    key_column: str | None = None  # the column of the graphs' ids, the SMILES or the time
    coordinates: str | None = None  # of meshes
    edgeless: bool = False  # there was no table of edges
    matrix: bool = False  # the nodes' features were not in their table
    tables: dict[str, dict[str, Any]] = field(default_factory=dict)  # by role, such as "edges": each `Table.settings`
    edition: int = EDITION
    bipartite: bool = False  # sources and targets are two sets of nodes
    edge_time: str | None = None
    censored: str | None = None  # "bound" or "drop", if training was told what to do with censored targets
    target_units: dict[str, str] = field(default_factory=dict)  # by target, where a column gave the unit
    ignored_columns: list[str] = field(default_factory=list)  # not taken as a target's relation or unit

    def columns_of(self, role: str) -> Columns:
        """The features that the model reads in the table of this role."""
        if role == "edges":
            return Columns([*self.edges.numeric, *filter(None, [self.edge_weight])], self.edges.categorical)
        return self.items if role == "molecules" else Columns() if self.matrix else self.nodes

    def to_json(self) -> dict[str, Any]:
        """The keys are those of the run folder's format, and stay if a field is renamed."""
        stored: dict[str, Any] = {"nodes": self.nodes.to_json(), "edges": self.edges.to_json()}
        stored |= {"edge_weight": self.edge_weight, "id_column": self.id_column, "directed": self.directed}
        stored |= {"kind": self.kind, "items": self.items.to_json(), "key_column": self.key_column}
        stored |= {"coordinates": self.coordinates, "edgeless": self.edgeless, "matrix": self.matrix}
        stored |= {"bipartite": self.bipartite, "edge_time": self.edge_time}
        stored |= {name: getattr(self, name) for name in _OPTIONAL_KEYS if getattr(self, name)}
        return stored | {"tables": self.tables, "edition": self.edition}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        nodes, edges, items = (Columns.from_json(stored[key]) for key in ("nodes", "edges", "items"))
        plain = "edge_weight", "id_column", "directed", "kind", "key_column", "coordinates", "edgeless", "matrix"
        later = ("tables", "edition", "bipartite", "edge_time") if "edition" in stored else ()
        own: dict[str, Any] = {"edition": 1} | {key: stored[key] for key in (*plain, *later)}
        own |= {key: stored[key] for key in _OPTIONAL_KEYS if key in stored}
        return cls(nodes, edges, items=items, **own)


@dataclass
class Dataset:
    """Some items, with any targets and splits that came with them. The subclasses say what an item is."""

    name: str
    layout: Layout
    ids: np.ndarray  # [items] of str
    _: KW_ONLY
    targets: Table | None = None  # a column for each target, a row for each item
    splits: list[Split] = field(default_factory=list)  # those that come with the data
    groups: np.ndarray | None = None  # [items] of str: the user's groups
    defaults: OptionValues = field(default_factory=dict)  # facts of the data, as options: the objective, say
    notes: list[str] = field(default_factory=list)
    other_columns: dict[str, list[str]] = field(default_factory=dict)  # by role, of those that the layout lacks
    errors: dict[int, str] = field(default_factory=dict)  # why an item could not be read; it then has no nodes

    def readable(self) -> np.ndarray:
        """`[items]` of bool: whether each item could be read."""
        return ~np.isin(np.arange(len(self.ids)), list(self.errors))


@dataclass
class Graph(Dataset):
    """One graph, whose items are its nodes unless a subclass says otherwise."""

    nodes: Features
    edge_index: np.ndarray  # [2, E], as given
    edges: Features | None = None
    edge_weight: np.ndarray | None = None
    _: KW_ONLY
    sides: np.ndarray | None = None  # [nodes]: 0 for a source, 1 for a target, -1 for neither. The two may share ids
    edge_time: np.ndarray | None = None  # [E], in any unit
    edge_part: np.ndarray | None = None  # [E]: 0 for training, 1 for validation, 2 for test

    @property
    def node_names(self) -> np.ndarray:
        """The nodes' ids as the user wrote them."""
        return self.ids

    @property
    def node_ids(self) -> np.ndarray:
        """Distinct ids for the nodes: in a bipartite graph, a target's has a mark."""
        names = self.node_names
        return names if self.sides is None else np.where(self.sides == 1, "\x1f" + names, names)

    def nodes_of(self, items: np.ndarray) -> np.ndarray:
        """The nodes that these items consist of."""
        return items


@dataclass(kw_only=True)
class Links(Graph):
    """One graph, whose items are pairs of its nodes."""

    pairs: Pairs

    @property
    def node_names(self) -> np.ndarray:
        return self.pairs.node_ids

    def nodes_of(self, items: np.ndarray) -> np.ndarray:
        return np.unique(self.pairs.ends[:, items])


@dataclass(kw_only=True)
class Objects(Graph):
    """Many small graphs, each an item, which are held as the components of one."""

    owner: np.ndarray  # [nodes], ascending: the item of each node
    items: Features | None = None  # of each object as a whole

    def nodes_of(self, items: np.ndarray) -> np.ndarray:
        return np.flatnonzero(np.isin(self.owner, items))


@dataclass(kw_only=True)
class Paths(Objects):
    """Objects whose nodes follow one another in time."""

    times: np.ndarray | None = None  # [nodes]: since a path began, and rising. Dates and clocks give seconds


@dataclass(kw_only=True)
class Meshes(Objects):
    faces: np.ndarray  # [3, F], in the order of their items
    positions: np.ndarray | None = None  # [nodes, 3]: where the vertices lie, once the features are something else


@dataclass(kw_only=True)
class Molecules(Objects):
    rings: np.ndarray  # [3, R], in the order of their items: the two ends of each side of a ring, and the ring's number
    structures: np.ndarray  # [items] of str: canonical SMILES
    smiles: np.ndarray | None = None  # [items] of str: as given
    # Copies made by `replace` share this dictionary. Each value is stored with the structures that it is valid for.
    _cache: dict[str, tuple[np.ndarray, object]] = field(default_factory=dict, repr=False, compare=False)

    def cached(self, name: str, compute: Callable[[], T]) -> T:
        """Compute something that depends only on the structures, once for all the folds and models that need it."""
        if name not in self._cache or self._cache[name][0] is not self.structures:
            self._cache[name] = self.structures, compute()
        return cast(T, self._cache[name][1])


GraphT = TypeVar("GraphT", bound=Graph)


def converted(graph: Graph, kind: type[GraphT], **changes: object) -> GraphT:
    """A graph as one of another class, with the fields that the two share, and these further or changed ones."""
    shared = {one.name for one in fields(graph)} & {one.name for one in fields(kind)}
    return kind(**{name: getattr(graph, name) for name in shared} | changes)


# TEMPORARY: until every reader asks for the class of a data set, and not whether a field is None.
for _name in ("owner", "times", "faces", "positions", "rings", "items", "structures", "smiles", "pairs"):
    setattr(Dataset, _name, None)


def numbered(count: int) -> np.ndarray:
    """Ids for items that have none: their positions."""
    return np.arange(count).astype(str).astype(object)


def joined(sizes: Sequence[int], indices: Sequence[np.ndarray], corners: int) -> tuple[np.ndarray, np.ndarray]:
    """For items with so many nodes, and `[corners, S]` simplices on their own nodes: `owner`, and all simplices."""
    shifted = [index + start for index, start in zip(indices, np.cumsum([0, *sizes[:-1]]), strict=True)]
    return np.repeat(np.arange(len(sizes)), sizes), np.hstack([np.empty((corners, 0), np.int64), *shifted])


def target_table(name: str, values: np.ndarray, header: list[str] | None = None) -> Table:
    """Targets from an array, `[items]` or `[items, targets]`, in which NaN is missing."""
    values = values.reshape(len(values), -1)
    cells = np.where(values != values, "", values.astype(str)).astype(object)
    header = header or (["y"] if values.shape[1] == 1 else [f"y{column}" for column in range(values.shape[1])])
    return Table(name, header, cells, np.arange(len(values)), decimal=".")
