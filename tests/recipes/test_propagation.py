import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.nn import APPNP, GCN

import hyperform
from hyperform.diagnostics import memory
from hyperform.models.baselines import Textbook
from hyperform.tasks.supervised import predictor
from tests.helpers import plan_of

INDEX = torch.tensor([[0, 1, 1, 2, 3, 3], [1, 0, 2, 1, 3, 4]])


def citations(alike=True):
    random, graph = np.random.default_rng(0), nx.planted_partition_graph(2, 80, 0.08, 0.004 if alike else 0.08, seed=0)
    nodes = pd.DataFrame((random.uniform(size=(160, 60)) < 0.08) * 1).add_prefix("w").assign(y=np.arange(160) // 80)
    return {"nodes": nodes.rename_axis("id"), "edges": nx.to_pandas_edgelist(graph), "target": "y"}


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
        (False, {}, (0, 2, None)),
        (False, {"share": 0.5}, (0, 2, False)),
        (False, {"correlation": "point"}, (0, 2, False)),
        (True, {"propagate": 0}, (0, 2, None)),
        (True, {"fanout": 5}, (10, 1, True)),
        (False, {"fanout": 5}, (0, 2, None)),
        (False, {"propagate": 3}, (3, 1, True)),
        (True, {"layers": 2}, (0, 2, None)),
        (True, {"propagate": 3, "layers": 4}, (3, 4, None)),
    ],
)
def test_the_training_labels_decide_whether_hkn_propagates(alike, given, expected):
    options = plan_of(**citations(alike), **given).options
    assert (options["propagate"], options["layers"], options.get("direct")) == expected
    assert plan_of(**citations(alike), model="gcn").options["textbook"] == alike
    assert "total" not in plan_of(**citations(alike), model="gcn", layers=2).options
    assert not plan_of(**citations(alike), model="gcn", share=0.9).options["textbook"]


@pytest.mark.parametrize("model", ["hkn", "gcn", "gat", "mlp", "appnp"])
def test_prediction_in_parts_is_that_of_the_whole(tmp_path, monkeypatch, model):
    data = citations()
    hyperform.fit(**data, model=model, epochs=3, out=tmp_path)
    monkeypatch.setattr(predictor, "_WHOLE_UP_TO", 0)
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
    monkeypatch.setattr(memory, "room", lambda *_: 0)
    assert plan_of(**data, model=model).options.items() >= {"fanout": 10, "propagate": 10, "patience": 50}.items()
    for sampled in (hyperform.fit(**data, **options), hyperform.fit(**data, **options, batch_size=50)):
        np.testing.assert_allclose(sampled.history.train_loss, whole.history.train_loss, rtol=1e-4)
        np.testing.assert_allclose(sampled.predictions.p_1, whole.predictions.p_1, atol=1e-4)
