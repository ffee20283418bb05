"""The tasks of predicting columns: for each node, or for each whole object."""

from __future__ import annotations

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hyperform.data import identity
from hyperform.data.dataset import Dataset
from hyperform.io.writing import read_csv
from hyperform.data.kinds.base import Purpose, find_kind
from hyperform.data.read import noted
from hyperform.data.splits import FIFTHS, Problem, Scoring
from hyperform.data.structure import adjacency, homophily
from hyperform.data.targets import labelled
from hyperform.diagnostics import inspection
from hyperform.tasks.supervised import leaks
from hyperform.errors import InputError, listing
from hyperform.recipes.base import Settings
from hyperform.schema import Values
from hyperform.tasks.base import Query, Task
from hyperform.tasks.points import FILE as POINTS_FILE
from hyperform.tasks.points import Points
from hyperform.tasks.supervised import metrics, predictions, splitting
from hyperform.training.settings import FANOUT, NODES_A_BATCH

if TYPE_CHECKING:
    from hyperform.tasks.supervised.predictor import SupervisedPredictor

_log = logging.getLogger("hyperform")

COMPARED_SPLITS = 5
OF_POINTS = {"embed": ("manifold",), "nearest": ("item", "top"), "points": ()}
_TEXT_COLUMNS = ("id", "source_id", "target_id", "split", "target_name", "error", "set")


@dataclass(frozen=True)
class SupervisedSettings:
    balance: bool = False


