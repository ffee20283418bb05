"""What the report draws of the data, by the first split's model. A run stores it, and so needs its input no more."""

from typing import Any

import numpy as np
from scipy import sparse

from hyperform.data.dataset import Dataset
from hyperform.data.structure import adjacency
from hyperform.report.contributions import explained, rounded
from hyperform.training.embedding import points_of, space_of
from hyperform.training.member import Member, find_device
from hyperform.training.plan import Plan

_POINTS, _EDGES = 600, 1500
# Of nodes around each seed, and of neighbours that one node brings along.
_PATCH, _BRANCHES = 60, 6


def sample_of(plan: Plan, member: Member) -> dict[str, Any]:
    if plan.options.model == "forest":
        return {}
    dataset, random = plan.seen(0), np.random.default_rng(0)
    network, feed = member.networks[0].eval(), member.feed(dataset, find_device(plan.options.device))
    if dataset.owner is None:
        items, edges = _patches(dataset, random)
        points = points_of(network, feed, items)
    else:
        items, edges = np.sort(random.permutation(plan.items)[:_POINTS]), np.empty((0, 2), int)
        points = points_of(network, feed, items)
    labels = None
    if dataset.pairs is None:
        targets = member.targets
        labels = (targets.spelled if targets.classes else targets.encode)(plan.labels)[items, 0].tolist()
        labels = [label if label == label else None for label in labels]
    space = space_of(network)
    return {
        "hyperbolic": space is not None,
        "population": len(dataset.node_ids),
        "points": rounded(points if space is None else space.lift(points)),
        "labels": labels,
        "edges": edges.tolist(),
        **({} if dataset.owner is None else explained(plan, member, feed)),
    }


def _patches(dataset: Dataset, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Nodes in connected patches, since a uniform sample has hardly an edge; and `[E, 2]` edges between them."""
    count = len(dataset.node_ids)
    graph = adjacency(dataset.edge_index, count)
    chosen: set[int] = set()
    for seed in random.permutation(count):
        patch = [] if seed in chosen else [seed]
        for node in patch:
            if len(chosen) < _POINTS and node not in chosen:
                chosen.add(node)
                around = graph.indices[graph.indptr[node] : graph.indptr[node + 1]]
                patch += list(random.permutation(around)[:_BRANCHES]) if len(patch) < _PATCH else []
        if len(chosen) == _POINTS:
            break
    nodes = np.array(sorted(chosen))
    edges = np.stack(sparse.triu(graph[nodes][:, nodes], 1).nonzero(), 1)
    return nodes, random.permutation(edges)[:_EDGES]
