"""Every container of a graph gives the data set that two clean CSV files give."""

import gzip
from pathlib import Path

import duckdb
import networkx as nx
import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings, strategies
from pandas.testing import assert_frame_equal
from scipy import sparse

import hyperform
from hyperform import InputError
from hyperform.data.inputs import Inputs
from hyperform.data.read import read
from hyperform.io import delimited, read_table
from hyperform.io.writing import write_table

NODES = pd.DataFrame(
    {"id": ["007", "7", "NA", "é"], "size": [1.5, -2, None, 0.25], "kind": ["a b", "c", "c", "d"], "y": [0, 1, 1, 0]}
)
EDGES = pd.DataFrame({"source": ["007", "7", "NA"], "target": ["7", "NA", "é"], "weight": [1, 0.5, 2]})


def parquet(frame, path):
    duckdb.from_df(frame).write_parquet(path)


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append([None if cell != cell else cell for cell in row])
    book.save(path)


def rows(frame):
    return [list(frame), *frame.itertuples(index=False)]


def network():
    graph = nx.Graph()
    graph.add_nodes_from((name, row.dropna().to_dict()) for name, row in NODES.set_index("id").iterrows())
    graph.add_weighted_edges_from(EDGES.itertuples(index=False))
    return graph


def content(data=None, **inputs):
    dataset = read(data, Inputs(target="y", **inputs))
    edges = zip(*dataset.ids[dataset.edge_index], dataset.edge_weight, strict=True)
    numbers = np.nan_to_num(dataset.nodes.numbers, nan=-9).tolist()
    return list(dataset.ids), numbers, list(dataset.nodes.categories[0]), sorted(edges), list(dataset.targets["y"])


@pytest.fixture
def clean(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    NODES.to_csv("nodes.csv", index=False)
    EDGES.to_csv("edges.csv", index=False)
    found = content(nodes="nodes.csv", edges="edges.csv")
    assert found[:2] == (["007", "7", "NA", "é"], [[1.5], [-2], [-9], [0.25]])
    assert found[3] == [("007", "7", 1), ("7", "NA", 0.5), ("NA", "é", 2)]
    return found


def test_parquet(clean):
    parquet(NODES, "n[1].parquet")
    parquet(EDGES, "e.pq")
    assert content(nodes="n[1].parquet", edges="e.pq") == clean


def test_a_workbook_with_a_title_and_a_sheet_for_each_table(clean):
    workbook("book.xlsx", Notes=[["ours"]], Edges=rows(EDGES), nodes=[["Export of 1 May"], [], *rows(NODES)])
    assert content(nodes="book.xlsx", edges="book.xlsx") == clean


def test_other_sheets_are_named(clean):
    workbook("book.xlsx", May=rows(NODES), June=rows(NODES[:2]))
    assert "read the sheet 'May', not 'June'" in read_table("book.xlsx", "nodes").notes[0]


@pytest.mark.parametrize(
    "text",
    [
        "007 7 1\n7 NA 0.5\nNA é 2\n",
        "# Nodes: 4, Edges: 3\n% more\n007\t7\t1\n\n7\tNA\t0.5\nNA\té\t2\n",
        "  007   7\t1 # the first\r\n#7 7 7\r\n7 NA 0.5\r\nNA é 2",
        "007;7;1\n7;NA;0,5\nNA;é;2\n",
    ],
)
@pytest.mark.parametrize("name", ["graph.txt", "graph.txt.gz"])
def test_edge_lists_without_a_header(clean, text, name):
    Path(name).write_bytes(gzip.compress(text.encode()) if name.endswith("gz") else text.encode())
    assert content(nodes="nodes.csv", edges=name, edge_weight="column 3") == clean


def test_graphml(clean):
    nx.write_graphml(network(), "graph.graphml")
    assert content(edges="graph.graphml") == content(edges="graph.graphml", nodes="nodes.csv") == clean


def test_objects_in_memory(clean):
    matrix = sparse.coo_array((EDGES.weight, ([0, 1, 2], [1, 2, 3])), (4, 4))
    assert content(network()) == content(matrix, nodes=NODES) == content(nodes=NODES, edges=EDGES) == clean


def test_columns_in_another_order_and_case_at_prediction():
    nodes = pd.concat([NODES.assign(id=NODES.id + "'" * copy, other=copy) for copy in range(5)])
    run = hyperform.fit(nodes=nodes, edges=EDGES, target="y", epochs=1)
    changed = [table.iloc[:, ::-1].rename(columns=str.upper) for table in (nodes.drop(columns="y"), EDGES)]
    assert_frame_equal(run.predict(nodes=changed[0], edges=changed[1]), run.predict(nodes=nodes, edges=EDGES))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("x.parquet", "a,b\n1,2\n", "cannot be read as Parquet"),
        ("x.xlsx", "a,b\n1,2\n", "cannot be read as xlsx"),
        ("x.xls", "", "Save it as xlsx"),
        ("x.csv.gz", "a,b\n", "Not a gzipped file"),
        ("x.graphml", "<graphml>", "cannot be read as GraphML"),
        ("x.txt", "007 7\n7 NA é\n", "row 2: 3 cells"),
    ],
)
def test_a_damaged_file_is_named(clean, name, text, message):
    Path(name).write_text(text, "utf-8")
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        content(nodes="nodes.csv", edges=name)


