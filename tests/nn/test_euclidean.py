"""The layers in Euclidean space are the limits of the hyperbolic layers, as all lengths go to 0."""

import itertools
import math

import pytest
import torch
from torch.testing import assert_close
from torch_geometric.nn import global_mean_pool
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import to_dense_adj

from hyperform import nn
from hyperform.models import PublishedHKN
from hyperform.nn import HKConv, flat_convolution
from hyperform.nn.maps import LinearMaps
from tests.helpers import perturbed, points

# Node 0 is a hub, 1 has a self loop, 2 a repeated edge, and 5 no neighbour.
EDGES = torch.tensor([[1, 2, 3, 4, 5, 1, 0, 3, 3, 0, 2], [0, 0, 0, 0, 0, 1, 1, 2, 2, 3, 4]])
SMALL = 1e-5


@torch.no_grad()
def shrunk(layer, twin):
    """The hyperbolic `layer` with the weights of `twin`, converted to a unit of length of `SMALL`."""
    layer.double().load_state_dict(twin.state_dict())
    for maps in (module for module in layer.modules() if isinstance(module, LinearMaps)):
        if maps.is_spatial:
            maps.weight[..., 1:] /= SMALL
            maps.log_scale += math.log(SMALL)
        else:
            maps.bias *= SMALL
            if maps.edge_weight is not None:
                maps.edge_weight *= SMALL
    if hasattr(layer, "kernel_points"):
        layer.kernel_points *= SMALL
    if getattr(layer, "attention", None) is not None:
        layer.attention /= SMALL
    return layer


VARIANTS = [
    *(
        {"linear": linear, "correlation": correlation, "aggr": aggr, "act": "relu", "edge_dim": 2}
        for linear, correlation, aggr in itertools.product(
            ("spatial", "tangent"), ("self", "point"), ("mean", "attention", "gin")
        )
    ),
    {},
    {"relative": False, "aggr": "attention"},
    {"relative": False, "correlation": "point"},
]


@pytest.mark.parametrize("options", VARIANTS, ids=lambda options: "-".join(map(str, options.values())))
def test_the_convolution_is_the_limit_of_the_hyperbolic_one(monkeypatch, options):
    monkeypatch.setitem(flat_convolution.CHUNK, "cpu", 64)
    twin = perturbed(HKConv(3, 4, manifold="euclidean", **options).double())
    layer = shrunk(HKConv(3, 4, backend="reference", **options), twin)
    x = points(6, 3, radius=2).requires_grad_()
    values = torch.randn(11, 2).double() if "edge_dim" in options else None, torch.rand(11).double()
    actual, expected = twin(x, EDGES, *values), layer(SMALL * x, EDGES, *values) / SMALL
    assert_close(actual, expected)
    assert_close(*(torch.autograd.grad(out.sin().sum(), x) for out in (actual, expected)))


@pytest.mark.parametrize("linear", ["spatial", "tangent"])
def test_the_linear_layer_is_the_limit_of_the_hyperbolic_one(linear):
    twin = perturbed(nn.HyperbolicLinear(3, 4, "euclidean", linear).double())
    x = points(6, 3, radius=2)
    assert_close(twin(x), shrunk(nn.HyperbolicLinear(3, 4, linear=linear), twin)(SMALL * x) / SMALL)


@pytest.mark.parametrize("variant", ["skn", "bkn"])
def test_a_published_twin_takes_sparse_features(variant):
    network, x = perturbed(PublishedHKN(variant, 3, 4, 2, manifold="euclidean")), torch.randn(6, 3).relu()
    assert_close(network(x.to_sparse(), EDGES), network(x, EDGES))


def test_hybonet_is_the_limit_of_the_hyperbolic_layer():
    twin = perturbed(nn.HyboNetConv(3, 4, "euclidean", share=0.6).double())
    x = points(6, 3, radius=2)
    assert_close(twin(x, EDGES), shrunk(nn.HyboNetConv(3, 4, share=0.6), twin)(SMALL * x, EDGES) / SMALL)


def test_the_convolution_of_a_bipartite_graph_keeps_its_precision_under_autocast():
    conv, x = HKConv(3, 4, manifold="euclidean"), torch.randn(6, 3)
    with torch.autocast("cpu", dtype=torch.bfloat16):
        actual = conv((x, x[:5].clone()), EDGES)
    assert_close(actual, conv(x, EDGES)[:5])
    with pytest.raises(ValueError, match="does not support Euclidean space"):
        HKConv(3, 4, manifold="euclidean", backend="fused")(x, EDGES)


def test_the_block_adds_its_update_to_a_weighted_mean():
    block = nn.HKBlock(3, share=0.3, manifold="euclidean").double()
    x, edges = points(5, 3, radius=2), torch.tensor([[0, 1, 1, 2, 1, 3], [1, 0, 2, 1, 3, 1]])
    index, values = gcn_norm(edges, num_nodes=5, dtype=x.dtype)
    mixture = 0.7 * torch.eye(5).double() + 0.3 * to_dense_adj(index, edge_attr=values)[0].T
    update = block.conv(x.relu() / (1 + x.relu().square().sum(1, keepdim=True) / 64).sqrt(), edges)
    assert_close(block(x, edges), mixture @ x / mixture.sum(1, keepdim=True) + block.step * update)


def test_the_other_layers_are_their_textbook_forms():
    x, batch = 5 * torch.randn(6, 3), torch.tensor([0, 0, 2, 2, 2, 0])
    assert_close(nn.HyperbolicEmbedding("euclidean")(x), x)
    assert_close(nn.HyperbolicActivation("tanh", "euclidean")(x), x.tanh())
    assert_close(nn.centroid_pool(x, batch, manifold="euclidean"), global_mean_pool(x, batch))
    tangent, distance, hyperplane = (
        perturbed(output(3, 2, "euclidean")) for output in (nn.TangentOutput, nn.DistanceOutput, nn.HyperplaneOutput)
    )
    assert_close(tangent(x), tangent.lin(x))
    assert_close(distance(x), -torch.cdist(x, distance.points))
    assert_close(hyperplane(x), x @ hyperplane.weight.T - hyperplane.offset * hyperplane.weight.norm(dim=1))
    pool, chords = (nn.FormPool(3, {1: ["l1"]}, 2, manifold=manifold) for manifold in ("euclidean", None))
    chords.load_state_dict(pool.state_dict())
    assert_close(pool(x, EDGES), chords(x, EDGES))
