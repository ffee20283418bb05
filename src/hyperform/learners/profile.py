"""The facts about a problem on which the models' defaults depend. They come from the first split's training items."""

from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from hyperform.data.dataset import Graph, Objects
from hyperform.data.features import Encoding
from hyperform.data.kinds.registry import find_kind
from hyperform.data.splits import Problem
from hyperform.data.structure import adjacency, label_smoothness
from hyperform.data.targets import labelled
from hyperform.options import OptionValues
from hyperform.tasks.base import Task

# Features are few if there are at most so many, or if there are so many training items for each.
_FEW_FEATURES = 32
_ITEMS_PER_FEATURE = 10
# Labels spread along the edges if their `label_smoothness` is above this. It is not measured on more edges than these.
_SMOOTH = 0.35
_MOST_EDGES = 5_000_000
# A target with more distinct values is compared by its ranks.
_MOST_CLASSES = 100
# Features are a bag of words if fewer than this share of them are not zero.
_SPARSE = 0.15


class Profile:
    """A problem as the options see it. The costly facts are computed when they are first asked for."""

    def __init__(self, task: Task, problem: Problem) -> None:
        self.problem = problem
        self.dataset = problem.dataset
        self.train = problem.splits[0].train
        self.task: str = task.name
        self.scoring_options = task.scoring_options
        self.kind = self.dataset.layout.kind
        self.has_objects: bool = isinstance(self.dataset, Objects)
        self.is_edgeless = self.dataset.layout.edgeless
        self.is_regression = problem.scoring.objective == "regression"

    @property
    def scoring(self) -> OptionValues:
        """The objective, metric and splits, as the task has inferred them."""
        return {name: getattr(self.problem.scoring, name) for name in self.scoring_options}

    @property
    def graph(self) -> Graph:
        assert isinstance(self.dataset, Graph)
        return self.dataset

    @property
    def can_rotate(self) -> bool:
        """Whether the nodes' features are coordinates."""
        return find_kind(self.kind).can_rotate(self.dataset.layout)

    @cached_property
    def feature_width(self) -> int:
        """The number of the nodes' features once their categories are one-hot encoded."""
        return Encoding.fit(self.graph.nodes, self.graph.nodes_of(self.train)).width

    @property
    def has_many_features(self) -> bool:
        """Whether the nodes have many features for the number of labels, as with bags of words."""
        return self.feature_width > max(_FEW_FEATURES, len(self.train) / _ITEMS_PER_FEATURE)

    @cached_property
    def can_bin(self) -> bool:
        """Whether the nodes have only a few numeric features, of which some have enough values for quantile bins."""
        if self.has_many_features or len(self.graph.nodes.columns.numeric) > _FEW_FEATURES:
            return False
        return any(Encoding.fit(self.graph.nodes, self.train, bins=16).knots)

    @cached_property
    def is_bag_of_words(self) -> bool:
        numbers = self.graph.nodes.numbers
        nonzero = numbers.nnz if sparse.issparse(numbers) else np.count_nonzero(numbers)
        return bool(nonzero < _SPARSE * np.prod(numbers.shape))

    @cached_property
    def is_citation_like(self) -> bool:
        """Whether the nodes have many features, and their training labels spread along the edges."""
        graph = self.graph
        if self.task != "node" or graph.targets is None:
            return False
        if not 0 < graph.edge_index.shape[1] <= _MOST_EDGES or not self.has_many_features:
            return False
        table = graph.targets.take(self.train)
        known = labelled(table)[:, 0]
        labels = table[table.header[0]][known]
        if len(labels) < 2:
            return False
        classes = np.unique(labels)
        if len(classes) <= _MOST_CLASSES:
            signal = labels[:, None] == classes
        else:
            signal = pd.to_numeric(pd.Series(labels), errors="coerce").rank().fillna(0).to_numpy()[:, None]
        edges = adjacency(graph.edge_index, len(graph.nodes))
        return bool(label_smoothness(edges, self.train[known], signal.astype(float)) > _SMOOTH)
