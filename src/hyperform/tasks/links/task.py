"""The task of telling a graph's links from the other pairs of its nodes."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from hyperform.data import identity
from hyperform.data.dataset import Dataset, Graph, Links, Split
from hyperform.data.kinds.base import Purpose
from hyperform.data.splits import Problem, Scoring
from hyperform.errors import InputError
from hyperform.io.writing import read_csv
from hyperform.options import JsonObject
from hyperform.tasks.base import Evaluation, Predict, Task
from hyperform.tasks.links import pairs, ranking, splitting
from hyperform.tasks.links.leaks import split_warnings
from hyperform.tasks.links.prediction import (
    DEGREE_BASELINE,
    HEURISTIC,
    MODEL,
    TARGETS,
    LinkPrediction,
    LinkScorer,
    as_classes,
    rank_items,
)
from hyperform.tasks.supervised import metrics as class_metrics
from hyperform.tasks.supervised import tables
from hyperform.tasks.supervised.task import COMPARED_SPLITS, TEXT_COLUMNS, label_findings, split_labelled_items

# Each baseline's key in metrics.json, and its name in words.
BASELINES = {HEURISTIC: "best heuristic", DEGREE_BASELINE: "degree baseline"}
METRICS = (*ranking.METRICS, *class_metrics.of("classification"))


def links_of(problem: Problem) -> Links:
    assert isinstance(problem.dataset, Links)
    return problem.dataset


def mean_test_score(scores: JsonObject) -> float:
    """The mean over the splits of one metric's test scores, as metrics.json holds them."""
    return float(np.mean(np.array(scores["test"], float)))


