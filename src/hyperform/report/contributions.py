"""What each simplex of a few objects adds to their predictions, and the learned forms on a plane."""

from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hyperform.data import chemistry
from hyperform.data.dataset import Dataset
from hyperform.forms import integrate
from hyperform.nn import FormPool
from hyperform.report.projection import principal_plane
from hyperform.training.member import Member
from hyperform.training.plan import Plan

_OBJECTS, _FORMS, _GRID = 6, 4, 15
# Larger objects would be a blur, and make the page heavy.
_MOST_NODES = {"graphs": 150, "molecules": 150, "paths": 2000, "meshes": 5000}
_MOST_EDGES = 30_000


def rounded(values: Tensor | np.ndarray) -> list[Any]:
    """As JSON, to five digits."""
    array = np.nan_to_num(values.detach().cpu().numpy() if isinstance(values, Tensor) else values)
    return np.char.mod("%.5g", array).astype(float).tolist()


def explained(plan: Plan, member: Member, feed: Any) -> dict[str, Any]:
    """The sample's `objects` and `fields`, if the model's readout is by forms."""
    network: Any = member.networks[0]
    if not isinstance(network.pool, FormPool) or not len(items := _examples(plan, member)):
        return {}
    objects, clouds = [], []
    for item in items:
        graph = feed.arguments(np.array([item]))
        with torch.no_grad():
            clouds.append(network.embed(**graph) if hasattr(network, "embed") else graph["x"])
        outputs, simplices = contributions(network, clouds[-1], graph, member.targets.classes)
        targets, decoded = member.targets, member.targets.decode(outputs)[0, 0]
        objects.append(
            {
                "id": plan.dataset.ids[item],
                "target": plan.labels.cells[item, 0],
                "prediction": targets.classes[0][decoded.argmax()] if targets.classes else f"{decoded:.4g}",
                "simplices": {
                    str(k): {"index": index.T.tolist(), "values": rounded(values * (targets.scale or [1])[0])}
                    for k, (index, values) in simplices.items()
                },
                **_drawing(plan.dataset, item, graph),
            }
        )
    return {"objects": objects, "fields": _fields(network.pool, [cloud.cpu() for cloud in clouds])}


def contributions(
    network: Any, points: Tensor, graph: dict[str, Any], classes: list[list[str]]
) -> tuple[Tensor, dict[int, tuple[Tensor, Tensor]]]:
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
        own = outputs[0, : len(classes[0]) if classes else 1].sort(descending=True).values
        claim = own[0] - own[1:].logsumexp(0) if classes else own[0]
        slope, *gradients = torch.autograd.grad(claim, [read, *(matrix for _, matrix in matrices.values())])
    departure = (slope * (read.detach() - network.head.norm.module.running_mean))[0]
    totals = departure.split([matrix.size(1) * len(network.pool.readouts[k]) for k, (_, matrix) in matrices.items()])
    shares = {}
    for (k, (index, matrix)), gradient, total in zip(matrices.items(), gradients, totals, strict=True):
        own = (matrix.detach() * gradient).sum(1)
        shares[k] = index, own + (total.sum() - own.sum()) / max(1, len(own))
    return outputs.detach(), shares


def _examples(plan: Plan, member: Member) -> np.ndarray:
    """Test objects that are small enough to draw, from each class in turn."""
    dataset, count = plan.dataset, len(plan.dataset.ids)
    assert dataset.owner is not None
    nodes, edges = (np.bincount(own, minlength=count) for own in (dataset.owner, dataset.owner[dataset.edge_index[0]]))
    items = np.random.default_rng(0).permutation(plan.splits[0].test)
    items = items[(nodes[items] <= _MOST_NODES[dataset.layout.kind]) & (edges[items] <= _MOST_EDGES)]
    turn = pd.Series(items).groupby(plan.labels.cells[items, 0]).cumcount().to_numpy()
    return items[turn.argsort(kind="stable")[:_OBJECTS]]


def _drawing(dataset: Dataset, item: int, graph: dict[str, Any]) -> dict[str, Any]:
    """Where an object's nodes are drawn, and what is drawn between them."""
    nodes, kind = dataset.nodes_of(np.array([item])), dataset.layout.kind
    edges = np.unique(np.sort(graph["edge_index"].cpu().numpy().T, 1), axis=0)
    if dataset.positions is not None:
        return {"positions": rounded(dataset.positions[nodes]), "faces": graph["face"].T.tolist()}
    more = {}
    if kind == "paths":
        positions = np.nan_to_num(dataset.nodes.numbers[nodes])
        positions = np.c_[np.arange(len(nodes)), positions] if positions.shape[1] == 1 else positions[:, :2]
    elif kind == "molecules":
        positions = chemistry.depicted(len(nodes), edges)
        more["symbols"] = dataset.nodes.categories[chemistry.ATOMS.categorical.index("element")][nodes].tolist()
    else:
        shape = nx.empty_graph(len(nodes))
        shape.add_edges_from(edges.tolist())
        positions = np.stack(list(nx.spring_layout(shape, seed=0).values()))
    return {"positions": rounded(positions), "edges": edges.tolist(), **more}


@torch.no_grad()
def _fields(pool: FormPool, clouds: list[Tensor]) -> dict[str, Any]:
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
