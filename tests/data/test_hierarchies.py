import gzip
import time
import tracemalloc

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings

from hyperform import InputError, limits
from hyperform.data.kinds.hierarchies.new_terms import read_new_terms
from hyperform.data.kinds.hierarchies.terms import Term
from hyperform.data.kinds.hierarchies.tree import Tree
from tests.helpers import read_as, seeds, skos_text, written

LINKS = {("dog", "mammal"), ("cat", "mammal"), ("mammal", "animal"), ("bird", "animal")}
OWL = """@prefix : <http://example.org/zoo#> . @prefix owl: <http://www.w3.org/2002/07/owl#> .
@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
<http://example.org/zoo> owl:imports <http://example.org/other.owl> .
:dog rdfs:subClassOf :mammal, :animal, [ a owl:Restriction ] ; rdfs:label "Hund"@de, "dog"@en ; rdfs:comment "Barks." .
:cat rdfs:subClassOf :mammal . :mammal rdfs:subClassOf :animal . :bird rdfs:subClassOf :animal .
:animal rdfs:subClassOf owl:Thing . :dodo rdfs:subClassOf :bird ; owl:deprecated true ."""
OBO = r"""format-version: 1.2
import: http://example.org/other.obo
[Term]
id: Z:1
name: animal
[Term]
id: Z:2
name: mammal
is_a: Z:1 ! animal

[Term]
id: Z:3
name: dog
def: "Says \"woof\".\nOften." [ref:1]
synonym: "hound" EXACT []
xref: not a <well formed> reference
is_a: Z:2 {source="x"} ! mammal
relationship: part_of Z:5

[Term]
id: Z:4
name: cat
is_a: Z:2
[Term]
id: Z:5
name: bird
is_a: Z:1
[Term]
id: Z:6
name: dodo
is_obsolete: true
[Typedef]
id: part_of
is_a: overlaps"""
FILES = {
    "named.csv": "parent;child\nmammal;dog\nmammal;cat\nanimal;mammal\nanimal;bird\n",
    "bare.tsv": "dog\tmammal\ncat\tmammal\nmammal\tanimal\nbird\tanimal\n",
    "implied.txt": "dog animal\ndog mammal\ncat mammal\ncat cat\nmammal animal\nbird animal\ndog mammal\n",
    "numbered.taxo": "0\tdog\tmammal\n1\tcat\tmammal\n2\tmammal\tanimal\n3\tbird\tanimal\n",
    "list.csv": "name,id,parent_id\nanimal,1,\nmammal,2,1.0\ndog,3,2.0\ncat,4,2.0\nbird,5,1.0\n",
    "null.csv": "id,name,parent\n1,animal,NULL\n2,mammal,1\n3,dog,2\n4,cat,2\n5,bird,1\n",
    "paths.txt": "animal > mammal > dog\r\nanimal>mammal>cat\r\n\r\nanimal > bird\r\n",
    "google.txt": "# Version: 1\n1 - animal\n7 - animal > mammal\n8 - animal > mammal > dog\n"
    "9 - animal > mammal > cat\n3 - animal > bird",
    "column.csv": "category\nanimal > mammal > dog\nanimal > mammal > cat\nanimal > bird\n",
    "products.csv": "sku,category\n1,animal > mammal > dog\n2,animal > mammal > cat\n3,animal>bird\n4,animal>bird\n",
    "levels.csv": "id,name,level,parent_id\n1,animal,0,\n2,mammal,1,1\n3,bird,1,1\n4,dog,2,2\n5,cat,2,2\n",
    "staff.csv": "row_no,name,boss\n1,animal,\n2,mammal,1\n3,bird,1\n4,dog,2\n5,cat,2\n",
    "taxa.csv": "name,parent_tax_id,tax_id,path\nanimal,,1,a\nmammal,1,2,a > m\nbird,1,3,a > b\ndog,2,4,x\ncat,2,5,y\n",
    "triples.tsv": "dog\tis_a\tmammal\ncat\tis_a\tmammal\nmammal\tis_a\tanimal\nbird\tis_a\tanimal\n",
    "several.csv": "id,parents\ndog,mammal|animal\ncat,mammal\nmammal,animal\nbird,animal\nanimal,\n",
    "keyed.csv": "1,animal > mammal > dog\n2,animal > mammal > cat\n3,animal > bird\n",
    "headed.txt": "id,path\n1,animal > mammal > dog\n2,animal > mammal > cat\n3,animal > bird\n",
    "markup.csv": "term,under,text\ndog,mammal,<p>a</p>\ncat,mammal,<p>b</p>\nmammal,animal,<p>c</p>\nbird,animal,\n",
    "zoo.obo": OBO,
    "zoo.owl": OWL,
    "zoo.rdf": skos_text(pd.DataFrame(sorted(LINKS), columns=["child", "parent"])),
    "zoo.nwk": "[&R] ((dog:1,'cat':1)mammal:2,bird:3)animal;\n(a,b);",
}


