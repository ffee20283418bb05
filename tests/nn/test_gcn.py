import geoopt
import pytest
import torch
from torch.testing import assert_close
from torch_geometric import EdgeIndex
from torch_geometric.explain import Explainer, GNNExplainer
from torch_geometric.nn import GCNConv, Sequential
from torch_geometric.utils import to_dense_adj

from hyperform.geometry import Klein, PoincareBall, convert
from hyperform.nn import HGCNConv, HyboNetConv, HyperbolicLinear, HyperplaneOutput
from tests.helpers import perturbed, points

# An undirected graph with a weight on each edge. Node 5 has no neighbour.
EDGES = torch.tensor([[0, 1, 2, 3, 4, 0, 1, 2, 3, 4, 0, 2], [1, 2, 3, 4, 0, 4, 0, 1, 2, 3, 2, 0]])
WEIGHT = torch.tensor([1, 2, 3, 4, 5, 5, 1, 2, 3, 4, 6, 6]).double()
both_layers = pytest.mark.parametrize("layer_class", [HGCNConv, HyboNetConv])


def mixture(share):
    """(1 - share) I + share D^-1/2 (A + I) D^-1/2."""
    identity = torch.eye(6).double()
    adjacency = to_dense_adj(EDGES, edge_attr=WEIGHT, max_num_nodes=6)[0] + identity
    scale = adjacency.sum(1).rsqrt()
    return (1 - share) * identity + share * scale[:, None] * adjacency * scale


def bounded(vectors):
    return vectors / (1 + vectors.square().sum(1, keepdim=True) / 64).sqrt()


@pytest.mark.parametrize("share", [1.0, 0.4])
def test_hgcn_follows_its_formula_in_geoopts_ball(share):
    layer = perturbed(HGCNConv(3, 4, "poincare", act="tanh", share=share).double())
    ball = geoopt.PoincareBall(torch.tensor(1.0).double())
    x = points(6, 3, space=PoincareBall())
    # In the ball, a tangent vector at the origin is half as long as the distance that it reaches.
    mapped = ball.expmap0((2 * ball.logmap0(x)).tanh() @ layer.maps.weight[0].T / 2)
    mapped = ball.mobius_add(mapped, convert(layer.maps.bias, "lorentz", "poincare"))
    assert_close(layer(x, EDGES, WEIGHT), ball.expmap0(bounded(mixture(share) @ (2 * ball.logmap0(mapped))) / 2))


@pytest.mark.parametrize("share", [1.0, 0.4])
def test_hybonet_takes_the_klein_midpoint_of_the_spatial_map(share):
    space = Klein()
    layer = perturbed(HyboNetConv(3, 4, space, act="tanh", share=share).double())
    linear = HyperbolicLinear(3, 4, space, act="tanh").double()
    linear.load_state_dict(layer.state_dict())
    x = points(6, 3, space=space)
    mapped = linear(x)
    weights = mixture(share) / (1 - mapped.square().sum(1)).sqrt()
    assert_close(layer(x, EDGES, WEIGHT), weights @ mapped / weights.sum(1, keepdim=True))


def test_the_euclidean_twin_of_hgcn_is_pygs_gcn():
    layer, gcn = HGCNConv(3, 4, "euclidean").double(), GCNConv(3, 4).double()
    gcn.lin.weight.data = layer.maps.weight.data[0]
    x, edges = points(6, 3, radius=3), torch.randint(6, (2, 12))
    assert_close(layer(x, edges, WEIGHT), bounded(gcn(x, edges, WEIGHT)))


@both_layers
def test_a_lazy_layer_takes_every_form_of_edges(layer_class):
    layer, x = layer_class(-1, 4).double(), points(6, 3)
    edges, weight = EDGES[:, :9], WEIGHT[:9]
    expected = layer(x, edges, weight)
    assert_close(layer(x, EdgeIndex(edges), weight), expected)
    assert_close(layer(x, torch.sparse_coo_tensor(edges.flip(0), weight, (6, 6), check_invariants=True)), expected)


@both_layers
def test_under_gnnexplainer(layer_class):
    model = Sequential("x, edge_index", [(layer_class(3, 4), "x, edge_index -> x"), HyperplaneOutput(4, 2)])
    config = {"mode": "multiclass_classification", "task_level": "node", "return_type": "raw"}
    explainer = Explainer(model, GNNExplainer(epochs=2), "model", config, None, "object")
    mask = explainer(torch.randn(6, 3), EDGES, index=1).edge_mask
    assert (mask[EDGES[1] == 1] > 0).all()
    assert mask[3] == 0  # The edge from 3 to 4 touches neither node 1 nor its neighbours.


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((torch.ones(6, 2), EDGES), r"needs \[N, 3\] points, not \[6, 2\]"),
        (((torch.ones(6, 3),) * 2, EDGES), "bipartite"),
        ((torch.ones(6, 3), EDGES, -WEIGHT), "not negative"),
        ((torch.ones(6, 3), EDGES, WEIGHT[:3]), "3 rows for 12 edges"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        HyboNetConv(3, 4)(*arguments)
