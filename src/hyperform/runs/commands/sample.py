"""The content of sample.json, which the report draws: points and explanations for a sample of the items."""

import numpy as np
import pandas as pd
import torch
from scipy import sparse

from hyperform.data.dataset import Graph, Meshes, Objects
from hyperform.data.splits import Problem
from hyperform.data.structure import adjacency
from hyperform.data.targets import Targets
from hyperform.learners.base import Embedder, Embedding, Explainer, Learner
from hyperform.learners.drawing import rounded
from hyperform.learners.ensemble import Ensemble
from hyperform.options import JsonObject

_POINTS, _EDGES, _OBJECTS = 600, 1500, 6
# The most nodes in a patch, and the most neighbours that one node brings into it.
_PATCH, _BRANCHES = 60, 6
# A larger object would make the page heavy.
_MOST_EDGES = 30_000


def of_nodes(graph: Graph, embedder: Embedder, targets: Targets | None, device: torch.device) -> JsonObject:
    """Some connected patches of a graph. Their nodes have labels if there are `targets`."""
    nodes, edges = _patches(graph)
    labels = None if targets is None else _labels(graph, targets, nodes)
    return _record(embedder.embed(graph, nodes, device), len(graph.nodes), labels, edges.tolist())


def of_objects(
    problem: Problem, learner: Learner, embedder: Embedder, targets: Targets, device: torch.device
) -> JsonObject:
    """The points of some labelled objects, and if the learner can explain itself, some explained test objects."""
    objects = problem.dataset
    assert isinstance(objects, Objects)
    items = np.sort(np.random.default_rng(0).permutation(problem.items)[:_POINTS])
    record = _record(embedder.embed(objects, items, device), len(objects.ids), _labels(objects, targets, items), [])
    # The members of an ensemble differ only in their seeds, so the first can stand for all.
    explainer = learner.members[0] if isinstance(learner, Ensemble) else learner
    examples = _examples(problem, objects)
    if not isinstance(explainer, Explainer) or not len(examples):
        return record
    predicted = learner.predict(objects, examples, device).values[:, 0]
    classes = predicted.argmax(1).tolist() if targets.classes else [0] * len(examples)
    explanation = explainer.explain(objects, examples, classes, device)
    if explanation is None:
        return record
    scale = 1 if targets.classes else targets.scale[0]
    record["objects"] = []
    for item, values, contributions in zip(examples, predicted, explanation.contributions, strict=True):
        simplices = {
            str(k): {"index": index.T.tolist(), "values": rounded(shares * scale)}
            for k, (index, shares) in contributions.items()
        }
        prediction = targets.classes[0][values.argmax()] if targets.classes else f"{values:.4g}"
        names = {"id": objects.ids[item], "target": problem.labels.cells[item, 0], "prediction": prediction}
        record["objects"].append(names | {"simplices": simplices} | _drawing(problem, objects, item))
    return record if explanation.fields is None else record | {"fields": explanation.fields}


def _record(embedding: Embedding, population: int, labels: list | None, edges: list[list[int]]) -> JsonObject:
    """The part that every learner with an embedding has. Hyperbolic points are scaled to the curvature -1."""
    points = embedding.coordinates * (embedding.curvature or 1) ** 0.5
    return {
        "hyperbolic": bool(embedding.curvature),
        "population": population,
        "points": rounded(points),
        "labels": labels,
        "edges": edges,
    }


def _labels(graph: Graph, targets: Targets, items: np.ndarray) -> list:
    """These items' first target, with None where it is missing."""
    assert graph.targets is not None
    labels = (targets.class_names if targets.classes else targets.encode)(graph.targets)[items, 0].tolist()
    return [None if pd.isna(label) else label for label in labels]


def _patches(graph: Graph) -> tuple[np.ndarray, np.ndarray]:
    """Draw nodes in connected patches, since a uniform sample has hardly an edge; and `[E, 2]` edges between them."""
    random = np.random.default_rng(0)
    matrix = adjacency(graph.edge_index, len(graph.nodes))
    chosen: set[int] = set()
    for seed in random.permutation(len(graph.nodes)):
        queue = [] if seed in chosen else [seed]
        for node in queue:
            if len(chosen) < _POINTS and node not in chosen:
                chosen.add(node)
                neighbours = matrix.indices[matrix.indptr[node] : matrix.indptr[node + 1]]
                if len(queue) < _PATCH:
                    queue += list(random.permutation(neighbours)[:_BRANCHES])
        if len(chosen) == _POINTS:
            break
    nodes = np.array(sorted(chosen))
    edges = np.stack(sparse.triu(matrix[nodes][:, nodes], 1).nonzero(), 1)
    return nodes, random.permutation(edges)[:_EDGES]


def _examples(problem: Problem, objects: Objects) -> np.ndarray:
    """Test objects that are small enough to draw, from each class in turn."""
    nodes = np.bincount(objects.owner, minlength=len(objects.ids))
    edges = np.bincount(objects.owner[objects.edge_index[0]], minlength=len(objects.ids))
    items = np.random.default_rng(0).permutation(problem.splits[0].test)
    items = items[(nodes[items] <= problem.kind.most_drawn) & (edges[items] <= _MOST_EDGES)]
    rank_in_class = pd.Series(items).groupby(problem.labels.cells[items, 0]).cumcount().to_numpy()
    return items[rank_in_class.argsort(kind="stable")[:_OBJECTS]]


def _drawing(problem: Problem, objects: Objects, item: int) -> JsonObject:
    """Where an object's nodes are drawn, and what is drawn between them."""
    nodes = objects.nodes_of(np.array([item]))

    def of_item(simplices: np.ndarray) -> np.ndarray:
        return simplices[:, objects.owner[simplices[0]] == item].T - nodes[0]

    edges = np.unique(np.sort(of_item(objects.edge_index), 1), axis=0)
    faces = of_item(objects.faces) if isinstance(objects, Meshes) else np.empty((0, 3), int)
    drawing = problem.kind.drawing(objects, nodes, edges, faces)
    return drawing | {"positions": rounded(drawing["positions"])}
