"""The interface of a kind of input, such as molecules or paths."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Generic

import numpy as np
import pandas as pd
from scipy import sparse

from hyperform.data.dataset import DatasetT, Graph, Layout, Objects
from hyperform.data.duplicates import duplicate_groups
from hyperform.data.features import Features
from hyperform.data.identity import object_keys
from hyperform.data.inputs import TABLE, Inputs
from hyperform.data.targets import Targets
from hyperform.errors import InputError
from hyperform.options import JsonObject


@dataclass(frozen=True)
class Purpose:
    """What an input is read for. The default is training, on whatever task the input suggests.

    Attributes:
        layout: For prediction and evaluation, the layout of the run's training input.
        targets: For evaluation, the targets that the run predicts.
        needs_target: False when a table is only inspected, and so may have no target.
        may_lack_target: Whether paths and meshes without a target are to be embedded, as no task is named.
        per_graph: Whether targets belong to whole graphs instead of to nodes. None infers it.
        per_step: Whether each point of a path has its own target. None infers it.
        edges_are_targets: True for link prediction, which needs edges and no target column.
        is_map: True for a map of one graph, which reads the lengths of edges and a column to colour by.
        objective: "classification" or "regression", if the user has said which.
        censored: "bound" or "drop", if the user has said what to do with censored targets.
    """

    layout: Layout | None = None
    targets: Targets | None = None
    needs_target: bool = True
    may_lack_target: bool = False
    per_graph: bool | None = None
    per_step: bool | None = None
    edges_are_targets: bool = False
    is_map: bool = False
    objective: str | None = None
    censored: str | None = None

    @property
    def requires_labels(self) -> bool:
        """Whether paths or meshes must have a target."""
        return self.needs_target and not self.may_lack_target

    @property
    def unify_spellings(self) -> bool:
        """`Layout.unify_spellings`, which training always has on."""
        return self.layout is None or self.layout.unify_spellings


class InputKind(ABC, Generic[DatasetT]):
    """A kind of input, with the class of data set that it reads.

    The default methods suit any `Objects`: a set of small graphs, each with one target.
    """

    name: str  # as `Layout.kind` stores it
    read_as: str | None = None  # the kind whose flags and reader give its data, if it has none of its own
    tasks: tuple[str, ...] = ("graph",)  # the first is the default
    flags: Collection[str] = TABLE  # the shared options of `Inputs` that its reader takes
    named_flags: Collection[str] = ("directed",)  # the options that apply to a named data set, or to objects in memory

    key_role = "graph"  # what `Layout.key_column` holds, for messages
    has_graph = True  # whether its data have nodes and edges
    featured = True  # whether its nodes need features
    objects = True  # whether an item is a whole object instead of a node
    ranked = False  # whether its field scores binary classification by AUROC even when the classes are balanced
    has_novelty = False  # whether predictions say how unlike training each item is, by its random forms
    most_drawn = 150  # the most nodes of an object that the report draws; a larger one would be illegible
    marker = "."  # the Matplotlib style for the points of one object

    @abstractmethod
    def read(self, inputs: Inputs, purpose: Purpose) -> DatasetT:
        """Read the files that this kind's options name."""

    def finish(self, dataset: DatasetT, inputs: Inputs, layout: Layout | None) -> DatasetT:
        """The last step of reading, which also applies to named data sets and to objects in memory."""
        return dataset

    def item_keys(self, dataset: DatasetT) -> np.ndarray:
        """`[items]` of str: keys that identify the same item in another input. Runs store them."""
        assert isinstance(dataset, Objects)
        return object_keys(dataset)

    def groups(self, dataset: DatasetT, by_scaffold: bool) -> np.ndarray | None:
        """`[items]` keys such that a split keeps items with equal keys together, or None if any split will do."""
        if by_scaffold:
            raise InputError("--split scaffold is for molecules. For other data, use --split group.")
        # The user's own groups say which items are independent. One item that recurs in all of them would merge them.
        keys = self.duplicate_keys(dataset) if dataset.groups is None else None
        return None if keys is None else duplicate_groups(keys)

    def duplicate_keys(self, dataset: DatasetT) -> np.ndarray | None:
        """`[items]` keys that are equal for duplicates, or None if different items may well be equal by chance.

        That is so for graphs without features: the same small graph recurs in new data too.
        """
        return self.item_keys(dataset) if isinstance(dataset, Objects) and dataset.nodes.columns else None

    def describe(self, dataset: DatasetT, neighbours: int) -> str:
        """The size of the input, in words. Without edges, each node is joined to its nearest `neighbours`."""
        assert isinstance(dataset, Graph)
        objects = f"{len(dataset.ids):,} {self.name} with " if self.objects else ""
        if dataset.layout.edgeless:
            edges = f"each joined to its {neighbours} nearest" if neighbours else "without edges"
        else:
            edges = f"{dataset.edge_index.shape[1]:,} {'directed' if dataset.layout.directed else 'undirected'} edges"
        return f"{objects}{len(dataset.nodes):,} nodes, {edges}"

    def can_rotate(self, layout: Layout) -> bool:
        """Whether the node features are coordinates, to which --rotate can apply."""
        return False

    def item_features(self, dataset: DatasetT, items: np.ndarray) -> Features | None:
        """One row of the user's columns for each item, to search for target leakage. By default, its first node's."""
        assert isinstance(dataset, Objects)
        return dataset.nodes.take(dataset.owner.searchsorted(items))

    def fingerprints(self, dataset: DatasetT) -> sparse.csr_array | None:
        """A row for each item, which tabular models use instead of summary statistics of its graph, or None."""
        return None

    def annotate(
        self, rows: pd.DataFrame, dataset: DatasetT, spread: np.ndarray | None, trained_on: np.ndarray
    ) -> pd.DataFrame:
        """Add columns to a table of predictions.

        Args:
            rows: The predictions.
            dataset: The items that they are for.
            spread: `Prediction.spread`, if the model is an ensemble.
            trained_on: The `item_keys` of the training items.
        """
        return rows

    def svg(self, key: str) -> str:
        """A picture of the item that has this one of `item_keys`, or "" if the key is not enough to draw it."""
        return ""

    def drawing(self, dataset: DatasetT, nodes: np.ndarray, edges: np.ndarray, faces: np.ndarray) -> JsonObject:
        """What the report needs to draw one object: its node `positions`, and `[E, 2]` `edges` or `[F, 3]` `faces`."""
        import networkx as nx

        graph = nx.empty_graph(len(nodes))
        graph.add_edges_from(edges.tolist())
        positions = np.stack(list(nx.spring_layout(graph, seed=0).values()))
        return {"positions": positions, "edges": edges.tolist()}


def embedded_unless_labelled(dataset: DatasetT) -> DatasetT:
    """Make embed the default task of paths or meshes that have no target."""
    return replace(dataset, defaults=dataset.defaults | {"task": "embed"}) if dataset.targets is None else dataset
