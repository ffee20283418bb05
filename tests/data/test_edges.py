"""Edges and nodes as other programs write them give the graph that was meant, or a message that names a flag."""

import gzip
import zipfile

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from scipy import io, sparse

from hyperform import InputError
from tests.helpers import read_as, seeds, written

RING = [(n, n % 12 + 1) for n in range(1, 13)] + [(n, (n + 4) % 12 + 1) for n in range(1, 13)]
NODES = pd.DataFrame({"id": range(1, 13), "y": list("aaaaaabbbbbb")})


def rows(form, head=""):
    """The ring's edges in a form that may hold a and b, the ends, and n, the row's number."""
    return head + "".join(form.format(a=a, b=b, n=n, w=n % 3 + 1) + "\n" for n, (a, b) in enumerate(RING, 1))


def ends_of(dataset):
    return [tuple(pair) for pair in dataset.ids[dataset.edge_index].T]


def ring(form="{}"):
    return [(form.format(a), form.format(b)) for a, b in RING]


@pytest.mark.parametrize("with_nodes", [False, True])
@pytest.mark.parametrize(
    ("text", "flags"),
    [
        (rows('"{n}",{a},{b}', '"","V1","V2"\n'), {}),
        (rows("{n},{a},{b}", ",0,1\n"), {}),
        (rows("{n},{a},{b}", "Unnamed: 0,left,right\n"), {}),
        (rows("{a},{w},{b},CALLS", ":START_ID,calls:int,:END_ID,:TYPE\n"), {}),
        (rows("CALLS,{b},{w},{a}", ":TYPE,:END_ID,calls:int,:START_ID\n"), {}),
        (rows("{a}\tknows\t{b}", "head\trelation\ttail\n"), {}),
        (rows("{a},knows,{b}", "who,predicate,whom\n"), {}),
        (rows("9{n}\t{a}\t{b}\tx", "#BioGRID Interaction ID\tGene Interactor A\tGene Interactor B\tSystem\n"), {}),
        (rows("{a},{b},1{n},2{n}", "user,friend,start_time,end_time\n"), {}),
        (rows("{a} {b} {w}"), {}),
        (rows("{a} {b}", "#nodes 12\n#edges 12\n"), {}),
        (rows("{a},{b},0.{n}", "image,label,confidence\n"), {}),
        (rows("{n},{w},{a},{b}", "edge_id,weight,node1,node2\n"), {}),
        (rows("{a},{b}.0", "source,target\n"), {}),
        (rows("{a} knows {b}"), {}),
        (rows("{a}\tverb{w}\t{b}"), {}),
        (rows("{a}::{b}::{w}::97830076{n}"), {}),
        (rows("{a} {b} {w}\t{n}"), {}),
        (rows("{a} {b} {{'weight': 1, 'colour': 2}}"), {}),
        (rows("2024-01-{n},{a},{b}", "day,who,whom\n"), {}),
        (rows("{b},{w},{a}", "movieId,rating,userId\n"), {}),
        (rows("{a},name{a},{b}", "user_id,user_name,artist_id\n"), {}),
        (rows("{a}\t{b} {w}"), {}),
        (rows("{a}~{b}"), {"delimiter": "~"}),
        (",".join(str(a) for a, _ in RING) + "\n" + ",".join(str(b) for _, b in RING), {}),
        (pd.DataFrame(RING).T.to_csv(), {}),
        (rows("{a} knows {b}"), {"ends": "1,3"}),
        (rows("{b},x,{a}", "p,q,r\n"), {"ends": ["r", "p"]}),
        (rows("{a},{b}"), {"no_header": True}),
    ],
)
def test_the_ends_are_found(tmp_path, text, flags, with_nodes):
    nodes = {"nodes": NODES, "target": "y"} if with_nodes else {"task": "link"}
    assert ends_of(read_as(edges=written(tmp_path, text), **flags, **nodes)) == ring()


