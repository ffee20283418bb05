"""The commands of a run that predicts links."""

import numpy as np
import pandas as pd
import torch

from hyperform.data import identity
from hyperform.data.dataset import Graph, Links
from hyperform.data.read import log_notes
from hyperform.data.targets import Targets
from hyperform.errors import InputError
from hyperform.io import read_table
from hyperform.learners.base import Embedder, Learner
from hyperform.learners.link_encoder.learner import LinkEncoder
from hyperform.learners.links.prediction import GraphPrediction
from hyperform.learners.links.top import common_neighbours, top_links
from hyperform.options import JsonObject, Source
from hyperform.runs import points as stored_points
from hyperform.runs.commands import sample
from hyperform.runs.commands.base import Baseline, Query
from hyperform.runs.commands.supervised import (
    ITEMS,
    SAMPLE,
    SupervisedCommands,
    embedder_of,
    keys_in,
    parts_of_items,
    stored_points_of,
)
from hyperform.runs.plan import Plan
from hyperform.runs.points import Points
from hyperform.runs.results import Results
from hyperform.tasks.links import pairs as pair_sets
from hyperform.tasks.links import ranking
from hyperform.tasks.links.prediction import HEURISTIC, MODEL, TARGETS, PairScores, as_classes, rank_items
from hyperform.tasks.links.space import PairSpace
from hyperform.tasks.links.task import BASELINES, links_of, mean_test_score
from hyperform.tasks.supervised import scoring, tables

_DEFAULT_TOP = 10
# The column `via` names so many common neighbours.
_NAMED_NEIGHBOURS = 3


class LinkCommands(SupervisedCommands):
    """Its runs have the files of a supervised run. Their items are pairs of nodes, and their points are the nodes'."""

    report_sections = ("link_summary", "ranking", "worst", "link_scores", "errors", "curves", "embedding", "kernel")

    # What a run stores

    def input_files(self, plan: Plan) -> dict[str, object]:
        return {ITEMS: parts_of_items(_pair_keys(links_of(plan.problem)), plan)}

    def report_files(self, plan: Plan, learner: Learner, device: torch.device) -> dict[str, object]:
        graph, embedder = plan.visible(0), learner.find(LinkEncoder)
        assert isinstance(graph, Links)
        if embedder is None:
            return {SAMPLE: {}}
        drawn = sample.of_nodes(graph, embedder, None, device)
        if not stored_points.are_few_enough(len(graph.nodes), len(drawn["points"][0])):
            return {SAMPLE: drawn}
        points = _points_of(graph, embedder, device, links_of(plan.problem).edge_index)
        return {SAMPLE: drawn, stored_points.FILE: points.to_bytes()}

    # What its report says

    def title(self, results: Results) -> str:
        assert results.layout is not None
        return "Link prediction" + (f", split by {results.layout.edge_time}" if results.layout.edge_time else "")

    def targets(self, results: Results) -> Targets:
        return TARGETS

    def trivial_scores(self, results: Results) -> dict[str, list[float]]:
        return scoring.trivial_scores(results.predictions, [TARGETS] * len(results.learners))

    def best_baseline(self, results: Results) -> Baseline | None:
        """The better of the heuristic and the degree baseline, by a ranking metric. Any model does well on AUROC."""
        metrics = results.metrics
        if HEURISTIC not in metrics:
            return None
        stored = {title: metrics[key]["scores"] for key, title in BASELINES.items() if key in metrics}
        metric = metrics["metric"] if metrics["metric"] in ranking.METRICS else "mrr"
        by_metric = {title: scores[metric] for title, scores in stored.items() if metric in scores}
        best = max(by_metric, key=lambda title: mean_test_score(by_metric[title]))
        return Baseline(f"the {best} by {metric}", metric, by_metric[best]["test"])

    # The commands

    def predict(self, query: Query, pairs: Source, top: int | None) -> pd.DataFrame:
        if top is not None and (pairs is not None or not isinstance(top, int) or top < 1):
            raise InputError("Give --pairs, or else --top with a whole number of at least 1.")
        graph = _read_graph(query)
        if pairs is None:
            prediction = _predicted(query, pair_sets.with_pairs(graph, np.empty((2, 0), int)))
            ends, outputs = top_links(prediction, top or _DEFAULT_TOP)
            dataset = pair_sets.with_pairs(graph, ends)
        else:
            dataset = pair_sets.read_pairs(graph, read_table(pairs, "pairs"))
            prediction = _predicted(query, dataset)
            outputs = _for_every_item(prediction)
        rows = tables.of_items(dataset, as_classes(outputs.logits))
        return rows.assign(score=outputs.scores, **_reasons(dataset, prediction))

    def evaluate(self, query: Query, pairs: Source, target: list[str] | None) -> JsonObject:
        """Score and rank the labelled pairs, in the given graph without their links."""
        if pairs is None:
            raise InputError("A model of links is scored on --pairs: a table of source, target, and link as 1 or 0.")
        label_column = target[0] if target else pair_sets.TARGET
        dataset = pair_sets.read_pairs(_read_graph(query), read_table(pairs, "pairs"), label_column)
        items = np.flatnonzero(dataset.readable())
        dataset = pair_sets.hide_items(dataset, items, rewind=False)
        prediction = _predicted(query, dataset)
        seen = np.isin(_pair_keys(dataset).astype(str), keys_in(query, "train", "val").astype(str))
        result = scoring.evaluation(dataset, as_classes(_for_every_item(prediction).logits), "auroc", seen)
        unranked = np.zeros((len(dataset.ids), *ranking.TERMS_SHAPE))
        terms = rank_items(dataset, items, prediction, baselines=False).get(MODEL, unranked)
        result["scores"] = _ranking_scores(terms) | result["scores"]
        result["new_scores"] = _ranking_scores(terms[~seen]) | result["new_scores"]
        return result | {"metric": query.results.options.metric}

    def coordinates(self, points: Points, manifold: str | None) -> pd.DataFrame:
        return points.with_sides(points.table(manifold))

    def embed(self, query: Query, manifold: str | None) -> pd.DataFrame:
        return self.coordinates(_points_of_input(query), manifold)

    def points(self, query: Query) -> Points:
        embedder_of(query.learner)
        return _points_of_input(query) if query.has_input else stored_points_of(query)


