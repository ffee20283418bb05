"""Ensembles, refitting, nearest neighbours in place of edges, and what a saved run does besides predicting."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.spatial.distance import pdist

import hyperform
from hyperform import InputError, limits
from hyperform.data.inputs import Inputs
from hyperform.data.kinds.base import Purpose
from hyperform.data.read import read
from hyperform.geometry import Klein, Lorentz, PoincareBall
from hyperform.learners.network.objective import SupervisedObjective
from tests.helpers import molecules, strokes, town

NODES, EDGES = town()
TOWN = {"nodes": NODES, "edges": EDGES}
QUICK = {"model": "hkn", "epochs": 4, "hidden": 8}


@pytest.fixture(scope="module")
def ensemble(tmp_path_factory):
    options = {"target": "amine", "splits": 2, "ensemble": 2, "refit": True, **QUICK}
    return hyperform.load(hyperform.fit(molecules=molecules(), out=tmp_path_factory.mktemp("run"), **options).path)


def test_molecules_get_their_nearest_and_the_spread(ensemble):
    trained = ensemble.predictions.query("run == 1 and split == 'train'").id
    known = molecules().set_index("id").smiles[trained]
    given = [known.iloc[0], "C1CC", "BrC(Br)C#N"]
    rows = ensemble.predict(molecules=pd.DataFrame({"id": list("abc"), "smiles": given}), run=1)
    assert rows.smiles.tolist() == given
    assert rows.similarity[0] == 1
    assert rows.similarity[2] < 0.3
    assert rows[["nearest", "similarity", "spread"]].isna().to_numpy().tolist() == [
        [False] * 3,
        [True] * 3,
        [False] * 3,
    ]


def test_the_spread_is_the_deviation_between_the_networks():
    run, table = hyperform.fit(molecules=molecules(), target="size", splits=3, **QUICK), molecules()[:5]
    each = [run.predict(molecules=table, run=number) for number in range(3)]
    assert "spread" not in each[0]
    expected = np.std([rows.prediction for rows in each], 0, ddof=1)
    assert run.predict(molecules=table, ensemble=True).spread.tolist() == pytest.approx(expected)


def test_an_ensemble_is_scored_as_it_predicts(ensemble):
    stored = ensemble.predictions.query("run == 0")
    rows = ensemble.predict(molecules=molecules(), run=0)
    assert rows.p_yes.tolist() == pytest.approx(stored.p_yes.tolist())
    assert rows.spread.min() > 0
    assert (len(ensemble.networks), ensemble.metrics["label"]) == (6, "hkn (ensemble of 2)")


def test_refitting_trains_on_all_rows_and_changes_no_score(monkeypatch):
    sizes, loss = [], SupervisedObjective.loss
    monkeypatch.setattr(
        SupervisedObjective, "loss", lambda self, net, batch: sizes.append(len(batch)) or loss(self, net, batch)
    )
    plain, run = (hyperform.fit(**TOWN, target="club", refit=refit, **QUICK) for refit in (False, True))
    assert run.metrics == plain.metrics
    assert (sizes.count(60), set(sizes)) == (run.metrics["best_epoch"][0], {36, 60})
    assert run.predict(**TOWN, run=0).equals(plain.predict(**TOWN))
    assert not run.predict(**TOWN).equals(plain.predict(**TOWN))
    assert (run.evaluate(**TOWN)["new_items"], run.evaluate(**TOWN, run=0)["new_items"]) == (0, 12)


@pytest.mark.parametrize(
    ("inputs", "target"),
    [(TOWN, "club"), (TOWN, "age"), ({"molecules": molecules()}, "amine"), ({"paths": strokes()}, "sense")],
)
def test_on_its_own_data_the_new_items_are_the_test_set(tmp_path, caplog, inputs, target):
    hyperform.fit(out=tmp_path, target=target, **inputs, **QUICK)
    run = hyperform.load(tmp_path)
    result = run.evaluate(**{name: table[::-1] for name, table in inputs.items()})
    assert result["new_items"] == (run.predictions.split == "test").sum()
    assert result["new_scores"] == pytest.approx({n: s["test"][0] for n, s in run.metrics["scores"].items()}, rel=1e-5)
    assert f"{result['items'] - result['new_items']} of the {result['items']} items were in the run's" in caplog.text


def test_evaluate_knows_a_molecule_under_another_name(ensemble, caplog):
    table = pd.DataFrame({"smiles": ["C1=CC=CC=C1CN", "NCCCF", "FCCF", "CCF"], "class": ["yes", "yes", "maybe", None]})
    result = ensemble.evaluate(molecules=table, target="class")
    right = ensemble.predict(molecules=table).prediction[:3] == table["class"][:3]
    assert (result["items"], result["new_items"], result["scores"]["accuracy"]) == (3, 2, right.mean())
    assert "does not know, and count as wrong: 'maybe'" in caplog.text
    with pytest.raises(InputError, match="no column 'amine'"):
        ensemble.evaluate(molecules=table)


@pytest.mark.parametrize("options", [{"learn_curvature": True}, {"model": "bkn", "curvature": 0.3}])
def test_the_three_embeddings_have_the_same_distances(options):
    run, found = hyperform.fit(**TOWN, target="club", **QUICK | options), []
    for name, model in {"lorentz": Lorentz, "poincare": PoincareBall, "klein": Klein}.items():
        rows = run.embed(**TOWN, manifold=name)
        points = torch.tensor(rows.drop(columns="id").to_numpy())
        found.append(model(-rows.attrs["curvature"]).dist(points[0], points).tolist())
    assert rows.id.tolist() == NODES.id.tolist()
    assert rows.attrs["curvature"] == pytest.approx(-run.networks[0].space.c.item()) != -1
    assert np.allclose(found, found[0])


@pytest.mark.parametrize("model", ["hkn", "gin", "nkf"])
def test_an_object_has_one_point(model):
    run = hyperform.fit(molecules=molecules(), target="amine", **QUICK | {"model": model})
    rows = run.embed(molecules=pd.DataFrame({"smiles": ["CCO", "C1CC", "OCC", "CCN"]}))
    assert rows.error.notna().tolist() == rows.x1.isna().tolist() == [False, True, False, False]
    same, other, _ = pdist(rows.drop(index=1, columns=["id", "error"]))
    assert same < 1e-4 * other
    if model != "hkn":
        with pytest.raises(InputError, match="Euclidean"):
            run.embed(molecules=molecules(), manifold="klein")


def test_nodes_without_edges_take_their_nearest_neighbours(tmp_path, monkeypatch):
    nodes = NODES.drop(columns="city")
    hyperform.fit(nodes=nodes, target="club", out=tmp_path, neighbours=1, epochs=15, hidden=8)
    run = hyperform.load(tmp_path)
    assert run.metrics["test_mean"] > 0.9
    few = pd.DataFrame({"id": list("abcd"), "age": [20, 60, 21, 58]})
    assert run.predict(nodes=few).prediction.tolist() == ["rowing", "chess"] * 2
    assert run.predict(nodes=few[:1]).p_chess.notna().all()
    dataset = read(None, Inputs(nodes=few), Purpose(run.results.layout))
    assert run.results.learners[0].preparation(dataset).edge_index.T.tolist() == [[2, 0], [3, 1], [0, 2], [1, 3]]
    with pytest.raises(InputError, match="trained without --edges"):
        run.predict(nodes=nodes, edges=EDGES)
    with pytest.raises(InputError, match="no features to find neighbours by"):
        hyperform.fit(nodes=nodes[["id", "club"]], target="club")
    monkeypatch.setattr(limits, "SEARCHED", 59)
    with pytest.raises(InputError, match="without --edges, and the most is 59"):
        run.predict(nodes=nodes)