def named_links(dataset):
    return {(dataset.terms[child].name, dataset.terms[parent].name) for child, parent in dataset.edge_index.T}


@pytest.mark.parametrize("name", FILES)
def test_each_format_gives_the_same_hierarchy(tmp_path, name):
    (packed := tmp_path / f"{name}.gz").write_bytes(gzip.compress(FILES[name].encode("utf-8-sig")))
    for file in (written(tmp_path, FILES[name], name), packed):
        dataset = read_as(hierarchy=file)
        assert (named_links(dataset), len(dataset.ids), dataset.tree.ancestors.nnz) == (LINKS, 5, 6)


def test_text_comes_from_the_file_and_from_a_table_of_terms(tmp_path):
    obo = written(tmp_path, OBO, "zoo.obo")
    assert read_as(hierarchy=obo).terms[2] == Term("dog", ("hound",), 'Says "woof". Often.')
    assert Term("dog", (), "Barks.") in read_as(hierarchy=written(tmp_path, OWL, "zoo.ttl")).terms
    terms = pd.DataFrame({"id": ["Z:3", "Z:9"], "size": [4, 5], "about": ["a tame wolf", "a ghost"]})
    dataset = read_as(hierarchy=obo, nodes=terms)
    assert dataset.terms[2] == Term("dog", ("hound",), "a tame wolf")
    assert "1 terms are not in the hierarchy" in " ".join(dataset.notes)
    with pytest.raises(InputError, match="no 'id' is a term"):
        read_as(hierarchy=obo, nodes=terms[1:])


def test_no_column_that_tells_the_parent_is_text():
    table = pd.DataFrame({"id": [1, 2, 3], "parent_id": [None, 1, 2], "parent_name": ["", "plant", "tree"]})
    table = table.assign(name=["plant", "tree", "oak"], trail=["plant", "plant > tree", "plant > tree > oak"])
    assert read_as(hierarchy=table, nodes=table).terms == [Term("plant"), Term("tree"), Term("oak")]


def test_ids_are_names_only_if_they_are_words():
    assert named_links(read_as(hierarchy=nx.DiGraph([("toy_dog", "dog")]))) == {("toy dog", "dog")}
    assert not read_as(hierarchy=nx.DiGraph([(f"node{n}", f"node{n // 2}") for n in range(1, 9)])).has_text


def test_one_name_under_two_parents_is_two_terms_and_support_values_are_no_names(tmp_path):
    paths = read_as(hierarchy=written(tmp_path, "Men > Shoes, Boots\nWomen > Shoes, Boots\n", "a.txt"))
    assert paths.ids.tolist() == ["Men", "Men > Shoes, Boots", "Women", "Women > Shoes, Boots"]
    tree = read_as(hierarchy=written(tmp_path, "((a,b)100,(a,c)100);", "a.tre"))
    assert tree.ids.tolist() == ["clade-1", "clade-2", "a", "b", "clade-3", "a-2", "c"]