MATRIX = nx.to_pandas_adjacency(nx.Graph(RING), dtype=int)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (rows("{a},{w},{b}"), "--ends 1,3"),
        (rows("{n},{a},{b}", "id,left,right\n"), "--ends 2,3"),
        (rows("q{a},q{b}", "q20,q21\n"), "--no-header.*--ends q20,q21"),
        (rows("{a} {b}", "12 24\n"), "--no-header.*--skip-rows 1"),
        (rows("1{w}00 {a} {b}"), "--ends 2,3"),
        (rows("drug{a} effect{w} 10{b}"), "--ends 1,3"),
        (rows("d{a},effect{b},x{w}{a}", "drug,action,disease\n"), "--ends 1,3"),
        (rows("order{n},{a}", "order,shop\n"), "every edge has an end that no other edge has"),
        (rows("order{n},{a}", "source,target\n"), "every edge has an end that no other edge has"),
        (",A,B,C\nA,0,1,1\nB,1,0,0\nC,1,0,0\n", "adjacency matrix"),
        ("V1,V2,V3,V4\n0,2,3,0\n2,0,0,5\n3,0,0,0\n0,5,0,0\n", "adjacency matrix"),
        (MATRIX[:5].to_csv(), "adjacency matrix"),
        (MATRIX.to_csv(), "adjacency matrix"),
        (MATRIX.to_csv(index=False), "adjacency matrix"),
        ((MATRIX * 0.25).to_csv(index=False, header=False), "adjacency matrix"),
    ],
)
def test_a_file_with_two_readings_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_as("link", edges=written(tmp_path, text))


@pytest.mark.parametrize("ends", ["a", "a,a", "a,b,c", "a,z", "1,4"])
def test_wrong_ends_are_named(tmp_path, ends):
    with pytest.raises(InputError, match="--ends"):
        read_as("link", edges=written(tmp_path, rows("{a},{b},0", "a,b,c\n")), ends=ends)


@pytest.mark.parametrize(
    ("first", "gap", "flags", "is_edge"),
    [
        ("ash yew", " ", {}, True),
        ("ash yew", " ", {"ends": "ash,yew"}, False),
        ("ash,yew", ",", {"no_header": True}, True),
        ("q20,q21", ",", {"no_header": True}, True),
        ("node1 node2", " ", {}, False),
        ("follower,followed", ",", {}, False),
        ("u v", " ", {}, False),
        ("V1,V2", ",", {}, False),
    ],
)
def test_a_first_row_whose_names_never_recur(tmp_path, first, gap, flags, is_edge):
    dataset = read_as("link", edges=written(tmp_path, rows(f"q{{a}}{gap}q{{b}}", f"{first}\n")), **flags)
    assert ends_of(dataset) == [tuple(first.split(gap))] * is_edge + ring("q{}")


@pytest.mark.parametrize(
    "text", ["plant,pollinator\nrosa,apis\nsalvia,bombus\n", "product,kind,name\n" + rows("p{a},k{w},name{a}")]
)
def test_any_words_may_be_a_header(tmp_path, text):
    assert ends_of(read_as("link", edges=written(tmp_path, text)))[0] == tuple(text.split()[1].split(",")[:2])


def test_a_ranking_of_the_nodes_may_be_taken_for_their_ids(tmp_path):
    nodes, edges = written(tmp_path, ",rank,y\n1,3,a\n2,1,b\n3,2,a\n"), pd.DataFrame({"from": [1, 2], "to": [2, 3]})
    with pytest.raises(InputError, match="--id-column rank"):
        read_as(nodes=nodes, edges=edges, target="y")
    assert read_as(nodes=nodes, edges=edges, target="y", features="rank").ids.tolist() == ["1", "2", "3"]


def test_the_numbers_that_pandas_gives_columns_are_no_edge():
    assert ends_of(read_as("link", edges=pd.DataFrame(RING))) == ring()