class SupervisedTask(Task):
    settings_class: type = SupervisedSettings
    metrics = {name: metric.higher_is_better for name, metric in metrics.METRICS.items()}
    commands: Mapping[str, Sequence[str]] = {"predict": (), "evaluate": ("target",), **OF_POINTS}
    report_sections: Sequence[str] = (
        "summary",
        "scores",
        "leaderboard",
        "errors",
        "curves",
        "embedding",
        "contributions",
        "forms",
        "kernel",
    )
    input_files, report_files = ("items.csv",), ("sample.json",)
    variants = {"blend": "hyperform.runs.blend:Blend"}
    split_pattern: Sequence[int] = FIFTHS

    def pose(self, dataset: Dataset, scoring: Scoring) -> Problem:
        if (labels := dataset.targets) is None:
            raise InputError(f"{dataset.name} has no target: it needs y, with a row for each {self.name}.")
        items = np.flatnonzero(labelled(labels).any(1) & dataset.readable())
        if not len(items):
            raise InputError(f"{dataset.name}: no item that could be read has a value of {labels.header[0]!r}.")
        own = {"split": "published"} if dataset.splits else {} if dataset.groups is None else {"split": "group"}
        known = {"split": "random", **dataset.defaults, **own}
        unset = [name for name in self.scoring if getattr(scoring, name) is None]
        scoring = scoring._replace(**{name: known[name] for name in unset if name in known})
        objective, splits = splitting.make_splits(dataset, labels, items, scoring, self.split_pattern)
        scoring = scoring._replace(objective=objective, splits=len(splits))
        metric = metrics.checked_metric(Problem(dataset, items, splits, scoring))
        return Problem(dataset, items, splits, scoring._replace(metric=metric))

    def defaults(self, dataset: Dataset) -> Values:
        own: Values = {"ensemble": 1, "refit": False, "degree_features": False}
        own |= {} if dataset.structures is None else {"descriptors": None}
        own |= {"lift": None} if find_kind(dataset.layout.kind).ordered else {}
        return super().defaults(dataset) | own | ({"neighbours": 10} if dataset.layout.edgeless else {})

    def adjusted(self, defaults: Values, given: Values, problem: Problem) -> Values:
        if given.get("balance") and problem.scoring.objective == "regression":
            raise InputError("--balance is for classes, and this target is an amount.")
        lifted = set(given.get("lift", ())) - {"none"}
        if given.get("rotate") and (given.get("bins") or given.get("degree_features") or lifted):
            raise InputError("--rotate turns coordinates, and goes with neither --bins, --lift nor --degree-features.")
        return defaults

    def metrics_of(self, objective: str) -> list[str]:
        return metrics.of(objective)

    def splits_to_compare(self, dataset: Dataset, split: str | None) -> int | None:
        several = split == "kfold" or (len(dataset.splits) > 1 and split in (None, "published"))
        return None if several else COMPARED_SPLITS

    def describe(self, problem: Problem) -> str:
        targets = problem.targets(0)
        classes = f" (classes: {listing(targets.classes[0], 8)})" if len(targets.classes) == 1 else ""
        return f"{self.name} {problem.scoring.objective} of {listing(targets.names, 8)}{classes}"

    def headline(self, metrics: dict[str, Any]) -> list[str]:
        if "leaderboard" not in metrics:
            return []
        board, coverage = pd.DataFrame(metrics["leaderboard"][0]), pd.DataFrame(metrics["coverage"]).mean()
        board = board.astype({"score": float}).sort_values(
            ["weight", "score"], ascending=[False, not metrics["higher_is_better"]]
        )
        table = (
            board.rename(columns={"score": f"held-out {metrics['metric']}"}).round(4).to_string(index=False, na_rep="")
        )
        kind = "intervals" if metrics["objective"] == "regression" else "sets of classes"
        return [
            *map(str.rstrip, table.splitlines()),
            f"The {kind} promise {coverage.promised:.0%}, and cover {coverage.test:.1%} of the test items.",
        ]

    def title(self, layout: Any, predictor: SupervisedPredictor) -> str:
        """The task in words, for the report."""
        names = predictor.targets.names
        more = " and more" if names[8:] else ""
        return f"{predictor.settings.objective.capitalize()} of {layout.kind} by {', '.join(names[:8])}{more}"

    def warnings(self, problem: Problem, settings: Settings) -> list[str]:
        return leaks.warnings(problem)

    def findings(self, problem: Problem) -> dict[str, Any]:
        return {"targets": inspection.label_findings(problem)}

    def digest(self, problem: Problem) -> str:
        return identity.digest(problem.dataset, problem.splits)

    def item_keys(self, dataset: Dataset) -> np.ndarray:
        return find_kind(dataset.layout.kind).item_keys(dataset)

    def files(self, problem: Problem, refit: bool) -> dict[str, Any]:
        """items.csv has each labelled item's `key`, and under each predictor's number the part that it was in."""
        columns = {"key": self.item_keys(problem.dataset)}
        for number, parts in enumerate(
            [split._asdict() for split in problem.splits] + [{"train": problem.items}] * refit
        ):
            columns[str(number)] = np.full(len(problem.dataset.ids), "", dtype=object)
            for part, items in parts.items():
                columns[str(number)][items] = part
        return {"items.csv": pd.DataFrame(columns).iloc[problem.items]}

    def read_predictions(self, path: Path, predictors: list[Any], files: dict[str, Any]) -> pd.DataFrame:
        if len(files["items.csv"].columns) <= len(predictors):
            raise ValueError("its files differ in the number of splits")
        return read_csv(path, [*_TEXT_COLUMNS, *["target", "prediction"] * bool(predictors[0].targets.classes)])

    def trivial_scores(self, rows: pd.DataFrame, predictors: list[Any]) -> dict[str, list[float]]:
        return predictions.trivial_scores(rows, predictors)

    def predict(self, query: Query) -> pd.DataFrame:
        return self._predicted(query, query.read())

    def evaluate(self, query: Query, target: list[str] | None = None) -> dict[str, Any]:
        return self._evaluated(query, query.read(query.predictors[0].targets, target))

    def embed(self, query: Query, manifold: str | None = None) -> pd.DataFrame:
        rows = query.predictors[0].embed(with_unknown(query, query.read()), manifold, query.device)
        if curvature := rows.attrs["curvature"]:
            _log.info("The points are in %s coordinates, at the curvature %.9g", manifold or "lorentz", curvature)
        return rows

    def points(self, query: Query) -> Points:
        if query.has_input:
            return query.predictors[0].all_points(with_unknown(query, query.read()), query.device)
        if not query.predictors[0].embeds:
            raise InputError(f"This {query.predictors[0].settings.recipe.name} run has no embedding.")
        if POINTS_FILE not in query.files or query.numbers != [0]:
            raise InputError("The run has not stored these points. Give it the input too, as for embed.")
        return Points.from_bytes(query.files[POINTS_FILE])

    def _predicted(self, query: Query, dataset: Dataset) -> pd.DataFrame:
        targets, each = predictions.of_all(query.predictors, with_unknown(query, dataset), query.device)
        rows = query.predictors[0].bounded(predictions.table(dataset, targets, each.mean(0)))
        return find_kind(dataset.layout.kind).annotate(rows, dataset, each, _keys(query, "train"))

    def _evaluated(self, query: Query, dataset: Dataset) -> dict[str, Any]:
        targets, each = predictions.of_all(query.predictors, with_unknown(query, dataset), query.device)
        metric = query.predictors[0].settings.metric
        return predictions.scored(dataset, targets, each.mean(0), metric, self.seen(query, dataset))

    def seen(self, query: Query, dataset: Dataset) -> np.ndarray:
        """Which items any of the query's predictors trained or validated on."""
        return np.isin(self.item_keys(dataset).astype(str), _keys(query, "train", "val").astype(str))


