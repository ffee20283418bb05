"""The tasks of predicting columns: for each node, or for each whole object."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from hyperform.data import identity
from hyperform.data.dataset import Dataset, Graph, Split
from hyperform.data.kinds.base import Purpose
from hyperform.data.splits import FIFTHS, Problem, Scoring
from hyperform.data.structure import adjacency, homophily, summary_statistics
from hyperform.data.targets import labelled
from hyperform.errors import InputError, listing
from hyperform.io.writing import read_csv
from hyperform.options import JsonObject
from hyperform.tasks.base import Evaluation, Predict, Task
from hyperform.tasks.supervised import leaks, metrics, splitting, tables
from hyperform.tasks.supervised.prediction import Prediction

COMPARED_SPLITS = 5
TEXT_COLUMNS = ("id", "source_id", "target_id", "split", "target_name", "error", "set")


def split_labelled_items(dataset: Dataset, scoring: Scoring, pattern: Sequence[int] = FIFTHS) -> Problem:
    """Split the items that have a label, and infer the objective and the metric. A random split follows `pattern`."""
    assert dataset.targets is not None
    items = np.flatnonzero(labelled(dataset.targets).any(1) & dataset.readable())
    if not len(items):
        raise InputError(f"{dataset.name}: no item that could be read has a value of {dataset.targets.header[0]!r}.")
    defaults = {"split": "random", **dataset.defaults}
    if dataset.splits:
        defaults["split"] = "published"
    elif dataset.groups is not None:
        defaults["split"] = "group"
    unset = [name for name in Scoring._fields if getattr(scoring, name) is None]
    scoring = scoring._replace(**{name: defaults[name] for name in unset if name in defaults})
    objective, splits = splitting.make_splits(dataset, items, scoring, pattern)
    scoring = scoring._replace(objective=objective, splits=len(splits))
    metric = metrics.checked_metric(Problem(dataset, items, splits, scoring))
    return Problem(dataset, items, splits, scoring._replace(metric=metric))


def label_findings(problem: Problem) -> JsonObject:
    """For each target, the counts of its classes or the statistics of its values, in training and validation."""
    targets = problem.targets(0)
    encoded = targets.encode(problem.labels)[np.concatenate(problem.splits[0][:2])]
    findings: JsonObject = {}
    for index, (name, labels) in enumerate(zip(targets.names, encoded.T, strict=True)):
        if targets.classes:
            findings[name] = {text: int((labels == code).sum()) for code, text in enumerate(targets.classes[index])}
        else:
            findings[name] = summary_statistics(labels[~np.isnan(labels)])
    return findings


def _score(labels: np.ndarray, prediction: Prediction, metric: str, items: np.ndarray) -> float:
    return metrics.score(metric, labels[items], prediction.values[items], prediction.targets.classes)


class SupervisedTask(Task[Prediction]):
    metrics = {name: metric.higher_is_better for name, metric in metrics.METRICS.items()}

    def make_splits(self, dataset: Dataset, scoring: Scoring) -> Problem:
        if dataset.targets is None:
            raise InputError(f"{dataset.name} has no target: it needs y, with a row for each {self.name}.")
        return split_labelled_items(dataset, scoring)

    def splits_to_compare(self, dataset: Dataset, split: str | None) -> int | None:
        has_several = split == "kfold" or (len(dataset.splits) > 1 and split in (None, "published"))
        return None if has_several else COMPARED_SPLITS

    def digest(self, problem: Problem) -> str:
        assert isinstance(problem.dataset, Graph)
        return identity.digest(problem.dataset, problem.splits)

    def describe(self, problem: Problem) -> str:
        targets = problem.targets(0)
        classes = f" (classes: {listing(targets.classes[0], 8)})" if len(targets.classes) == 1 else ""
        return f"{self.name} {problem.scoring.objective} of {listing(targets.names, 8)}{classes}"

    def warnings(self, problem: Problem) -> list[str]:
        return leaks.warnings(problem)

    def findings(self, problem: Problem) -> JsonObject:
        return {"targets": label_findings(problem)}

    def evaluate(
        self, problem: Problem, split: Split, predict: Predict[Prediction], validation: Prediction | None
    ) -> Evaluation:
        dataset = problem.dataset
        items = np.flatnonzero(dataset.readable())
        prediction = predict(dataset, items).scattered(items, len(dataset.ids))
        if validation is not None:
            prediction.values[split.val] = validation.over(prediction.targets).values
        labels = prediction.targets.encode(problem.labels)
        details = {}
        if prediction.calibration is not None:
            covered = tables.coverage(prediction, labels, split.test)
            details["coverage"] = {"promised": prediction.calibration.coverage, "test": covered}
        return Evaluation(partial(_score, labels, prediction), tables.of_split(dataset, split, prediction), details)

    def validation_score(
        self, problem: Problem, split: Split, predict: Predict[Prediction], validation: Prediction | None, metric: str
    ) -> float:
        prediction = validation or predict(problem.dataset, split.val)
        labels = prediction.targets.encode(problem.labels)[split.val]
        return metrics.score(metric, labels, prediction.values, prediction.targets.classes)

    def metrics_of(self, objective: str | None) -> list[str]:
        return metrics.of(objective)

    def headline(self, metrics: JsonObject) -> list[str]:
        """The leaderboard of auto, and what its sets or intervals cover."""
        if "leaderboard" not in metrics:
            return []
        board = pd.DataFrame(metrics["leaderboard"][0]).astype({"score": float})
        board = board.sort_values(["weight", "score"], ascending=[False, not metrics["higher_is_better"]])
        board = board.rename(columns={"score": f"held-out {metrics['metric']}"})
        lines = [line.rstrip() for line in board.round(4).to_string(index=False, na_rep="").splitlines()]
        coverage = pd.DataFrame(metrics["coverage"]).mean()
        kind = "intervals" if metrics["objective"] == "regression" else "sets of classes"
        return [*lines, f"The {kind} promise {coverage.promised:.0%}, and cover {coverage.test:.1%} of the test items."]

    def read_predictions(self, path: Path, metrics: JsonObject) -> pd.DataFrame:
        of_classes = ["target", "prediction"] if metrics["objective"] == "classification" else []
        return read_csv(path, [*TEXT_COLUMNS, *of_classes])


class NodeTask(SupervisedTask):
    name = "node"
    purpose = Purpose(per_graph=False)

    def findings(self, problem: Problem) -> JsonObject:
        assert isinstance(problem.dataset, Graph)
        targets, edges = problem.targets(0), problem.dataset.edge_index
        labels = targets.encode(problem.labels)[:, 0]
        seen = np.isin(np.arange(len(labels)), np.concatenate(problem.splits[0][:2])) & targets.known(labels)
        graph = adjacency(edges[:, edges[0] != edges[1]], len(labels))
        measures = homophily(graph, np.where(seen, labels, np.nan), bool(targets.classes))
        return super().findings(problem) | {"homophily": measures}


class GraphTask(SupervisedTask):
    name = "graph"
    purpose = Purpose(per_graph=True, per_step=False)