def test_rows_are_skipped_in_edges(tmp_path):
    edges = written(tmp_path, rows("{a} {b}", "12 24\n"), "edges.txt")
    assert ends_of(read_as("link", edges=edges, skip_rows=1)) == ring()
    nodes = written(tmp_path, "made,today\n" + NODES.to_csv(index=False))
    for text in (rows("{a} {b}", "12 24\n"), rows("{a},{b}", "made,today\nfrom,to\n"), rows("{a},{b}", "from,to\n")):
        assert ends_of(read_as(nodes=nodes, edges=written(tmp_path, text, "e"), target="y", skip_rows=1)) == ring()
    market = written(tmp_path, rows("{a} {b}", "%%MatrixMarket matrix coordinate pattern general\n12 12 24\n"), "g.mtx")
    assert ends_of(read_as("link", edges=market, skip_rows=2)) == ring()


@pytest.mark.parametrize(("form", "a", "b"), [("#t{a} #t{b}", "#t", "#t"), ("#t{a} u{b}", "#t", "u")])
def test_tags_are_ids(tmp_path, form, a, b):
    dataset = read_as("link", edges=written(tmp_path, rows(form, "# a comment\n")))
    assert ends_of(dataset) == [(f"{a}{source}", f"{b}{target}") for source, target in RING]


def test_edges_that_were_put_out_of_use_are_comments(tmp_path):
    assert ends_of(read_as("link", edges=written(tmp_path, rows("{a} {b}", "#from to\n#1 5\n#2 6\n")))) == ring()


@pytest.mark.parametrize("unnamed", ["", "Unnamed: 0"])
def test_the_numbers_of_rows_are_not_the_ids(tmp_path, unnamed):
    nodes = NODES.rename(columns={"id": "vertex"}).sample(frac=1, random_state=0).set_axis(range(1, 13))
    file = written(tmp_path, nodes.to_csv(index_label=unnamed))
    dataset = read_as(nodes=file, edges=pd.DataFrame(RING, columns=["from", "to"]), target="y")
    assert dict(zip(dataset.ids, dataset.targets["y"], strict=True)) == dict(NODES.astype(str).to_numpy())
    assert not dataset.layout.nodes


def _listed(gap, header=""):
    return lambda graph, path: path.write_text(
        header + "\n".join(nx.generate_edgelist(graph, gap, ["weight"])), "utf-8"
    )


def _table(graph):
    return nx.to_pandas_edgelist(graph)


def _zipped(graph, path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("download/edges.csv", _table(graph).to_csv(index=False))
        archive.writestr("__MACOSX/download/._edges.csv", "")
        archive.writestr("README.txt", "")


def _market(graph, path):
    io.mmwrite(path, sparse.coo_array(nx.to_scipy_sparse_array(graph, sorted(graph, key=int))))


def _sif(graph, path):
    path.write_text("".join(f"{a}\tpp\t" + "\t".join(graph[a]) + "\n" for a in graph if graph[a]), "utf-8")


def _parquet(graph, path):
    import duckdb

    duckdb.from_df(_table(graph)).write_parquet(str(path))


WRITERS = {
    "g.csv": lambda graph, path: _table(graph).to_csv(path),
    "g.tsv": _listed("\t", "from\tto\tweight\n"),
    "g.txt": _listed(" ", "% a comment\nsrc dst weight\n"),
    "g.csv.gz": lambda graph, path: path.write_bytes(
        gzip.compress(_table(graph).to_csv(sep=";", decimal=",").encode())
    ),
    "g.xlsx": lambda graph, path: _table(graph).to_excel(path),
    "g.parquet": _parquet,
    "g.zip": _zipped,
    "g.graphml": nx.write_graphml,
    "g.gexf": nx.write_gexf,
    "g.gml": nx.write_gml,
    "g.net": nx.write_pajek,
    "g.sif": _sif,
    "g.mtx": _market,
}


@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=5)
@given(seed=seeds)
def test_a_random_graph_is_read_back(tmp_path_factory, name, seed):
    random, path = np.random.default_rng(seed), tmp_path_factory.mktemp("graph") / name
    graph = nx.gnm_random_graph(int(random.integers(8, 30)), 25, seed, directed=True)
    forms = ["{}"] if name == "g.mtx" else ["{}", "00{}", "é{}", "NA{}", "a#{}"]
    graph = nx.relabel_nodes(graph, {node: str(random.choice(forms)).format(node + 1) for node in graph})
    for *_, attributes in graph.edges(data=True):
        attributes["weight"] = 1 if name == "g.sif" else int(random.integers(2, 999)) / 4
    WRITERS[name](graph, path)
    dataset = read_as("link", edges=path)
    weights = np.ones(25) if name == "g.sif" else dataset.edge_weight
    found = [(*ends, weight) for ends, weight in zip(ends_of(dataset), weights, strict=True)]
    assert sorted(found) == sorted(graph.edges(data="weight"))


