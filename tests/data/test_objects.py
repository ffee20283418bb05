"""The readers of molecules, paths, meshes and sets of graphs."""

import numpy as np
import pandas as pd
import pytest
import trimesh
from rdkit import Chem
from scipy.spatial.transform import Rotation

from hyperform import InputError
from hyperform.data.dataset import Objects
from hyperform.data.inputs import Inputs
from hyperform.data.kinds import chemistry, heat
from hyperform.data.kinds.meshes import load_mesh
from hyperform.runs.plan import read_for


def given(task=None, **inputs):
    return read_for(None, Inputs(**inputs), {"task": task} if task else {})


def table(tmp_path, text, name="table.csv"):
    (tmp_path / name).write_text(text, "utf-8")
    return tmp_path / name


def test_atoms_and_bonds(tmp_path):
    dataset = given(molecules=table(tmp_path, "name,SMILES,y,mass\na,[O-]c1ccccc1,1,93\nb,[H]OC,0,32\n"), target="y")
    element, degree, hydrogens, _, ring = (column.tolist() for column in dataset.nodes.categories)
    assert (dataset.ids.tolist(), dataset.owner.tolist(), dataset.items) == (["a", "b"], [0] * 7 + [1] * 2, None)
    assert ["".join(column) for column in (element, degree, hydrogens, ring)] == [
        *("OCCCCCCOC", "132222211", "001111113", "066666600")
    ]
    assert dataset.nodes.numbers[:2].tolist() == [[0, -1, 0], [1, 0, 1]]
    assert dataset.edges.categories[0].tolist() == ["SINGLE", *["AROMATIC"] * 6, "SINGLE"]
    assert dataset.edge_index[:, -1].tolist() == [7, 8]


@pytest.mark.parametrize(
    ("smiles", "reason"),
    [("C1CC", "not valid SMILES"), ("CC O", "not valid"), ("CCé", "not valid"), ("", "empty"), ("F(F)F", "valence")],
)
def test_a_bad_smiles_keeps_its_row(tmp_path, smiles, reason):
    dataset = given(molecules=table(tmp_path, f"y,smiles\n1,C\n0,{smiles}\n1,OC\n"), target="y")
    assert (dataset.ids.tolist(), dataset.owner.tolist(), list(dataset.errors)) == (["0", "1", "2"], [0, 2, 2], [1])
    assert dataset.errors[1].startswith("row 3: ")
    assert reason in dataset.errors[1]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_sdf_is_as_smiles_also_after_a_damaged_record(tmp_path, newline):
    smiles = ["c1ccccc1O", "C[C@H](N)C(=O)O", "CC"]
    blocks = [Chem.MolToMolBlock(Chem.AddHs(Chem.MolFromSmiles(text))) for text in smiles]
    records = [f"{block}>  <y>\n{n}.5\n\n$$$$\n" for n, block in enumerate(blocks)]
    records.insert(1, "broken\n$$$$\n")
    (tmp_path / "set.sdf").write_text("".join(records), newline=newline)
    dataset = given(molecules=tmp_path / "set.sdf", target="y")
    assert dataset.structures.tolist() == [Chem.CanonSmiles(text) for text in [smiles[0], "", *smiles[1:]]]
    assert dataset.targets.cells[:, 0].tolist() == ["0.5", "", "1.5", "2.5"]
    assert dataset.errors == {1: "row 2: the record is not a valid mol block"}


def test_scaffolds():
    found = chemistry.scaffolds(np.array(["Cc1ccccc1", "Oc1ccccc1CC", "CCO", "C1CC1Cc1ccccc1C"], dtype=object))
    assert found.tolist() == ["c1ccccc1", "c1ccccc1", "CCO", "c1ccc(CC2CC2)cc1"]


