"""Triangle meshes, from a folder with a folder for each class."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hyperform.data.dataset import Dataset, Layout, Meshes, Split, joined, target_table
from hyperform.data.features import Columns, Features
from hyperform.data.inputs import Inputs
from hyperform.data.kinds.base import InputKind, Purpose
from hyperform.data.kinds.heat import TIMES, heat_kernel_signatures
from hyperform.data.kinds.roles import PARTS
from hyperform.errors import InputError, listing, require
from hyperform.io.surfaces import READERS, BadMesh, read_surface
from hyperform.options import Source

Mesh = tuple[np.ndarray, np.ndarray]  # [V, 3] vertices and [F, 3] faces


class MeshInput(InputKind):
    name = "meshes"
    flags = ()
    named_flags = ("coordinates",)
    most_drawn = 5000

    def read(self, inputs: Inputs, purpose: Purpose) -> Dataset:
        return read_meshes(inputs.meshes, labelled=purpose.layout is None or bool(purpose.targets))

    def finish(self, dataset: Dataset, inputs: Inputs, layout: Layout | None) -> Dataset:
        return embedded(dataset, (layout or inputs).coordinates or dataset.layout.coordinates or "intrinsic")

    def describe(self, dataset: Dataset, neighbours: int) -> str:
        assert dataset.faces is not None
        return f"{len(dataset.ids):,} meshes with {len(dataset.nodes):,} nodes, {dataset.faces.shape[1]:,} faces"

    def can_rotate(self, layout: Layout) -> bool:
        return layout.coordinates == "own"

    def item_features(self, dataset: Dataset, items: np.ndarray) -> None:
        return None

    def drawing(self, dataset: Dataset, nodes: np.ndarray, edges: np.ndarray, faces: np.ndarray) -> dict[str, Any]:
        assert dataset.positions is not None
        return {"positions": dataset.positions[nodes], "faces": faces.tolist()}


def read_meshes(source: Source, labelled: bool) -> Dataset:
    """Read all meshes under a folder, or one file. Ids are relative paths. A file that cannot be read keeps its row."""
    if not isinstance(source, str | Path) or not (root := Path(source).expanduser()).exists():
        raise InputError(f"{source}: there is no such folder of meshes.")
    root, found = (root, root.rglob("*")) if root.is_dir() else (root.parent, [root])
    files = sorted(path.relative_to(root) for path in found if not path.is_dir())
    files = [path for path in files if not any(part.startswith(".") for part in path.parts)]
    others = [path for path in files if path.suffix.lower() not in READERS]
    files = [path for path in files if path.suffix.lower() in READERS]
    if not files:
        raise InputError(f"{source} has no mesh: no file ends in {listing(READERS)}.")
    classes, splits = _labels(root, files) if labelled else (None, [])

    meshes, errors = [], {}
    for item, path in enumerate(files):
        try:
            meshes.append(load_mesh(root / path))
        except BadMesh as error:
            meshes.append((np.empty((0, 3)), np.empty((0, 3), int)))
            errors[item] = f"{path.as_posix()}: {error}"
    dataset = from_meshes(str(source), np.array([path.as_posix() for path in files], dtype=object), meshes)
    dataset.targets = None if classes is None else target_table(dataset.name, classes, ["class"])
    notes = [f"{source}: passed over what is no mesh: {listing(others, 3)}."] if others else []
    return replace(dataset, splits=splits, defaults={"objective": "classification"}, notes=notes, errors=errors)


def _labels(root: Path, files: list[Path]) -> tuple[np.ndarray, list[Split]]:
    """Classes and parts from folders, as class/train/file or as train/class/file."""
    classes, parts = [], []
    for path in files:
        folders = path.parts[:-1]
        classes.append(next((name for name in folders if name.lower() not in PARTS), ""))
        parts.append(next((PARTS[name.lower()] for name in folders if name.lower() in PARTS), -1))
        if not classes[-1]:
            raise InputError(f"{root / path} is in no class's folder. Put each mesh in a folder named for its class.")
    if max(parts) < 0:
        return np.array(classes), []
    if -1 in parts:
        raise InputError(f"{root / files[parts.index(-1)]} is in no train, val or test folder, though others are.")
    return np.array(classes), [Split(*(np.flatnonzero(np.array(parts) == part) for part in range(3)))]


def load_mesh(path: Path) -> Mesh:
    """Triangles that share their vertices, oriented alike, and outwards where the surface is closed."""
    trimesh = require("trimesh", "meshes")
    listed, triangles = read_surface(path)
    vertices, place = np.unique(listed[triangles.ravel()], axis=0, return_inverse=True)
    mesh = trimesh.Trimesh(vertices, place.reshape(-1, 3), process=False)
    with np.errstate(all="ignore"):
        mesh.fix_normals(multibody=True)
    return vertices, np.array(mesh.faces)


def from_meshes(name: str, ids: np.ndarray, meshes: Sequence[Mesh], coordinates: str | None = None) -> Dataset:
    """A data set of meshes with their vertices' positions. `embedded` gives them the coordinates that a model sees."""
    owner, faces = joined([len(vertices) for vertices, _ in meshes], [faces.T for _, faces in meshes], 3)
    nodes = Features(Columns(["x", "y", "z"]), np.vstack([vertices for vertices, _ in meshes]))
    edge_index = np.stack([faces.ravel(), np.roll(faces, 1, 0).ravel()])
    layout = Layout(nodes.columns, kind="meshes", coordinates=coordinates)
    return Meshes(name, layout, ids, nodes, edge_index, owner=owner, faces=faces)


def embedded(dataset: Dataset, coordinates: str) -> Dataset:
    """Each mesh in "intrinsic" coordinates, or in its "own" about the centre of its area."""
    assert dataset.owner is not None
    assert dataset.faces is not None
    intrinsic, items = coordinates == "intrinsic", np.arange(1, len(dataset.ids))
    starts = dataset.owner.searchsorted(items)
    faces = np.split(dataset.faces.T, dataset.owner[dataset.faces[0]].searchsorted(items))
    meshes = zip(np.split(dataset.nodes.numbers, starts), faces, [0, *starts], strict=True)
    place = heat_kernel_signatures if intrinsic else _centred
    columns = Columns([f"heat_{time:.3f}" for time in TIMES]) if intrinsic else dataset.nodes.columns
    nodes = Features(columns, np.vstack([place(vertices, faces - start) for vertices, faces, start in meshes]))
    layout = replace(dataset.layout, nodes=columns, coordinates=coordinates)
    return replace(dataset, nodes=nodes, layout=layout, positions=dataset.nodes.numbers)


def _centred(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    a, b, c = vertices[faces.T]
    areas = np.linalg.norm(np.cross(b - a, c - a), axis=1)
    return vertices - np.average(a + b + c, 0, areas if areas.any() else None) / 3 if len(faces) else vertices