def test_reversed_links_are_turned_unless_the_columns_are_named(tmp_path):
    text = "".join(f"{parent}\t{child}\n" for child, parent in sorted(LINKS))
    assert "look reversed" in read_as(hierarchy=written(tmp_path, f"child\tparent\n{text}")).notes[-1]
    file = written(tmp_path, text, "down.tsv")
    assert named_links(read_as(hierarchy=file)) == LINKS
    turned = read_as(hierarchy=file, ends="2,1")
    assert (named_links(turned), turned.notes) == (LINKS, [])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "child,parent\nx,a\na,b\nb,c\nc,a\n", "cycle: '(a|b|c)' is under '(b|c|a)' is under"),
        ("a.csv", "child,parent\na,\nb,b\n", "no link"),
        ("a.csv", "child,parent\n,a\n", "row 2, column 'child'"),
        ("a.csv", "name\ndog\n", "no column holds parents"),
        ("a.obo", "[Term]\nname: dog\n", "has no id"),
        ("a.owl", "Prefix(:=<x>)\nOntology()", "is OWL in functional or Manchester syntax"),
        ("a.owl", "some words", "not RDF/XML or Turtle"),
        ("a.nwk", "((a,b);", "not Newick"),
        ("a.nwk", "(" * 5000 + "a" + ",b)" * 5000, "nested too deeply"),
        ("a.txt", "1 - a > b\n1 - a > c\n", "two paths have the id '1'"),
    ],
    ids=lambda value: value[:20],
)
def test_mistakes(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        read_as(hierarchy=written(tmp_path, text, name))


def test_an_entity_in_xml_reads_no_other_file(tmp_path):
    secret = written(tmp_path, "hidden", "secret.txt")
    text = FILES["zoo.rdf"].replace("?>", f'?><!DOCTYPE r:RDF [<!ENTITY x SYSTEM "{secret.as_uri()}">]>')
    assert named_links(read_as(hierarchy=written(tmp_path, text.replace(">dog<", ">dog&x;<"), "a.rdf"))) == LINKS


def id_links(dataset):
    return set(map(tuple, dataset.ids[dataset.edge_index.T]))


@pytest.mark.parametrize(
    ("text", "links"),
    [
        ("child,parent\n250,\n250.0,250\n250.00,250.0\n", {("250.0", "250"), ("250.00", "250.0")}),
        ("child,parent\n250.0,250\n401.0,401\n", {("250.0", "250"), ("401.0", "401")}),
        ("child,parent\n250,\n250.01,250.0\n", {("250.01", "250.0")}),
        ("child,parent\na,250\nb,250.0\n", {("a", "250"), ("b", "250.0")}),
        ("child,parent\n250,\n250.0,\nx,250|250.0\n", {("x", "250"), ("x", "250.0")}),
        ("id,path\n250,a\n250.0,a > b\n", {("250.0", "250")}),
        ("250.0\n250.0 > 250.00\n250 > 250.1\n", {("250.0 > 250.00", "250.0"), ("250 > 250.1", "250")}),
        # Integers that pandas wrote as floats.
        ("child,parent\n1,\n12,1.0\n13,12.0\n", {("12", "1"), ("13", "12")}),
        ("child,parent\n1.0,\n12.0,1.0\n", {("12", "1")}),
        ("child,parent\n1,\n2,1.0\nv1.5,2.0\n", {("2", "1"), ("v1.5", "2")}),
    ],
)
def test_point_zero_is_part_of_an_id_unless_a_whole_column_has_it(tmp_path, text, links):
    dataset = read_as(hierarchy=written(tmp_path, text))
    assert id_links(dataset) == links
    assert set(dataset.ids) - {"250"} <= {key for link in links for key in link}


@pytest.mark.parametrize(
    ("link", "rows"), [(("250.0", "250"), ["250.0", "250"]), (("2", "1"), ["2.0", "1.0"]), ((2.0, 1.0), ["2", "1"])]
)
def test_each_term_gets_its_own_row_of_the_table_of_terms(link, rows):
    dataset = read_as(hierarchy=nx.DiGraph([link]), nodes=pd.DataFrame({"id": rows, "name": ["dog", "mammal"]}))
    assert named_links(dataset) == {("dog", "mammal")}


def test_a_deep_path_is_refused_before_it_takes_memory(tmp_path):
    file = written(tmp_path, " > ".join(f"n{level}" for level in range(4001)), "deep.txt")
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="4,000 levels"):
            read_as(hierarchy=file)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


def with_entities(declarations, label):
    return FILES["zoo.rdf"].replace("?>", f"?><!DOCTYPE r:RDF [{declarations}]>").replace(">dog<", f">{label}<")


