import logging
import tracemalloc

import numpy as np
import pytest
import torch
from pandas.testing import assert_frame_equal
from scipy import sparse

import hyperform
from hyperform import InputError
from hyperform.data import features
from hyperform.learners import workload
from hyperform.learners.network import learner
from hyperform.learners.network import options as networks
from hyperform.training import inference
from hyperform.training.loaders.graphs import SampledGraph
from hyperform.training.loop import differentiate
from tests.helpers import BASELINES, assert_near, town
from tests.training.ranks import gradient, objective_and_network

NODES, EDGES = town(80)
EDGES.loc[:5, "target"] = EDGES.source[:6]
EDGES = EDGES.assign(weight=np.linspace(0.5, 2, 160), cost=np.cos(np.arange(160)))[:110]
TABLES = {"nodes": NODES, "edges": EDGES}
PLAIN = {"share": 0.5, "bins": 0, "hidden": 8, "dropout": 0}


def job(**given):
    return objective_and_network(**TABLES | PLAIN | given)[1:]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"edge_features": "cost", "aggr": "attention", "directed": True, "layers": 3, "degree_features": True},
        {"base": "sum", "direct": True},
        *({"model": model, "directed": True} for model in BASELINES if model != "forest"),
        *({"model": model, "edge_features": "cost"} for model in ("gat", "gin")),
        *({"model": model, "share": None} for model in ("skn", "bkn-iso")),
    ],
    ids=str,
)
def test_with_a_large_fanout_sampling_equals_the_whole_graph(monkeypatch, options):
    monkeypatch.setattr(inference, "_COORDINATES_A_CHUNK", 300)
    found, items = [], np.array([40, 3, 77, 0, 12, 9])
    for fanout in (0, 99):
        objective, network = job(target="club", fanout=fanout, **options)
        differentiate(network, objective, items)
        with torch.no_grad():
            drawn, exact = (
                inference.outputs(objective.loader, network, items),
                inference.outputs(objective.loader, network.eval(), np.arange(80)[::-1].copy()),
            )
        found.append((drawn, exact, gradient(network)))
    assert isinstance(objective.loader, SampledGraph)
    for whole, part in zip(*found, strict=True):
        assert_near(part, whole, 1e-5)


@pytest.mark.parametrize("model", ["hkn", "gcn"])
def test_sampled_links_are_hidden_as_in_the_whole_graph(model):
    found = []
    for fanout in (0, 99):
        objective, network = job(task="link", fanout=fanout, model=model)
        found.append((differentiate(network, objective, objective.batches()[0]), gradient(network)))
    assert found[1][0] == pytest.approx(found[0][0], rel=1e-5)
    assert_near(found[1][1], found[0][1], 1e-4)


def test_a_sampled_sum_is_right_on_average():
    objective, network = job(target="club", model="gcn", layers=1, fanout=1)
    with torch.no_grad():
        draws = torch.stack([inference.outputs(objective.loader, network, objective.train) for _ in range(200)])
        exact = inference.outputs(objective.loader, network.eval(), objective.train)
    assert (draws.mean(0) - exact).norm() < 0.15 * (draws[0] - exact).norm()


@pytest.mark.parametrize(
    ("options", "floor"), [({"target": "club"}, 0.9), ({"task": "link", "model": "hkn", "metric": "auroc"}, 0.6)]
)
def test_sampled_training_learns_and_repeats(options, floor):
    runs = [hyperform.fit(**TABLES | PLAIN | options, fanout=2, batch_size=16, epochs=6) for _ in range(2)]
    assert runs[0].metrics["val"][0] > floor
    assert_frame_equal(*(run.predictions for run in runs), check_exact=True)


def test_train_chooses_by_memory_and_says_so(monkeypatch, caplog):
    caplog.set_level(logging.INFO, "hyperform")
    for room, said in ((1e10, "Graph: whole at each step, as the whole needs about"), (1e8, "Graph: sampled, 10 n")):
        monkeypatch.setattr(workload, "room", lambda *_, room=room: room)
        hyperform.fit(**TABLES | PLAIN, target="club", epochs=1)
        assert said in caplog.text
    assert hyperform.inspect(**TABLES, target="club", fanout=0)["fanout"] == 0


