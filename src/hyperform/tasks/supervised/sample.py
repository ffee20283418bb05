"""What the report draws of the data: some items' embeddings, what their simplices add, and the learned forms."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor

from hyperform.data.dataset import Dataset
from hyperform.io.table import Table
from hyperform.data.splits import Problem
from hyperform.data.structure import adjacency
from hyperform.data.targets import Targets
from hyperform.forms import integrate
from hyperform.geometry import Space
from hyperform.nn import FormPool
from hyperform.training.loaders.objects import ObjectBatches

# For each k: an object's `[k + 1, S]` simplices, and what each adds to its prediction.
Shares = dict[int, tuple[Tensor, Tensor]]
# Gives the shares of an item, in favour of the class at a place.
Explainer = Callable[[int, int], Shares]

POINTS, _EDGES = 600, 1500
# The most nodes in a patch, and the most neighbours that one node brings into it.
_PATCH, _BRANCHES = 60, 6
_OBJECTS, _FORMS, _GRID = 6, 4, 15
# A larger object would make the page heavy.
_MOST_EDGES = 30_000


def rounded(values: Tensor | np.ndarray) -> list[Any]:
    """Nested lists for JSON, with five significant digits."""
    array = np.nan_to_num(values.detach().cpu().numpy() if isinstance(values, Tensor) else values)
    return np.char.mod("%.5g", array).astype(float).tolist()


def record(dataset: Dataset, space: Space | None, points: Tensor, labels: Any, edges: list[Any]) -> dict[str, Any]:
    """The part of sample.json that every model with an embedding has."""
    whole = {"hyperbolic": space is not None, "population": len(dataset.node_ids)}
    lifted = points if space is None else space.lift(points)
    return whole | {"points": rounded(lifted), "labels": labels, "edges": edges}


def labels(targets: Targets, table: Table, items: np.ndarray) -> list[Any]:
    """These items' first target, with None where it is missing."""
    found = (targets.spelled if targets.classes else targets.encode)(table)[items, 0].tolist()
    return [label if label == label else None for label in found]


