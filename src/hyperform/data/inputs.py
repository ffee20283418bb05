"""The options that say where the data are and what their columns mean. This module imports nothing heavy."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from hyperform.options import ONE_OR_MORE, OptionSet, Source, value_type

Names = Annotated[list[str] | None, ONE_OR_MORE]


@dataclass(frozen=True)
class Group:
    """Marks an option with its heading in --help.

    Attributes:
        kind: The kind of input that it belongs to, as `kinds.KINDS` names it, unless several kinds share it.
    """

    heading: str
    kind: str | None = None


@dataclass(frozen=True)
class NewInput:
    """Marks an option that `predict`, `evaluate` and `embed` take too."""


_NAMED = Group("Input: a named set")
_NODES = Group("Input: a graph", "nodes")
_GRAPHS = Group("Input: a graph", "graphs")
_MOLECULES = Group("Input: molecules", "molecules")
_PATHS = Group("Input: paths", "paths")
_MESHES = Group("Input: meshes", "meshes")
_HIERARCHY = Group("Input: a hierarchy", "hierarchies")
SENTENCES = Group("Input: sentences", "sentences")
_COLUMNS = Group("Columns")
_DIRECTION = Group("Input: a graph")
_NEW = NewInput()


class Inputs(OptionSet):
    """The checked options of one input. Each is None or False where it was not given."""

    dataset: Annotated[str | None, _NAMED, _NEW] = Field(
        None, description="The name of a public or generated data set, such as cora or disease-tree."
    )
    data_root: Annotated[Source, _NAMED, _NEW] = Field(
        None, description="A folder to look for named sets in. Default: $HYPERFORM_DATA."
    )

    nodes: Annotated[Source, _NODES, _NEW] = Field(
        None, description="A table with a row for each node: its id, features and target."
    )
    edges: Annotated[Source, _NODES, _NEW] = Field(
        None, description="A table of edges, or a GraphML, GEXF, GML, Pajek, SIF or .mtx file."
    )
    ends: Annotated[Names, _NODES, _NEW] = Field(
        None, description="The two columns of --edges, by name or number. Default: source,target."
    )
    no_header: Annotated[bool, _NODES, _NEW] = Field(False, description="The first row of --edges is an edge.")
    feature_matrix: Annotated[Source, _NODES, _NEW] = Field(
        None, description="Features with a row for each node: .npy, or a sparse .npz."
    )
    edge_weight: Annotated[str | None, _NODES] = Field(
        None, description="The column of --edges that holds weights. Default: weight, if it is there."
    )
    edge_features: Annotated[Names, _NODES] = Field(None, description="The columns of --edges that hold features.")
    bipartite: Annotated[bool, _NODES] = Field(
        False, description="For links: the two ends are two sets of nodes, such as users and items."
    )
    graph_column: Annotated[str | None, _NODES, _NEW] = Field(
        None, description="For many graphs: the column that says which graph a node is in."
    )

    tu: Annotated[Source, _GRAPHS, _NEW] = Field(None, description="A folder of graphs in the TU format.")

    molecules: Annotated[Source, _MOLECULES, _NEW] = Field(
        None, description="A table with a column of SMILES, or an SDF or .smi file."
    )
    smiles_column: Annotated[str | None, _MOLECULES, _NEW] = Field(
        None, description="The column of SMILES. Default: smiles."
    )

    paths: Annotated[Source, _PATHS, _NEW] = Field(
        None, description="A table of points, with their path's id, coordinates and target; or a .ts file."
    )
    test_paths: Annotated[Source, _PATHS] = Field(
        None, description="Paths to test on. Default: NAME_TEST.ts beside NAME_TRAIN.ts, else some held out."
    )
    time_column: Annotated[str | None, _PATHS, _NEW] = Field(
        None, description="The column of a path's times, or that links are split by."
    )
    date_order: Annotated[Literal["dmy", "mdy", "ymd"] | None, _PATHS, _NEW] = Field(
        None, description="How to read a date such as 01/02/03."
    )

    meshes: Annotated[Source, _MESHES, _NEW] = Field(
        None, description="A folder that holds a folder of meshes for each class."
    )
    coordinates: Annotated[Literal["intrinsic", "own"] | None, _MESHES] = Field(
        None, description="A vertex's features: heat-kernel signatures, which bending keeps (default), or its position."
    )

    hierarchy: Annotated[Source, _HIERARCHY] = Field(
        None,
        description="A table of child and parent, or of paths such as a > b > c; or an OBO, OWL, SKOS or Newick "
        "file. --nodes may add each term's name and definition.",
    )

    source: Annotated[Source, SENTENCES] = Field(
        None, description="Text to learn to translate: a file with one sentence a line."
    )
    translation: Annotated[Source, SENTENCES] = Field(None, description="The translations of --source, line by line.")
    val_source: Annotated[Source, SENTENCES] = Field(
        None, description="Sentences to validate on. Default: some held out of --source."
    )
    val_translation: Annotated[Source, SENTENCES] = Field(
        None, description="The translations of --val-source, line by line."
    )
    test_source: Annotated[Source, SENTENCES] = Field(
        None, description="Sentences to test on. Default: some held out of --source."
    )
    test_translation: Annotated[Source, SENTENCES] = Field(
        None, description="The translations of --test-source, line by line."
    )

    directed: Annotated[bool, _DIRECTION] = Field(
        False, description="An edge leads only from its source to its target: messages follow it, or links do."
    )

    target: Annotated[Names, _COLUMNS] = Field(None, description="The column to predict. Repeat it for several.")
    exact_labels: Annotated[bool, _COLUMNS] = Field(
        False, description="Take each label as written: NA is a class, and Active is not active."
    )
    censored: Annotated[Literal["bound", "drop"] | None, _COLUMNS, _NEW] = Field(
        None,
        description="What to do with a target that is only a bound, such as >10000: take the bound as its value, "
        "or drop the label. evaluate follows training.",
    )
    features: Annotated[Names, _COLUMNS] = Field(
        None, description="The feature columns, with commas. Default: all others, but none for molecules."
    )
    ignore: Annotated[Names, _COLUMNS] = Field(
        None, description="Columns that are not features, and say nothing of the target's unit or bounds."
    )
    categorical: Annotated[Names, _COLUMNS] = Field(
        None, description="Feature columns that hold categories, even if they look like numbers."
    )
    id_column: Annotated[str | None, _COLUMNS, _NEW] = Field(
        None, description="The column of ids. Default: id, else the first."
    )
    split_column: Annotated[str | None, _COLUMNS] = Field(
        None, description="A column that says train, val or test. For links it is of --edges."
    )
    group_column: Annotated[str | None, _COLUMNS] = Field(
        None, description="A column of groups, such as patients, that a split must not divide."
    )
    skip_rows: Annotated[int | None, _COLUMNS, _NEW] = Field(
        None, ge=0, description="The number of lines above the header of the main table."
    )
    decimal: Annotated[Literal[".", ","] | None, _COLUMNS, _NEW] = Field(
        None, description="The decimal mark, where 1,234 is unclear."
    )

    @classmethod
    def in_group(cls, kind: str | None, heading: str | None = None) -> list[str]:
        """The names of the options of one kind of input, or of the shared ones under a heading."""
        groups = {name: group_of(name) for name in cls.model_fields}
        return [name for name, group in groups.items() if group.kind == kind and heading in (None, group.heading)]

    @classmethod
    def of_new_input(cls) -> list[str]:
        """The names of the options that a saved run takes."""
        return [name for name, field in cls.model_fields.items() if _NEW in field.metadata]

    def changed(self, **values: object) -> "Inputs":
        """A copy with these options changed. None takes one away."""
        return self.updated(values)

    def given(self) -> set[str]:
        return {name for name, value in self.to_json().items() if value is not False}

    def files(self) -> set[str]:
        """The names of the given options that point at data: files, folders, or objects in memory."""
        return {name for name in self.to_json() if value_type(type(self).model_fields[name]) is object}


def group_of(name: str) -> Group:
    return next(mark for mark in Inputs.model_fields[name].metadata if isinstance(mark, Group))


NAMED = Inputs.in_group(None, _NAMED.heading)
TABLE = Inputs.in_group(None, _COLUMNS.heading)
