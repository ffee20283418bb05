"""The short cut for large edge lists gives what the careful reader gives, or leaves the file to it."""

import duckdb
import pandas as pd
import pytest

from hyperform import InputError
from hyperform.data.inputs import Inputs
from hyperform.data.read import read
from hyperform.io import bulk

IDS = ["b", "007", "7", "São", "NULL", "a,c", "#d", 'q"t']


@pytest.fixture
def both(tmp_path, monkeypatch):
    """Reads an edge file both ways. Gives the edges or the message, and whether the short cut served."""
    pd.DataFrame({"id": IDS, "y": [*"uv"] * 4}).to_csv(tmp_path / "nodes.csv", index=False)
    served, positions = [], bulk.positions
    monkeypatch.setattr(bulk, "positions", lambda *given: served.append(positions(*given)) or served[-1])

    def outcome(path, least):
        monkeypatch.setattr(bulk, "LEAST_BYTES", least)
        try:
            return read(None, Inputs(edges=path, nodes=tmp_path / "nodes.csv", target=["y"])).edge_index.tolist()
        except InputError as error:
            return str(error)

    def compare(path):
        short = outcome(path, 0)
        assert short == outcome(path, 2**60)
        return short, any(index is not None for index in served)

    return compare


@pytest.mark.parametrize(
    ("text", "edges"),
    [
        ("source,target\nb,007\n7,São\n", [[0, 2], [1, 3]]),
        ("Target\tSource\r\nb\t007\r\n7\tSão", [[1, 3], [0, 2]]),
        ('\ufeff"from";"to"\n"NULL";"a,c"\n\n"q""t";#d\n', [[4, 7], [5, 6]]),
    ],
)
def test_plain_text_takes_the_short_cut(tmp_path, both, text, edges):
    (tmp_path / "e [1].csv").write_bytes(text.encode())
    assert both(tmp_path / "e [1].csv") == (edges, True)


@pytest.mark.parametrize(
    "rows", [b"b, 7", b"b,", b"b", b"b,7,7", b"b,8", b'b,"7', b"b,S\xe3o", b",", b"#d,7", b"# made today", b""]
)
def test_odd_rows_mean_the_same_both_ways(tmp_path, both, rows):
    (tmp_path / "e.csv").write_bytes(b"source,target\n7,b\n" + rows + b"\n007,b\n")
    both(tmp_path / "e.csv")


@pytest.mark.parametrize(("source", "served"), [("7", True), ("'007'", True), ("7.0::DOUBLE", False), ("8", False)])
def test_parquet(tmp_path, both, source, served):
    duckdb.sql(f"SELECT {source} AS source, 'b' AS target").write_parquet(str(tmp_path / "e.parquet"))
    assert both(tmp_path / "e.parquet")[1] == served
