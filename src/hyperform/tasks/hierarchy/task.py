"""The splits, metrics and table of predictions of a hierarchy."""

import hashlib
import json
import statistics
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from hyperform.data.dataset import Dataset, Split
from hyperform.data.kinds.base import Purpose
from hyperform.data.kinds.hierarchies.dataset import Hierarchy
from hyperform.data.splits import Problem, Scoring
from hyperform.errors import check_choice
from hyperform.io.writing import read_csv
from hyperform.options import JsonObject, OptionValues
from hyperform.tasks.base import Evaluation, Predict, Task
from hyperform.tasks.embed import scoring as maps
from hyperform.tasks.embed.distances import ShortestPaths
from hyperform.tasks.embed.metrics import MAP_METRICS
from hyperform.tasks.hierarchy.metrics import PLACING_METRICS, points_metric
from hyperform.tasks.hierarchy.prediction import HierarchyPrediction
from hyperform.tasks.hierarchy.splitting import SPLIT_RULES, held_out_leaves

# Before a metric's name, this asks for the score of the baseline that ranks by the similarity of text alone.
_OF_TEXT = "text "
# Each held-out term has a score for every term, so only about so many scores are asked for at a time.
_SCORES_AT_ONCE = 2**23


class HierarchyTask(Task[HierarchyPrediction]):
    """Placing is scored on held-out leaves. The points are scored on held-out pairs of terms, and by reconstruction."""

    name = "hierarchy"
    metrics = dict.fromkeys((*PLACING_METRICS, "map"), True) | MAP_METRICS
    purpose = Purpose(edges_are_targets=True)
    scoring_options = ("metric", "split", "splits")
    unsplit_metrics = ("map", *maps.STORED_METRICS)
    reconstruction_metrics = ("map",)
    columns = ("run", "id", "split", "target", "prediction", "rank", "text_rank")

    def make_splits(self, dataset: Dataset, scoring: Scoring) -> Problem:
        hierarchy, rule = _hierarchy(dataset), scoring.split or "group"
        check_choice("For a hierarchy, --metric", scoring.metric or "map", self.metrics)
        check_choice("For a hierarchy, --split", rule, SPLIT_RULES)
        splits = [held_out_leaves(hierarchy, rule, scoring.seed + number) for number in range(scoring.splits or 1)]
        metric = scoring.metric or ("mrr" if len(splits[0].test) else "distortion")
        inferred = Scoring(metric=metric, split=rule, splits=len(splits), seed=scoring.seed)
        return Problem(hierarchy, np.arange(len(hierarchy.ids)), splits, inferred)

    def digest(self, problem: Problem) -> str:
        held_out = [part.tolist() for split in problem.splits for part in (split.val, split.test)]
        return hashlib.sha256(json.dumps([_hierarchy(problem.dataset).to_json(), held_out]).encode()).hexdigest()

    def describe(self, problem: Problem) -> str:
        placing = ", and a parent for new terms" if _hierarchy(problem.dataset).has_text else ""
        return f"a point for each term{placing}"

    def evaluate(
        self,
        problem: Problem,
        split: Split,
        predict: Predict[HierarchyPrediction],
        validation: HierarchyPrediction | None,
    ) -> Evaluation:
        hierarchy = _hierarchy(problem.dataset)
        count = len(hierarchy.ids)
        parts, best_parents = np.full(count, "train", object), np.full(count, -1)
        ranks, text_ranks = np.full(count, np.nan), np.full(count, np.nan)
        held_out = np.concatenate([split.val, split.test])
        for items in np.array_split(held_out, 1 + len(held_out) * count // _SCORES_AT_ONCE):
            reconstruction, points, placements = predict(hierarchy, items)
            # A learner that places no terms has only points, for which nothing is held out.
            if placements is None:
                break
            parts[items] = np.where(np.isin(items, split.val), "val", "test")
            best_parents[items] = placements.best_parents
            ranks[items] = _ranks_of_parents(hierarchy, items, placements.scores)
            text_ranks[items] = _ranks_of_parents(hierarchy, items, placements.text_scores)
        # The position -1, which stands for no parent, gives an empty cell.
        ids = np.append(hierarchy.ids, np.nan)
        columns = {"id": hierarchy.ids, "split": parts, "target": ids[hierarchy.tree.parent]}
        columns |= {"prediction": ids[best_parents], "rank": ranks, "text_rank": text_ranks}
        of_points = {"map": reconstruction} | _map_scores(hierarchy, points)
        return Evaluation(partial(_score, of_points, ranks, text_ranks), pd.DataFrame(columns).infer_objects())

    def validation_score(
        self,
        problem: Problem,
        split: Split,
        predict: Predict[HierarchyPrediction],
        validation: HierarchyPrediction | None,
        metric: str,
    ) -> float:
        without_test = split._replace(test=split.test[:0])
        return self.evaluate(problem, without_test, predict, validation).score(metric, split.val)

    def metrics_of(self, objective: str | None) -> list[str]:
        return [*PLACING_METRICS, *self.unsplit_metrics, *(_OF_TEXT + name for name in PLACING_METRICS)]

    def compared_by(self, given: OptionValues) -> OptionValues:
        """The models differ only in their points, unless the user asks for a metric of placing."""
        if given.get("metric") in PLACING_METRICS:
            return {}
        return {"metric": points_metric(given.get("preserve")), "text_model": "none"}

    def summarise(self, metrics: JsonObject) -> JsonObject:
        """The baselines' scores go under `text_similarity` and `euclidean`."""
        scores = dict(metrics["scores"])
        baseline = {name: scores.pop(_OF_TEXT + name) for name in PLACING_METRICS if metrics["finished"]}
        others = {key: value for key, value in metrics.items() if key != "objective"}
        return maps.with_baseline_apart(others | {"scores": scores, "text_similarity": baseline})

    def headline(self, metrics: JsonObject) -> list[str]:
        if not metrics["finished"]:
            return []
        lines = maps.headline(metrics)
        if not lines and metrics["metric"] != "map":
            reconstruction = statistics.fmean(self.unsplit_scores(metrics, "map"))
            lines.append(f"Reconstruction of all links by the points: map {reconstruction:.4f}")
        if None not in metrics["scores"]["mrr"]["test"]:
            lines.append(f"Placing held-out leaves: {_test_means(metrics['scores'])}")
            lines.append(f"By the similarity of their text alone: {_test_means(metrics['text_similarity'])}")
        return lines

    def score_line(self, metrics: JsonObject) -> str:
        if metrics["metric"] != "map":
            return super().score_line(metrics)
        if not metrics["finished"]:
            return f"{metrics['label']}: reconstruction map undefined"
        scores = self.unsplit_scores(metrics, "map")
        spread = f" +- {statistics.stdev(scores):.4f} over {len(scores)} seeds" if len(scores) > 1 else ""
        return f"{metrics['label']}: reconstruction map {statistics.fmean(scores):.4f}{spread} (no link is held out)"

    def read_predictions(self, path: Path, metrics: JsonObject) -> pd.DataFrame:
        return read_csv(path, ("id", "split", "target", "prediction"))


def _map_scores(hierarchy: Hierarchy, points: maps.MapPrediction | None) -> dict[str, float]:
    """The scores of points that are to keep distances, from a sample of the terms. Other points have NaN."""
    if points is None:
        return dict.fromkeys(maps.STORED_METRICS, np.nan)
    count = len(hierarchy.ids)
    sources = np.random.default_rng(0).permutation(count)[: maps.most_scored(count)]
    scores = maps.MapScores.of(ShortestPaths.of(hierarchy), points, sources)
    return {name: scores(name, sources) for name in maps.STORED_METRICS}


def _hierarchy(dataset: Dataset) -> Hierarchy:
    assert isinstance(dataset, Hierarchy)
    return dataset


def _ranks_of_parents(hierarchy: Hierarchy, items: np.ndarray, scores: np.ndarray) -> list[float]:
    """The rank of each item's best true parent in its row of `scores`. Tied terms share the mean of their ranks."""
    children, parents = hierarchy.tree.links
    ranks = []
    for item, row in zip(items, scores, strict=True):
        true_score = row[parents[children == item]].max()
        ranks.append(((row > true_score).sum() + (row >= true_score).sum() + 1) / 2)
    return ranks


def _score(
    of_points: dict[str, float], ranks: np.ndarray, text_ranks: np.ndarray, metric: str, items: np.ndarray
) -> float:
    """A metric over some terms, which is NaN unless they have all been placed."""
    if metric in of_points:
        return of_points[metric]
    of_items = (text_ranks if metric.startswith(_OF_TEXT) else ranks)[items]
    if not len(items) or np.isnan(of_items).any():
        return np.nan
    return float(np.mean(PLACING_METRICS[metric.removeprefix(_OF_TEXT)](of_items)))


def _test_means(scores: JsonObject) -> str:
    """Each metric of placing with its mean test score, in words."""
    return ", ".join(f"{name} {np.mean(scores[name]['test']):.4f}" for name in PLACING_METRICS)
