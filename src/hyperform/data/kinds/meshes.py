"""Triangle meshes, from a folder that has a subfolder for each class."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from hyperform.data.dataset import Layout, Meshes, Split, concatenate_objects, target_table
from hyperform.data.features import Columns, Features
from hyperform.data.inputs import Inputs
from hyperform.data.kinds.base import InputKind, Purpose, embedded_unless_labelled
from hyperform.data.kinds.folders import classes_of, list_files, parts_of
from hyperform.data.kinds.heat import TIMES, heat_kernel_signatures
from hyperform.errors import InputError, listing, require
from hyperform.io.surfaces import READERS, BadMesh, read_surface
from hyperform.options import JsonObject, Source

Mesh = tuple[np.ndarray, np.ndarray]  # [V, 3] vertices and [F, 3] faces

# The features of a coarser mesh depend on its triangles, and not only on its surface.
_MIN_FACES = 1000


class MeshInput(InputKind[Meshes]):
    name = "meshes"
    tasks = ("graph", "embed-objects")
    has_novelty = True
    flags = ()
    named_flags = ("coordinates",)
    most_drawn = 5000

    def read(self, inputs: Inputs, purpose: Purpose) -> Meshes:
        if purpose.layout is not None:
            return read_meshes(inputs.meshes, labelled=bool(purpose.targets))
        return read_meshes(inputs.meshes, labelled=True if purpose.requires_labels else None)

    def finish(self, dataset: Meshes, inputs: Inputs, layout: Layout | None) -> Meshes:
        if (layout or dataset.layout).subdivide_meshes:
            dataset = _with_fine_meshes(dataset)
        requested = layout.coordinates if layout else inputs.coordinates
        dataset = _with_coordinates(dataset, requested or dataset.layout.coordinates or "intrinsic")
        return embedded_unless_labelled(dataset)

    def describe(self, dataset: Meshes, neighbours: int) -> str:
        return f"{len(dataset.ids):,} meshes with {len(dataset.nodes):,} nodes, {dataset.faces.shape[1]:,} faces"

    def can_rotate(self, layout: Layout) -> bool:
        return layout.coordinates == "own"

    def item_features(self, dataset: Meshes, items: np.ndarray) -> None:
        return None

    def drawing(self, dataset: Meshes, nodes: np.ndarray, edges: np.ndarray, faces: np.ndarray) -> JsonObject:
        assert dataset.positions is not None
        return {"positions": dataset.positions[nodes], "faces": faces.tolist()}


def read_meshes(source: Source, labelled: bool | None) -> Meshes:
    """Read all the meshes under a folder, or one file.

    The ids are the files' relative paths. A file that cannot be read keeps its row, and gets an error. If `labelled`,
    the names of the subfolders give the classes and any split. None takes them so if any file is in a subfolder.
    """
    root, all_files = list_files(source, "meshes")
    files = [path for path in all_files if path.suffix.lower() in READERS]
    skipped = [path for path in all_files if path.suffix.lower() not in READERS]
    if not files:
        raise InputError(f"{source} has no mesh: no file ends in {listing(READERS)}.")
    if labelled is None:
        labelled = any(len(path.parts) > 1 for path in files)
    classes = classes_of(root, files) if labelled else None
    parts = parts_of(root, files) if labelled else []
    splits = [Split(*(np.flatnonzero(np.equal(parts, part)) for part in range(3)))] if parts else []

    meshes = []
    errors = {}
    for item, path in enumerate(files):
        try:
            meshes.append(load_mesh(root / path))
        except BadMesh as error:
            meshes.append((np.empty((0, 3)), np.empty((0, 3), int)))
            errors[item] = f"{path.as_posix()}: {error}"
    dataset = from_meshes(str(source), np.array([path.as_posix() for path in files], dtype=object), meshes)
    dataset.targets = None if classes is None else target_table(dataset.name, classes, ["class"])
    notes = [f"{source}: skipped the files that are not meshes: {listing(skipped, 3)}."] if skipped else []
    return replace(dataset, splits=splits, defaults={"objective": "classification"}, notes=notes, errors=errors)


def load_mesh(path: Path) -> Mesh:
    """Read a mesh, merge its duplicate vertices, and orient its faces consistently: outwards, if it is closed."""
    trimesh = require("trimesh", "meshes")
    file_vertices, triangles = read_surface(path)
    vertices, corner_indices = np.unique(file_vertices[triangles.ravel()], axis=0, return_inverse=True)
    mesh = trimesh.Trimesh(vertices, corner_indices.reshape(-1, 3), process=False)
    with np.errstate(all="ignore"):
        mesh.fix_normals(multibody=True)
    return vertices, np.array(mesh.faces)


def from_meshes(name: str, ids: np.ndarray, meshes: Sequence[Mesh], coordinates: str | None = None) -> Meshes:
    """Make a data set whose node features are the vertices' positions, until `MeshInput.finish` replaces them."""
    vertex_counts = [len(vertices) for vertices, _ in meshes]
    owner, faces = concatenate_objects(vertex_counts, [faces.T for _, faces in meshes], 3)
    nodes = Features(Columns(["x", "y", "z"]), np.vstack([vertices for vertices, _ in meshes]))
    edge_index = np.stack([faces.ravel(), np.roll(faces, 1, 0).ravel()])
    layout = Layout(nodes.columns, kind="meshes", coordinates=coordinates)
    return Meshes(name, layout, ids, nodes, edge_index, owner=owner, faces=faces)


