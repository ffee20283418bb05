"""No prediction depends on the other items in its call, or on their order. Links and terms have tests of their own."""

import numpy as np
import pandas as pd
import pytest
import trimesh
from pandas.testing import assert_frame_equal

import hyperform
from tests.helpers import BASELINES, molecules, reversals, strokes, town

NETWORKS = ("hkn", "skn", "lkn", "bkn", "bkn-iso", *(name for name in BASELINES if name != "forest"))
SMALL = {"epochs": 2, "hidden": 4}
QUICK = {"forest": {"trees": 5}, "boost": {"trees": 5, "leaf_size": 2}, "rkf": {"random_forms": 64}, "tanimoto": {}}


def assert_same_rows(some, every):
    expected = every.set_index("id").loc[some.id].reset_index()
    assert_frame_equal(some, expected[some.columns], rtol=1e-4, atol=1e-5, check_dtype=False)


@pytest.mark.parametrize("model", [*NETWORKS, "nkf", *QUICK])
def test_a_molecule_is_predicted_alike_alone_and_among_others(model):
    table = molecules()
    run = hyperform.fit(molecules=table, target="size", model=model, **QUICK.get(model, SMALL))
    every = run.predict(molecules=table)
    for rows in (table[7:8], table[::-7]):
        assert_same_rows(run.predict(molecules=rows), every)


@pytest.mark.parametrize("model", ["hkn", "nkf", "rkf", "forest", "boost"])
def test_a_path_is_predicted_alike_whatever_the_others_times_and_scales(model):
    table = strokes()
    run = hyperform.fit(paths=table, target="sense", model=model, lift="time,velocity", **QUICK.get(model, SMALL))
    slow = table[table.id < 2].assign(t=lambda rows: rows.t * 60)
    others = table[table.id >= 2].assign(x=lambda rows: rows.x * 100)
    assert_same_rows(run.predict(paths=slow), run.predict(paths=pd.concat([others, slow])))


@pytest.mark.parametrize("model", ["nkf", "rkf", "forest"])
def test_a_mesh_is_predicted_alike_alone_and_among_others(model, tmp_path):
    random = np.random.RandomState(0)
    for number in range(12):
        box = trimesh.creation.box(random.uniform(1, 1.5, 3) * [1, 1, 4 if number % 2 else 0.2])
        for folder in ("all", "one")[: 2 if number == 7 else 1]:
            (kind := tmp_path / folder / ("long" if number % 2 else "flat")).mkdir(parents=True, exist_ok=True)
            box.export(kind / f"{number}.off")
    run = hyperform.fit(meshes=tmp_path / "all", model=model, **QUICK.get(model, SMALL))
    assert_same_rows(run.predict(meshes=tmp_path / "one"), run.predict(meshes=tmp_path / "all"))


@pytest.mark.parametrize("model", [*NETWORKS, "appnp", "forest", "boost"])
def test_a_node_is_predicted_alike_beside_another_component(model):
    nodes, edges = town()
    settled = {"bins": 0} if model in (*NETWORKS, "appnp") else {}
    run = hyperform.fit(nodes=nodes, edges=edges, target="club", model=model, **QUICK.get(model, SMALL), **settled)
    other_nodes, other_edges = town(200, seed=1)
    other_nodes = other_nodes.assign(id="other " + other_nodes.id, age=other_nodes.age * 10)
    together = run.predict(
        nodes=pd.concat([other_nodes, nodes[::-1]]), edges=pd.concat(["other " + other_edges, edges])
    )
    assert_same_rows(run.predict(nodes=nodes, edges=edges), together)


@pytest.mark.parametrize("model", ["hkn", "hybonet", "transformer"])
def test_a_sentence_is_translated_alike_alone_and_among_others(model):
    sizes = {"hidden": 8, "heads": 2, "layers": 1, "feed_forward": 8, "batch_size": 64}
    run = hyperform.fit(**reversals(40), model=model, epochs=2, **sizes)
    sentences = ["a b", "f e d c b a a b c d e f", "c"]
    assert [run.translate([text]).translation[0] for text in sentences] == run.translate(sentences).translation.tolist()
