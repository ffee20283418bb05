"""Censored targets, and targets in mixed units."""

import numpy as np
import pandas as pd
import pytest

import hyperform
from hyperform import InputError
from tests.helpers import molecules, read_as, strokes, town

VALUES = [1.5 * n for n in range(1, 17)]
RELATIONS = ["'>'"] * 3 + ["'='"] * 13
FOREST = {"model": "forest", "trees": 2, "split": "random"}


def assay(columns):
    table = pd.DataFrame(columns)
    return table.assign(smiles=molecules().smiles[::3][: len(table)].to_numpy())[["smiles", *columns]]


def chembl(relation="'='", units="nM"):
    return assay({"Standard Relation": relation, "Standard Value": VALUES, "Standard Units": units})


def targets_of(table, target="Standard Value", **options):
    return read_as(molecules=table, target=target, **options).targets.numbers(target)


@pytest.mark.parametrize(
    ("cell", "bound"),
    [(">10000", 10000), ("<= 0.5", 0.5), ("≥5", 5), ("> 10,000", 10000), (">>1e3", 1000), ("<\N{MINUS SIGN}2", -2)],
)
def test_a_bound_in_a_cell_needs_a_decision(cell, bound):
    table = assay({"y": [*VALUES, cell, cell]})
    with pytest.raises(InputError, match=r"row 16, column 'y'.*2 such cells.*--censored bound.*--censored drop"):
        targets_of(table, "y")
    np.testing.assert_array_equal(targets_of(table, "y", censored="bound"), [*VALUES, bound, bound])
    np.testing.assert_array_equal(targets_of(table, "y", censored="drop"), [*VALUES, np.nan, np.nan])


def test_a_bound_without_a_number_can_only_be_dropped():
    table = assay({"y": [*VALUES, "<LOD"]})
    for censored in (None, "bound"):
        with pytest.raises(InputError, match="--censored drop"):
            targets_of(table, "y", censored=censored)
    np.testing.assert_array_equal(targets_of(table, "y", censored="drop"), [*VALUES, np.nan])


def test_a_column_of_relations_needs_a_decision():
    table = chembl(RELATIONS)
    with pytest.raises(InputError, match=r"column 'Standard Relation'.*3 such rows.*--censored bound"):
        targets_of(table)
    np.testing.assert_array_equal(targets_of(table, censored="bound"), VALUES)
    np.testing.assert_array_equal(targets_of(table, censored="drop"), [np.nan] * 3 + VALUES[3:])
    np.testing.assert_array_equal(targets_of(table, ignore="Standard Relation"), VALUES)


def test_a_relation_censors_a_derived_value_but_not_a_class():
    table = chembl(RELATIONS, ["nM", "uM"] * 8).assign(pIC50=9 - np.log10(VALUES), active=[0, 1] * 8)
    with pytest.raises(InputError, match="--censored"):
        targets_of(table, "pIC50")
    assert np.isnan(targets_of(table, "pIC50", censored="drop")).sum() == 3
    assert targets_of(table, "active").tolist() == [0, 1] * 8


def test_each_target_has_its_own_relation():
    table = assay({"Ki": VALUES, "Ki_qualifier": ["<"] + [""] * 15, "IC50": VALUES, "IC50 relation": RELATIONS})
    targets = read_as(molecules=table, target=["Ki", "IC50"], censored="drop").targets
    assert [np.isnan(targets.numbers(name)).sum() for name in ("Ki", "IC50")] == [1, 3]


def test_a_column_of_relations_is_not_a_default_feature():
    nodes, edges = town()
    nodes["sign"] = np.where(nodes.age > 52, ">", "=")
    dataset = read_as(nodes=nodes, edges=edges, target="age", censored="bound")
    assert dataset.layout.nodes.categorical == ["city", "club"]


def test_the_targets_of_paths_may_be_censored():
    table = strokes().assign(sense=lambda rows: np.where(rows.id < 2, ">99", rows.id + 0.5))
    assert read_as(paths=table, target="sense", censored="bound").targets.numbers("sense")[:3].tolist() == [99, 99, 2.5]
    arrays = np.zeros((17, 2, 5)), [*VALUES, ">99"]
    assert read_as(paths=arrays, censored="bound").targets.numbers("y")[-1] == 99


@pytest.mark.parametrize(("censored", "items"), [("bound", 16), ("drop", 12)])
def test_evaluate_follows_training(tmp_path, censored, items):
    table = chembl(RELATIONS).assign(**{"Standard Value": [*VALUES[:-1], ">30"]})
    hyperform.fit(molecules=table, target="Standard Value", censored=censored, out=tmp_path / "run", **FOREST)
    run = hyperform.load(tmp_path / "run")
    errors = (run.predict(molecules=table).prediction - [*VALUES[:-1], 30]).abs()
    result = run.evaluate(molecules=table)
    assert result["items"] == items
    assert result["scores"]["mae"] == pytest.approx((errors if censored == "bound" else errors[3:-1]).mean())


def test_evaluate_stops_at_bounds_and_units_that_training_did_not_have():
    run = hyperform.fit(molecules=chembl(), target="Standard Value", **FOREST)
    with pytest.raises(InputError, match="--censored"):
        run.evaluate(molecules=chembl(RELATIONS))
    assert run.evaluate(molecules=chembl(RELATIONS), censored="drop")["items"] == 13
    with pytest.raises(InputError, match="is in 'uM', but the model was trained on 'nM'"):
        run.evaluate(molecules=chembl(units="uM"))
    assert len(run.predict(molecules=chembl(RELATIONS, ["nM", "uM"] * 8))) == 16


@pytest.mark.parametrize(("target", "units"), [("Standard Value", "Standard Units"), ("y", "unit"), ("Ki", "KiUnit")])
def test_mixed_units_in_a_column_are_refused(target, units):
    table = assay({target: VALUES, units: ["nM"] * 15 + ["ug.mL-1"]})
    with pytest.raises(InputError, match=r"row 15.*mixed units: 'nM', 'ug.mL-1'"):
        targets_of(table, target)
    assert (
        hyperform.fit(molecules=table, target=target, ignore=units, **FOREST).evaluate(molecules=table)["items"] == 16
    )


@pytest.mark.parametrize(
    "cells",
    [[*VALUES, ">10 uM"], [f"{value} {unit}" for value, unit in zip(VALUES, ["mg.kg-1", "ug.mL-1"] * 8, strict=True)]],
)
def test_units_in_the_cells_are_refused(cells):
    with pytest.raises(InputError, match="in one unit"):
        read_as(molecules=assay({"y": cells}), target="y", censored="bound" if ">10 uM" in cells else None)


@pytest.mark.parametrize(
    "columns",
    [
        {"units": ["uM", "\N{MICRO SIGN}M", "\N{GREEK SMALL LETTER MU}M", ""] * 4},
        {"hospital unit": ["ICU", "ER"] * 8},
        {"units": range(16)},
        {"dose": 1, "dose unit": ["mg", "g"] * 8},
    ],
)
def test_other_columns_named_unit_do_not_stop_training(columns):
    assert targets_of(assay({"y": VALUES, **columns}), "y").tolist() == VALUES
