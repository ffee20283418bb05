"""The measures of ranking, the rules, and the evidence, each against a library or a count by hand."""

import itertools

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from torch_geometric import metrics

from hyperform.tasks.links import nearby, ranking, walks
from hyperform.tasks.links.evidence import Evidence, content_of
from hyperform.tasks.links.space import PairSpace
from tests.helpers import read_as, seeds

GRAPH = nx.powerlaw_cluster_graph(60, 3, 0.5, seed=0)
NODES = pd.DataFrame({"id": list(GRAPH), "x": np.cos(np.arange(60)), "y": np.arange(60) % 7})


def evidence_of(graph, **options):
    dataset = read_as("link", nodes=NODES, edges=nx.to_pandas_edgelist(graph), **options)
    return Evidence(dataset, content_of(dataset))


def everything(evidence):
    sources, targets = np.arange(60), np.tile(np.arange(60), (60, 1))
    return sources, targets, evidence.among(sources, targets)


def measures(scores, links):
    found = ranking.terms(np.array(scores, float), *np.nonzero(links))
    return [ranking.measure(name, found) for name in ranking.NAMES]


@given(seeds)
def test_recall_and_ndcg_are_those_of_pyg(seed):
    random = np.random.default_rng(seed)
    links = random.random((6, 90)) < random.random((6, 1)) / 2
    scores = random.random(links.shape) + links / 4
    expected = [metrics.LinkPredRecall(20), metrics.LinkPredNDCG(20)]
    for metric in expected:
        metric.update(torch.from_numpy(scores).topk(20).indices, torch.from_numpy(np.stack(np.nonzero(links))))
    assert measures(scores, links)[2:] == pytest.approx([float(metric.compute()) for metric in expected], rel=1e-5)


def test_a_link_has_only_non_links_to_beat():
    """The first link is second among the non-links, and the other twelfth. One known link is no rival."""
    scores = [[-np.inf, 9, 8, *[7] * 10, 6, 5]]
    assert measures(scores, np.isin([range(15)], [2, 13]))[:2] == pytest.approx([(1 / 2 + 1 / 12) / 2, 1 / 2])


def test_a_tie_counts_as_the_mean_of_its_orders():
    scores, links = np.array([[2.0] * 18 + [1] * 5]), np.isin([range(23)], [19, 21])
    orders = [scores + np.pad(order, (18, 0)) / 10 for order in itertools.permutations(range(5))]
    assert measures(scores, links) == pytest.approx(np.mean([measures(own, links) for own in orders], 0))


def test_the_rules_are_those_of_networkx():
    evidence, pairs = evidence_of(GRAPH), list(nx.non_edges(GRAPH))
    matrix = nx.to_numpy_array(GRAPH, range(60))
    degrees = matrix.sum(1)
    inner, step = matrix / degrees**0.5, matrix / degrees[:, None]
    rules = {
        "resource-allocation": [score for *_, score in nx.resource_allocation_index(GRAPH, pairs)],
        "adamic-adar": [score for *_, score in nx.adamic_adar_index(GRAPH, pairs)],
        "common-neighbours": [len(nx.common_neighbors(GRAPH, *pair)) for pair in pairs],
    }
    matrices = {
        "paths": inner @ inner @ matrix,
        "pagerank": degrees[:, None] * sum(np.linalg.matrix_power(0.85 * step, n) for n in range(1, 7)),
        "popularity": np.outer(degrees + 1, degrees + 1),
    }
    places = tuple(np.transpose(pairs))
    for name, expected in (rules | {name: own[places] for name, own in matrices.items()}).items():
        assert evidence.heuristic(name, *everything(evidence))[places] == pytest.approx(expected, rel=1e-4), name


def test_the_evidence_is_the_same_from_either_end():
    inputs = (evidence := evidence_of(GRAPH)).inputs(*everything(evidence))
    torch.testing.assert_close(inputs, inputs.transpose(0, 1), atol=1e-3, rtol=1e-3)


def test_walks_follow_directions_and_weights():
    graph = nx.gnm_random_graph(60, 300, seed=0, directed=True)
    nx.set_edge_attributes(graph, {edge: 1 + sum(edge) % 3 for edge in graph.edges}, "weight")
    evidence = evidence_of(graph, directed=True)
    sums, out = everything(evidence)[2], nx.to_numpy_array(graph, range(60), weight=None)
    weights = np.log1p(nx.to_numpy_array(graph, range(60)) / 2)
    weights += weights.T
    assert evidence.step(sums, 2, 4) == pytest.approx(weights / weights.sum(1) @ weights, rel=1e-4)
    inner = 1 / (out + out.T > 0).sum(1)
    for channel, (first, second) in enumerate([(out, out), (out.T, out.T), (out, out.T), (out.T, out)], 5):
        assert evidence.step(sums, 3, channel) == pytest.approx((first * inner) @ (second * inner) @ first, rel=1e-4)


def test_a_hub_is_not_walked_through_and_the_best_new_nodes_are_proposed(monkeypatch):
    graph = nx.compose(nx.star_graph(59), nx.Graph([(1, 2), (2, 3), (3, 4)]))
    monkeypatch.setattr(walks, "_EXACT", 0)
    monkeypatch.setattr(walks, "_BUDGETS", [20] * walks.STEPS)
    targets = np.full((1, 4), -1)
    sums = (evidence := evidence_of(graph)).among(np.array([1]), targets)
    assert (targets.tolist(), evidence.step(sums, 2, 1).tolist()) == ([[3, 4, -1, -1]], [[1, 0, 0, 0]])


@pytest.mark.parametrize(
    ("space", "expected"),
    [
        (PairSpace(5), itertools.combinations(range(5), 2)),
        (PairSpace(5, directed=True), itertools.permutations(range(5), 2)),
        (PairSpace(5, sides=np.array([1, 0, -1, 1, 0])), itertools.product([1, 4], [0, 3])),
    ],
)
def test_ranks_reach_each_pair_that_could_be_a_new_link_once(space, expected):
    expected = list(expected)
    links = space.links(np.transpose([expected[0], expected[2], expected[2]]))
    found = space.unlinked(links)(np.arange(space.count - 2))
    assert sorted(map(tuple, found.T)) == [expected[1], *expected[3:]]


def test_trees_find_most_nearest_points(monkeypatch):
    points, sources, targets = torch.randn(3000, 4), np.arange(1000), np.arange(1000, 3000)
    monkeypatch.setattr(nearby, "_EXACT", 0)
    found = nearby.nearest(points, sources, targets, 8)
    assert found.min() >= 1000
    assert (found == 1000 + torch.cdist(points[:1000], points[1000:]).argmin(1, True).numpy()).any(1).mean() > 0.95
