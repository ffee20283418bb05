"""A hierarchy is the same in every form that people keep it in, and what is no hierarchy is refused."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings

from hyperform import InputError
from hyperform.data.kinds.hierarchies.new_terms import read_new_terms
from hyperform.data.kinds.hierarchies.terms import Term
from tests.helpers import read_as, seeds, written

WORDS = ["pan", "Tea cup", "crêpe", "wok", "Deep pot", "lid"]


def random_tree(seed):
    """The path from the root to each term, in depth-first order. Every inner term has two or three children."""
    random, paths = np.random.default_rng(seed), []

    def grow(path):
        path = (*path, f"{random.choice(WORDS)} {chr(97 + len(paths) // 26)}{chr(97 + len(paths) % 26)}")
        paths.append(path)
        if len(path) < 3 or (len(path) < 4 and random.random() < 0.5):
            for _ in range(random.integers(2, 4)):
                grow(path)

    grow(())
    return paths


def terms(paths):
    number = {path: index + 101 for index, path in enumerate(paths)}
    rows = [(number[path], path[-1], number.get(path[:-1]), path[-2] if path[1:] else None) for path in paths]
    return pd.DataFrame(rows, columns=["id", "name", "parent_id", "parent"])


def children_of(paths, path):
    return [other for other in paths if other[:-1] == path]


def levels(paths, names=("Level 1", "Level 2", "Level 3", "Level 4")):
    return pd.DataFrame([dict(zip(names, path, strict=False)) for path in paths], columns=list(names))


def lines(form):
    return lambda paths: "".join(form(index, path) + "\n" for index, path in enumerate(paths))


def newick(paths, path=None, label=lambda path: f"'{path[-1]}'"):
    path = path or paths[0]
    inner = ",".join(newick(paths, child, label) for child in children_of(paths, path))
    return (f"({inner})" if inner else "") + f"{label(path)}:0.5"


def nexus(paths):
    leaves = {path: number for number, path in enumerate((p for p in paths if not children_of(paths, p)), 1)}
    table = ",\n".join(f"{number} '{path[-1]}'" for path, number in leaves.items())
    tree = newick(paths, label=lambda path: leaves.get(path, f"'{path[-1]}'"))
    return f"#NEXUS\nbegin trees;\ntranslate\n{table};\ntree one = [&R] {tree};\nend;\n"


def obo(paths):
    stanza = "[Term]\nid: K:{0}\nalt_id: OLD:{0}\nname: {1}  ! a comment\n".format
    parent = lambda number: "" if pd.isna(number) else f'is_a: OLD:{number:.0f}   {{source="x"}} ! y\n'  # noqa: E731
    return "format-version: 1.4\n" + "\n".join(stanza(*row[:2]) + parent(row[2]) for row in terms(paths).to_numpy())


def turtle(statement):
    prefixes = {
        "": "http://example.org/",
        "owl": "http://www.w3.org/2002/07/owl#",
        "rdfs": "http://www.w3.org/2000/01/rdf-schema#",
        "skos": "http://www.w3.org/2004/02/skos/core#",
        "xl": "http://www.w3.org/2008/05/skos-xl#",
    }
    head = "".join(f"@prefix {name}: <{iri}> .\n" for name, iri in prefixes.items())
    return lambda paths: head + "\n".join(statement(*row[:3]) for row in terms(paths).fillna(0).to_numpy())


def defined_class(number, name, parent):
    definition = f"; owl:equivalentClass [ owl:intersectionOf ( :t{parent:.0f} [ a owl:Restriction ] ) ]"
    return f':t{number} a owl:Class ; rdfs:label "{name}" {definition if parent else ""} .'


def xl_concept(number, name, parent):
    labels = f'[ xl:literalForm "{name}"@fr ]' + (f', [ xl:literalForm "Ding {number}"@de ]' if number % 2 else "")
    return f":t{number} xl:prefLabel {labels} {f'; skos:broader :t{parent:.0f}' if parent else ''} ."


def csv(table, **options):
    return lambda paths: table(paths).to_csv(**{"index": False} | options)


def as_lists(paths):
    table = terms(paths)
    return table[["name"]].assign(parents=[[name] if isinstance(name, str) else [] for name in table.parent])


def with_children(paths):
    children = ["|".join(child[-1] for child in children_of(paths, path)) for path in paths]
    return pd.DataFrame({"term": [path[-1] for path in paths], "children": children})


def merged_cells(paths):
    table = levels([path for path in paths if not children_of(paths, path)])
    return table.where(table != table.shift())


FORMS = {
    "ids.csv": csv(lambda paths: terms(paths)[["parent_id", "name", "id"]], index=True),
    "names.csv": csv(lambda paths: terms(paths)[["id", "name", "parent"]], sep=";"),
    "zero.csv": csv(lambda paths: terms(paths).drop(columns="parent").fillna(0).astype({"parent_id": int})),
    "portal.csv": csv(lambda p: terms(p).iloc[:, :3].set_axis(["Class ID", "Preferred Label", "Parents"], axis=1)),
    "up.tsv": csv(lambda paths: terms(paths)[["name", "parent"]][1:], sep="\t", header=False),
    "down.tsv": csv(lambda paths: terms(paths)[["parent", "name"]][1:], sep="\t", header=False),
    "unnamed.csv": csv(lambda paths: terms(paths)[["parent", "name"]][1:].set_axis(["boss", "staff"], axis=1)),
    "lists.csv": csv(as_lists),
    "children.csv": csv(with_children),
    "levels.csv": csv(levels, index=True),
    "ranks.tsv": csv(lambda paths: levels(paths, ["order", "family", "genus", "species"]).iloc[:, ::-1], sep="\t"),
    "aisles.csv": csv(lambda paths: levels(paths, ["shop", "floor", "aisle", "shelf"]), sep=";"),
    "unspsc.csv": csv(lambda paths: levels(paths, ["Segment", "Family", "Class", "Subclass"]).assign(colour="red")),
    "coded.csv": csv(lambda paths: levels(paths).join(("#" + levels(paths)).add_suffix(" ID")).sort_index(axis=1)),
    "flags.csv": csv(lambda paths: terms(paths).iloc[:, :3].assign(is_parent=101, has_children=True).iloc[:, ::-1]),
    "staff.csv": csv(
        lambda paths: terms(paths)[["name", "parent"]].set_axis(["Name", "Boss"], axis=1).assign(Title="x")
    ),
    "headed.txt": lambda paths: "Full Category Name\n" + lines(lambda n, path: f"{n} {' > '.join(path)}")(paths),
    "keyed.txt": lambda paths: "id,full_name\n" + lines(lambda n, path: f"{n},{' > '.join(path)}")(paths),
    "mothur.tsv": lines(lambda n, path: f"{n}\t" + "".join(f"{name}({100 - n % 3});" for name in path)),
    "bare.csv": csv(levels, header=False),
    "merged.csv": csv(merged_cells),
    "arrows.txt": lines(lambda _, path: " > ".join(path)),
    "slashes.txt": lines(lambda _, path: "/" + "/".join(path)),
    "semicolons.txt": lines(lambda _, path: "; ".join(path)),
    "bars.txt": lines(lambda _, path: "|".join(path)),
    "greengenes.txt": lines(lambda index, path: f"{index}\t" + "; ".join([*path, "g__", "s__"][:4])),
    "browse.csv": lambda paths: "Node ID,Node Path\n" + lines(lambda n, path: f"{n},{'/'.join(path)}")(paths),
    "shop.txt": lines(lambda index, path: f"{f'gid://shop/k-{index}':<20} : " + " > ".join(path)),
    "tabs.txt": lines(lambda _, path: "\t" * (len(path) - 1) + path[-1]),
    "bullets.md": lines(lambda _, path: "  " * (len(path) - 1) + "- " + path[-1]),
    "tree.txt": newick,
    "tree.con": nexus,
    "terms.txt": obo,
    "classes.ttl": turtle(defined_class),
    "thesaurus.ttl": turtle(xl_concept),
}


def named_links(dataset):
    return {(dataset.terms[child].name, dataset.terms[parent].name) for child, parent in dataset.edge_index.T}


@pytest.mark.parametrize("name", FORMS)
@settings(max_examples=6)
@given(seed=seeds)
def test_a_random_hierarchy_is_read_back(tmp_path_factory, name, seed):
    paths = random_tree(seed)
    dataset = read_as(hierarchy=written(tmp_path_factory.mktemp("tree"), FORMS[name](paths), name))
    assert (named_links(dataset), len(dataset.ids)) == ({(path[-1], path[-2]) for path in paths[1:]}, len(paths))


def test_a_frame_may_hold_lists_and_lines_keep_their_ids(tmp_path):
    paths = random_tree(0)
    assert len(named_links(read_as(hierarchy=as_lists(paths)))) == len(paths) - 1
    for name, first_id in (("shop.txt", "gid://shop/k-0"), ("browse.csv", "0")):
        assert read_as(hierarchy=written(tmp_path, FORMS[name](paths), name)).ids[0] == first_id


def test_flags_decide_a_table_that_proves_nothing(tmp_path):
    file = written(tmp_path, "thing,group,trail\n" + "".join(f"t{n},g{n % 2},g{n % 2}~t{n}\n" for n in range(6)))
    with pytest.raises(InputError, match=r"--ends.*--levels.*\n.*thing \| group \| trail\n.*t0    \| g0    \| g0~t0"):
        read_as(hierarchy=file)
    for flags in ({"ends": "thing,group"}, {"levels": "group,thing"}, {"levels": "trail", "separator": "~"}):
        dataset = read_as(hierarchy=file, **flags)
        assert (len(dataset.ids), dataset.edge_index.shape[1]) == (8, 6)


CODES = "".join(f"0{n},Title {chr(97 + n)}\n" for n in range(6))


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("Code,Description\n" + CODES, {}, "no column holds parents"),
        ("child,parent\n" + CODES, {}, "no two rows share a term"),
        ("Code,Description\n" + CODES, {"ends": "Code,Description"}, "no two rows share a term"),
        (terms(random_tree(0)).to_csv(index=False), {"ends": "id,parent"}, "--ends name,parent"),
        ("Keys,,Third edition\nID,Parent,Name\n1,,a\n2,1,b\n", {}, "--skip-rows 1"),
        ("no,floor,boss\n" + "".join(f"{n},{n % 3 + 1},{n // 2}\n" for n in range(1, 9)), {}, "several ways"),
        ("child,parent\na,b\n", {"relations": "part_of"}, "--relations does not apply"),
    ],
)
def test_nonsense_is_not_read(tmp_path, text, flags, message):
    with pytest.raises(InputError, match=message):
        read_as(hierarchy=written(tmp_path, text), **flags)


OBO = r"""format-version: 1.2
[Term]
id: B:1
name: body \{whole\} ! not this
[Term]
id: B:2 ! a comment
name: hand\! {source="x"}
def: "It has \"fingers\" ! and \
a palm." [ref]
is_a: B:1 {gci_relation="occurs_in", gci_filler="T:9"}
relationship: BFO:0000050 B:1 ! body
[Instance]
id: B:9
is_a: B:1
[Term]
id: B:3
intersection_of: B:2
intersection_of: has_part B:1
[Term]
id: B:3
name: left hand
"""
OWL = turtle(lambda *_: "")([("a",)]) + (
    ":hand rdfs:subClassOf :organ, [ owl:onProperty :p1 ; owl:someValuesFrom :body ] . :p1 rdfs:label 'part of' ."
)


def test_obo_by_its_specification(tmp_path):
    dataset = read_as(hierarchy=written(tmp_path, OBO, "body.obo"))
    assert dataset.terms == [
        Term("body {whole}"),
        Term("hand!", (), 'It has "fingers" ! and a palm.'),
        Term("left hand"),
    ]
    assert named_links(dataset) == {("left hand", "hand!")}


@pytest.mark.parametrize(("name", "text"), [("body.obo", OBO), ("body.ttl", OWL)], ids=["obo", "owl"])
def test_part_of_is_added_on_request_and_otherwise_noted(tmp_path, name, text):
    file = written(tmp_path, text, name)
    assert "1 part_of links are left out" in read_as(hierarchy=file).notes[0]
    dataset = read_as(hierarchy=file, relations="part_of")
    assert (dataset.edge_index.shape[1], "left out" in str(dataset.notes)) == (2, False)
    with pytest.raises(InputError, match=r"no relation 'regulates'.*part_of"):
        read_as(hierarchy=file, relations="regulates")


def test_the_language_may_be_chosen(tmp_path):
    file = written(tmp_path, FORMS["thesaurus.ttl"](random_tree(0)), "a.ttl")
    assert read_as(hierarchy=file, language="de").terms[0].name == "Ding 101"
    with pytest.raises(InputError, match="no names in 'it', but in: de, fr"):
        read_as(hierarchy=file, language="it")


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("((1,2)5,(3,4)6)7;", "7 5 1 2 6 3 4"),
        ("((a,b)9606,(c,d)9443)40674;", "40674 9606 a b 9443 c d"),
        ("((a,b)98,(c,d)71);", "clade-1 clade-2 a b clade-3 c d"),
        ("((A,B)E,(C,D)0.9/85)F", "F E A B clade-1 C D"),
    ],
)
def test_inner_nodes_keep_ids_but_not_support_values(tmp_path, text, ids):
    assert read_as(hierarchy=written(tmp_path, text, "tree.contree")).ids.tolist() == ids.split()


def test_a_taxdump_with_its_names(tmp_path):
    nodes = written(tmp_path, "1\t|\t1\t|\tno rank\t|\n7\t|\t1\t|\tgenus\t|\n", "nodes.dmp")
    rows = [(1, "root", "scientific name"), (7, "dogs", "common name"), (7, "Canis", "scientific name")]
    names = written(tmp_path, "".join("{}\t|\t{}\t|\t\t|\t{}\t|\n".format(*row) for row in rows), "names.dmp")
    assert read_as(hierarchy=nodes, nodes=names).terms == [Term("root"), Term("Canis", ("dogs",))]


NEW = ["Grill pans", "Soup plates", "Pots, deep"]


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(NEW),
        pd.Series(NEW).to_csv(index=False, header=False),
        pd.Series(NEW).to_csv(index=False),
        pd.DataFrame({"product_name": NEW}).to_csv(index=False),
        pd.DataFrame({"name": NEW}).to_csv(),
        pd.DataFrame({"Name": NEW}).to_csv(index=False),
        pd.DataFrame({"sku": [1, 2, 3], "product_name": NEW}).to_csv(index=False, sep=";"),
        "New this week\n\n" + pd.DataFrame({"label": NEW, "size": 1}).to_csv(index=False, sep="\t"),
    ],
)
def test_no_term_to_place_is_lost_or_invented(tmp_path, text):
    assert [term.name for term in read_new_terms(written(tmp_path, text))[1]] == NEW


@pytest.mark.parametrize(
    "names", [["Label, adhesive", "Pan, grill"], ["1,2-diol", "1,3,5-triol"], ["Record label", "a"]]
)
def test_the_first_name_of_a_list_is_no_header(tmp_path, names):
    assert read_new_terms(written(tmp_path, "\n".join(names)))[0] == names


@pytest.mark.parametrize("text", ["name\nGrill pans\nSoup plates\n", "Term name\nGrill pans\nSoup plates\n"])
def test_names_of_two_words_are_one_column(tmp_path, text):
    assert read_new_terms(written(tmp_path, text))[0][-2:] == NEW[:2]


@pytest.mark.parametrize(
    ("name", "content", "format_name"),
    [
        ("a.json", json.dumps({"graphs": [{"nodes": []}]}, indent=2).encode(), "JSON"),
        ("a.txt", b'{"id": 1, "parent": 2}\n{"id": 2, "parent": 3}\n', "JSON"),
        ("a.arff", b"% made up\n@RELATION waves\n@attribute a numeric\n@data\n1\n", "ARFF"),
        ("a.gpx", b'<?xml version="1.0"?>\n<gpx version="1.1"><trk/></gpx>', "GPX"),
        ("a.owl", b'<?xml version="1.0"?>\n<Ontology xmlns="http://www.w3.org/2002/07/owl#"/>', "OWL/XML"),
        ("a.npy", b"\x93NUMPY\x01\x00v\x00{'descr': '<f8'}", "NumPy's .npy"),
        ("a.csv", b"PK\x03\x04\x14\x00", "zip or xlsx"),
    ],
)
@pytest.mark.parametrize("flag", ["hierarchy", "edges", "paths"])
def test_a_format_that_is_not_read_is_named(tmp_path, flag, name, content, format_name):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"is {format_name}"):
        read_as("link" if flag == "edges" else None, **{flag: tmp_path / name})