class LinkTask(Task[LinkPrediction]):
    """Its items are the graph's links, of the class 1, and as many random non-links, of the class 0."""

    name = "link"
    metrics = dict.fromkeys(METRICS, True)
    purpose = Purpose(per_graph=False, edges_are_targets=True)
    compared_too = ranking.METRICS
    item_name = "pairs"

    # Splits

    def make_splits(self, dataset: Dataset, scoring: Scoring) -> Problem:
        assert isinstance(dataset, Graph)
        use_own_split = scoring.split in (None, "published")
        if scoring.objective == "regression":
            raise InputError("--objective regression does not apply to links.")
        if dataset.edge_time is not None and not use_own_split:
            raise InputError(f"--time-column splits links by time, and does not go with --split {scoring.split}.")
        metric = scoring.metric or "mrr"
        labelled = splitting.labelled_pairs(dataset, scoring.seed, use_own_split)
        # The metric of classes that validates each epoch must be defined on every split.
        as_classification = scoring._replace(metric=ranking.epoch_metric(metric))
        problem = split_labelled_items(labelled, as_classification, splitting.RANDOM_PATTERN)
        return replace(problem, scoring=problem.scoring._replace(metric=metric))

    def visible(self, dataset: Dataset, split: Split) -> Links:
        """The graph without its validation and test links."""
        assert isinstance(dataset, Links)
        return pairs.hide_items(dataset, np.concatenate([split.val, split.test]))

    def split_sizes(self, problem: Problem) -> list[int]:
        """The number of links in each part of the first split, without the non-links that are sampled for it."""
        return [int(pairs.are_links(links_of(problem), part).sum()) for part in problem.splits[0]]

    def splits_to_compare(self, dataset: Dataset, split: str | None) -> int:
        return COMPARED_SPLITS

    def digest(self, problem: Problem) -> str:
        return identity.digest(links_of(problem), problem.splits)

    def describe(self, problem: Problem) -> str:
        layout = problem.dataset.layout
        kind = "with direction" if layout.directed else "without direction"
        by_time = f", split by {layout.edge_time}" if layout.edge_time else ""
        return f"link prediction {'between two sets' if layout.bipartite else kind}{by_time}"

    def warnings(self, problem: Problem) -> list[str]:
        return split_warnings(links_of(problem), problem.splits[0])

    def findings(self, problem: Problem) -> JsonObject:
        return {"targets": label_findings(problem)}

    # Scores

    def evaluate(
        self, problem: Problem, split: Split, predict: Predict[LinkPrediction], validation: LinkPrediction | None
    ) -> Evaluation:
        """Score every item, and rank the validation and test links. Validation links are no negatives for the test."""
        dataset = links_of(problem)
        scores, logits, degree_logits = np.full((3, len(dataset.ids)), np.nan)

        def predict_on(graph: Links, items: np.ndarray) -> LinkPrediction:
            prediction = predict(graph, items)
            scores[items], logits[items] = prediction.of_items
            degree_logits[items] = prediction.degree_baseline_logits()
            return prediction

        graph = self.visible(dataset, split)
        prediction = predict_on(graph, np.concatenate(split[:2] if dataset.pairs.carried else split))
        val_terms = rank_items(graph, split.val, prediction, baselines=True)
        if dataset.pairs.carried:
            graph = pairs.hide_items(dataset, split.test)
            prediction = predict_on(graph, split.test)
        test_terms = rank_items(graph, split.test, prediction, True, known=pairs.link_ends(dataset, split.val))
        # Each part's terms are zero outside its own links. A part without links has no terms.
        terms = val_terms | {name: of_test + val_terms.get(name, 0) for name, of_test in test_terms.items()}
        scorer = LinkScorer(TARGETS.encode(problem.labels), {MODEL: logits, DEGREE_BASELINE: degree_logits}, terms)
        return Evaluation(scorer, tables.of_split(dataset, split, as_classes(logits)).assign(score=scores))

    def validation_score(
        self,
        problem: Problem,
        split: Split,
        predict: Predict[LinkPrediction],
        validation: LinkPrediction | None,
        metric: str,
    ) -> float:
        graph = self.visible(problem.dataset, split)
        prediction = predict(graph, split.val)
        if metric in ranking.METRICS:
            return ranking.score(metric, rank_items(graph, split.val, prediction, baselines=False)[MODEL])
        labels = TARGETS.encode(problem.labels)[split.val]
        return class_metrics.score(metric, labels, as_classes(prediction.of_items.logits).values, TARGETS.classes)

    def metrics_of(self, objective: str | None) -> list[str]:
        """The model's metrics, and the baselines' under the names that `LinkScorer` takes."""
        of_heuristic = [f"{HEURISTIC} {metric}" for metric in ranking.METRICS]
        return [*METRICS, *of_heuristic, *(f"{DEGREE_BASELINE} {metric}" for metric in METRICS)]

    def epoch_metric(self, metric: str) -> str:
        return ranking.epoch_metric(metric)

    def summarise(self, metrics: JsonObject) -> JsonObject:
        """Move each baseline's scores from `scores` to a key of its own."""
        if not metrics["finished"]:
            return metrics
        scores: dict[str, JsonObject] = {MODEL: {}, HEURISTIC: {}, DEGREE_BASELINE: {}}
        for name, values in metrics["scores"].items():
            baseline, _, metric = name.rpartition(" ")
            scores[baseline or MODEL][metric] = values
        return metrics | {
            "scores": scores[MODEL],
            "link_rate": metrics["link_rate"][0],
            HEURISTIC: {"name": metrics[HEURISTIC], "scores": scores[HEURISTIC]},
            DEGREE_BASELINE: {"scores": scores[DEGREE_BASELINE]},
        }

    def headline(self, metrics: JsonObject) -> list[str]:
        """The ranking metrics of the model, and of each baseline that the run has stored."""
        if HEURISTIC not in metrics:
            return []
        heuristics = " or ".join(dict.fromkeys(metrics[HEURISTIC]["name"]))
        rows = {
            f"{metrics['label']}, test links against all candidates": metrics,
            f"The best heuristic, {heuristics}": metrics[HEURISTIC],
            "The degree baseline": metrics.get(DEGREE_BASELINE),
        }
        return [
            f"{title}: " + ", ".join(f"{name} {mean_test_score(row['scores'][name]):.4f}" for name in ranking.METRICS)
            for title, row in rows.items()
            if row
        ]

    def score_line(self, metrics: JsonObject) -> str:
        """The model's score, followed by that of each baseline that the run has stored for the same metric."""
        metric = metrics["metric"]
        baselines = [
            f"{title} {mean_test_score(metrics[key]['scores'][metric]):.4f}"
            for key, title in BASELINES.items()
            if key in metrics and metric in metrics[key]["scores"]
        ]
        return super().score_line(metrics) + (f" ({', '.join(baselines)})" if baselines else "")

    def read_predictions(self, path: Path, metrics: JsonObject) -> pd.DataFrame:
        return read_csv(path, [*TEXT_COLUMNS, "target", "prediction"])
