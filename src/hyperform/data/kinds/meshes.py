"""Triangle meshes, from a folder that has a subfolder for each class."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from hyperform.data.dataset import Layout, Meshes, Split, concatenate_objects, target_table
from hyperform.data.features import Columns, Features
from hyperform.data.inputs import Inputs
from hyperform.data.kinds.base import InputKind, Purpose
from hyperform.data.kinds.folders import classes_of, list_files, parts_of
from hyperform.data.kinds.heat import TIMES, heat_kernel_signatures
from hyperform.errors import InputError, listing, require
from hyperform.io.surfaces import READERS, BadMesh, read_surface
from hyperform.options import JsonObject, Source

Mesh = tuple[np.ndarray, np.ndarray]  # [V, 3] vertices and [F, 3] faces


class MeshInput(InputKind[Meshes]):
    name = "meshes"
    flags = ()
    named_flags = ("coordinates",)
    most_drawn = 5000

    def read(self, inputs: Inputs, purpose: Purpose) -> Meshes:
        return read_meshes(inputs.meshes, labelled=purpose.layout is None or bool(purpose.targets))

    def finish(self, dataset: Meshes, inputs: Inputs, layout: Layout | None) -> Meshes:
        requested = layout.coordinates if layout else inputs.coordinates
        return _with_coordinates(dataset, requested or dataset.layout.coordinates or "intrinsic")

    def describe(self, dataset: Meshes, neighbours: int) -> str:
        return f"{len(dataset.ids):,} meshes with {len(dataset.nodes):,} nodes, {dataset.faces.shape[1]:,} faces"

    def can_rotate(self, layout: Layout) -> bool:
        return layout.coordinates == "own"

    def item_features(self, dataset: Meshes, items: np.ndarray) -> None:
        return None

    def drawing(self, dataset: Meshes, nodes: np.ndarray, edges: np.ndarray, faces: np.ndarray) -> JsonObject:
        assert dataset.positions is not None
        return {"positions": dataset.positions[nodes], "faces": faces.tolist()}


def read_meshes(source: Source, labelled: bool) -> Meshes:
    """Read all the meshes under a folder, or one file.

    The ids are the files' relative paths. A file that cannot be read keeps its row, and gets an error. If `labelled`,
    the names of the subfolders give the classes and any split.
    """
    root, all_files = list_files(source, "meshes")
    files = [path for path in all_files if path.suffix.lower() in READERS]
    skipped = [path for path in all_files if path.suffix.lower() not in READERS]
    if not files:
        raise InputError(f"{source} has no mesh: no file ends in {listing(READERS)}.")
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
    later_items = np.arange(1, len(dataset.ids))
    vertex_starts = dataset.owner.searchsorted(later_items)
    face_starts = dataset.owner[dataset.faces[0]].searchsorted(later_items)
    meshes = zip(
        np.split(dataset.nodes.numbers, vertex_starts),
        np.split(dataset.faces.T, face_starts),
        [0, *vertex_starts],
        strict=True,
    )
    numbers = np.vstack([featurise(vertices, faces - start) for vertices, faces, start in meshes])
    layout = replace(dataset.layout, nodes=columns, coordinates=coordinates)
    return replace(dataset, nodes=Features(columns, numbers), layout=layout, positions=dataset.nodes.numbers)


def _centred(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Move a mesh so that the area-weighted centroid of its faces is the origin."""
    if not len(faces):
        return vertices
    a, b, c = vertices[faces.T]
    areas = np.linalg.norm(np.cross(b - a, c - a), axis=1)
    return vertices - np.average(a + b + c, 0, areas if areas.any() else None) / 3
