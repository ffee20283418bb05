import gzip
from pathlib import Path

import duckdb
import networkx as nx
import pandas as pd
import pytest
from scipy import sparse

import hyperform
from hyperform import InputError, limits
from hyperform.io import read_table
from tests.helpers import molecules, strokes, town

NODES, EDGES = town()


def test_the_manual_states_each_limit():
    page = (Path(__file__).parents[2] / "docs" / "inputs.md").read_text("utf-8")
    assert not [name for name, most in vars(limits).items() if name.isupper() and f" {most:,} |" not in page]


def test_a_file_too_large_is_not_read(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(limits.BYTES + 1)
    with pytest.raises(InputError, match="4,000,000,001 bytes"):
        read_table(tmp_path / "huge.csv", "nodes")


def test_a_packed_file_counts_as_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "BYTES", 1000)
    (tmp_path / "small.csv.gz").write_bytes(gzip.compress(b"a,b\n" * 1000))
    with pytest.raises(InputError, match="when unpacked"):
        read_table(tmp_path / "small.csv.gz", "nodes")


def test_too_many_columns(tmp_path):
    (tmp_path / "wide.csv").write_text(",".join(map(str, range(limits.COLUMNS + 1))))
    with pytest.raises(InputError, match="20,001 columns"):
        read_table(tmp_path / "wide.csv", "nodes")


def test_too_many_nodes():
    with pytest.raises(InputError, match="100,000,001 nodes"):
        hyperform.fit(sparse.coo_array((limits.NODES + 1,) * 2), task="link")


@pytest.mark.parametrize("name", ["nodes.parquet", "nodes.csv"])
def test_too_many_nodes_are_counted_before_they_are_read(tmp_path, monkeypatch, name):
    duckdb.sql(f"COPY (SELECT range AS id FROM range(11)) TO '{tmp_path / name}'")
    monkeypatch.setattr(limits, "NODES", 11)
    assert len(read_table(tmp_path / name, "nodes")) == 11
    monkeypatch.setattr(limits, "NODES", 10)
    with pytest.raises(InputError, match=r"11 .*nodes, and the most is 10"):
        read_table(tmp_path / name, "nodes")


def test_a_molecule_too_large_keeps_its_row():
    table = pd.concat([molecules(), pd.DataFrame({"id": ["long"], "smiles": "C" * 2001, "amine": "no"})])
    rows = hyperform.fit(molecules=table, target="amine", model="forest", trees=2).predictions
    assert "2,001 atoms" in rows.error.iloc[-1]


def cliques():
    graphs = [nx.complete_graph(6) for _ in range(20)]
    for number, graph in enumerate(graphs):
        graph.graph["y"] = number % 2
    return graphs


@pytest.mark.parametrize(
    ("limit", "inputs", "message"),
    [
        ("CLASSES", {"nodes": NODES, "edges": EDGES, "target": "city"}, "classes"),
        ("SEARCHED", {"nodes": NODES, "target": "club"}, "--edges"),
        ("OBJECT_NODES", {"paths": strokes(), "target": "sense"}, "8 nodes"),
        ("TRIANGLES", {"data": cliques(), "target": "y", "k": "0,2"}, "triangles"),
    ],
)
def test_other_limits(monkeypatch, limit, inputs, message):
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(InputError, match=message):
        hyperform.fit(**inputs, epochs=1)
