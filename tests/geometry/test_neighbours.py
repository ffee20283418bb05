import pytest
import torch

from hyperform.geometry import knn_graph, neighbours
from tests.helpers import MODELS, points


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("loop", [False, True])
def test_the_nearest_within_each_graph(monkeypatch, model, loop):
    monkeypatch.setattr(neighbours, "_PAIRS_PER_CHUNK", 100)
    space = model(0.5)
    batch = torch.cat([torch.randint(3, (40,)), torch.tensor([7, 5, 7])])
    x = points(43, 3, space=space, radius=4)
    expected = []
    for i in range(43):
        others = [j for j in range(43) if batch[j] == batch[i] and (loop or j != i)]
        expected += [[j, i] for j in sorted(others, key=lambda j: space.dist(x[i], x[j]))[:4]]
    assert knn_graph(x, 4, batch, loop, space).T.tolist() == expected


def test_euclidean_neighbours_far_from_the_origin():
    x = torch.randn(30, 3).double()
    expected = torch.cdist(x, x).argsort(1)[:, :4].flatten()
    assert knn_graph(x + 1e8, 4, loop=True, manifold="euclidean")[0].equal(expected)
