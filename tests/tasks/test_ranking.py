"""The ranking metrics, the heuristics and the ranker's features, each against a library or a count by hand."""

import itertools

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from sklearn.linear_model import Ridge
from torch_geometric import metrics

from hyperform.learners.link_ranker.features import pair_features
from hyperform.learners.links import ease, nearby, walks
from hyperform.learners.links.formulas import Heuristics
from hyperform.learners.links.graph import COUNT, LinkGraph
from hyperform.tasks.links import ranking
from hyperform.tasks.links.space import NonLinks, PairSpace
from tests.helpers import read_as, seeds

GRAPH = nx.powerlaw_cluster_graph(60, 3, 0.5, seed=0)
NODES = pd.DataFrame({"id": list(GRAPH), "x": np.cos(np.arange(60)), "y": np.arange(60) % 7})


def link_graph(graph, **options):
    return LinkGraph(read_as("link", nodes=NODES, edges=nx.to_pandas_edgelist(graph), **options))


def all_pairs(graph):
    return graph.all_targets(np.arange(60))


def measures(scores, links):
    terms = ranking.link_terms(np.array(scores, float), *np.nonzero(links))
    return [ranking.score(name, terms) for name in ranking.METRICS]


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
    """The first link is second among the non-links, and the other twelfth. One known link is no negative."""
    scores = [[-np.inf, 9, 8, *[7] * 10, 6, 5]]
    assert measures(scores, np.isin([range(15)], [2, 13]))[:2] == pytest.approx([(1 / 2 + 1 / 12) / 2, 1 / 2])


def test_a_tie_counts_as_the_mean_of_its_orders():
    scores, links = np.array([[2.0] * 18 + [1] * 5]), np.isin([range(23)], [19, 21])
    orders = [scores + np.pad(order, (18, 0)) / 10 for order in itertools.permutations(range(5))]
    assert measures(scores, links) == pytest.approx(np.mean([measures(order, links) for order in orders], 0))


def test_the_heuristics_are_those_of_networkx():
    graph, pairs = link_graph(GRAPH), list(nx.non_edges(GRAPH))
    matrix = nx.to_numpy_array(GRAPH, range(60))
    degrees = matrix.sum(1)
    inner, step = matrix / degrees**0.5, matrix / degrees[:, None]
    of_pairs = {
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
    for name, expected in (of_pairs | {name: scores[places] for name, scores in matrices.items()}).items():
        assert Heuristics(graph, 0).scores(name, all_pairs(graph))[places] == pytest.approx(expected, rel=1e-4), name


@pytest.mark.parametrize("modelled", [60, 15])
def test_ease_is_a_ridge_regression_of_each_popular_target_on_the_others(modelled, monkeypatch):
    monkeypatch.setattr(ease, "EASE_TARGETS", modelled)
    monkeypatch.setattr(ease, "_SCORES_PER_CHUNK", 500)
    directed = nx.gnm_random_graph(60, 400, seed=0, directed=True)
    links, expected = nx.to_numpy_array(directed, range(60)), np.zeros((60, 60))
    popular = (-links.sum(0)).argsort(kind="stable")[:modelled]
    for target in popular:
        others = links[:, popular[popular != target]]
        expected[:, target] = Ridge(5, fit_intercept=False).fit(others, links[:, target]).predict(others)
    graph = link_graph(directed, directed=True)
    assert Heuristics(graph, 5).scores("ease", all_pairs(graph)) == pytest.approx(expected, abs=1e-5)
    new = np.where(links, 0, expected)
    best = np.where(new.max(1) > 0, new.argmax(1), -1)
    assert graph.ease(5).best_targets(np.arange(60), 1)[:, 0].tolist() == best.tolist()


def test_a_pair_has_the_same_features_from_either_end():
    graph = link_graph(GRAPH)
    features = pair_features(graph, all_pairs(graph), ease_penalty=0)
    torch.testing.assert_close(features, features.transpose(0, 1), atol=1e-3, rtol=1e-3)


def test_walks_follow_directions_and_weights():
    graph = nx.gnm_random_graph(60, 300, seed=0, directed=True)
    nx.set_edge_attributes(graph, {edge: 1 + sum(edge) % 3 for edge in graph.edges}, "weight")
    structure = link_graph(graph, directed=True)
    column = structure.walks.column
    sums, out = all_pairs(structure).walk_sums, nx.to_numpy_array(graph, range(60), weight=None)
    weights = np.log1p(nx.to_numpy_array(graph, range(60)) / 2)
    weights += weights.T
    assert sums[..., column(2, 4)] == pytest.approx(weights / weights.sum(1) @ weights, rel=1e-4)
    inner = 1 / (out + out.T > 0).sum(1)
    for channel, (first, second) in enumerate([(out, out), (out.T, out.T), (out, out.T), (out.T, out)], 5):
        assert sums[..., column(3, channel)] == pytest.approx((first * inner) @ (second * inner) @ first, rel=1e-4)


def test_a_hub_is_not_walked_through_and_the_best_new_nodes_are_proposed(monkeypatch):
    graph = nx.compose(nx.star_graph(59), nx.Graph([(1, 2), (2, 3), (3, 4)]))
    monkeypatch.setattr(walks, "_EXACT_UP_TO", 0)
    monkeypatch.setattr(walks, "_BUDGETS", [20] * walks.STEPS)
    structure = link_graph(graph)
    candidates, is_new = structure.with_proposals(np.array([1]), 4, given=np.empty((1, 0), int))
    assert candidates.targets[is_new].tolist() == [3, 4]
    assert candidates.walk_sums[is_new][:, structure.walks.column(2, COUNT)].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("space", "expected"),
    [
        (PairSpace(5), itertools.combinations(range(5), 2)),
        (PairSpace(5, directed=True), itertools.permutations(range(5), 2)),
        (PairSpace(5, sides=np.array([1, 0, -1, 1, 0])), itertools.product([1, 4], [0, 3])),
    ],
)
def test_positions_reach_each_pair_that_could_be_a_new_link_once(space, expected):
    expected = list(expected)
    links = space.links(np.transpose([expected[0], expected[2], expected[2]]))
    non_links = NonLinks(space, links).take(np.arange(space.count - 2))
    assert sorted(map(tuple, non_links.T)) == [expected[1], *expected[3:]]


def test_trees_find_most_nearest_points(monkeypatch):
    points, sources, targets = torch.randn(3000, 4), np.arange(1000), np.arange(1000, 3000)
    monkeypatch.setattr(nearby, "_EXACT_UP_TO", 0)
    neighbours = nearby.nearest(points, sources, targets, 8)
    assert neighbours.min() >= 1000
    assert (neighbours == 1000 + torch.cdist(points[:1000], points[1000:]).argmin(1, True).numpy()).any(1).mean() > 0.95
