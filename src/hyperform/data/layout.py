"""The schema of an input. Training infers it, a run stores it, and prediction reads new input by it."""

from dataclasses import dataclass, field
from typing import Self

from hyperform.data.features import Columns
from hyperform.options import JsonObject

# The keys of the run folder's format. They must stay the same if a field is renamed.
_COLUMN_KEYS = ("nodes", "edges", "items")
_PLAIN_KEYS = (
    "edge_weight",
    "id_column",
    "directed",
    "kind",
    "key_column",
    "coordinates",
    "edgeless",
    "matrix",
    "tables",
    "bipartite",
    "edge_time",
    "censored",
    "target_units",
    "ignored_columns",
    "unify_spellings",
    "unwrap_longitudes",
    "precise_item_keys",
    "zero_weight_is_no_link",
    "subdivide_meshes",
)


@dataclass(frozen=True)
class Layout:
    """Which columns of an input have which role, and how they are read.

    Attributes:
        nodes: The feature columns of the nodes.
        edges: The feature columns of the edges.
        edge_weight: The column of edge weights.
        id_column: The column of the ids of the nodes, molecules or paths.
        directed: Whether an edge leads only from its source to its target.
        kind: What an item is, as a key of `kinds.registry.KINDS`.
        items: The feature columns of whole molecules.
        key_column: The column of graph ids, of SMILES or of times, depending on the kind.
        coordinates: For meshes, "intrinsic" or "own".
        edgeless: Whether there was no table of edges.
        matrix: Whether the node features came from --feature-matrix instead of the table of nodes.
        tables: The `Table.settings` of each table, by its role, such as "edges".
        bipartite: Whether sources and targets are two separate sets of nodes.
        edge_time: The column of the edges' times.
        censored: "bound" or "drop", if training was told what to do with censored targets.
        target_units: The unit of each target for which a column gave one.
        ignored_columns: Columns that must not be taken as the relation or the unit of a target.
        zero_weight_is_no_link: Whether an edge with the weight 0 is dropped, as it is for link prediction.
        unify_spellings: Whether two spellings of a category, label or id, such as 1 and 1.0, count as one, and
            markers such as NA count as missing labels.
        unwrap_longitudes: Whether a path's longitudes continue past the date line instead of jumping by 360 degrees.
        precise_item_keys: Whether the key of a path or graph depends on each number to 2^-13 of the object's extent,
            instead of on its first three digits.
        subdivide_meshes: Whether a coarse mesh is subdivided before its features are computed.

    Each of the last four is false for a run whose weights and item keys were made without that step.
    """

    nodes: Columns
    edges: Columns = field(default_factory=Columns)
    edge_weight: str | None = None
    id_column: str | None = None
    directed: bool = False
    kind: str = "nodes"
    items: Columns = field(default_factory=Columns)
    key_column: str | None = None
    coordinates: str | None = None
    edgeless: bool = False
    matrix: bool = False
    tables: dict[str, JsonObject] = field(default_factory=dict)
    bipartite: bool = False
    edge_time: str | None = None
    censored: str | None = None
    target_units: dict[str, str] = field(default_factory=dict)
    ignored_columns: list[str] = field(default_factory=list)
    zero_weight_is_no_link: bool = False
    unify_spellings: bool = True
    unwrap_longitudes: bool = True
    precise_item_keys: bool = True
    subdivide_meshes: bool = True

    def columns_of(self, role: str) -> Columns:
        """The columns that the model reads from the table with this role."""
        if role == "edges":
            weight = [self.edge_weight] if self.edge_weight else []
            return Columns(self.edges.numeric + weight, self.edges.categorical)
        if role == "molecules":
            return self.items
        return Columns() if self.matrix else self.nodes

    def settings_of(self, role: str) -> JsonObject:
        """How training read the table with this role. Empty if it had no such table."""
        return self.tables.get(role, {})

    def to_json(self) -> JsonObject:
        columns = {key: getattr(self, key).to_json() for key in _COLUMN_KEYS}
        return columns | {key: getattr(self, key) for key in _PLAIN_KEYS}

    @classmethod
    def from_json(cls, stored: JsonObject) -> Self:
        values = {key: stored[key] for key in _PLAIN_KEYS}
        values |= {key: Columns.from_json(stored[key]) for key in _COLUMN_KEYS}
        return cls(**values)
