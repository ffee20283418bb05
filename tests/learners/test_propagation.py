import networkx as nx
import numpy as np
import pytest
import torch
from torch_geometric.nn import APPNP, GCN

import hyperform
from hyperform.learners import workload
from hyperform.learners.network import learner
from hyperform.models.baselines import Textbook
from tests.helpers import citations, plan_of, town

INDEX = torch.tensor([[0, 1, 1, 2, 3, 3], [1, 0, 2, 1, 3, 4]])


def test_the_textbook_networks_are_those_of_pyg():
    x, weight = torch.randn(5, 4), torch.rand(6)
    ours, theirs = Textbook(4, 8, 3, 2, 0.5, 0.5, "gcn").eval(), GCN(4, 8, 3, 2).eval()
    for own, conv in zip((ours.input, *ours.inner, ours.read), theirs.convs, strict=True):
        conv.lin.weight = own.weight
    torch.testing.assert_close(ours(x, INDEX, weight), theirs(x, INDEX, weight))
    plain = Textbook(4, 8, 2, 2, 0.5, 0.5, "mlp").eval()
    plain.steps = 7
    torch.testing.assert_close(plain(x, INDEX, weight), APPNP(7, 0.1)(plain.read(plain.input(x).relu()), INDEX, weight))


@pytest.mark.parametrize(
    ("alike", "given", "expected"),
    [
        (True, {}, (10, 1, True)),
        (False, {}, (0, 2, True)),
        (False, {"share": 0.5}, (0, 2, True)),
        (False, {"correlation": "point"}, (0, 2, False)),
        (True, {"propagate": 0}, (0, 2, True)),
        (True, {"fanout": 5}, (10, 1, True)),
        (False, {"fanout": 5}, (0, 2, True)),
        (False, {"propagate": 3}, (3, 1, True)),
        (True, {"layers": 2}, (10, 2, True)),
        (True, {"propagate": 3, "layers": 4}, (3, 4, True)),
    ],
)
def test_the_training_labels_decide_whether_hkn_propagates(alike, given, expected):
    options = plan_of(**citations(alike), **given).options.to_json()
    assert (options["propagate"], options["layers"], options.get("direct")) == expected
    assert plan_of(**citations(alike), model="gcn").options.textbook == alike
    assert plan_of(**citations(alike), model="gcn", layers=3).options.textbook == alike
    assert not plan_of(**citations(alike), model="gcn", share=0.9).options.textbook


@pytest.mark.parametrize("model", ["hkn", "gcn", "gat", "mlp", "appnp"])
def test_prediction_in_parts_is_that_of_the_whole(tmp_path, monkeypatch, model):
    data = citations()
    hyperform.fit(**data, model=model, epochs=3, out=tmp_path)
    monkeypatch.setattr(learner, "_WHOLE_UP_TO", 0)
    run = hyperform.load(tmp_path)
    np.testing.assert_allclose(
        run.predict(nodes=data["nodes"], edges=data["edges"]).p_1, run.predictions.p_1, atol=1e-5
    )
    assert len(hyperform.fit(**data, model=model, epochs=1, fanout=3, propagate=2, share=0).history) == 1


def test_consistency_makes_unlabelled_nodes_surer():
    runs = [hyperform.fit(**citations(), epochs=12, consistency=weight) for weight in (0, None)]
    plain, sharpened = ((run.predictions.p_1 - 0.5).abs().mean() for run in runs)
    assert sharpened > plain


@pytest.mark.parametrize("model", ["hkn", "appnp"])
def test_a_machine_with_little_memory_trains_the_same_model(monkeypatch, model):
    """No node has more neighbours than are sampled, and there is no dropout, so even the losses must agree."""
    data = citations() | {"edges": nx.to_pandas_edgelist(nx.path_graph(160))}
    options = {"model": model, "epochs": 5, "dropout": 0, "feature_dropout": 0}
    whole = hyperform.fit(**data, **options)
    monkeypatch.setattr(workload, "room", lambda *_: 0)
    assert (
        plan_of(**data, model=model).options.to_json().items()
        >= {"fanout": 10, "propagate": 10, "patience": 50}.items()
    )
    for sampled in (hyperform.fit(**data, **options), hyperform.fit(**data, **options, batch_size=50)):
        np.testing.assert_allclose(sampled.history.train_loss, whole.history.train_loss, rtol=1e-4)
        np.testing.assert_allclose(sampled.predictions.p_1, whole.predictions.p_1, atol=1e-4)


@pytest.mark.parametrize(
    ("count", "given", "layers"), [(400, {}, 8), (60, {}, 2), (400, {"fanout": 5}, 2), (400, {"edges": None}, 2)]
)
def test_few_features_with_many_labels_get_a_deep_network_unless_the_graph_is_sampled(count, given, layers):
    nodes, edges = town(count)
    assert plan_of(**{"nodes": nodes, "edges": edges, "target": "club"} | given).options.layers == layers


def test_the_command_line_can_ask_for_the_relative_convolution(command):
    assert command("train", "--dataset", "disease-tree", "--no-direct", "--epochs", 1, "--out", "run")[0] == 0
    assert hyperform.load("run").results.options.direct is False
