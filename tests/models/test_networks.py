import subprocess
import sys

import pytest
import torch
from torch.testing import assert_close

from hyperform.models import HKN, PublishedHKN
from hyperform.ops import reference
from hyperform.optim import RiemannianAdam, param_groups

EDGES = torch.tensor([[0, 1, 2, 3, 4, 5, 0, 2], [1, 2, 3, 4, 5, 0, 3, 5]])
NETWORKS = {
    "hkn": lambda: HKN(4, 8, 2, 3),
    "hkn-ball": lambda: HKN(4, 8, 2, 3, manifold="poincare", share=0),
    **{name: lambda name=name: PublishedHKN(name, 4, 8, 2, 3) for name in ("skn", "lkn", "bkn", "bkn-iso")},
    "skn-nodes": lambda: PublishedHKN("skn", 4, 8, 3, 3, placement="node", learn_curvature=True),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_each_network_fits_a_small_graph_with_huge_features(name):
    model = NETWORKS[name]()
    x = 1e4 * torch.randn(6, 4)
    y = torch.tensor([0, 1, 2, 0, 1, 2])
    optimizer = RiemannianAdam(param_groups(model), lr=0.03)
    for _ in range(60):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(x, EDGES), y).backward()
        optimizer.step()
    assert model(x, EDGES).argmax(1).equal(y)
    before = [parameter.clone() for parameter in model.parameters()]
    model.reset_parameters()
    assert not any(map(torch.equal, before, model.parameters()))


@pytest.mark.parametrize("name", ["hkn", "skn-nodes"])
def test_training_runs_fused_without_being_asked(monkeypatch, name):
    monkeypatch.delattr(reference, "hkconv")
    model = NETWORKS[name]()
    model(torch.randn(6, 4), EDGES).sum().backward()
    assert all(parameter.grad.any() for parameter in model.parameters())


@pytest.mark.parametrize("name", ["hkn", "skn", "lkn", "bkn"])
def test_sparse_features_give_what_dense_ones_do(name):
    model = HKN(40, 19, 1) if name == "hkn" else PublishedHKN(name, 40, 19, 2, c=0.7, learn_curvature=True)
    x = torch.randn(6, 40) * (torch.rand(6, 40) < 0.2) * (torch.arange(6) != 2).unsqueeze(1)
    outputs = [model(form, EDGES) for form in (x, x.to_sparse(), x.to_sparse_csr())]
    gradients = [torch.autograd.grad(out.square().sum(), [*model.input.parameters()]) for out in outputs]
    assert outputs[0].shape == (6, 19)
    assert_close(outputs[1:] + gradients[1:], outputs[:1] * 2 + gradients[:1] * 2)
    with pytest.raises(ValueError, match="needs 40 features, not 41"):
        model(torch.ones(6, 41).to_sparse(), EDGES)


@pytest.mark.parametrize("variant", ["skn", "lkn"])
def test_sparse_features_are_dropped_as_dense_ones_are(variant):
    model = PublishedHKN(variant, 2, 3, 1, dropout=0.5).double()
    x = torch.tensor([[0.5, -2.0]]).double().repeat(200, 1)
    dense, sparse = (model.input_layer(form).round(decimals=9).unique(dim=0) for form in (x, x.to_sparse()))
    assert len(dense) == (8 if variant == "skn" else 4)
    assert_close(sparse, dense)


def test_layers_import_no_reader_and_help_no_torch():
    def loaded(module):
        code = f"import sys, {module}; print(*sys.modules)"
        return set(
            subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
        )

    assert not loaded("hyperform.nn, hyperform.models, hyperform.optim") & {
        "hyperform.data",
        "duckdb",
        "typer",
        "sklearn",
    }
    assert not loaded("hyperform.cli") & {"torch", "numpy"}


@pytest.mark.parametrize("variant", ["skn", "bkn"])
def test_a_published_network_enters_through_its_embedding(variant):
    model = PublishedHKN(variant, 6, 4, 2, c=0.7).double()
    x = (torch.randn(4, 6).double() * torch.tensor([[0], [0.01], [1], [1e6]])).requires_grad_()
    actual = model.input_layer(x)
    expected = model.input(model.embedding(x))
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(*(torch.autograd.grad(out.sin().sum(), x) for out in (actual, expected)))
