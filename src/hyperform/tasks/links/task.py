"""The task of telling a graph's links from other pairs of its nodes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hyperform.data import identity
from hyperform.data.dataset import Dataset, Split
from hyperform.data.files import read_table
from hyperform.data.kinds.base import Purpose
from hyperform.data.splits import Problem, Scoring
from hyperform.errors import InputError
from hyperform.recipes.base import Settings
from hyperform.schema import Source, Values
from hyperform.tasks.base import Query
from hyperform.tasks.links import pairs as pair_sets
from hyperform.tasks.supervised.task import COMPARED_SPLITS, SupervisedTask, sampling_defaults

_TOP = 10


@dataclass(frozen=True)
class LinkSettings:
    decoder: str = "fermi-dirac"
    hide: float = 0.25


class LinkTask(SupervisedTask):
    """Its items are pairs of nodes, of the classes 1 and 0."""

    settings_class = LinkSettings
    predicted_by = f"{__package__}.predictor:LinkPredictor"
    purpose = Purpose(per_graph=False, edges_are_targets=True)
    baselines = ("gcn", "sage", "mlp")
    search_space = {"decoder": ["fermi-dirac", "margin"], "hide": [0.1, 0.25, 0.5]}
    commands = {"predict": ("pairs", "top"), "evaluate": ("pairs", "target"), "embed": ("manifold",)}
    item_name = "pairs"
    split_pattern = (0, 1, 0, 2, *[0] * 9, 2, *[0] * 6)  # 85/5/10

    def pose(self, dataset: Dataset, scoring: Scoring) -> Problem:
        if scoring.objective == "regression":
            raise InputError("--objective regression does not apply to links.")
        return super().pose(pair_sets.with_links(dataset, scoring.seed), scoring)

    def defaults(self, dataset: Dataset) -> Values:
        return super().defaults(dataset) | {"signatures": 0 if dataset.layout.nodes else 64}

    def adjusted(self, defaults: Values, given: Values, problem: Problem) -> Values:
        return defaults | sampling_defaults(defaults, given, len(problem.splits[0].train) // 2)

    def visible(self, dataset: Dataset, split: Split) -> Dataset:
        return pair_sets.without(dataset, np.concatenate([split.val, split.test]))

    def splits_to_compare(self, dataset: Dataset, split: str | None) -> int:
        return COMPARED_SPLITS

    def describe(self, problem: Problem) -> str:
        return "link prediction, against random pairs without a link"

    def title(self, layout: Any, predictor: Any) -> str:
        return "Link prediction"

    def warnings(self, problem: Problem, settings: Settings) -> list[str]:
        return []

    def item_keys(self, dataset: Dataset) -> np.ndarray:
        """A pair's key is the sum of its two nodes' keys."""
        assert dataset.pairs is not None
        return identity.spelled(identity.node_keys(dataset)[dataset.pairs.ends].sum(0))

    def predict(self, query: Query, pairs: Source = None, top: int | None = None) -> pd.DataFrame:
        if top is not None and (pairs is not None or not isinstance(top, int) or top < 1):
            raise InputError("Give --pairs, or else --top with a whole number of at least 1.")
        graph = query.read()
        if pairs is not None:
            return self._predicted(query, pair_sets.with_table(graph, read_table(pairs, "pairs")))
        from hyperform.tasks.links.predictor import likeliest

        best = likeliest(query.predictors, graph, top or _TOP, query.device)
        return self._predicted(query, pair_sets.with_pairs(graph, best))

    def evaluate(self, query: Query, target: list[str] | None = None, pairs: Source = None) -> dict[str, Any]:
        if pairs is None:
            raise InputError("A model of links is scored on --pairs: a table of source, target, and link as 1 or 0.")
        dataset = pair_sets.with_table(query.read(), read_table(pairs, "pairs"), (target or [pair_sets.TARGET])[0])
        return self._evaluated(query, pair_sets.without(dataset, np.flatnonzero(dataset.readable())))
