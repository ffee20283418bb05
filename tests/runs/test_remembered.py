"""A run reads new input as it read its own, and says what it cannot use."""

import warnings

import numpy as np
import pandas as pd
import pytest
import torch
from pandas.testing import assert_frame_equal

import hyperform
from hyperform import InputError
from hyperform.data.features import Encoding, Features
from tests.helpers import strokes, town, written

NODES, EDGES = town()
FOREST = {"model": "forest", "trees": 5}
QUICK = {"epochs": 1, "hidden": 4, "share": 0.5, "bins": 0}


def reopened(folder, **options):
    return hyperform.load(hyperform.fit(out=folder / "run", **options).path)


def assert_as_in_training(run, **inputs):
    found = run.predict(**inputs).filter(like="p_")
    assert_frame_equal(found, run.predictions[found.columns])


def test_the_decimal_mark_and_the_skipped_rows_are_remembered(tmp_path):
    plain = NODES.assign(age=(NODES.age * 100).round().astype(int))
    text = plain.assign(age=plain.age.map("{:,}".format).str.replace(",", ".")).to_csv(index=False, sep=";")
    file = written(tmp_path, "made;by;the;club\n" + text)
    run = reopened(tmp_path, nodes=file, edges=EDGES, target="club", decimal=",", skip_rows=1, **FOREST)
    assert_as_in_training(run, nodes=file, edges=EDGES)
    assert_as_in_training(run, nodes=plain, edges=EDGES)
    assert_as_in_training(run, nodes=written(tmp_path, plain.astype({"age": float}).to_csv(), "new.csv"), edges=EDGES)


@pytest.mark.parametrize("header", [False, ["a", "kind", "b"]])
def test_the_ends_are_remembered(tmp_path, header):
    file = written(tmp_path, EDGES.assign(other="p0")[["target", "other", "source"]].to_csv(index=False, header=header))
    ends = "b,a" if header else "3,1"
    run = reopened(tmp_path, nodes=NODES, edges=file, target="club", ends=ends, directed=True, **QUICK)
    for edges in (file, EDGES):
        assert_as_in_training(run, nodes=NODES, edges=edges)


def test_a_header_is_no_edge_though_training_had_none(tmp_path):
    run = hyperform.fit(
        edges=written(tmp_path, EDGES.to_csv(index=False, header=False)), task="link", model="hkn", **QUICK
    )
    named = written(tmp_path, EDGES.to_csv(index=False, header=["node1", "node2"]))
    assert_frame_equal(run.embed(edges=named), run.embed(edges=EDGES))


def test_a_run_without_a_time_takes_none():
    table = strokes().drop(columns="t")
    run = hyperform.fit(paths=table, target="sense")
    assert_as_in_training(run, paths=table.assign(updated=pd.date_range("2024", periods=len(table))[::-1]))


def test_the_order_of_dates_is_remembered(tmp_path):
    days = np.array(["03/01/2024", "02/02/2024", "01/03/2024", *(f"0{n}/04/2024" for n in range(1, 6))])
    table = strokes().assign(t=days[strokes().t])
    assert_as_in_training(reopened(tmp_path, paths=table, target="sense", date_order="dmy"), paths=table)


@pytest.mark.parametrize(("column", "flag"), [("t", "time_column"), ("id", "id_column")])
def test_a_missing_column_of_paths_is_an_error(column, flag):
    table = strokes()[["sense", "t", "x", "y", "id"]].sample(frac=1, random_state=0)
    run, renamed = hyperform.fit(paths=table, target="sense"), table.rename(columns={column: "other"})
    with pytest.raises(InputError, match=f"no column '{column}'.*--{flag.replace('_', '-')}"):
        run.predict(paths=renamed)
    assert_as_in_training(run, paths=renamed, **{flag: "other"})


def test_categories_have_one_spelling_and_new_ones_are_counted(tmp_path, caplog):
    nodes = NODES.assign(city=np.arange(60) % 2).drop(columns="age")
    run = hyperform.fit(nodes=nodes, edges=EDGES, target="club", categorical="city", **FOREST)
    caplog.clear()
    assert_as_in_training(run, nodes=written(tmp_path, nodes.astype({"city": float}).to_csv()), edges=EDGES)
    assert "category" not in caplog.text
    run.predict(nodes=nodes.assign(city=np.arange(60) % 3), edges=EDGES)
    assert "20 of 60 cells of 'city' have a category seen fewer than two times in training" in caplog.text


def test_outputs_that_are_no_numbers_are_refused():
    run = hyperform.fit(nodes=NODES, edges=EDGES.assign(weight=1), target="club", **QUICK)
    for command in (run.predict, run.evaluate, run.embed):
        with pytest.raises(InputError, match="gives no number"):
            command(nodes=NODES, edges=EDGES.assign(weight=3e38))
    with torch.no_grad():
        next(run.networks[0].parameters()).fill_(torch.nan)
    with pytest.raises(InputError, match="weights are NaN"):
        run.predict(nodes=NODES, edges=EDGES.assign(weight=1))


@pytest.mark.parametrize("values", [[1, 2, 3, 6], [0, 0, 0, 6]])
def test_tiny_numbers_are_scaled_as_any_others(values):
    tiny, plain = (Features.from_matrix(np.array(values)[:, None] * size) for size in (1e-170, 1.0))
    rows = np.arange(4)
    torch.testing.assert_close(Encoding.fit(tiny, rows)(tiny), Encoding.fit(plain, rows)(plain))


def test_a_tiny_target_is_learned_as_any_other():
    tiny, plain = (
        hyperform.fit(nodes=NODES.assign(age=NODES.age * size), edges=EDGES, target="age", **QUICK).metrics["test"][0]
        for size in (1e-170, 1)
    )
    assert tiny * 1e170 == pytest.approx(plain, rel=1e-4)


def test_many_classes_leak_no_warning(tmp_path):
    nodes = pd.DataFrame({"id": range(600), "x": range(600), "y": [f"c{n % 120}" for n in range(600)]})
    with warnings.catch_warnings(action="error", category=pd.errors.PerformanceWarning):
        run = reopened(tmp_path, nodes=nodes, target="y", splits=2, **FOREST)
        assert run.predict(nodes=nodes).shape == (600, 122)
