"""Mesh files, in the forms that programs write."""

import struct
import tracemalloc

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from hyperform import InputError, limits
from hyperform.data.kinds.meshes import load_mesh, read_meshes

ELL = [(2, 1), (1, 1), (1, 2), (0, 2), (0, 0), (2, 0)]
SQUARE = "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\n"
PLY = "ply\nformat {} 1.0\nelement vertex {}\nproperty float x\nproperty float y\nproperty float z\nelement face {}\n"
PLY += "property list uchar int vertex_indices\nend_header\n"


def words(numbers):
    return " ".join(map(str, numbers))


def obj(points, polygons, corner="{0}"):
    lines = [f"v {words(point)}" for point in points] + ["vt 0 0", "vn 0 0 1"]
    return "\n".join(lines + [f"f {words(corner.format(at + 1) for at in polygon)}" for polygon in polygons])


def relative_obj(points, polygons):
    lines = []
    for number, polygon in enumerate(polygons):
        lines += [f"g {number}", f"usemtl {number % 3}", *(f"v {words(points[at])} 1 0 0" for at in polygon)]
        lines.append(f"f \\\n{words(range(-len(polygon), 0))}")
    return "\n".join(lines)


def off(points, polygons, start="OFF\n", colour=""):
    rows = [*points, *([len(polygon), *polygon] for polygon in polygons)]
    return "\n".join([f"{start}{len(points)} {len(polygons)} 0", *(words(row) + colour for row in rows)])


def ply(points, polygons, order=""):
    form = {"": "ascii", "<": "binary_little_endian", ">": "binary_big_endian"}[order]
    header = (
        f"ply\nformat {form} 1.0\ncomment été\nelement vertex {len(points)}\nproperty uchar red\nproperty double x\n"
        f"property double y\nproperty double z\nelement face {len(polygons)}\nproperty short flags\n"
        "property list uchar uint vertex_index\nproperty list int float texcoord\n"
        "element camera 1\nproperty float focus\nend_header\n"
    )
    rows = [("B3d", 9, *point) for point in points]
    rows += [(f"hB{len(polygon)}Ii2f", 7, len(polygon), *polygon, 2, 0.5, 0.5) for polygon in polygons] + [("f", 1)]
    if order:
        return header.encode() + b"".join(struct.pack(order + code, *row) for code, *row in rows)
    return header + "\n".join(words(row[1:]) for row in rows)


def stl(points, polygons):
    loops = ("".join(f"vertex {words(points[at])}\n" for at in polygon) for polygon in polygons)
    facets = "".join(f"facet normal 0 0 0\nouter loop\n{loop}endloop\nendfacet\n" for loop in loops)
    return f"solid vertex\n{facets}endsolid vertex"


def binary_stl(points, triangles):
    facets = (struct.pack("<12x9f2x", *(x for at in triangle for x in points[at])) for triangle in triangles)
    return struct.pack("<80sI", b"solid", len(triangles)) + b"".join(facets)


FORMS = {
    "plain.obj": obj,
    "textured.obj": lambda *mesh: obj(*mesh, "{0}/1/1"),
    "normals.obj": lambda *mesh: obj(*mesh, "{0}//-1"),
    "relative.obj": relative_obj,
    "plain.off": off,
    "colours.off": lambda *mesh: off(*mesh, "# OFF\nCOFF ", " 0.5 0.5 0.5 1 # grey"),
    "modelnet.off": lambda *mesh: off(*mesh, "OFF"),
    "bare.off": lambda *mesh: off(*mesh, ""),
    "text.ply": ply,
    "little.ply": lambda *mesh: ply(*mesh, "<"),
    "big.ply": lambda *mesh: ply(*mesh, ">"),
    "text.stl": stl,
}
STYLES = [
    lambda text: text,
    lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    lambda text: text.replace("\n", "\r"),
    lambda text: text.replace(" ", "\t"),
    lambda text: text.replace(" ", "  ").replace("\n", " \n  "),
]


