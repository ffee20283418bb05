"""What a kind of input must provide."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from hyperform.data.dataset import EDITION, Dataset, Layout
from hyperform.data.features import Features
from hyperform.data.identity import object_keys
from hyperform.data.inputs import TABLE, Inputs
from hyperform.data.kinds import KINDS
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

    tasks: tuple[str, ...] = ("graph",)  # the first is the default
    models: Sequence[str] = ("hkn", "gin", "nkf", "forest")  # those worth trying; the first is the default
    # What `auto` tries, cheapest first: the options of each model, under its name on the leaderboard.
    portfolio: Mapping[str, dict[str, Any]] = {
        name: {"model": name} for name in ("forest", "rkf", "boost", "gin", "nkf", "hkn")
    }
    compared: Sequence[str] = ()  # those that `compare` adds to the default and the baselines
    hint = "If the forest does as well, counts of nodes and edges suffice."  # what `inspect` says of them
    flags: Collection[str] = TABLE.keys()  # the shared options of `data.inputs` that its reader takes
    named_flags: Collection[str] = ("directed",)  # the options that apply to a named set, or to objects in memory

    key_role = "graph"  # what `Layout.key_column` holds, in words
    has_graph = True  # its items have nodes and edges
    featured = True  # its nodes need features
    objects = True  # an item is a whole object, and not a node
    ordered = False  # its nodes follow one another in time
    ranked = False  # its field scores two classes by AUROC even where they are balanced
    most_drawn = 150  # nodes of an object in the report; a larger one would be a blur
    marker = "."  # Matplotlib's style for the points of one object

    def __init__(self, name: str) -> None:
        self.name = name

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

    def advice(self, found: dict[str, Any]) -> tuple[Sequence[str], list[str]]:
        """The models to try and the reasons, by rules of thumb, from what `inspect` has found."""
        return self.models, [self.hint]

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

    def annotate(self, rows: pd.DataFrame, dataset: Dataset, each: np.ndarray, trained_on: np.ndarray) -> pd.DataFrame:
        """Add columns to predictions. `each` has every network's prediction, and `trained_on` the training keys."""
        return rows

    def drawing(self, dataset: Dataset, nodes: np.ndarray, edges: np.ndarray, faces: np.ndarray) -> dict[str, Any]:
        """How the report draws one object: its nodes' `positions`, and its `[E, 2]` `edges` or `[F, 3]` `faces`."""
        import networkx as nx

        shape = nx.empty_graph(len(nodes))
        shape.add_edges_from(edges.tolist())
        return {"positions": np.stack(list(nx.spring_layout(shape, seed=0).values())), "edges": edges.tolist()}


def find_kind(name: str) -> InputKind:
    """The kind of input that is registered under a name."""
    return KINDS[name].load(name)[0]
