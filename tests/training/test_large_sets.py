"""What spares memory on many objects or targets gives what the plain way does."""

import re

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data

import hyperform
from hyperform.io import writing
from hyperform.learners.base import fit_encodings
from hyperform.learners.network import learner
from hyperform.tasks.supervised import tables
from hyperform.training.loaders.objects import EncodedBatches
from tests.helpers import molecules, plan_of, strokes


def assays():
    table = molecules().assign(dose=np.arange(len(molecules())) % 7 / 2)
    table.loc[3, "smiles"] = "not one"
    odd = np.where(table.index % 5, np.array(["=odd", "even"], object)[table.index % 2], None)
    return {"molecules": table.assign(odd=odd).drop(columns="size"), "target": ["amine", "odd"], "split": "random"}


def loader_of(plan):
    preparation, _ = fit_encodings(plan.options, plan.visible(0), *plan.problem.splits[0][:2])
    return learner.ObjectNetwork._loader(plan.options, preparation, plan.visible(0), torch.device("cpu"))


def weighted_graphs():
    indices = [torch.tensor(list(nx.gnm_random_graph(6, 9, seed).edges)).T for seed in range(20)]
    return [Data(edge_index=own, edge_weight=torch.rand(9), num_nodes=6, y=n % 2) for n, own in enumerate(indices)]


@pytest.mark.parametrize(
    "given",
    [
        lambda: assays() | {"k": "0,1,2", "descriptors": True, "model": "hkn"},
        lambda: {"paths": strokes(), "target": "sense", "model": "nkf", "lift": "time,velocity,lags"},
        lambda: {"dataset": "surfaces", "model": "nkf"},
        lambda: {"data": weighted_graphs(), "k": "2"},
    ],
)
def test_batches_that_are_encoded_late_are_the_same(monkeypatch, given):
    plan, items = plan_of(**given()), np.array([7, 3, 0, 12])
    expected = loader_of(plan).graph(items)
    monkeypatch.setattr(learner, "FEATURES_KEPT", 0)
    loader = loader_of(plan)
    assert isinstance(loader, EncodedBatches)
    torch.testing.assert_close(loader.graph(items), expected)


@pytest.mark.parametrize("splits", [1, 2])
def test_long_tables_of_predictions_are_smaller_and_say_the_same(tmp_path, monkeypatch, reports, splits):
    options = assays() | {"model": "forest", "trees": 2, "splits": splits}
    plain = hyperform.fit(**options, out=tmp_path / "plain")
    for module in (writing, tables):
        monkeypatch.setattr(module, "PLAIN_ROWS", 50)
    monkeypatch.setattr(writing, "_ROWS_AT_ONCE", 37)
    long = hyperform.fit(**options, out=tmp_path / "long")
    for name in ("predictions.csv", "report.html"):
        # A picture has the time in it.
        assert len({re.sub('base64,[^"]*', "", (run.path / name).read_text("utf-8")) for run in (long, plain)}) == 1
    for rows in (long.predictions, hyperform.load(long.path).predictions):
        assert rows.memory_usage(deep=True).sum() < plain.predictions.memory_usage(deep=True).sum() / 3
        pd.testing.assert_frame_equal(rows.astype(plain.predictions.dtypes), plain.predictions)


def test_a_batch_that_is_encoded_late_has_the_same_times(monkeypatch):
    table = strokes()
    plan = plan_of(
        paths=table.assign(t=table.t * np.where(table.id == 3, 1000, 1)), target="sense", model="nkf", lift="time"
    )
    expected = loader_of(plan).graph(np.array([3]))
    monkeypatch.setattr(learner, "FEATURES_KEPT", 0)
    torch.testing.assert_close(loader_of(plan).graph(np.array([3])), expected)
