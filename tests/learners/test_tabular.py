import lightgbm
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from rdkit import Chem, DataStructs
from rdkit.Chem import rdFingerprintGenerator
from sklearn.kernel_ridge import KernelRidge
from sklearn.preprocessing import KernelCenterer

import hyperform
from hyperform import InputError
from hyperform.data.kinds import fingerprints
from hyperform.learners import ridge
from hyperform.learners.ridge_head import Labels
from hyperform.learners.tanimoto.learner import TanimotoKernel
from tests.helpers import molecules


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_stored_trees_predict_what_lightgbm_does(classes, monkeypatch):
    x = np.random.default_rng(0).normal(size=(200, 3)).round(1)
    y = x[:, 0] + x[:, 1] * x[:, 2]
    nodes = (
        pd.DataFrame(x)
        .add_prefix("x")
        .assign(id=range(200), y=(y > 0) * 1 + (y > 1) * (classes == 3) if classes else y)
    )
    calls, train = [], lightgbm.train

    def recorded(settings, examples, *rest, **keywords):
        calls.append((examples.data, train(settings, examples, *rest, **keywords)))
        return calls[-1][1]

    monkeypatch.setattr(lightgbm, "train", recorded)
    rows = hyperform.fit(nodes=nodes, target="y", model="boost", trees=20).predictions
    (features, booster), known = calls[0], rows[rows.split.isin(["train", "val"])].target
    rows = rows[rows.split == "train"]
    expected = booster.predict(features[-len(rows) :])
    if classes:
        np.testing.assert_allclose(rows.p_1 if classes == 2 else rows.filter(like="p_"), expected, atol=1e-6)
    else:
        np.testing.assert_allclose(rows.prediction, expected * known.std(ddof=0) + known.mean(), atol=1e-6)