@pytest.mark.parametrize(
    "times",
    [
        ["10", "1", "9", "2"],
        ["2024-02-01", "2024-01-01", "2024-01-31 23:00", "2024-01-02"],
        ["10:00:00", "1:00:00", "9:00:00", "2:00:00"],
    ],
)
def test_a_path_is_ordered_by_its_time(tmp_path, times):
    text = "id,Time,x,y,kind\nb,{},3,,up\na,{},7,7,flat\nb,{},2,5,\nb,{},1,4,\n".format(*times)
    dataset = given(paths=table(tmp_path, text), target="kind")
    assert dataset.nodes.numbers.tolist() == [[1, 4], [2, 5], [3, 5], [7, 7]]
    assert (dataset.ids.tolist(), dataset.edge_index.tolist()) == (["b", "a"], [[0, 1], [1, 2]])
    assert dataset.targets.cells.tolist() == [["up"], ["flat"]]
    assert "1 empty coordinates" in dataset.notes[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,x,y\na,0,1\na,1,2\n", "row 3, column 'y': 'a' has '2' here, but '1' above"),
        ("id,t,x,y\na,01/02/2024,0,1\na,noon,1,1\n", "row 3, column 't'.*not a time"),
        ("n,path,x,y\n0,a,0,1\n1,a,1,1\n", "--id-column"),
    ],
)
def test_mistakes_in_paths(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        given(paths=table(tmp_path, text), target="y")


def volume(vertices, faces):
    return np.linalg.det(vertices[faces]).sum() / 6


@pytest.mark.parametrize("suffix", ["obj", "off", "ply", "STL"])
def test_a_mesh_is_welded_and_oriented_outwards(tmp_path, suffix):
    box = trimesh.creation.box((1, 2, 3))
    box.faces[:7] = box.faces[:7, ::-1]
    box.export(tmp_path / f"box.{suffix}")
    vertices, faces = load_mesh(tmp_path / f"box.{suffix}")
    assert (len(vertices), volume(vertices, faces)) == (8, pytest.approx(6))


def test_polygons_and_texture_seams(tmp_path):
    points = "".join(f"v {x} {y} {z}\n" for x, y, z in [(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0), (0, 0, 3)])
    faces = "usemtl a\nf 4/1 3/2 2/1 1/2\nusemtl b\nf 1/1 2/2 5/1\nf 2/1 3/2 5/2\nf 3/1 4/1 5/1\nf 4/2 1/2 5/2\n"
    vertices, faces = load_mesh(table(tmp_path, f"\ufeff{points}vt 0 0\nvt 1 1\n{faces}", "pyramid.obj"))
    assert (len(vertices), len(faces), volume(vertices, faces)) == (5, 6, pytest.approx(1))


@pytest.mark.parametrize("subdivisions", [3, 4])
def test_heat_on_a_sphere_follows_the_formula(subdivisions):
    sphere, n = trimesh.creation.icosphere(subdivisions, radius=7), np.arange(40)
    expected = (2 * n + 1) @ np.exp(-4 * np.pi * np.outer(n * (n + 1), heat.TIMES))
    assert np.allclose(np.exp(heat.heat_kernel_signatures(sphere.vertices, sphere.faces)).mean(0), expected, rtol=0.07)


def test_heat_ignores_pose_and_size():
    sphere = trimesh.creation.icosphere(2)
    vertices = sphere.vertices * [1, 2, 3] + np.random.RandomState(0).normal(0, 0.02, sphere.vertices.shape)
    moved = 1e-3 * Rotation.from_rotvec([1, 2, 3]).apply(vertices) + 5
    first, second = (heat.heat_kernel_signatures(points, sphere.faces) for points in (vertices, moved))
    assert np.allclose(first, second, atol=1e-6)


@pytest.mark.parametrize("layout", ["{name}/{part}", "{part}/{name}"])
def test_a_folder_of_meshes(tmp_path, layout):
    for name, part in [("cup", "Train"), ("cup", "test"), ("hat", "train")]:
        (folder := tmp_path / layout.format(name=name, part=part)).mkdir(parents=True, exist_ok=True)
        trimesh.creation.box().export(folder / f"{name}-{part}.obj")
    for name in ("notes.txt", "._hidden.obj", "zero.off"):
        (folder / name).write_text("nothing")
    dataset = given(meshes=tmp_path)
    names = np.array([name.rsplit("/", 1)[1] for name in dataset.ids])
    assert dataset.targets.cells[:, 0].tolist() == [name[:3].replace("zer", "hat") for name in names]
    assert (names[dataset.splits[0].test].tolist(), names[list(dataset.errors)].tolist()) == (
        ["cup-test.obj"],
        ["zero.off"],
    )
    assert "notes.txt" in dataset.notes[0]


@pytest.mark.parametrize(
    ("nodes", "edges"),
    [
        ("graph_id,id,y\nG,0,1\nH,0,2\nG,1,\nH,1,2\n", "graph_id,source,target\nH,1,0\nG,0,1\n"),
        ("Graph,node,y\nG,a,1\nH,c,2\nG,b,1\nH,d,2\n", "source,target\nd,c\na,b\n"),
    ],
)
def test_graphs_from_tables_with_local_or_global_ids(tmp_path, nodes, edges):
    dataset = given(nodes=table(tmp_path, nodes), edges=table(tmp_path, edges, "edges.csv"), target="y")
    assert (dataset.ids.tolist(), dataset.owner.tolist()) == (["G", "H"], [0, 0, 1, 1])
    assert (dataset.edge_index.T.tolist(), dataset.targets.cells.tolist()) == ([[3, 2], [0, 1]], [["1"], ["2"]])
    assert not dataset.layout.nodes


def test_a_graph_column_with_labels_that_vary_is_a_task_on_nodes():
    nodes = pd.DataFrame({"id": [*"abcd"], "graph": [*"GGHH"], "y": [0, 1, 0, 1]})
    edges = pd.DataFrame({"source": ["a"], "target": ["c"]})
    assert not isinstance(given(nodes=nodes, edges=edges, target="y"), Objects)
    with pytest.raises(InputError, match="joins the graphs 'G' and 'H'"):
        given("graph", nodes=nodes, edges=edges, target="y")


def test_a_tu_folder(tmp_path):
    files = {"A": "1, 3\n3, 1", "graph_indicator": "1\n2\n1", "graph_labels": "-1\n1", "node_labels": "5\n6\n7"}
    for name, text in (files | {"node_attributes": "0.5, 1\n1.5, 2\n2.5, 3"}).items():
        table(tmp_path, text, f"SET_{name}.txt")
    dataset = given(tu=tmp_path)
    assert (dataset.nodes.numbers[:, 0].tolist(), dataset.nodes.categories[0].tolist()) == ([0.5, 2.5, 1.5], [*"576"])
    assert (dataset.edge_index.tolist(), dataset.targets.cells.tolist()) == ([[0, 1], [1, 0]], [["-1"], ["1"]])
    table(tmp_path, "1, 3\n3, 0", "SET_A.txt")
    with pytest.raises(InputError, match=r"SET_A.txt, row 2.*from 1 to 3"):
        given(tu=tmp_path)


@pytest.mark.parametrize(
    ("name", "items", "nodes", "classes"),
    [
        ("mutag", 188, 17.93, 2),
        ("ptc-mr", 344, 14.29, 2),
        ("enzymes", 600, 32.63, 6),
        ("imdb-multi", 1500, 13.0, 3),
        ("letter-high", 2250, 4.67, 15),
        ("bace", 1513, 34.09, 2),
        ("pendigits", 10992, 8, 10),
        ("character-trajectories", 1429, 170.5, 20),
    ],
)
def test_named_sets(data_root, name, items, nodes, classes):
    dataset = given(dataset=name, data_root=data_root)
    assert (len(dataset.ids), len(set(dataset.targets.cells[:, 0]))) == (items, classes)
    assert len(dataset.owner) / items == pytest.approx(nodes, rel=0.01)