@pytest.mark.parametrize("delimiter", ",;\t")
def test_the_sniffers_sample_may_end_inside_a_quoted_cell(tmp_path, delimiter):
    table = pd.DataFrame({"id": ["a", "b", "c"], "note": ["x", "line\n" * delimited._SAMPLE_LINES + "end", "y"]})
    table.to_csv(tmp_path / "t.csv", sep=delimiter, index=False)
    assert read_table(tmp_path / "t.csv", "nodes").cells.tolist() == table.to_numpy().tolist()


def test_typed_output_keeps_ids_verbatim(tmp_path):
    table = pd.DataFrame({"id": ["=1+1", "007", "-1", "@a", "NA", "#N/A", "<b>"], "p": 0.5})
    for name in ("out.xlsx", "out.parquet"):
        write_table(table, tmp_path / name)
    cells = openpyxl.load_workbook(tmp_path / "out.xlsx").active["A"][1:]
    assert [(cell.value, cell.data_type) for cell in cells] == [(text, "s") for text in table.id]
    assert duckdb.read_parquet(str(tmp_path / "out.parquet")).fetchall() == [(text, 0.5) for text in table.id]


TEXTS = strategies.text("a0'=-,;|\" \té\n#_x\x07", max_size=6).map(lambda text: f"<{text}>")
ROWS = strategies.lists(strategies.tuples(TEXTS, strategies.floats(-1e9, 1e9), TEXTS), min_size=1, max_size=6)


@settings(max_examples=60)
@given(ROWS, strategies.sampled_from(",;\t"), strategies.sampled_from(["\n", "\r\n"]), strategies.booleans())
def test_any_table_reads_back_from_text(tmp_path_factory, rows, delimiter, end, bom):
    path, mark = tmp_path_factory.mktemp("text") / "t.csv", "," if delimiter == ";" else "."
    options = {"sep": delimiter, "decimal": mark, "lineterminator": end, "encoding": "utf-8-sig" if bom else "utf-8"}
    pd.DataFrame(rows, columns=["id", "x", "note"]).to_csv(path, index=False, **options)
    table = read_table(path, "nodes", decimal=mark)
    assert list(zip(table["id"], table.numbers("x"), table["note"], strict=True)) == rows


@given(ROWS, strategies.sampled_from(["t.xlsx", "t.parquet"]))
def test_any_table_reads_back_from_typed_cells(tmp_path_factory, rows, name):
    path, frame = tmp_path_factory.mktemp("typed") / name, pd.DataFrame(rows, columns=["id", "x", "note"])
    write_table(frame, path)
    table = read_table(path, "nodes")
    assert (list(table["id"]), list(table["note"])) == (list(frame.id), list(frame.note))
    assert table.numbers("x") == pytest.approx(frame.x.to_numpy(), rel=1e-14)


@settings(max_examples=100)
@given(strategies.lists(strategies.sampled_from([*',;\t "#\n\r\0a1', "\r\n", "é"]), max_size=30).map("".join))
def test_any_text_is_a_table_or_a_message(tmp_path_factory, text):
    (path := tmp_path_factory.mktemp("any") / "t.csv").write_bytes(text.encode())
    try:
        table = read_table(path, "edges")
    except InputError as error:
        message = str(error)
    else:
        message = table.name
        assert table.cells.shape == (len(table.lines), len(table.header))
    assert message.startswith(str(path))
