"""Ids with more digits than a float holds."""

from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import pytest

from hyperform import InputError
from hyperform.io import bulk, read_table
from tests.helpers import read_as, written

IDS = [10**18 + number for number in range(30)]
TEXTS = list(map(str, IDS))


def ring(tmp_path, kind):
    """A Parquet file of the edges of a ring, whose columns have this SQL type."""
    query = f"SELECT ({IDS[0]} + n)::{kind} AS source, ({IDS[0]} + (n + 1) % 30)::{kind} AS target FROM range(30) t(n)"
    duckdb.sql(query).write_parquet(str(tmp_path / "edges.parquet"))
    return tmp_path / "edges.parquet"


@pytest.mark.parametrize("kind", ["DECIMAL(19,0)", "DECIMAL(38,9)", "UBIGINT"])
def test_parquet_ids_keep_every_digit(tmp_path, monkeypatch, kind):
    edges = ring(tmp_path, kind)
    assert read_as("link", edges=edges).ids.tolist() == TEXTS
    monkeypatch.setattr(bulk, "LEAST_BYTES", 0)
    dataset = read_as("link", edges=edges, nodes=pd.DataFrame({"id": TEXTS}))
    assert dataset.edge_index.tolist() == [list(range(30)), [*range(1, 30), 0]]


@pytest.mark.parametrize("mark", [None, ","])
def test_decimal_features_are_numbers(tmp_path, mark):
    query = 'SELECT x::DECIMAL(9,3) AS "a ""b""" FROM (VALUES (100), (-1.05), (0), (NULL)) t(x)'
    duckdb.sql(query).write_parquet(str(tmp_path / "x.parquet"))
    frame = pd.DataFrame({'a "b"': [Decimal("1E+2"), Decimal("-1.05"), Decimal(0), None]})
    for source in (tmp_path / "x.parquet", frame):
        table = read_table(source, "nodes", decimal=mark)
        np.testing.assert_array_equal(table.numbers('a "b"'), [100, -1.05, 0, np.nan])


@pytest.mark.parametrize(
    "ids",
    [
        pd.Index([Decimal(number).normalize() for number in IDS], dtype=object),
        pd.Index(IDS, dtype="UInt64"),
        pd.Index(IDS, dtype="Int64").astype("category"),
        pd.Index([*IDS, 0.5], dtype=object),
    ],
)
def test_dataframe_ids_keep_every_digit(ids):
    nodes = pd.DataFrame({"x": range(len(ids))}, ids.rename("id"))
    edges = pd.DataFrame({"source": ids[:29], "target": ids[1:30]})
    assert read_as("link", nodes=nodes, edges=edges).ids[:30].tolist() == TEXTS


def test_ids_that_a_float_has_already_rounded_are_refused(tmp_path):
    def chain(first, dtype):
        return pd.DataFrame({"source": range(first, first + 30), "target": range(first + 1, first + 31)}).astype(dtype)

    excel = written(tmp_path, "source,target\n1.23457E+11,1.23458E+11\n1.23457E+11,1.23459E+11\n")
    # DuckDB stores a HUGEINT in Parquet as a DOUBLE.
    for edges in (ring(tmp_path, "HUGEINT"), chain(2**53, float), chain(2**24, "float32"), excel):
        with pytest.raises(InputError, match=r"column 'source'.*may have lost digits"):
            read_as("link", edges=edges)
    assert len(read_as("link", edges=chain(2**52, float)).ids) == 31
    assert read_as("link", edges=written(tmp_path, "source,target\n99999,1e+05\n")).ids.tolist() == ["99999", "1e+05"]
