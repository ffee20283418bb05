import pytest
import torch
import trimesh
from hypothesis import given, strategies
from torch_geometric.loader import DataLoader

from hyperform.forms import Chain, readout
from hyperform.nn import FormPool, NeuralKForm
from tests.helpers import assert_near, seeds


def test_the_boundary_of_a_square_is_its_rim_and_has_none_itself():
    square = Chain(torch.tensor([[0, 0], [1, 0], [1, 1], [0, 1]]), torch.tensor([[0, 1, 2], [2, 3, 0]]).T)
    rim = square.boundary()
    assert dict(zip(map(tuple, rim.simplex_index.T.tolist()), rim.weight.tolist(), strict=True)) == {
        (0, 1): 1,
        (1, 2): 1,
        (2, 3): 1,
        (0, 3): -1,
    }
    assert rim.boundary().simplex_index.shape == (1, 0)


@pytest.mark.parametrize("name", ["spot_low_resolution", "torus"])
def test_the_enclosed_volume_is_trimeshs(data_root, name):
    mesh = trimesh.load_mesh(data_root / "meshes" / "samples" / f"{name}.obj")
    surface = Chain(torch.tensor(mesh.vertices), torch.tensor(mesh.faces).T)
    volume = surface.integrate(lambda p: (p[:, 2:] * torch.tensor([1, 0, 0])).unsqueeze(1))
    assert volume.item() == pytest.approx(mesh.volume, rel=1e-12)


@pytest.mark.parametrize("kind", ["sum", "l1", "l2", "squared"])
def test_a_batch_gives_what_its_chains_do(kind):
    paths = [Chain.from_path(torch.randn(length, 2), y=torch.tensor([length])) for length in (5, 2, 9, 1)]
    (batch,) = DataLoader(paths, batch_size=4)
    form = NeuralKForm(2, 1, 3)
    function = NeuralKForm(2, 0, 3)
    assert batch.y.tolist() == [5, 2, 9, 1]
    assert_near(batch.integrate(form, kind=kind), torch.cat([path.integrate(form, kind=kind) for path in paths]), 1e-6)
    rises = torch.stack([function(path.pos[-1]) - function(path.pos[0]) for path in paths]).squeeze(2)
    assert_near(batch.boundary().integrate(function), rises, 1e-5)


def test_readouts():
    matrix = torch.tensor([[3.0], [-4.0], [0.0]], requires_grad=True)
    batch = torch.tensor([0, 0, 1])
    for kind, value in {"sum": -1, "l1": 7, "l2": 5, "squared": 25}.items():
        out = readout(matrix, kind, batch, 3)
        assert out.flatten().tolist() == [value, 0, 0]
        assert torch.autograd.grad(out.sum(), matrix)[0].isfinite().all()


@given(seeds, strategies.sampled_from(["l1", "l2", "squared"]))
def test_a_graphs_readout_ignores_the_order_of_its_nodes_and_how_edges_are_listed(seed, kind):
    torch.manual_seed(seed)
    pool = FormPool(3, {0: ["sum"], 1: [kind], 2: [kind]}, 4).double()
    x = torch.randn(8, 3).double()
    edges = torch.randint(8, (2, 12))
    face = torch.randint(8, (3, 4))
    new = torch.randperm(8)
    renamed = pool(x[new.argsort()], new[torch.cat([edges.flip(0), edges[:, :5]], 1)], face=new[face].sort(0).values)
    assert_near(renamed, pool(x, edges, face=face), 1e-12)
    assert_near(Chain.from_graph(x, edges).integrate(pool.forms["1"], kind=kind), renamed[:, 4:8], 1e-12)


def test_a_bad_vertex_is_refused():
    with pytest.raises(IndexError, match="not among the 2"):
        Chain(torch.zeros(2, 2), torch.tensor([[0], [-1]]))