def test_pajek_as_it_is_typed(tmp_path):
    text = '% note\n*Network x\n*Vertices 4\n1 "New York" 0.1 0.2 0.5\n2 "b"\n*Arcs\n1 2 3\n\n*Edges\n3 4\n'
    dataset = read_as("link", edges=written(tmp_path, text, "g.net"), directed=True)
    assert ends_of(dataset) == [("New York", "b"), ("3", "4"), ("4", "3")]
    assert (dataset.edge_weight.tolist(), bool(dataset.layout.nodes)) == ([3, 1, 1], False)
    assert ends_of(read_as("link", edges=written(tmp_path, rows("{a} {b}"), "plain.net"))) == ring()


def test_gml_with_a_repeated_edge_and_a_drawing(tmp_path):
    nodes = "".join(f'node [ id {n} label "é{n}" value {n % 2} graphics [ x 1.0 ] ]\n' for n in range(3))
    edges = "edge [ source 0 target 1 ]\n" * 2
    dataset = read_as(edges=written(tmp_path, f'Creator "x"\ngraph\n[\n{nodes}{edges}]', "g.gml"), target="value")
    assert (ends_of(dataset), dataset.targets["value"].tolist()) == ([("é0", "é1")] * 2, ["0", "1", "0"])
    assert not dataset.layout.nodes


def test_a_matrix_market_file_finds_its_nodes(tmp_path):
    path = written(tmp_path, "%%MatrixMarket matrix coordinate pattern general\n3 3 1\n1 3\n", "g.mtx")
    for ids, edge in (("321", ("1", "3")), ("cab", ("c", "b"))):
        assert ends_of(read_as(edges=path, nodes=pd.DataFrame({"id": [*ids], "y": 1}), target="y")) == [edge]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("g.net", '*Vertices 2\n1 "a"\n2 "a"\n*Edges\n1 2\n', "two vertices have one label"),
        ("g.net", "*Vertices 3\n*Edgeslist\n1 2 3\n", "Edgeslist is not read"),
        ("g.net", "*Vertices 100000001\n*Edges\n1 2\n", "the most is 100,000,000"),
        ("g.mtx", "%%MatrixMarket matrix coordinate real general\n100000001 100000001 1\n1 2 1\n", "the most is"),
        ("g.mtx", "%%MatrixMarket matrix coordinate real general\n2 3 1\n1 2 1\n", "square"),
        ("g.mtx", "%MatrixMarket\n2 2 1\n1 2\n", "Matrix Market.*--skip-rows"),
        ("g.sif", "a pp b\nc d\n", "line 2"),
        ("g.gexf", "<gexf", "cannot be read as GEXF"),
        ("g.gml", "graph [ node [", "cannot be read as GML"),
        ("g.zip", "text", "not a zip"),
    ],
)
def test_a_broken_file_of_a_graph_names_its_fault(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        read_as("link", edges=written(tmp_path, text, name))


def test_a_zip_of_several_tables_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "g.zip", "w") as archive:
        archive.writestr("a.csv", "")
        archive.writestr("b.csv", "")
    with pytest.raises(InputError, match=r"holds a\.csv, b\.csv\. Unpack it"):
        read_as("link", edges=tmp_path / "g.zip")


def test_a_very_long_cell_is_read(tmp_path):
    nodes = NODES.assign(text=["x" * 3_000_000, *"abcdefghijk"])
    assert (
        read_as(nodes=written(tmp_path, nodes.to_csv(index=False, sep=";")), target="y").nodes.categories[0][1] == "a"
    )
