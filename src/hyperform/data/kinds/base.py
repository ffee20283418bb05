"""What a kind of input must provide."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from hyperform.data.dataset import EDITION, Dataset, Layout
from hyperform.data.features import Features
from hyperform.data.identity import object_keys
from hyperform.data.inputs import TABLE, Inputs
from hyperform.data.targets import Targets
from hyperform.errors import InputError


@dataclass(frozen=True)
class Purpose:
    """What an input is read for. The default is training, on whatever task the input suggests."""

    layout: Layout | None = None  # to predict: how the run read its training input
    targets: Targets | None = None  # to evaluate: what the run predicts
    needs_target: bool = True  # False to inspect a table that has none
    per_graph: bool | None = None  # whether targets belong to whole graphs or to nodes; None infers it
    edges_are_targets: bool = False  # so edges are needed, and no column of targets
    objective: str | None = None  # whether the targets are classes or amounts, if the user has said
    censored: str | None = None  # "bound" or "drop": what to do with censored targets, if the user has said
    edition: int = EDITION


class InputKind(ABC):
    """A kind of input. The defaults suit any set of objects, each of which is a small graph with one target."""

    name: str  # as a run's layout stores it
    tasks: tuple[str, ...] = ("graph",)  # the first is the default
    flags: Collection[str] = TABLE  # the shared options of `data.inputs` that its reader takes
    named_flags: Collection[str] = ("directed",)  # the options that apply to a named set, or to objects in memory

    key_role = "graph"  # what `Layout.key_column` holds, in words
    has_graph = True  # its items have nodes and edges
    featured = True  # its nodes need features
    objects = True  # an item is a whole object, and not a node
    ordered = False  # its nodes follow one another in time
    ranked = False  # its field scores two classes by AUROC even where they are balanced
    most_drawn = 150  # nodes of an object in the report; a larger one would be a blur
    marker = "."  # Matplotlib's style for the points of one object

    @abstractmethod
    def read(self, inputs: Inputs, purpose: Purpose) -> Dataset:
        """Read the files that this kind's options name."""

    def finish(self, dataset: Dataset, inputs: Inputs, layout: Layout | None) -> Dataset:
        """The last step of reading, which named sets and objects in memory go through too."""
        return dataset

    def item_keys(self, dataset: Dataset) -> np.ndarray:
        """`[items]` of str that recognise the same item in another input. Runs store them."""
        return object_keys(dataset)

    def groups(self, dataset: Dataset, by_scaffold: bool) -> np.ndarray | None:
        """`[items]` keys: items with the same key stay on one side of a split."""
        if by_scaffold:
            raise InputError("--split scaffold is for molecules. For other data, use --split group.")
        return None

    def describe(self, dataset: Dataset, neighbours: int) -> str:
        """The size of the input, in words. Without edges, each node is joined to that many `neighbours`."""
        whole = f"{len(dataset.ids):,} {self.name} with " if self.objects else ""
        edges = f"{dataset.edge_index.shape[1]:,} {'directed' if dataset.layout.directed else 'undirected'} edges"
        edges = f"each joined to its {neighbours} nearest" if dataset.layout.edgeless else edges
        return f"{whole}{len(dataset.nodes):,} nodes, {edges}"

    def can_rotate(self, layout: Layout) -> bool:
        """Whether the nodes' features are coordinates, which --rotate may turn."""
        return False

    def item_features(self, dataset: Dataset, items: np.ndarray) -> Features | None:
        """A row of the user's own columns for each item, to search for leaks: here that of its first node."""
        assert dataset.owner is not None
        return dataset.nodes.take(dataset.owner.searchsorted(items))

    def fingerprints(self, dataset: Dataset) -> sparse.csr_array | None:
        """A row for each item that models of tables take in place of summaries of its graph, if there is one."""
        return None

    def annotate(
        self, rows: pd.DataFrame, dataset: Dataset, spread: np.ndarray | None, trained_on: np.ndarray
    ) -> pd.DataFrame:
        """Add columns to predictions. `spread` is `Prediction.spread`, and `trained_on` has the training keys."""
        return rows

    def drawing(self, dataset: Dataset, nodes: np.ndarray, edges: np.ndarray, faces: np.ndarray) -> dict[str, Any]:
        """How the report draws one object: its nodes' `positions`, and its `[E, 2]` `edges` or `[F, 3]` `faces`."""
        import networkx as nx

        shape = nx.empty_graph(len(nodes))
        shape.add_edges_from(edges.tolist())
        return {"positions": np.stack(list(nx.spring_layout(shape, seed=0).values())), "edges": edges.tolist()}
