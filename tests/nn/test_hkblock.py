import pytest
import torch
from torch.testing import assert_close
from torch_geometric.explain import Explainer, GNNExplainer
from torch_geometric.nn import HeteroConv, Sequential
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import to_dense_adj

from hyperform.geometry import Lorentz, convert
from hyperform.nn import HKBlock, TangentOutput
from tests.helpers import MODELS, perturbed, points

RING = torch.tensor([[0, 1, 2, 3, 4, 0, 1, 2, 3, 4, 0, 2], [1, 2, 3, 4, 0, 4, 0, 1, 2, 3, 2, 0]])


@pytest.mark.parametrize("share", [0.0, 0.3, 1.0])
@pytest.mark.parametrize("base", ["centroid", "sum"])
def test_block_follows_its_formula(share, base):
    space = Lorentz()
    block = HKBlock(3, share=share, base=base).double()
    x = points(5, 3, radius=2)
    weight = torch.tensor([1, 2, 3, 4, 5, 5, 1, 2, 3, 4, 6, 6]).double()
    normalised, values = gcn_norm(RING, weight)
    mixture = (1 - share) * torch.eye(5).double() + share * to_dense_adj(normalised, edge_attr=values)[0].T
    seen = x.relu() / (1 + x.relu().square().sum(1, keepdim=True) / 64).sqrt()
    update = block.step * block.conv(seen, RING, edge_weight=weight)
    mixed = space.centroid(x, mixture) if base == "centroid" else mixture @ x
    assert_close(block(x, RING, edge_weight=weight), space.translate(mixed, update))


@pytest.mark.parametrize("model", MODELS)
def test_block_is_the_same_in_all_models(model):
    block = HKBlock(3).double()
    other = HKBlock(3, manifold=model()).double()
    x = points(5, 3)
    other.load_state_dict(block.state_dict())
    assert_close(other(convert(x, "lorentz", model()), RING), convert(block(x, RING), "lorentz", model()))


@pytest.mark.parametrize(
    ("backend", "check"), [("fused", torch.autograd.gradcheck), ("reference", torch.autograd.gradgradcheck)]
)
def test_derivatives(backend, check):
    block = perturbed(HKBlock(2, kernel_size=2, act="tanh", backend=backend).double())
    inputs = points(5, 2).requires_grad_(), torch.rand(12).double().requires_grad_()
    assert check(lambda x, weight: block(x, RING, edge_weight=weight), inputs)


@pytest.mark.parametrize("edges", [RING, RING[:, :0], torch.tensor([[0, 1], [0, 1]])])
def test_the_origin_and_lone_nodes_are_finite(edges):
    block = HKBlock(3)
    x = torch.zeros(6, 3, requires_grad=True)
    out = block(x, edges)
    assert all(t.isfinite().all() for t in (out, *torch.autograd.grad(out.sum(), [x, *block.parameters()])))


def test_a_second_size_means_channels_as_in_pyg():
    block = HKBlock(8, 8)
    assert (block(torch.randn(5, 8), RING).shape, block.conv.kernel_size) == ((5, 8), 4)
    with pytest.raises(ValueError, match=r"HyperbolicLinear\(8, 16\).*HKBlock\(8, kernel_size=16\)"):
        HKBlock(8, 16)


def test_in_sequential():
    first = HKBlock(3)
    second = HKBlock(3)
    x = torch.randn(5, 3)
    model = Sequential("x, edge_index", [(first, "x, edge_index -> x"), (second, "x, edge_index -> x")])
    assert model(x, RING).equal(second(first(x, RING), RING))


def test_in_heteroconv():
    x = {"user": torch.randn(5, 3), "item": torch.randn(2, 3)}
    edges = {("user", "knows", "user"): RING, ("user", "buys", "item"): torch.tensor([[0, 4], [1, 1]])}
    conv = HeteroConv({kind: HKBlock(3) for kind in edges})
    out = conv(x, edges)
    assert out["user"].equal(conv.convs["user", "knows", "user"](x["user"], RING))
    assert_close(out["item"][0], x["item"][0])
    assert not out["item"][1].allclose(x["item"][1])


def test_under_gnnexplainer():
    model = Sequential("x, edge_index", [(HKBlock(3), "x, edge_index -> x"), TangentOutput(3, 2)])
    x = torch.randn(5, 3)
    config = {"mode": "multiclass_classification", "task_level": "node", "return_type": "raw"}
    before = model(x, RING)
    explainer = Explainer(model, GNNExplainer(epochs=5), "model", config, "attributes", "object")
    mask = explainer(x, RING, index=1).edge_mask
    assert (mask[RING[1] == 1] > 0).all()
    assert mask[3] == 0  # The edge from 3 to 4 touches neither node 1 nor its neighbours.
    assert model(x, RING).equal(before)
