"""Networks on the simulated CUDA device, where Triton's interpreter runs the kernels."""

import copy

import pytest
import torch
from torch.nn.functional import cross_entropy
from torch_geometric import EdgeIndex

from hyperform.models import HKN
from hyperform.nn import HKConv
from hyperform.ops import centroids, edges, fast_path, nodes
from tests import simulated
from tests.helpers import assert_near, perturbed, points

pytest.importorskip("triton")
pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="needs Triton's interpreter")


def test_a_step_has_at_most_200_operations_and_never_waits_after_the_first():
    network = perturbed(HKN(3, 2, 2, 4, kernel_size=2))
    inputs = torch.randn(12, 3), torch.randint(12, (2, 15)), torch.randint(4, (12,))

    def train(network, x, edge_index, labels):
        optimizer = torch.optim.Adam(network.parameters(), foreach=True)

        def step():
            optimizer.zero_grad()
            cross_entropy(network(x, edge_index), labels).backward()
            optimizer.step()

        return step

    on_cpu = copy.deepcopy(network)
    step = train(on_cpu, *inputs)
    step()
    step()
    with simulated.running("cuda") as device:
        step = train(network.to("cuda"), *(tensor.to("cuda") for tensor in inputs))
        step()
        assert device.waits
        device.waits.clear()
        with simulated.Operations().recording() as operations:
            step()
        assert device.waits == []
    assert "edge_pass" in operations
    assert "group_edges.default" not in operations
    # Adam reads each parameter's count of steps, which is on the CPU.
    assert len([name for name in operations if "local_scalar" not in name]) <= 200
    for actual, expected in zip(network.parameters(), on_cpu.parameters(), strict=True):
        assert_near(actual.grad, expected.grad, 1e-4)


def gradients_on(device, function, *inputs):
    """The function's result on a device, and its gradient in each real input."""
    leaves = [tensor.to(device).requires_grad_(tensor.is_floating_point()) for tensor in copy.deepcopy(inputs)]
    out = function(*leaves)
    return out, *torch.autograd.grad(out.sin().sum(), [leaf for leaf in leaves if leaf.requires_grad])


def assert_same_on_both_devices(function, *inputs, kernel, tolerance=1e-11):
    with simulated.running("cuda"), simulated.Operations().recording() as operations:
        results = gradients_on("cuda", function, *inputs)
    assert kernel in operations
    for actual, expected in zip(results, gradients_on("cpu", function, *inputs), strict=True):
        assert_near(actual, expected, tolerance)


@pytest.mark.parametrize(("relative", "with_values"), [(True, True), (False, True), (False, False)])
def test_the_fast_path(monkeypatch, relative, with_values):
    if not relative:
        monkeypatch.setattr(fast_path.arguments, "MAX_KEPT_ELEMENTS", 0)
    conv = perturbed(HKConv(2, 17, 2, relative=relative, edge_dim=2 if with_values else None)).double()
    names = [name for name, _ in conv.named_parameters()]

    def convolve(x, edge_index, *tensors):
        state = dict(zip(names, tensors, strict=False)) | {"kernel_points": conv.kernel_points.to(x.device)}
        return torch.func.functional_call(conv, state, (x, edge_index, *tensors[len(names) :]))

    values = (torch.randn(11, 2).double(), torch.rand(11).double()) if with_values else ()
    parameters = [parameter.detach() for parameter in conv.parameters()]
    assert_same_on_both_devices(
        convolve, points(7, 2, radius=2), torch.randint(7, (2, 11)), *parameters, *values, kernel="pack_backward"
    )


@pytest.mark.parametrize("name", ["bound", "logmap0", "translate_scaled"])
def test_the_node_kernels(name):
    x, y = points(2, 40, 37, radius=3)
    x[0] = 0
    scalars = 0.1 + torch.rand(40, 1).double()
    inputs = {"bound": (x, scalars), "logmap0": (x,), "translate_scaled": (x, y, scalars)}[name]
    assert_same_on_both_devices(getattr(nodes, name), *inputs, kernel=name)


def test_the_centroids_of_fewer_targets_than_sources():
    def centroid(x, share, edge_index):
        neighbourhoods = centroids.as_in_gcn(x, edges.prepare(edge_index, (40, 20)), None, None)
        return centroids.centroid(x, None, neighbourhoods, share)

    edge_index = torch.stack([torch.randint(40, (35,)), torch.randint(20, (35,))])
    inputs = points(40, 37, radius=3), torch.tensor(0.7).double(), edge_index
    assert_same_on_both_devices(centroid, *inputs, kernel="_sum_neighbours")


@pytest.mark.parametrize("wrap", [lambda index: index, EdgeIndex])
def test_edges_are_sorted_again_only_after_a_change(wrap):
    with simulated.running("cuda"):
        index = torch.tensor([[0, 1, 2], [2, 1, 0]]).to("cuda")
        adjacency = wrap(index)
        adjacency.simulated = True
        first = edges.prepare(adjacency, (3, 3))
        assert edges.prepare(adjacency, (3, 3)) is first
        index[0, 0] = 1
        assert edges.prepare(adjacency, (3, 3)).index.tolist() == [[2, 1, 1], [0, 1, 2]]
        index.data[0, 0] = 2
        with pytest.raises(RuntimeError, match="edit it directly"):
            edges.prepare(adjacency, (3, 3))


def test_sorting_edges_waits_once_and_checks_them():
    edge_index = torch.tensor([[0, 3, 3, 3, 1], [2, 1, 0, 1, 2]])
    with simulated.running("cuda") as device:
        on_device = edge_index.to("cuda")
        device.waits.clear()
        index, order, largest_degree = edges._group_on_device(on_device, (4, 3))
        assert len(device.waits) == 1
        assert (index.tolist(), order.tolist()) == ([[3, 3, 3, 0, 1], [0, 1, 1, 2, 2]], [2, 1, 3, 0, 4])
        assert largest_degree == 3
        with pytest.raises(IndexError, match="source node 3, but there are 2"):
            edges._group_on_device(on_device, (2, 3))
        with pytest.raises(IndexError, match="node -1"):
            edges._group_on_device(on_device - 1, (4, 3))


def test_a_negative_weight_is_refused_without_a_wait():
    with simulated.running("cuda") as device:
        inputs = [tensor.to("cuda") for tensor in (torch.zeros(2, 3), torch.tensor([[0], [1]]), -torch.ones(1))]
        conv = HKConv(3, 3).to("cuda")
        device.waits.clear()
        with pytest.raises(RuntimeError, match="must not be negative"):
            conv(*inputs[:2], edge_weight=inputs[2])
        assert device.waits == []
