from collections import Counter
from itertools import combinations

import numpy as np
import pytest
import torch
from hypothesis import given, strategies
from scipy import sparse, stats

from hyperform.data import features
from hyperform.data.features import Encoding, Features
from hyperform.data.structure import edge_keys
from hyperform.training.loaders.neighbourhoods import Neighbourhoods
from tests.helpers import seeds


def graph(index, nodes):
    return Neighbourhoods(nodes, *edge_keys(np.array(index), nodes, True, None, None))


@given(seeds, strategies.integers(1, 6))
def test_each_target_gets_its_fanout_of_distinct_true_edges(seed, fanout):
    random = np.random.default_rng(seed)
    index, targets = random.integers(30, size=(2, 120)), random.permutation(30)[:8]
    nodes, hop = graph(index, 30).hop(targets, fanout)
    edges, drawn = set(zip(*index, strict=True)), list(zip(*nodes[hop.edges], strict=True))
    assert list(nodes[:8]) == list(targets)
    assert sorted(nodes) == sorted({*targets, *(source for source, _ in drawn)})
    assert len(drawn) == len(edges & set(drawn))
    degrees, counts = (Counter(target for _, target in pairs) for pairs in (edges, drawn))
    assert [counts[node] for node in targets] == [min(fanout, degrees[node]) for node in targets]
    assert [counts[node] for node in targets] * hop.cut.scale.numpy() == pytest.approx([degrees[n] for n in targets])


def test_every_subset_is_as_likely_and_the_seed_decides():
    stars = graph([np.tile(np.arange(6), 3000), np.repeat(np.arange(3000), 6)], 3000)

    def subsets(seed):
        torch.manual_seed(seed)
        nodes, hop = stars.hop(np.arange(3000), 3)
        return [tuple(row) for row in np.sort(nodes[hop.edges[0]].reshape(-1, 3))]

    assert subsets(0) == subsets(0) != subsets(1)
    assert stats.chisquare([subsets(0).count(subset) for subset in combinations(range(6), 3)]).pvalue > 0.01


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_an_encoding_in_chunks_is_the_formula(monkeypatch, form):
    monkeypatch.setattr(features, "_CELLS_A_CHUNK", 20)
    random = np.random.default_rng(0)
    x = np.c_[1e6 + random.normal(size=50), random.integers(2, size=50), np.arange(50) * (np.arange(50) % 5 == 0)]
    encoded = Encoding.fit(given := Features.from_matrix(form(x)), np.arange(40))(given)
    size = np.sqrt(np.mean(np.arange(5, 40, 5) ** 2))
    assert np.allclose(encoded, np.c_[(x[:, 0] - x[:40, 0].mean()) / x[:40, 0].std(), x[:, 1], x[:, 2] / size])