@pytest.mark.parametrize(("alike", "low", "high"), [(True, 0.9, 1), (False, 0.3, 0.65)])
def test_boost_reads_the_neighbours_labels_and_never_a_nodes_own(tmp_path, alike, low, high):
    graph = nx.planted_partition_graph(2, 150, 0.06, 0.003 if alike else 0.06, seed=0)
    graph.add_edges_from((node, node) for node in graph)
    nodes = pd.DataFrame({"id": [f"n{node}" for node in graph], "x": 1.0, "y": np.arange(300) // 150})
    edges = "n" + nx.to_pandas_edgelist(graph).astype(str)
    hyperform.fit(nodes=nodes, edges=edges, target="y", model="boost", out=tmp_path)
    rows = (run := hyperform.load(tmp_path)).predictions
    assert low < run.metrics["test_mean"] <= high
    assert alike or (rows.prediction == rows.target)[rows.split == "train"].mean() < 0.8
    np.testing.assert_allclose(run.predict(nodes=nodes[::-1].drop(columns="y"), edges=edges).p_1[::-1], rows.p_1)


def test_boost_finds_the_greatest_neighbour():
    graph, random = nx.random_regular_graph(6, 400, seed=0), np.random.default_rng(0)
    x = random.uniform(size=400)
    nodes = pd.DataFrame({"id": range(400), "x": x, "y": [x[list(graph[node])].max() for node in range(400)]})
    run = hyperform.fit(nodes=nodes, edges=nx.to_pandas_edgelist(graph), target="y", model="boost", trees=100)
    assert run.metrics["test_mean"] < nodes.y.std() / 3


def test_the_kernel_machine_is_ridge_on_rdkits_similarity():
    table, morgan = molecules(), rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=2048)
    prints = [morgan.GetCountFingerprint(Chem.MolFromSmiles(smiles)) for smiles in table.smiles]
    kernel = np.array([DataStructs.BulkTanimotoSimilarity(own, prints) for own in prints])
    rows, y = fingerprints.counts(table.smiles.to_numpy()), table[["size"]].to_numpy()
    (model := TanimotoKernel(2048)).fit(rows[:50], Labels(y[:50], []))
    x, centre = torch.from_numpy(rows.toarray()), KernelCenterer().fit(kernel[:50, :50])
    np.testing.assert_allclose(model.kernel(x), kernel[:, :50], atol=1e-6)
    centred, mean = centre.transform(kernel[:, :50]), y[:50].mean()
    each = [
        KernelRidge(alpha=float(a), kernel="precomputed").fit(centred[:50], y[:50] - mean) for a in ridge._PENALTIES
    ]
    assert min(np.abs(own.predict(centred) + mean - model(x).numpy()).max() for own in each) < 1e-3


def test_many_molecules_go_through_landmarks(monkeypatch):
    monkeypatch.setattr(ridge, "MOST_ITEMS", 20)
    assert hyperform.fit(molecules=molecules(), target="amine", model="tanimoto").metrics["test_mean"] > 0.9


@pytest.mark.parametrize(("model", "options"), [("tanimoto", {}), ("boost", {"leaf_size": 2}), ("nkf", {"epochs": 2})])
def test_descriptors_are_stored_with_any_model(tmp_path, model, options):
    table = molecules()
    table.loc[3, "smiles"] = "not one"
    run = hyperform.fit(molecules=table, target="size", model=model, descriptors=True, out=tmp_path, **options)
    assert run.results.learners[0].preparation.graph_dim > 90
    np.testing.assert_allclose(
        hyperform.load(tmp_path).predict(molecules=table).prediction, run.predictions.prediction, 1e-5
    )


def test_tanimoto_is_for_molecules():
    with pytest.raises(InputError, match="tanimoto reads molecules"):
        hyperform.fit("paths", model="tanimoto")


def test_boost_falls_back_on_features_in_another_graph_with_the_same_ids():
    def drawn(seed):
        random, graph = np.random.default_rng(seed), nx.planted_partition_graph(2, 200, 0.04, 0.001, seed=seed)
        ids, y = np.char.add("n", random.permutation(400).astype(str)), np.arange(400) // 200
        nodes = pd.DataFrame({"id": ids, "x": y + random.normal(size=400), "y": y})
        return {"nodes": nodes, "edges": nx.to_pandas_edgelist(graph).map(ids.__getitem__)}

    run, other = hyperform.fit(**drawn(0), target="y", model="boost", refit=True), drawn(1)
    assert (run.predict(**other).prediction.astype(int) == other["nodes"].y).mean() > 0.8


def _communities(seed=0):
    """A graph whose classes show only in its edges."""
    random, graph = np.random.default_rng(seed), nx.planted_partition_graph(3, 100, 0.1, 0.003, seed=seed)
    ids = random.permutation(300)
    nodes = pd.DataFrame(random.normal(size=(300, 4))).add_prefix("x").assign(id=ids, y=np.arange(300) // 100)
    return nodes, nx.to_pandas_edgelist(graph).map(ids.__getitem__)


@pytest.mark.parametrize("features", [["x0", "x1", "x2", "x3"], []])
def test_boost_knows_its_training_nodes_after_their_graph_has_changed(tmp_path, features, caplog):
    nodes, edges = _communities()
    nodes = nodes[["id", *features, "y"]]
    hyperform.fit(nodes=nodes, edges=edges, target="y", model="boost", trees=50, out=tmp_path)
    run, updated = hyperform.load(tmp_path), nodes.assign(x0=nodes.y.sample(frac=1, random_state=0).to_numpy())
    for changed in ((nodes.round(2), edges), (updated, edges), (nodes, edges.sample(frac=0.8, random_state=0))):
        assert run.evaluate(nodes=changed[0], edges=changed[1])["scores"]["accuracy"] > 0.85
    assert "not the graph" not in caplog.text
    other_nodes, other_edges = _communities(seed=1)
    predicted = run.predict(nodes=other_nodes, edges=other_edges)
    renamed = run.predict(nodes=other_nodes.assign(id=other_nodes.id + 1000), edges=other_edges + 1000)
    np.testing.assert_allclose(predicted.p_0, renamed.p_0)
    assert "not the graph of the training nodes" in caplog.text


@pytest.mark.parametrize("target", ["y", "amount"])
def test_evaluate_knows_numbered_training_nodes_after_their_features_were_rounded(target):
    (nodes, edges), (other_nodes, other_edges) = _communities(), _communities(seed=1)
    nodes, other_nodes = (table.assign(amount=table.pop("x3")) for table in (nodes, other_nodes))
    run = hyperform.fit(nodes=nodes, edges=edges, target=target, features="x0,x1", model="forest", trees=2)
    assert run.evaluate(nodes=nodes.round(2), edges=edges)["new_items"] == 60
    assert run.evaluate(nodes=other_nodes, edges=other_edges)["new_items"] == 300