@pytest.mark.parametrize(
    ("declarations", "label"),
    [
        ('<!ENTITY e0 "ha">' + "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(5)), "&e5;"),
        (f'<!ENTITY e "{"ha" * 2000}">', "&e;" * 1000),
    ],
    ids=["nested", "repeated"],
)
def test_xml_entities_that_multiply_the_file_are_refused_quickly(tmp_path, declarations, label):
    start = time.process_time()
    with pytest.raises(InputError, match="entities expand"):
        read_as(hierarchy=written(tmp_path, with_entities(declarations, label), "a.rdf"))
    assert time.process_time() - start < 2


def test_xml_entities_for_namespaces_are_read(tmp_path):
    text = with_entities('<!ENTITY site "http://example.org"><!ENTITY zoo "&site;/"><!ENTITY dog "dog">', "&dog;")
    dataset = read_as(hierarchy=written(tmp_path, text.replace('"http://example.org/', '"&zoo;'), "a.owl"))
    assert named_links(dataset) == LINKS
    assert all(key.startswith("http://example.org/") for key in dataset.ids)


def test_limits(monkeypatch):
    with pytest.raises(InputError, match="1,001 levels"):
        read_as(hierarchy=nx.path_graph(1002, nx.DiGraph))
    monkeypatch.setattr(limits, "CLOSURE", 99)
    with pytest.raises(InputError, match="pairs of a term and an ancestor"):
        read_as(hierarchy=nx.DiGraph([(child, parent) for child in range(10) for parent in range(10, 20)]))


@settings(max_examples=15)
@given(seed=seeds)
def test_the_structure_is_that_of_networkx(seed):
    random = np.random.default_rng(seed)
    links = random.permutation(25)[np.sort(random.integers(25, size=(2, 35)), 0)]
    graph = nx.DiGraph(links.T[links[0] != links[1]].tolist())
    graph.add_nodes_from(range(25))
    tree = Tree.of(np.array(graph.edges).T, range(25), "")
    assert set(zip(*tree.ancestors.nonzero(), strict=True)) == set(nx.transitive_closure(graph).edges)
    assert set(map(tuple, tree.links.T)) == set(nx.transitive_reduction(graph).edges)
    forest = nx.DiGraph([*enumerate(tree.parent)])
    for place, term in enumerate(tree.order):
        assert set(tree.order[place + 1 : place + tree.sizes[term]]) == nx.ancestors(forest, term)


def test_new_terms_in_each_form(tmp_path):
    names = ["sea, lion", "wolf"]
    for source in (names, written(tmp_path, "sea, lion\nwolf\n"), pd.DataFrame({"Name": names}), pd.Series(names)):
        assert read_new_terms(source) == (names, [Term("sea, lion"), Term("wolf")])
    assert (
        read_new_terms({"name": names}) == read_new_terms([{"name": name} for name in names]) == read_new_terms(names)
    )
    assert read_new_terms(written(tmp_path, "dog\ntext\ncat"))[0] == ["dog", "text", "cat"]
    with pytest.raises(InputError, match="none of the columns"):
        read_new_terms(written(tmp_path, "word,meaning\npuppy,a young dog"))
    assert read_new_terms(written(tmp_path, "id;definition\n7;barks\n")) == (["7"], [Term("", (), "barks")])
    with pytest.raises(InputError, match="'7' has no name or definition"):
        read_new_terms(pd.DataFrame({"id": [7]}))


@pytest.mark.parametrize(
    ("file", "terms", "obsolete", "links"),
    [
        ("so.obo.gz", 2615, 211, None),
        ("iao.owl.gz", 245, 18, 226),
        ("uat.skos.rdf.gz", 2372, 97, None),
        ("google_product_taxonomy.txt", 5595, 0, 5595 - 21),
        ("bird_orders.newick", 2 * 23 - 1, 0, 44),
        ("mammals_bininda_emonds_2007.newick", 4510 + 2108, 0, 6617),
    ],
)
def test_real_files_have_their_counts(data_root, file, terms, obsolete, links):
    dataset = read_as(hierarchy=data_root / "hierarchies/ontologies" / file)
    assert len(dataset.ids) == terms - obsolete
    assert (f"{obsolete} obsolete" in " ".join(dataset.notes)) == bool(obsolete)
    assert links in (None, dataset.edge_index.shape[1])