def _pair_keys(dataset: Links) -> np.ndarray:
    """A pair's key is the sum of its two nodes' keys. With a direction, its target's counts twice."""
    source, target = identity.node_keys(dataset)[dataset.pairs.ends]
    return identity.as_hexadecimal(source + target * np.uint64(2 if PairSpace.of(dataset).directed else 1))


def _read_graph(query: Query) -> Graph:
    """Read the query's graph, with notes on the categories that an encoder has not learned."""
    graph = query.read()
    assert isinstance(graph, Graph)
    if encoder := query.learner.find(LinkEncoder):
        graph.notes += encoder.preparation.unknown(graph)
    return graph


def _predicted(query: Query, dataset: Links) -> GraphPrediction:
    """Log the data set's notes, and predict the pairs that could be read."""
    log_notes(dataset)
    return query.learner.predict(dataset, np.flatnonzero(dataset.readable()), query.device)


def _for_every_item(prediction: GraphPrediction) -> PairScores:
    """The outputs for all the items of the data set, with NaN for those that were not predicted."""
    scores, logits = np.full((2, len(prediction.data.ids)), np.nan)
    scores[prediction.items], logits[prediction.items] = prediction.of_items
    return PairScores(scores, logits)


def _ranking_scores(terms: np.ndarray) -> dict[str, float | None]:
    scores = {metric: ranking.score(metric, terms) for metric in ranking.METRICS}
    return {metric: None if np.isnan(score) else score for metric, score in scores.items()}


def _reasons(dataset: Links, prediction: GraphPrediction) -> dict[str, object]:
    """The columns that explain each pair: any `distance`, and unless it is bipartite its common neighbours."""
    ends, readable = dataset.pairs.ends.clip(0), dataset.readable()
    columns: dict[str, object] = {}
    if (distances := prediction.distances(ends)) is not None:
        columns["distance"] = np.where(readable, distances, np.nan)
    if dataset.sides is None:
        counts, rarest = common_neighbours(prediction.graph, ends, _NAMED_NEIGHBOURS)
        rarest[~readable] = -1
        names = dataset.node_names.tolist()
        columns["common_neighbours"] = np.where(readable, counts, 0)
        columns["via"] = ["; ".join([names[node] for node in row if node >= 0]) for row in rarest]
    return columns


def _points_of_input(query: Query) -> Points:
    embedder, graph = embedder_of(query.learner), _read_graph(query)
    log_notes(graph)
    return _points_of(graph, embedder, query.device, graph.edge_index)


def _points_of(graph: Graph, embedder: Embedder, device: torch.device, edges: np.ndarray) -> Points:
    """The points of all the nodes, with their sides if the graph is bipartite, and with these edges if they are few."""
    points = Points(graph.node_names, *embedder.embed(graph, np.arange(len(graph.nodes)), device))
    points = points._replace(groups=graph.side_names)
    return points._replace(edges=edges) if edges.shape[1] <= stored_points.MOST_EDGES else points
