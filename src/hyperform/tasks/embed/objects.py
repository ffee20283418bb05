"""The task embed for paths and meshes: features without labels, which are scored by the distances that they keep."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial import distance

from hyperform.data import identity
from hyperform.data.dataset import Dataset, Objects, Split, target_table
from hyperform.data.kinds.base import Purpose
from hyperform.data.splits import Problem, Scoring
from hyperform.errors import InputError, check_choice
from hyperform.io.writing import read_csv
from hyperform.options import JsonObject
from hyperform.tasks.base import Evaluation, Predict, Task
from hyperform.tasks.embed.metrics import MAP_METRICS
from hyperform.tasks.embed.scoring import best_scale

_MIN_ITEMS = 3
_MAX_SCORED = 1000
_NEIGHBOURS = 10


class ObjectFeatures(NamedTuple):
    """What a learner says of some paths or meshes. Each array has a row for each."""

    components: np.ndarray  # the features that the user gets
    full: np.ndarray  # the longer vectors that those were reduced from
    novelty: np.ndarray


class ObjectEmbedTask(Task[ObjectFeatures]):
    """Every item is trained on, since no label could leak. The user asks for this task as --task embed."""

    name = "embed-objects"
    requested_as = "embed"
    metrics = MAP_METRICS
    unsplit_metrics = tuple(MAP_METRICS)
    purpose = Purpose(needs_target=False, per_step=False)
    scoring_options = ("metric",)
    columns = ("run", "id", "novelty")

    def make_splits(self, dataset: Dataset, scoring: Scoring) -> Problem:
        metric = scoring.metric or "neighbours"
        check_choice("For features without labels, --metric", metric, self.metrics)
        items = np.flatnonzero(dataset.readable())
        if len(items) < _MIN_ITEMS:
            need = f"Features without labels need at least {_MIN_ITEMS} {dataset.layout.kind}"
            hint = " Give each piece of a long recording its own id, or name a column to predict with --target."
            raise InputError(f"{need}, and {dataset.name} has {len(items)}.{hint if dataset.layout.id_column else ''}")
        split = Split(items, items[:0], items[:0])
        return Problem(dataset, items, [split], Scoring(metric=metric, splits=1, seed=scoring.seed))

    def digest(self, problem: Problem) -> str:
        objects = problem.dataset
        assert isinstance(objects, Objects)
        no_labels = target_table(objects.name, np.zeros(len(objects.ids)))
        return identity.digest(replace(objects, targets=no_labels), problem.splits)

    def describe(self, problem: Problem) -> str:
        hint = " To predict a column instead, name it with --target." if problem.dataset.layout.id_column else ""
        return f"features and novelty, without labels.{hint}"

    def evaluate(
        self, problem: Problem, split: Split, predict: Predict[ObjectFeatures], validation: ObjectFeatures | None
    ) -> Evaluation:
        features = predict(problem.dataset, problem.items)
        table = novelty_table(problem.dataset, features.novelty)
        return Evaluation(_Scores.of(features), table)

    def validation_score(
        self,
        problem: Problem,
        split: Split,
        predict: Predict[ObjectFeatures],
        validation: ObjectFeatures | None,
        metric: str,
    ) -> float:
        raise InputError("Features without labels have no validation score to tune by.")

    def summarise(self, metrics: JsonObject) -> JsonObject:
        return {key: value for key, value in metrics.items() if key != "objective"} | {"task": self.requested_as}

    def score_line(self, metrics: JsonObject) -> str:
        kept, distortion = (metrics["scores"][name]["test"][0] for name in ("neighbours", "distortion"))
        return (
            f"{metrics['label']}: the features keep {kept:.0%} of each item's ten nearest neighbours under the random "
            f"forms, with a distortion of {distortion:.4f}"
        )

    def read_predictions(self, path: Path, metrics: JsonObject) -> pd.DataFrame:
        return read_csv(path, ("id", "error"))


def novelty_table(dataset: Dataset, novelty: np.ndarray) -> pd.DataFrame:
    """Each item's `id` and `novelty`, from that of the readable items, and an `error` if any could not be read."""
    rows = pd.DataFrame({"id": dataset.ids, "novelty": np.nan})
    rows.loc[dataset.readable(), "novelty"] = novelty
    return rows.assign(error=rows.index.map(dataset.errors)) if dataset.errors else rows


@dataclass(frozen=True)
class _Scores:
    """How well the components keep the distances of the full vectors, among a sample of the items."""

    distortion: float
    neighbours: float

    @classmethod
    def of(cls, features: ObjectFeatures) -> "_Scores":
        rows = np.random.default_rng(0).permutation(len(features.full))[:_MAX_SCORED]
        reduced, full = (distance.pdist(vectors[rows]) for vectors in (features.components, features.full))
        ratios = reduced[full > 0] / full[full > 0]
        distortion = np.abs(ratios / best_scale(ratios) - 1).mean() if len(ratios) else 0.0
        # An item is its own nearest, and is not counted.
        count = min(_NEIGHBOURS, len(rows) - 1)
        reduced, full = (distance.squareform(pairs) + np.diag(np.full(len(rows), np.inf)) for pairs in (reduced, full))
        nearest = np.argsort(reduced, 1)[:, :count]
        is_kept = np.take_along_axis(full, nearest, 1) <= np.sort(full, 1)[:, [count - 1]]
        return cls(float(distortion), float(is_kept.mean()))

    def __call__(self, metric: str, items: np.ndarray) -> float:
        return getattr(self, metric)
