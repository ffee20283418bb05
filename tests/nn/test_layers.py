import copy
import pickle

import geoopt
import numpy as np
import pytest
import torch
from torch.testing import assert_close

from hyperform.geometry import Klein, Lorentz, PoincareBall, convert
from hyperform.nn import (
    DistanceOutput,
    HGCNConv,
    HKBlock,
    HKConv,
    HyboNetConv,
    HyperbolicActivation,
    HyperbolicEmbedding,
    HyperbolicLinear,
    HyperplaneOutput,
    TangentOutput,
    centroid_pool,
)
from hyperform.nn.activation import Tau
from tests import oracle
from tests.helpers import MODELS, perturbed, points


@pytest.mark.parametrize(
    ("space", "model", "linear"),
    [
        (Lorentz(), oracle.Hyperboloid(), "spatial"),
        (Lorentz(), oracle.Hyperboloid(), "tangent"),
        (PoincareBall(), oracle.Ball(), "tangent"),
    ],
)
def test_linear_matches_equations_1_to_4(space, model, linear):
    layer = perturbed(HyperbolicLinear(3, 5, space, linear, act="tanh").double())
    x = points(4, 3, space=space)
    given = space.to_ambient(x) if isinstance(space, Lorentz) else x
    expected = np.array([oracle.linear(model, layer.maps, 0, point, np.tanh)[-5:] for point in given.numpy()])
    assert_close(layer(x), torch.tensor(expected))


@pytest.mark.parametrize("model", MODELS)
def test_activation_embedding_and_outputs(model):
    space = model(2.0)
    x = points(4, 3, space=space)
    v = torch.randn(4, 3).double()
    assert_close(HyperbolicActivation("relu", space)(x), space.expmap0(space.logmap0(x).relu()))
    assert_close(HyperbolicEmbedding(space)(v), space.expmap0(v))
    assert space.logmap0(HyperbolicEmbedding(space, max_norm=1.5)(v * 1e30)).norm(dim=1).tolist() == pytest.approx(
        [1.5] * 4
    )
    tangent = TangentOutput(3, 2, space).double()
    distance = DistanceOutput(3, 2, space).double()
    assert_close(tangent(x), space.logmap0(x) @ tangent.lin.weight.T + tangent.lin.bias)
    assert_close(distance(x), -space.dist(x[:, None], space.lower(distance.points, torch.float64)))


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("bias", [True, False])
def test_hyperplane_logits_are_geoopts_signed_distances(model, bias):
    space, ball = model(2.0), geoopt.PoincareBall(torch.tensor(2.0).double())
    layer = perturbed(HyperplaneOutput(3, 4, space, bias).double())
    x = points(2, 5, 3, space=space, radius=2)
    norm = layer.weight.norm(dim=1)
    distance_from_origin = layer.offset / 2**0.5 if bias else 0 * norm
    anchors = ball.expmap0(layer.weight * (distance_from_origin / norm / 2).unsqueeze(1))
    in_ball = convert(x, space, PoincareBall(2.0)).unsqueeze(-2)
    assert_close(layer(x), norm * ball.dist2plane(in_ball, anchors, layer.weight, signed=True))


def test_hyperplanes_can_be_learned_from_zero():
    layer = HyperplaneOutput(2, 2)
    torch.nn.init.zeros_(layer.weight)
    x = points(60, 2, radius=3, dtype=torch.float32)
    # The points that are nearer to one site than to another form a half space.
    labels = Lorentz().cdist(x, torch.tensor([[0.0, 0.0], [1.0, 0.5]])).argmin(1)
    optimizer = torch.optim.Adam(layer.parameters(), lr=0.2)
    for _ in range(150):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(layer(x), labels).backward()
        optimizer.step()
    assert 10 < labels.sum() < 50
    assert layer(x).argmax(1).equal(labels)


def test_pooling_takes_each_graphs_centroid():
    space = Klein(0.5)
    batch = torch.tensor([2, 0, 2, 0, 2])
    weight = torch.rand(5).double()
    x = points(5, 3, space=space, radius=3)
    expected = [space.centroid(x[batch == graph], weight[batch == graph]) for graph in (0, 2)]
    origin = torch.zeros(3).double()
    assert_close(centroid_pool(x, batch, 4, space, weight), torch.stack([expected[0], origin, expected[1], origin]))
    assert_close(centroid_pool(x, manifold=space)[0], space.centroid(x))


@pytest.mark.parametrize(
    "build",
    [
        lambda: HKConv(3, 4, manifold=Lorentz(2.0, learnable=True), aggr="attention", kernel="random", cached=True),
        lambda: HKConv(3, 4, manifold="klein", linear="tangent", aggr="gin", act=torch.nn.PReLU()),
        lambda: HKBlock(3, manifold="poincare"),
        lambda: HKBlock(3, manifold="euclidean"),
        lambda: HGCNConv(3, 4, manifold="klein"),
        lambda: HyboNetConv(3, 4),
        lambda: HyperplaneOutput(3, 4),
        lambda: HyperbolicLinear(3, 4),
        lambda: TangentOutput(3, 4),
        lambda: DistanceOutput(3, 4, bias=True),
    ],
)
def test_layers_survive_copies_and_casts(build):
    layer = perturbed(build())
    x = points(5, 3, radius=0.5, dtype=torch.float32)
    edge_arguments = [torch.randint(5, (2, 12))] if isinstance(layer, HKConv | HKBlock | HGCNConv | HyboNetConv) else []
    expected = layer(x, *edge_arguments)
    loaded = build()
    loaded.load_state_dict(layer.state_dict())
    for other in (loaded, copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        assert other(x, *edge_arguments).equal(expected)
    assert_close(loaded.double()(x.double(), *edge_arguments), expected.double(), atol=1e-5, rtol=0)
    layer.reset_parameters()
    assert not layer(x, *edge_arguments).equal(expected)


@pytest.mark.parametrize("rate", [0.1, 0.6])
def test_dropout_of_many_numbers_has_its_rate_and_keeps_the_mean(rate):
    out = Tau(None, rate)(torch.ones(2**16 + 1, 33))
    assert out.unique().tolist() == pytest.approx([0, 1 / (1 - rate)], rel=1e-4)
    assert (out == 0).float().mean(0).tolist() == pytest.approx([rate] * 33, abs=0.01)