def _each_mesh(dataset: Meshes) -> list[Mesh]:
    """The inverse of `from_meshes`."""
    later_items = np.arange(1, len(dataset.ids))
    vertex_starts = dataset.owner.searchsorted(later_items)
    vertices = np.split(dataset.nodes.numbers, vertex_starts)
    faces = np.split(dataset.faces.T, dataset.owner[dataset.faces[0]].searchsorted(later_items))
    return [
        (points, corners - start) for points, corners, start in zip(vertices, faces, [0, *vertex_starts], strict=True)
    ]


def _with_fine_meshes(dataset: Meshes) -> Meshes:
    fine = from_meshes(dataset.name, dataset.ids, [_subdivided(*mesh) for mesh in _each_mesh(dataset)])
    return replace(dataset, nodes=fine.nodes, edge_index=fine.edge_index, owner=fine.owner, faces=fine.faces)


def _subdivided(vertices: np.ndarray, faces: np.ndarray) -> Mesh:
    """Divide each triangle into four at the midpoints of its edges, until there are at least `_MIN_FACES`."""
    while 0 < len(faces) < _MIN_FACES:
        sides = np.sort(np.stack([faces, np.roll(faces, -1, 1)], 2).reshape(-1, 2), 1)
        edges, edge_of_side = np.unique(sides, axis=0, return_inverse=True)
        # For each corner, the midpoint of the side that leaves it.
        midpoints = len(vertices) + edge_of_side.reshape(-1, 3)
        at_corners = np.stack([faces, midpoints, np.roll(midpoints, 1, 1)], 2).reshape(-1, 3)
        vertices, faces = np.vstack([vertices, vertices[edges].mean(1)]), np.vstack([at_corners, midpoints])
    return vertices, faces


def _with_coordinates(dataset: Meshes, coordinates: str) -> Meshes:
    """Replace the vertices' positions by the features that a model sees, and keep the positions in `positions`.

    "intrinsic" coordinates are heat-kernel signatures. A mesh's "own" are its positions relative to its centroid.
    """
    if coordinates == "intrinsic":
        featurise = heat_kernel_signatures
        columns = Columns([f"heat_{time:.3f}" for time in TIMES])
    else:
        featurise = _centred
        columns = dataset.nodes.columns
    numbers = np.vstack([featurise(*mesh) for mesh in _each_mesh(dataset)])
    layout = replace(dataset.layout, nodes=columns, coordinates=coordinates)
    return replace(dataset, nodes=Features(columns, numbers), layout=layout, positions=dataset.nodes.numbers)


def _centred(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Move a mesh so that the area-weighted centroid of its faces is the origin."""
    if not len(faces):
        return vertices
    a, b, c = vertices[faces.T]
    areas = np.linalg.norm(np.cross(b - a, c - a), axis=1)
    return vertices - np.average(a + b + c, 0, areas if areas.any() else None) / 3
