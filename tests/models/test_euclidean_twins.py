"""`--manifold euclidean` trains, stores and uses the Euclidean twin of a network."""

import pytest
import torch
from torch.testing import assert_close

import hyperform
from hyperform.errors import InputError
from hyperform.geometry import Space
from hyperform.learners.profile import Profile
from tests.helpers import molecules, plan_of, town

NODES, EDGES = town()
TOWN = {"nodes": NODES, "edges": EDGES}
FLAT = {"manifold": "euclidean", "epochs": 3, "hidden": 4, "layers": 2}
MODELS = {
    "hkn": {"share": 0.5, "direct": False},
    "hgcn": {"share": 0.5},
    "hybonet": {"share": 0.5},
    "bkn": {"direct": True},
}


def is_flat(network):
    spaces = [module for module in network.modules() if isinstance(module, Space)]
    return bool(spaces) and all(space.c == 0 for space in spaces)


@pytest.mark.parametrize("model", MODELS)
def test_a_twin_learns_and_is_stored(tmp_path, model):
    options = FLAT | MODELS[model] | {"epochs": 25, "lr": 0.05, "bins": 0}
    run = hyperform.fit(**TOWN, target="club", model=model, out=tmp_path / "run", **options)
    loaded = hyperform.load(tmp_path / "run")
    assert run.metrics["test"][0] > 0.9
    assert f"{model} (Euclidean" in str(loaded)
    assert is_flat(loaded.networks[0])
    assert loaded.predict(**TOWN).equals(run.predict(**TOWN))
    assert loaded.embed(**TOWN).attrs["curvature"] == 0


def test_a_twin_scores_links_by_the_euclidean_distance():
    run = hyperform.fit(**TOWN, task="link", model="hkn", **FLAT | MODELS["hkn"])
    network, x = run.networks[0], 3 * torch.randn(5, 4)
    expected = torch.cdist(x, x).square()
    assert_close(network.squared_distances(x, torch.tensor([[0, 1], [2, 3]])), expected[[0, 1], [2, 3]])
    assert_close(network.squared_distances_to_all(x, torch.arange(2)).float(), expected[:2])
    assert run.embed(**TOWN).attrs["curvature"] == 0


def test_a_twin_integrates_its_forms_over_chords():
    table = molecules()
    runs = [
        hyperform.fit(molecules=table, target="size", model="hkn", readout=kind, **FLAT) for kind in ("forms", "chords")
    ]
    assert runs[0].predictions.prediction.tolist() == pytest.approx(runs[1].predictions.prediction.tolist())


@pytest.mark.parametrize("curvature", [{"curvature": 0.5}, {"learn_curvature": True}])
def test_a_twin_has_no_curvature_to_set(curvature):
    with pytest.raises(InputError, match="do not apply to --manifold euclidean"):
        plan_of(**TOWN, target="club", manifold="euclidean", **curvature)


@pytest.mark.parametrize(("manifold", "is_searched"), [("hyperbolic", True), ("euclidean", False)])
def test_tune_searches_no_curvature_for_a_twin(manifold, is_searched):
    plan = plan_of(**TOWN, target="club", manifold=manifold)
    assert ("learn_curvature" in plan.options.search_space(Profile(plan.task, plan.problem))) == is_searched
