"""The options that say where the data are and what their columns mean. This module imports nothing heavy."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from hyperform.options import ONE_OR_MORE, OptionSet, Source, value_type

Names = Annotated[list[str] | None, ONE_OR_MORE]


@dataclass(frozen=True)
class Group:
    """Marks an option with the group that it belongs to.

    Attributes:
        heading: The heading under which --help lists the option.
        kind: The kind of input that takes the option, as `kinds.registry.KINDS` names it. None if several do.
    """

    heading: str
    kind: str | None = None


@dataclass(frozen=True)
class NewInput:
    """Marks an option that `predict`, `evaluate` and `embed` take too."""


_NAMED = Group("Input: a named data set")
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
        None, description="A folder to look for named data sets in. Default: $HYPERFORM_DATA."
    )

    nodes: Annotated[Source, _NODES, _NEW] = Field(
        None, description="A table with a row for each node: its id, features and target."
    )
    edges: Annotated[Source, _NODES, _NEW] = Field(
        None, description="A table of edges, or a GraphML, GEXF, GML, Pajek, SIF or .mtx file."
    )
    ends: Annotated[Names, _NODES, _NEW] = Field(
        None, description="The source and target columns of --edges, by name or number. Default: source,target."
    )
    no_header: Annotated[bool, _NODES, _NEW] = Field(
        False, description="--edges has no header: its first row is an edge."
    )
    feature_matrix: Annotated[Source, _NODES, _NEW] = Field(
        None, description="A matrix of features with a row for each node: .npy, or a sparse .npz."
    )
    edge_weight: Annotated[str | None, _NODES] = Field(
        None, description="The column of --edges that holds weights. Default: weight, if it exists."
    )
    edge_length: Annotated[str | None, _NODES] = Field(
        None,
        description="For --task embed and --hierarchy: the column that holds each edge's length. Without it every "
        "edge has the length 1, unless a phylogeny has branch lengths.",
    )
    colour: Annotated[str | None, _NODES] = Field(
        None, description="For --task embed and --hierarchy: the column of --nodes by which the map is coloured."
    )
    edge_features: Annotated[Names, _NODES] = Field(None, description="The columns of --edges that hold features.")
    bipartite: Annotated[bool, _NODES] = Field(
        False, description="For links and maps: sources and targets are separate sets, such as users and items."
    )
    graph_column: Annotated[str | None, _NODES, _NEW] = Field(
        None, description="For many graphs: the column of --nodes that holds each node's graph id."
    )

    tu: Annotated[Source, _GRAPHS, _NEW] = Field(None, description="A folder of graphs in the TU format.")

    molecules: Annotated[Source, _MOLECULES, _NEW] = Field(
        None, description="A table with a column of SMILES, or an SDF or .smi file."
    )
    smiles_column: Annotated[str | None, _MOLECULES, _NEW] = Field(
        None, description="The column of SMILES. Default: smiles."
    )

    paths: Annotated[Source, _PATHS, _NEW] = Field(
        None,
        description="A table with a row for each point (its path's id, coordinates and target) or for each series, a "
        "folder with a file for each recording, or a .ts file.",
    )
    wide: Annotated[bool, _PATHS, _NEW] = Field(
        False, description="Each row of --paths is a whole series, with a column for each time step."
    )
    test_paths: Annotated[Source, _PATHS] = Field(
        None,
        description="Paths to test on. Default: the file NAME_TEST beside NAME_TRAIN, else a held-out part of --paths.",
    )
    time_column: Annotated[str | None, _PATHS, _NEW] = Field(
        None, description="The column of times, which orders a path's points, or splits links into earlier and later."
    )
    date_order: Annotated[Literal["dmy", "mdy", "ymd"] | None, _PATHS, _NEW] = Field(
        None, description="The order of day, month and year in a date such as 01/02/03."
    )

    meshes: Annotated[Source, _MESHES, _NEW] = Field(
        None, description="A folder that has a subfolder of meshes for each class."
    )
    coordinates: Annotated[Literal["intrinsic", "own"] | None, _MESHES] = Field(
        None,
        description="The features of a vertex: intrinsic (the default) for heat-kernel signatures, which do not "
        "change when a mesh is bent, or own for its position.",
    )

    hierarchy: Annotated[Source, _HIERARCHY] = Field(
        None,
        description="A table of child and parent, of levels, or of paths such as a > b > c; an indented outline; or "
        "an OBO, OWL, SKOS, Newick or NEXUS file. --nodes may add each term's name and definition.",
    )
    levels: Annotated[Names, _HIERARCHY] = Field(
        None, description="The columns of --hierarchy that hold its levels from the top down, or one column of paths."
    )
    separator: Annotated[str | None, _HIERARCHY] = Field(
        None, min_length=1, description="What separates the terms of a path in --hierarchy, such as > or ; or /."
    )
    relations: Annotated[Names, _HIERARCHY] = Field(
        None, description="Relations of an OBO or OWL ontology that count as links beside is_a, such as part_of."
    )
    language: Annotated[str | None, _HIERARCHY] = Field(
        None, description="The language of an OWL or SKOS file's text, such as de. Default: English, or the commonest."
    )

    source: Annotated[Source, SENTENCES] = Field(
        None, description="Source sentences to train a translator on: a file with one on each line."
    )
    translation: Annotated[Source, SENTENCES] = Field(None, description="The translations of --source, line by line.")
    val_source: Annotated[Source, SENTENCES] = Field(
        None, description="Sentences to validate on. Default: a held-out part of --source."
    )
    val_translation: Annotated[Source, SENTENCES] = Field(
        None, description="The translations of --val-source, line by line."
    )
    test_source: Annotated[Source, SENTENCES] = Field(
        None, description="Sentences to test on. Default: a held-out part of --source."
    )
    test_translation: Annotated[Source, SENTENCES] = Field(
        None, description="The translations of --test-source, line by line."
    )

    directed: Annotated[bool, _DIRECTION] = Field(
        False, description="Treat edges as directed from source to target, in message passing and in predicted links."
    )

    target: Annotated[Names, _COLUMNS] = Field(None, description="The column to predict. Repeat it for several.")
    exact_labels: Annotated[bool, _COLUMNS] = Field(
        False, description="Take labels as written: NA is a class, and Active and active are two classes."
    )
    censored: Annotated[Literal["bound", "drop"] | None, _COLUMNS, _NEW] = Field(
        None,
        description="What to do with a target that is only a bound, such as >10000: take the bound as its value, "
        "or drop the label. evaluate does as training did.",
    )
    features: Annotated[Names, _COLUMNS] = Field(
        None, description="The feature columns, separated by commas. Default: all others, but none for molecules."
    )
    ignore: Annotated[Names, _COLUMNS] = Field(
        None, description="Columns to use neither as features, nor as the target's units or relations."
    )
    categorical: Annotated[Names, _COLUMNS] = Field(
        None, description="Feature columns that hold categories, even if they look like numbers."
    )
    id_column: Annotated[str | None, _COLUMNS, _NEW] = Field(
        None, description="The column of ids. Default: id, else the first."
    )
    split_column: Annotated[str | None, _COLUMNS] = Field(
        None, description="A column whose cells are train, val or test. For links, it is a column of --edges."
    )
    group_column: Annotated[str | None, _COLUMNS] = Field(
        None, description="A column of groups, such as patients. A split keeps each group in one part."
    )
    skip_rows: Annotated[int | None, _COLUMNS, _NEW] = Field(
        None, ge=0, description="The number of lines above the header of the main table."
    )
    delimiter: Annotated[str | None, _COLUMNS, _NEW] = Field(
        None, min_length=1, description="What separates the cells of a text file: tab, space, or any text such as ;."
    )
    decimal: Annotated[Literal[".", ","] | None, _COLUMNS, _NEW] = Field(
        None, description="The decimal mark, for numbers such as 1,234 that are ambiguous."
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
        """A copy with these options changed. None unsets an option."""
        return self.updated(values)

    def given(self) -> set[str]:
        """The names of the options that were given."""
        return {name for name, value in self.to_json().items() if value is not False}

    def files(self) -> set[str]:
        """The names of the given options that point at data: files, folders, or objects in memory."""
        return {name for name in self.to_json() if value_type(type(self).model_fields[name]) is object}


def group_of(name: str) -> Group:
    """The group of the option with this name."""
    return next(mark for mark in Inputs.model_fields[name].metadata if isinstance(mark, Group))


# The options that choose a named data set, and those that give the columns of a table their roles.
NAMED = Inputs.in_group(None, _NAMED.heading)
TABLE = Inputs.in_group(None, _COLUMNS.heading)
