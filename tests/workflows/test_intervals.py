"""`compare` gives an interval only where the scores can estimate their noise."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import hyperform

QUICK = {"target": "club", "models": "forest,mlp", "trees": 5, "epochs": 1, "lr": 1e-9}


def test_a_difference_that_never_varies_has_no_interval_and_no_winner():
    """The forest is always right, and the untrained network gets the same one of the two classes right."""
    nodes = pd.DataFrame({"id": range(40), "x": [0.5, 1.5] * 20, "club": ["a", "b"] * 20})
    nodes["part"] = ["train"] * 30 + ["val"] * 9 + ["test"]
    results = [
        hyperform.compare(nodes=nodes.assign(club=clubs), split_column="part", splits=1, metric="accuracy", **QUICK)
        for clubs in (["a", "b"] * 20, ["b", "a"] * 20)
    ]
    assert sorted(result.table.difference[1] for result in results) == [-1, 0]
    for result in results:
        assert result.table[["low", "high"]].isna().all(axis=None)
        assert "beats" not in repr(result)


def test_the_interval_widens_where_a_large_group_is_in_every_test_set(tmp_path):
    random = np.random.default_rng(0)
    nodes = pd.DataFrame({"id": range(100), "x": random.normal(size=100)})
    nodes["club"] = nodes.x + random.normal(size=100)
    nodes["site"] = np.r_[[0] * 55, [1] * 17, [2] * 16, 3:15]
    row = hyperform.compare(nodes=nodes, group_column="site", out=tmp_path, **QUICK).table.iloc[1]
    forest, mlp = (hyperform.load(tmp_path / name) for name in ("forest", "mlp"))
    tests = [set(rows.id) for _, rows in forest.predictions.query("split == 'test'").groupby("run")]
    overlap = np.mean([len(a & b) / max(len(a), len(b)) for n, a in enumerate(tests) for b in tests[:n]])
    assert 0.7 < overlap < 1
    variance = np.subtract(mlp.metrics["test"], forest.metrics["test"]).var(ddof=1)
    expected = stats.t.ppf(0.975, 4) * np.sqrt(variance * (1 / 5 + overlap / (1 - overlap)))
    assert row.high - row.difference == pytest.approx(expected)