def principal_plane(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean, and `[2, n]` directions of the greatest variance. Those that the points lack are zero."""
    axes = np.linalg.svd(points - points.mean(0), full_matrices=False)[2][:2]
    return points.mean(0), np.pad(axes, ((0, 2 - len(axes)), (0, 0)))


def patches(dataset: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Draw nodes in connected patches, since a uniform sample has hardly an edge; and `[E, 2]` edges between them."""
    random = np.random.default_rng(0)
    count = len(dataset.node_ids)
    graph = adjacency(dataset.edge_index, count)
    chosen: set[int] = set()
    for seed in random.permutation(count):
        patch = [] if seed in chosen else [seed]
        for node in patch:
            if len(chosen) < POINTS and node not in chosen:
                chosen.add(node)
                around = graph.indices[graph.indptr[node] : graph.indptr[node + 1]]
                patch += list(random.permutation(around)[:_BRANCHES]) if len(patch) < _PATCH else []
        if len(chosen) == POINTS:
            break
    nodes = np.array(sorted(chosen))
    edges = np.stack(sparse.triu(graph[nodes][:, nodes], 1).nonzero(), 1)
    return nodes, random.permutation(edges)[:_EDGES]


def explained(
    problem: Problem, targets: Targets, loader: ObjectBatches, predicted: np.ndarray, explain: Explainer
) -> list[dict[str, Any]]:
    """The sample's `objects`: some test objects, with their predictions and what each simplex adds to them."""
    objects, items = [], examples(problem)
    for item, decoded in zip(items, predicted[items, 0], strict=True):
        prediction = targets.classes[0][decoded.argmax()] if targets.classes else f"{decoded:.4g}"
        named = {"id": problem.dataset.ids[item], "target": problem.labels.cells[item, 0], "prediction": prediction}
        simplices, scale = explain(item, int(decoded.argmax())), (targets.scale or [1])[0]
        shares = {str(k): {"index": i.T.tolist(), "values": rounded(own * scale)} for k, (i, own) in simplices.items()}
        objects.append(named | {"simplices": shares} | _drawing(problem, item, loader.graph(np.array([item]))))
    return objects


def claim(outputs: Tensor, classes: list[list[str]], place: int) -> Tensor:
    """What is explained of one item's outputs: the first target's value, or the log odds of its class at `place`."""
    if not classes:
        return outputs[0]
    return outputs[place] - torch.cat([outputs[:place], outputs[place + 1 : len(classes[0])]]).logsumexp(0)


def contributions(
    network: Any, points: Tensor, graph: dict[str, Any], classes: list[list[str]], place: int | None = None
) -> tuple[Tensor, Shares]:
    """One object's outputs, and for each k its simplices and their shares in the first target's prediction.

    A share is the simplex's integrals times the gradient in them: of the value, or of the predicted class's log odds.
    Those of each k are shifted alike, to sum to the gradient times the readout's departure from training's mean.
    """
    with torch.no_grad():
        matrices = network.pool.matrices(points, *map(graph.get, ("edge_index", "edge_weight", "face", "ring")))
    with torch.enable_grad():
        matrices = {k: (index, matrix.clone().requires_grad_()) for k, (index, matrix) in matrices.items()}
        read = network.pool._read(matrices, graph["batch"], 1)
        outputs = network.head(read, graph.get("graph_attr"))
        place = int(outputs[0, : len(classes[0]) if classes else 1].argmax()) if place is None else place
        slope, *gradients = torch.autograd.grad(
            claim(outputs[0], classes, place), [read, *(matrix for _, matrix in matrices.values())]
        )
    departure = (slope * (read.detach() - network.head.norm.module.running_mean))[0]
    totals = departure.split([matrix.size(1) * len(network.pool.readouts[k]) for k, (_, matrix) in matrices.items()])
    shares = {}
    for (k, (index, matrix)), gradient, total in zip(matrices.items(), gradients, totals, strict=True):
        own = (matrix.detach() * gradient).sum(1)
        shares[k] = index, own + (total.sum() - own.sum()) / max(1, len(own))
    return outputs.detach(), shares


def examples(problem: Problem) -> np.ndarray:
    """Test objects that are small enough to draw, from each class in turn."""
    dataset, count = problem.dataset, len(problem.dataset.ids)
    assert dataset.owner is not None
    nodes, edges = (np.bincount(own, minlength=count) for own in (dataset.owner, dataset.owner[dataset.edge_index[0]]))
    items = np.random.default_rng(0).permutation(problem.splits[0].test)
    items = items[(nodes[items] <= problem.kind.most_drawn) & (edges[items] <= _MOST_EDGES)]
    turn = pd.Series(items).groupby(problem.labels.cells[items, 0]).cumcount().to_numpy()
    return items[turn.argsort(kind="stable")[:_OBJECTS]]


def _drawing(problem: Problem, item: int, graph: dict[str, Any]) -> dict[str, Any]:
    """Where an object's nodes are drawn, and what is drawn between them."""
    edges = np.unique(np.sort(graph["edge_index"].cpu().numpy().T, 1), axis=0)
    faces = graph["face"].cpu().numpy().T if "face" in graph else np.empty((0, 3), int)
    drawing = problem.kind.drawing(problem.dataset, problem.dataset.nodes_of(np.array([item])), edges, faces)
    return drawing | {"positions": rounded(drawing["positions"])}


@torch.no_grad()
def fields(pool: FormPool, clouds: list[Tensor]) -> dict[str, Any]:
    """The first forms of one degree, pulled back to the plane in which the objects' points vary most."""
    k, points = 1 if 1 in pool.readouts else max(pool.readouts), torch.cat(clouds).double().numpy()
    if points.shape[1] < 2:
        return {}
    centre, axes = (np.zeros(2), np.eye(2)) if points.shape[1] == 2 else principal_plane(points)
    flat = (points - centre) @ axes.T
    reach = np.ptp(flat, axis=0).max() * 0.55 or 1.0
    ticks = (flat.min(0) + flat.max(0))[:, None] / 2 + np.linspace(-reach, reach, _GRID)
    grid, side = np.stack(np.meshgrid(*ticks), -1).reshape(-1, 1, 2), reach / _GRID
    # A form's components in the plane are its integrals over small simplices there, over their sizes.
    shapes = {0: [[[0, 0]]], 1: [[[0, 0], [1, 0]], [[0, 0], [0, 1]]], 2: [[[0, 0], [1, 0], [0, 2]]]}[k]
    like, components = next(pool.parameters()), []
    for shape in np.array(shapes):
        corners = torch.from_numpy(centre + (grid + side * (shape - shape.mean(0))) @ axes).to(like)
        components.append(integrate(pool.forms[str(k)], corners, 1)[:, :_FORMS].T / side**k)
    values = torch.stack(components, 1).unflatten(2, (_GRID, _GRID))
    parts = np.split(flat, np.cumsum(list(map(len, clouds)))[:-1])
    own = {"k": k, "dimension": points.shape[1], "ticks": rounded(ticks), "values": rounded(values)}
    return own | {"clouds": [rounded(part[:: 1 + len(part) // 300]) for part in parts]}