def with_unknown(query: Query, dataset: Dataset) -> Dataset:
    """Log a data set's notes, with those on categories that the model has not learned."""
    dataset.notes += query.predictors[0].preparation.unknown(dataset)
    return noted(dataset)


def _keys(query: Query, *parts: str) -> np.ndarray:
    """The keys of the items that any of the query's predictors had in one of these parts."""
    items = query.files["items.csv"]
    return items["key"][items[list(map(str, query.numbers))].isin(parts).any(axis=1)].to_numpy(object)


def sampling_defaults(whole: Values, given: Values, examples: int) -> Values:
    """What changes once --fanout or --batch-size asks for sampling: an epoch has many steps, so fewer are needed."""
    if given.get("fanout") == 0 and given.get("batch_size"):
        raise InputError("--batch-size is for sampling, which --fanout 0 turns off.")
    if not (given.get("fanout") or given.get("batch_size")):
        return {}
    size = given.get("batch_size", NODES_A_BATCH)
    more = max(1, math.ceil(examples / size) * whole.get("hide", 1))
    epochs, patience = (math.ceil(whole[name] / more) for name in ("epochs", "patience"))
    return {"fanout": FANOUT, "batch_size": size, "epochs": max(30, epochs), "patience": max(5, patience)}


class NodeTask(SupervisedTask):
    predicted_by = f"{__package__}.predictor:NodePredictor"
    purpose = Purpose(per_graph=False)
    baselines = ("gcn", "appnp", "sage", "mlp", "forest", "boost")

    def adjusted(self, defaults: Values, given: Values, problem: Problem) -> Values:
        defaults = super().adjusted(defaults, given, problem)
        defaults = defaults | sampling_defaults(defaults, given, len(problem.splits[0].train))
        if given.get("consistency") and problem.scoring.objective == "regression":
            raise InputError("--consistency is for classification, and this target is numeric.")
        return defaults

    def findings(self, problem: Problem) -> dict[str, Any]:
        targets, index = problem.targets(0), problem.dataset.edge_index
        labels = targets.encode(problem.labels)[:, 0]
        seen = np.isin(np.arange(len(labels)), np.concatenate(problem.splits[0][:2])) & targets.known(labels)
        graph = adjacency(index[:, index[0] != index[1]], len(labels))
        alike = homophily(graph, np.where(seen, labels, np.nan), bool(targets.classes))
        return super().findings(problem) | {"homophily": alike}


class GraphTask(SupervisedTask):
    predicted_by = f"{__package__}.predictor:GraphPredictor"
    variants = {
        **SupervisedTask.variants,
        "frozen": f"{__package__}.frozen:FrozenPredictor",
        "mixed": f"{__package__}.frozen:MixedPredictor",
    }
    purpose = Purpose(per_graph=True)
    baselines = ("gin", "mlp", "forest")