@pytest.fixture
def write(tmp_path):
    def written(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return written


def measured(path):
    mesh = trimesh.Trimesh(*load_mesh(path), process=False)
    return len(mesh.vertices), len(mesh.faces), pytest.approx(mesh.area)


def prism(outline):
    count = len(outline)
    sides = [[at, (at + 1) % count, (at + 1) % count + count, at + count] for at in range(count)]
    points = [(x, y, z) for z in (0, 1) for x, y in outline]
    return points, [[*range(count)][::-1], *sides, [*range(count, 2 * count)]]


def test_relative_indices_count_back_from_their_own_line(write):
    text = f"{SQUARE}f -4 -3 -2 -1\nv 0 0 1\nv 2 0 1\nv 0 2 1\nf -3 -2 -1\n"
    assert measured(write("two.obj", text)) == (7, 3, 3)


@pytest.mark.parametrize("text", [SQUARE.replace(" ", "\t") + "f\t1\t2\t3\t4", f"{SQUARE}f 1 2 3\n  f 1 3 4 # last"])
def test_tabs_and_indents(write, text):
    assert measured(write("square.obj", text)) == (4, 2, 1)


@pytest.mark.parametrize("name", FORMS)
def test_a_prism_with_concave_ends(write, name):
    assert measured(write(name, FORMS[name](*prism(ELL)))) == (12, 20, 14)


@pytest.mark.parametrize(
    ("outline", "area"),
    [
        (ELL, 3),
        ([(0, 0), (2, 1), (4, 0), (2, 3)], 4),
        ([(0, 0), (1, 0), (2, 0), (3, 0), (3, 2), (2, 2), (2, 1), (1, 1), (1, 2), (0, 2), (0, 1)], 5),
        ([(0, 0), (3, 0), (3, 3), (0, 3), (0, 0), (1, 1), (1, 2), (2, 2), (2, 1), (1, 1)], 8),
    ],
)
@pytest.mark.parametrize(("size", "bend"), [(1, 0), (1e-8, 0), (1e8, 0), (1, 0.02)])
def test_a_concave_polygon_in_any_pose_from_any_corner(write, outline, area, size, bend):
    for first in range(len(outline)):
        turn = Rotation.from_rotvec([first, 2 * first, 1])
        points = size * (turn.apply([(x, y, bend * x * y) for x, y in outline]) + 50)
        vertices, faces = load_mesh(write("flat.obj", obj(points, [np.roll(range(len(outline)), first)])))
        a, b, c = turn.inv().apply(vertices / size)[faces.T]
        areas = np.cross(b - a, c - a)[:, 2] / 2
        assert (len(vertices), areas.clip(0).sum()) == (len(set(outline)), pytest.approx(area))


def test_a_polygon_that_crosses_itself_stays_a_fan(write):
    assert measured(write("bow.obj", "v 0 0 0\nv 3 3 0\nv 3 0 0\nv 0 1 0\nf 1 2 3 4")) == (4, 2, 6)


@pytest.mark.parametrize("seed", range(5))
def test_a_random_mesh_comes_back_from_every_form(write, seed):
    random = np.random.default_rng(seed)
    count = random.integers(5, 12)
    angles = (np.arange(count) + random.uniform(0, 0.8, count)) * 2 * np.pi / count
    x, y = random.uniform(0.2, 2, count) * [np.cos(angles), np.sin(angles)]
    points, polygons = prism([*zip(x, y, strict=True)])
    points = Rotation.from_rotvec(random.normal(size=3)).apply(points).astype("f").astype(float)
    polygons = [np.roll(polygon, random.integers(9)).tolist() for polygon in polygons]
    vertices, faces = load_mesh(write("first.obj", obj(points, polygons)))
    mesh = trimesh.Trimesh(vertices, faces, process=False)
    area = (x @ np.roll(y, -1) - y @ np.roll(x, -1)) / 2
    sides = np.hypot(x - np.roll(x, 1), y - np.roll(y, 1)).sum()
    assert np.array_equal(vertices, np.unique(points, axis=0))
    assert (mesh.is_watertight, len(faces)) == (True, 4 * count - 4)
    assert (mesh.volume, mesh.area) == pytest.approx((area, 2 * area + sides), rel=1e-5)

    files = [("binary.stl", binary_stl(vertices, faces))]
    for name, form in FORMS.items():
        content = form(points, polygons)
        files += [(name, style(content)) for style in (STYLES if isinstance(content, str) else STYLES[:1])]
    for name, content in files:
        again, triangles = load_mesh(write(name, content))
        assert np.array_equal(again, vertices), name
        assert sorted(triangles.tolist()) == sorted(faces.tolist()), name


def test_a_vertex_that_no_face_uses_need_not_be_finite(write):
    assert measured(write("a.obj", f"{SQUARE}v 9 9 nan\nf 1 2 3 4")) == (4, 2, 1)


def test_comments_and_names_may_hold_any_bytes(write):
    assert measured(write("a.obj", f"# C:\\été\\\n{SQUARE}g été\nf 1 2 3 4".encode("latin-1"))) == (4, 2, 1)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.obj", "", "it is empty"),
        ("a.obj", SQUARE + "f 1 2", "it has no faces"),
        ("a.obj", SQUARE + "f 0 1 2", "line 5 should be a face whose vertices count from 1"),
        ("a.obj", SQUARE + "f -5 1 2", "line 5 should be a face whose"),
        ("a.obj", SQUARE + "f 1 2 5", "vertex 5, which is not among its 4"),
        ("a.obj", SQUARE + "f 1 2 x", "line 5 should be a face of whole numbers"),
        ("a.obj", "v 0,5 1 2", "Decimals need a point"),
        ("a.obj", SQUARE + "v 0 0 inf\nf 1 2 5", "a vertex is not finite"),
        ("a.off", "nothing", "no OFF header"),
        ("a.off", "4OFF\n3 1 0", "three dimensions"),
        ("a.off", "OFF\n0.5 0 0", "line 2 should be the numbers of vertices"),
        ("a.off", off(*prism(ELL)).rpartition("\n")[0], "ends after 7 of the 8 faces"),
        ("a.off", off(*prism(ELL))[:-3], "line 22 should be a face"),
        ("a.off", off(*prism(ELL)) + "\n3 0 1 2", "line 23 is past"),
        ("a.ply", "ply\nformat ascii 1.0\n", "end_header"),
        ("a.ply", ply(*prism(ELL)).replace("double y", "real y"), "line 7 should be a valid property"),
        ("a.ply", ply(*prism(ELL)).replace("double y", "double w"), "x, y and z"),
        ("a.ply", PLY.format("ascii", 1, 1) + "0 0 0\n3 0 0", "line 11 should be numbers for vertex_indices"),
        ("a.ply", PLY.format("ascii", 1, 1) + "0 0 0\n3 0 0 0.5", "not all whole"),
        ("a.ply", ply(*prism(ELL), "<")[:-9], "ends after 7 of the 8 faces"),
        ("a.ply", ply(*prism(ELL), "<") + b"more", "more than its header counts"),
        ("a.stl", stl(*prism(ELL)).rpartition("\n")[0], "cut short"),
        ("a.stl", stl(np.eye(3), [[0, 1]]), "line 6 should be another vertex"),
        ("a.stl", binary_stl(np.eye(3), [[0, 1, 2]] * 2)[:-1], "counts 2 triangles, but it holds 1"),
        *(
            (name, FORMS[name](*prism(ELL)).encode("utf-16"), "not UTF-8")
            for name in ("plain.obj", "text.ply", "text.stl")
        ),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_a_broken_file_names_the_cause(write, name, content, cause):
    assert cause in read_meshes(write(name, content), labelled=False).errors[0]


@pytest.mark.parametrize("name", [*FORMS, "binary.stl"])
def test_a_mesh_past_the_limit_is_refused_before_it_is_held(write, monkeypatch, name):
    monkeypatch.setattr(limits, "OBJECT_NODES", 100)
    for module in ("parts", "stl"):
        monkeypatch.setattr(f"hyperform.io.surfaces.{module}.BLOCK", 100)
    points = np.random.default_rng(0).random((30_000, 3)).tolist()
    path = write(name, FORMS.get(name, binary_stl)(points, np.arange(30_000).reshape(-1, 3).tolist()))
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=f"{name}: .* nodes or more, and the most is 100"):
            read_meshes(path, labelled=False)
        assert tracemalloc.get_traced_memory()[1] < 400_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("name", "text"), [("a.off", "OFF 2000000 1"), ("a.ply", PLY.format("ascii", 2_000_000, 1))])
def test_a_header_past_the_limit_is_refused(write, name, text):
    with pytest.raises(InputError, match="2,000,000 nodes by its header"):
        load_mesh(write(name, text))


@pytest.mark.parametrize("name", ["relative.obj", "text.stl"])
def test_vertices_at_one_place_count_once_towards_the_limit(write, monkeypatch, name):
    monkeypatch.setattr(limits, "OBJECT_NODES", 12)
    assert measured(write(name, FORMS[name](*prism(ELL)))) == (12, 20, 14)
