"""The splits, metrics and table of predictions of a map."""

import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from hyperform.data.dataset import Dataset, Graph, Split
from hyperform.data.kinds.base import Purpose
from hyperform.data.splits import Problem, Scoring
from hyperform.errors import InputError, check_choice, listing
from hyperform.io.writing import read_csv
from hyperform.options import JsonObject
from hyperform.tasks.base import Evaluation, Predict, Task
from hyperform.tasks.embed import scoring
from hyperform.tasks.embed.distances import ShortestPaths
from hyperform.tasks.embed.metrics import MAP_METRICS
from hyperform.tasks.embed.neighbours import NEIGHBOURS, Vectors, neighbour_graph
from hyperform.tasks.embed.scoring import MapPrediction, MapScores


class EmbedTask(Task[MapPrediction]):
    """A map is scored on the held-out pairs of the validation and test nodes.

    Free points train on the other pairs of those nodes. A network does not see those nodes at all.
    """

    name = "embed"
    metrics = MAP_METRICS
    purpose = Purpose(needs_target=False, per_graph=False, per_step=False, is_map=True)
    scoring_options = ("metric", "splits")
    compared_too = tuple(MAP_METRICS)
    columns = ("run", "id", "split", *MAP_METRICS)

    def make_splits(self, dataset: Dataset, scoring: Scoring) -> Problem:
        """Join a table's rows to their nearest neighbours, and draw the nodes that are scored."""
        graph = _graph(dataset)
        metric = scoring.metric or "distortion"
        check_choice("For a map, --metric", metric, self.metrics)
        if graph.layout.edgeless and len(graph.ids) > 1:
            edge_index, lengths = neighbour_graph(_vectors(graph))
            graph = replace(graph, edge_index=edge_index, edge_length=lengths)
        if not np.not_equal(*graph.edge_index).any():
            raise InputError(f"{graph.name} has no two nodes with a distance between them, so there is nothing to map.")
        nodes = np.arange(len(graph.ids))
        splits = [scored_nodes(len(nodes), scoring.seed + number) for number in range(scoring.splits or 1)]
        return Problem(graph, nodes, splits, Scoring(metric=metric, splits=len(splits), seed=scoring.seed))

    def digest(self, problem: Problem) -> str:
        graph, digest = _graph(problem.dataset), hashlib.sha256()
        features = sparse.csr_array(graph.nodes.numbers)
        arrays = [graph.edge_index.astype(np.int64), features.data, features.indices.astype(np.int64)]
        arrays += [part for split in problem.splits for part in split]
        for array in arrays if graph.edge_length is None else [*arrays, graph.edge_length]:
            digest.update(array.tobytes())
        for column in (graph.ids, *graph.nodes.categories):
            digest.update("\n".join(column).encode(errors="surrogatepass"))
        return digest.hexdigest()

    def describe(self, problem: Problem) -> str:
        through = f", through each row's {NEIGHBOURS} nearest" if problem.dataset.layout.edgeless else ""
        return f"a point for each node, at the distances of the shortest paths{through}"

    def warnings(self, problem: Problem) -> list[str]:
        graph = _graph(problem.dataset)
        warnings = []
        if graph.layout.edgeless and graph.layout.nodes.categorical:
            names = listing(map(repr, graph.layout.nodes.categorical))
            warnings.append(f"Distances come from the numeric columns, and not from {names}. See --colour.")
        if graph.edge_weight is not None and graph.edge_length is None:
            warnings.append("Edge weights are not lengths, so every edge has the length 1. See --edge-length.")
        return warnings

    def evaluate(
        self, problem: Problem, split: Split, predict: Predict[MapPrediction], validation: MapPrediction | None
    ) -> Evaluation:
        graph = _graph(problem.dataset)
        scores = MapScores.of(ShortestPaths.of(graph), predict(graph, problem.items), np.r_[split.val, split.test])
        parts = np.full(len(graph.ids), "train", object)
        parts[split.val], parts[split.test] = "val", "test"
        columns = {"id": graph.ids, "split": parts} | {name: scores.of_each(name) for name in MAP_METRICS}
        return Evaluation(scores, pd.DataFrame(columns).infer_objects())

    def validation_score(
        self,
        problem: Problem,
        split: Split,
        predict: Predict[MapPrediction],
        validation: MapPrediction | None,
        metric: str,
    ) -> float:
        without_test = split._replace(test=split.test[:0])
        return self.evaluate(problem, without_test, predict, validation).score(metric, split.val)

    def metrics_of(self, objective: str | None) -> list[str]:
        return list(scoring.STORED_METRICS)

    def summarise(self, metrics: JsonObject) -> JsonObject:
        return scoring.with_baseline_apart({key: value for key, value in metrics.items() if key != "objective"})

    def headline(self, metrics: JsonObject) -> list[str]:
        return scoring.headline(metrics)

    def read_predictions(self, path: Path, metrics: JsonObject) -> pd.DataFrame:
        return read_csv(path, ("id", "split"))


def scored_nodes(count: int, seed: int) -> Split:
    """Draw a fifth of so many nodes for validation and a fifth for testing, or fewer in a large graph."""
    size = min(max(1, count // 5), scoring.most_scored(count))
    shuffled = np.random.RandomState(seed).permutation(count)
    return Split(np.sort(shuffled[2 * size :]), np.sort(shuffled[:size]), np.sort(shuffled[size : 2 * size]))


def _graph(dataset: Dataset) -> Graph:
    assert isinstance(dataset, Graph)
    return dataset


def _vectors(graph: Graph) -> Vectors:
    """The numeric features as they are, with each missing value replaced by its column's mean."""
    numbers = graph.nodes.numbers
    if not numbers.shape[1]:
        raise InputError(f"{graph.name} has no numeric column to measure distances by. Give --edges.")
    if sparse.issparse(numbers):
        return sparse.csr_array(numbers, dtype=float)
    # Centring keeps the digits of distances between rows that are far from 0.
    table = pd.DataFrame(numbers, dtype=float)
    return (table - table.mean()).fillna(0).to_numpy()
