"""The task of telling a graph's links from other pairs of its nodes."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import csgraph

from hyperform.data import identity
from hyperform.data.dataset import Dataset, Split
from hyperform.io import read_table
from hyperform.data.kinds.base import Purpose
from hyperform.data.splits import Problem, Scoring
from hyperform.data.structure import adjacency
from hyperform.errors import InputError
from hyperform.recipes.base import Settings
from hyperform.options import Source, Values
from hyperform.tasks.base import Query
from hyperform.tasks.links import pairs as pair_sets
from hyperform.tasks.links import ranking
from hyperform.tasks.links.space import PairSpace
from hyperform.tasks.supervised import predictions
from hyperform.tasks.supervised.task import COMPARED_SPLITS, OF_POINTS, SupervisedTask, sampling_defaults, with_unknown

_TOP = 10
# A warning is due when this share of the test links has an end that training never links.
_CUT_OFF = 0.1
_MIRRORED = 0.7
_TWO_SETS = re.compile(r"(user|customer|buyer|visitor).* (item|product|movie|artist|book|song|track)", re.IGNORECASE)


@dataclass(frozen=True)
class LinkSettings:
    decoder: str = "ranker"
    hide: float = 0.25
    link_rate: float = 0.5
    # Validation chooses these two, unless they are set.
    heuristic: str | None = None
    distance_weight: float | None = None


class LinkTask(SupervisedTask):
    """Its items are pairs of nodes, of the classes 1 and 0."""

    settings_class = LinkSettings
    predicted_by = f"{__package__}.predictor:LinkPredictor"
    purpose = Purpose(per_graph=False, edges_are_targets=True)
    metrics = dict.fromkeys(ranking.NAMES, True) | dict(SupervisedTask.metrics)
    compared_too = ranking.NAMES
    baselines = ("heuristic", "gcn", "sage", "mlp")
    search_space = {"hide": [0.1, 0.25, 0.5]}
    commands = {"predict": ("pairs", "top"), "evaluate": ("pairs", "target"), **OF_POINTS}
    report_sections = ("summary", "ranking", *SupervisedTask.report_sections[1:])
    item_name = "pairs"
    split_pattern = (0, 1, 0, 2, *[0] * 9, 2, *[0] * 6)  # 85/5/10

    def pose(self, dataset: Dataset, scoring: Scoring) -> Problem:
        if scoring.objective == "regression":
            raise InputError("--objective regression does not apply to links.")
        if dataset.edge_time is not None and scoring.split not in (None, "published"):
            raise InputError(f"--time-column splits links by time, and does not go with --split {scoring.split}.")
        scoring = scoring._replace(metric=scoring.metric or ranking.DEFAULT)
        by_rank = scoring.metric in ranking.NAMES
        problem = super().pose(
            pair_sets.with_links(dataset, scoring.seed, scoring.split in (None, "published")),
            scoring._replace(metric="auroc") if by_rank else scoring,
        )
        return replace(problem, scoring=problem.scoring._replace(metric=scoring.metric)) if by_rank else problem

    def defaults(self, dataset: Dataset) -> Values:
        return super().defaults(dataset) | {"signatures": 0 if dataset.layout.nodes else 64}

    def adjusted(self, defaults: Values, given: Values, problem: Problem) -> Values:
        if given.get("decoder", "ranker") != "ranker":
            if PairSpace.of(problem.dataset).directed:
                raise InputError(f"--decoder {given['decoder']} goes by the distance alone, which has no direction.")
            if "distance_weight" in given:
                raise InputError("--distance-weight is for --decoder ranker.")
        return defaults | sampling_defaults(defaults, given, len(problem.splits[0].train) // 2)

    def visible(self, dataset: Dataset, split: Split) -> Dataset:
        assert dataset.pairs is not None
        later = pair_sets.without(dataset, split.test) if dataset.pairs.carried else None
        graph = pair_sets.without(dataset, np.concatenate([split.val, split.test]))
        return replace(graph, pairs=dataset.pairs._replace(at_test=later))

    def metrics_of(self, objective: str) -> list[str]:
        names = [*ranking.NAMES, *super().metrics_of(objective)]
        of_heuristic = [ranking.OF_RULE + name for name in ranking.NAMES]
        return [*names, *of_heuristic, *(ranking.OF_DEGREES + name for name in names)]

    def epoch_metric(self, metric: str) -> str:
        """The metric of each epoch's validation score, in a run that is scored by `metric`."""
        return ranking.epoch_metric(metric)

    def split_sizes(self, problem: Problem) -> list[int]:
        """The number of links in each part of the first split, without the non-links that are sampled for it."""
        return [int(pair_sets.are_links(problem.dataset, part).sum()) for part in problem.splits[0]]

    def findings(self, problem: Problem) -> dict[str, Any]:
        return super().findings(problem) | {"parts": dict(zip(Split._fields, self.split_sizes(problem), strict=True))}

    def summarised(self, metrics: dict[str, Any], settings: list[Settings]) -> dict[str, Any]:
        """Move the scores of the baselines to `heuristic` and `degree_baseline`."""
        metrics = metrics | {"link_rate": settings[0].of_task.link_rate}
        if not metrics["finished"]:
            # Until the run has finished, its only validation scores are those of the encoder's epochs.
            name = self.epoch_metric(metrics["metric"])
            return metrics | {"metric": name, "scores": {name: metrics["scores"][metrics["metric"]]}}
        scores = dict(metrics["scores"])
        of_heuristic, of_degrees = (
            {name.removeprefix(prefix): scores.pop(name) for name in metrics["scores"] if name.startswith(prefix)}
            for prefix in (ranking.OF_RULE, ranking.OF_DEGREES)
        )
        heuristic = {"name": [split.of_task.heuristic for split in settings], "scores": of_heuristic}
        return metrics | {"scores": scores, "heuristic": heuristic, "degree_baseline": {"scores": of_degrees}}

    def headline(self, metrics: dict[str, Any]) -> list[str]:
        if not (heuristic := metrics.get("heuristic")):
            return []
        rows = {
            f"{metrics['label']}, test links against all candidates": metrics,
            f"The best heuristic, {' or '.join(dict.fromkeys(heuristic['name']))}": heuristic,
            "The degree baseline": metrics.get("degree_baseline"),
        }
        return [
            f"{title}: " + ", ".join(f"{name} {_test_mean(row['scores'][name]):.4f}" for name in ranking.NAMES)
            for title, row in rows.items()
            if row
        ]

    def score_line(self, metrics: dict[str, Any]) -> str:
        """The model's score, followed by that of each baseline that the run has stored for the same metric."""
        baselines = [
            f"{title} {_test_mean(scores):.4f}"
            for title, key in (("best heuristic", "heuristic"), ("degree baseline", "degree_baseline"))
            if key in metrics and (scores := metrics[key]["scores"].get(metrics["metric"]))
        ]
        return super().score_line(metrics) + (f" ({', '.join(baselines)})" if baselines else "")

    def splits_to_compare(self, dataset: Dataset, split: str | None) -> int:
        return COMPARED_SPLITS

    def describe(self, problem: Problem) -> str:
        layout = problem.dataset.layout
        kind = "between two sets" if layout.bipartite else "with direction" if layout.directed else "without direction"
        return f"link prediction {kind}" + (f", split by {layout.edge_time}" if layout.edge_time else "")

    def title(self, layout: Any, predictor: Any) -> str:
        return "Link prediction" + (f", split by {layout.edge_time}" if layout.edge_time else "")

    def warnings(self, problem: Problem, settings: Settings) -> list[str]:
        dataset, (train, val, test), notes = problem.dataset, problem.splits[0], []
        assert dataset.pairs is not None
        shown = np.concatenate([train, val]) if dataset.pairs.carried else train
        known, held = (dataset.pairs.ends[:, own[pair_sets.are_links(dataset, own)]] for own in (shown, test))
        if (share := (~np.isin(held, known)).any(0).mean()) > _CUT_OFF:
            notes.append(
                f"The split cuts nodes off: {share:.0%} of the test links have an end with no training link. "
                "A model can tell such links by their degrees alone, which flatters its scores."
            )
        space = PairSpace.of(dataset)
        sources = np.unique(held[0] if space.ordered else held)
        if (count := len(ranking.sampled(sources, len(space.targets)))) < len(sources):
            notes.append(f"Test links are ranked for a sample of {count:,} of their {len(sources):,} sources.")
        if space.directed and (share := np.isin(space.numbers(held[::-1]), space.numbers(known)).mean()) > _MIRRORED:
            notes.append(
                f"{share:.0%} of the test links are the reverse of a training link, which makes them easy. "
                "If each link is listed both ways, leave out --directed."
            )
        if dataset.sides is None and _looks_bipartite(dataset):
            notes.append(
                "The graph looks bipartite. If its links join two sets, such as users and items, pass --bipartite."
            )
        return notes

    def item_keys(self, dataset: Dataset) -> np.ndarray:
        """A pair's key is the sum of its two nodes' keys. With a direction, its target's counts twice."""
        assert dataset.pairs is not None
        source, target = identity.node_keys(dataset)[dataset.pairs.ends]
        return identity.spelled(source + target * np.uint64(1 + PairSpace.of(dataset).directed))

    def predict(self, query: Query, pairs: Source = None, top: int | None = None) -> pd.DataFrame:
        from hyperform.tasks.links import predictor
        from hyperform.tasks.links.top import likeliest, reasons

        if top is not None and (pairs is not None or not isinstance(top, int) or top < 1):
            raise InputError("Give --pairs, or else --top with a whole number of at least 1.")
        graph = query.read()
        dataset = with_unknown(
            query, graph if pairs is None else pair_sets.with_table(graph, read_table(pairs, "pairs"))
        )
        each = predictor.scores_of(query.predictors, graph, query.device)
        rows: Any
        if pairs is None:
            ends, found = likeliest(each, top or _TOP)
            dataset, rows = pair_sets.with_pairs(graph, ends), {"p": predictor.probabilities(found["logit"]), **found}
        else:
            rows = predictor.blank(len(dataset.ids))
            predictor.fill(rows, dataset, np.flatnonzero(dataset.readable()), each, None)
        table = predictions.table(dataset, query.predictors[0].targets, rows["p"])
        return table.assign(score=rows["score"], **reasons(dataset, each[0]))

    def evaluate(self, query: Query, target: list[str] | None = None, pairs: Source = None) -> dict[str, Any]:
        from hyperform.tasks.links import predictor

        if pairs is None:
            raise InputError("A model of links is scored on --pairs: a table of source, target, and link as 1 or 0.")
        dataset = pair_sets.with_table(query.read(), read_table(pairs, "pairs"), (target or [pair_sets.TARGET])[0])
        items = np.flatnonzero(dataset.readable())
        dataset = with_unknown(query, pair_sets.without(dataset, items, earlier=False))
        rows, first, seen = predictor.blank(len(dataset.ids)), query.predictors[0], self.seen(query, dataset)
        predictor.fill(rows, dataset, items, predictor.scores_of(query.predictors, dataset, query.device), items[:0])
        result = predictions.scored(dataset, first.targets, rows["p"], "auroc", seen)
        for key, terms in (("scores", rows["own"]), ("new_scores", rows["own"][~seen])):
            found = {name: ranking.measure(name, terms) for name in ranking.NAMES}
            result[key] = {name: None if np.isnan(value) else value for name, value in found.items()} | result[key]
        return result | {"metric": first.settings.metric}


def _test_mean(scores: dict[str, list[float | None]]) -> float:
    return float(np.mean(np.array(scores["test"], float)))


def _looks_bipartite(dataset: Dataset) -> bool:
    """Whether the ends' names or ids are of two kinds, or the graph has many cycles and none is odd."""
    index, count = dataset.edge_index[:, np.not_equal(*dataset.edge_index)], len(dataset.nodes)
    if _TWO_SETS.match(" ".join(dataset.layout.tables.get("edges", {}).get("ends", []))) or not np.isin(*index).any():
        return True
    graph = adjacency(index, count)
    parts = csgraph.connected_components(graph, directed=False)[0]
    # Two copies of each node, with each edge between the copies, stay apart unless a cycle is odd.
    doubled = csgraph.connected_components(sparse.block_array([[None, graph], [graph, None]]), directed=False)[0]
    return doubled == 2 * parts and graph.nnz // 2 > 1.1 * count
