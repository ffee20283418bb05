"""Targets as assays and spreadsheets hold them."""

import numpy as np
import pandas as pd
import pytest

import hyperform
from hyperform import InputError
from tests.helpers import molecules, plan_of, read_as, written

AMOUNTS = [f"{1.5 * n:g}" for n in range(1, 17)]


def assay(labels, **columns):
    return pd.DataFrame({"smiles": molecules().smiles[::3][: len(labels)].to_numpy(), "y": labels, **columns})


def understood(labels, **options):
    """The classes, or None for amounts; the number of labelled items; and the notes."""
    problem = plan_of(molecules=assay(labels), target="y", split="random", **options).problem
    return next(iter(problem.targets(0).classes), None), len(problem.items), " ".join(problem.dataset.notes)


@pytest.mark.parametrize("objective", [None, "regression"])
@pytest.mark.parametrize("text", ["ND", "n.d.", "#DIV/0!", "#N/A", "NA"])
def test_what_is_no_amount_is_no_label(text, objective):
    classes, count, notes = understood([text] * 4 + AMOUNTS, objective=objective)
    assert (classes, count) == (None, 16)
    assert f"4 items with {text!r}" in notes


@pytest.mark.parametrize(
    "labels",
    [
        ["inactive"] * 4 + AMOUNTS,
        [f"{text} nM" for text in AMOUNTS],
        ["3 uM"] * 4 + AMOUNTS,
        [f"{text} ± 1.0" for text in AMOUNTS],
        ["inactive"] * 10 + [f"{n}.5" for n in range(10)],
    ],
)
def test_words_among_amounts_are_refused(labels):
    with pytest.raises(InputError, match=r"row 0, column 'y'.*--objective classification"):
        understood(labels)


@pytest.mark.parametrize(
    ("labels", "classes", "count"),
    [
        (["TRUE", "FALSE", "NA", "TRUE"], ["FALSE", "TRUE"], 15),
        (["yes", "no", "#N/A", "No"], ["no", "yes"], 15),
        (["0", "1", "ND", "1.0"], ["0", "1"], 15),
        (["Active", "Active", "active", "Inactive"], ["Active", "Inactive"], 20),
        (["vélo", "vélo", "ve\u0301lo", "car"], ["car", "vélo"], 20),
        (["EU", "NA", "AS", "NA"], ["AS", "EU", "NA"], 20),
        (["POS", "NEG", "NA", "POS"], ["NEG", "POS"], 15),
        (["AABB", "Aabb", "aabb", "aabb"], ["AABB", "Aabb", "aabb"], 20),
        (["AA", "Aa", "aa", "AA"], ["AA", "Aa", "aa"], 20),
        (["1", "2", "X", "1"], ["1", "2", "X"], 20),
        (["1", "2", ">2", "1"], ["1", "2", ">2"], 20),
        (["10mg", "20mg", "10mg", "None"], ["10mg", "20mg", "None"], 20),
    ],
)
def test_each_class_is_one(labels, classes, count):
    assert understood(labels * 5)[:2] == (classes, count)


@pytest.mark.parametrize(("label", "note"), [("?", "'?' is a class"), ("A", "differ only in letter case")])
def test_a_doubtful_class_is_kept_with_a_warning(label, note):
    classes, _, notes = understood(["a", "b", label, label] * 5)
    assert label in classes
    assert note in notes


def test_labels_can_be_taken_as_written():
    assert understood(["Low", "low", "NA", "NA"] * 5, exact_labels=True) == (["Low", "NA", "low"], 20, "")


def test_evaluation_reads_labels_as_the_classes_of_the_run():
    table = assay(["Active", "Inactive"] * 10)
    run = hyperform.fit(molecules=table, target="y", model="forest", trees=2, split="random")
    other = table.assign(y=table.y.str.lower().where(np.arange(20) > 1, "NA"))
    assert run.evaluate(molecules=other) == run.evaluate(molecules=table[2:])


def test_the_rows_that_pubchem_puts_under_its_header(tmp_path):
    text = (
        "PUBCHEM_RESULT_TAG,PUBCHEM_EXT_DATASOURCE_SMILES,y\nRESULT_TYPE,,FLOAT\nRESULT_UNIT,,NONE\n1,CC,0.5\n2,CO,7\n"
    )
    dataset = read_as(molecules=written(tmp_path, text), target="y")
    assert (dataset.structures.tolist(), dataset.targets.numbers("y").tolist()) == (["CC", "CO"], [0.5, 7])