def test_a_large_graph_is_predicted_in_parts(monkeypatch):
    run = hyperform.fit(**TABLES | PLAIN, target="club", epochs=2)
    whole = run.predict(**TABLES), run.embed(**TABLES)
    monkeypatch.setattr(learner, "_WHOLE_UP_TO", 0)
    monkeypatch.setattr(learner, "WholeGraph", None)
    assert_frame_equal(run.predict(**TABLES), whole[0], atol=1e-6)
    assert_frame_equal(run.embed(**TABLES), whole[1], atol=1e-6)


def test_a_feature_matrix_in_any_form(tmp_path):
    matrix = np.c_[NODES.age, NODES.city == "Oslo"]
    np.save(tmp_path / "x.npy", matrix)
    sparse.save_npz(tmp_path / "x.npz", sparse.csr_array(matrix))
    options = PLAIN | {"edges": EDGES, "target": "club", "epochs": 2, "fanout": 3}
    expected = hyperform.fit(nodes=NODES.assign(city=matrix[:, 1]), **options).predictions
    halves = np.repeat(matrix / 2, 2, 1).ravel(), np.tile([0, 0, 1, 1], 80), np.arange(81) * 4
    forms = (
        matrix,
        sparse.csr_matrix(matrix).todense(),
        sparse.csr_array(halves),
        tmp_path / "x.npy",
        tmp_path / "x.npz",
    )
    for given in forms:
        run = hyperform.fit(nodes=NODES, feature_matrix=given, **options)
        assert_frame_equal(run.predictions, expected, atol=1e-6)
    assert run.predict(**TABLES, feature_matrix=matrix).p_chess.tolist() == pytest.approx(expected.p_chess.tolist())
    for given, message in (
        (None, "trained with --feature-matrix"),
        (matrix[1:], "a row for each of the 80"),
        (matrix[:, :1], "trained on 2 node features"),
        (np.where(matrix == 1, np.inf, 0), r"infinite in row \d+, column 1"),
        (__file__, "is not a matrix"),
    ):
        with pytest.raises(InputError, match=message):
            run.predict(**TABLES, feature_matrix=given)


@pytest.mark.parametrize("mapped", [True, False])
def test_mapped_features_are_not_loaded_and_sparse_ones_stay_sparse(tmp_path, monkeypatch, mapped):
    monkeypatch.setattr(features, "_CELLS_A_CHUNK", 2**16)
    monkeypatch.setattr(inference, "_COORDINATES_A_CHUNK", 2**16)
    monkeypatch.setattr(features, "_MAX_SAMPLE_CELLS", 2**16)
    (nodes, edges), shape = town(5000), (5000, 2000)
    matrix = sparse.random_array(shape, density=0.002, format="lil")
    matrix[:, 0] = nodes[["age"]].to_numpy()
    np.save(tmp_path / "x.npy", matrix.toarray())
    options = PLAIN | {"target": "club", "epochs": 1, "fanout": 1, "layers": 1, "batch_size": 64, "model": "sage"}
    hyperform.fit(**TABLES, **options)
    tracemalloc.start()
    hyperform.fit(nodes=nodes, edges=edges, feature_matrix=tmp_path / "x.npy" if mapped else matrix, **options)
    peak, _ = tracemalloc.get_traced_memory()[1], tracemalloc.stop()
    assert peak < 8 * np.prod(shape) / 3


@pytest.mark.parametrize(
    ("options", "message"),
    [({"fanout": 0, "batch_size": 8}, "turns off"), ({"model": "forest", "fanout": 5}, "--fanout does not apply")],
)
def test_mistakes(options, message):
    with pytest.raises(InputError, match=message):
        hyperform.fit(**TABLES, target="club", **options)


def test_tune_keeps_its_first_machines_choice_and_skips_what_cannot_fit(tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "hyperform")
    monkeypatch.setattr(networks, "SEARCH_SPACE", {"hidden": [32, 128]})
    monkeypatch.setattr(networks, "_NODE_STARTS", [])
    options = TABLES | {"target": "club", "model": "mlp", "epochs": 1, "share": 0, "bins": 0, "out": tmp_path}
    assert hyperform.tune(**options, trials=1)["fanout"] == 0
    monkeypatch.setattr(workload, "room", lambda *_: 1)
    assert hyperform.tune(**options, trials=2)["fanout"] == 0
    assert "too large for the memory" in caplog.text
