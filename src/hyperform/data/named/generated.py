"""Synthetic data sets, which need no download and are the same each time."""

from dataclasses import replace

import numpy as np

from hyperform.data.dataset import Dataset, Graph, Layout, numbered, target_table
from hyperform.data.features import Columns, Features
from hyperform.data.kinds.meshes import from_meshes
from hyperform.data.kinds.paths.reader import from_paths

# Unlike `default_rng`, this generator is guaranteed to give the same numbers in every version of NumPy.
_Random = np.random.RandomState


def disease_tree(count: int = 1500) -> Dataset:
    """Node classification: an infection that spreads down a random tree, and sometimes starts anew.

    Susceptible nodes are infected more often. A node's features are its susceptibility and three noisy symptoms, so
    the symptoms of its neighbours help to classify it.
    """
    random = _Random(0)
    parents = [random.randint(child // 4, child // 3 + 1) for child in range(1, count)]
    susceptibility = random.uniform(size=count)
    infected = np.zeros(count, bool)
    for child, parent in enumerate(parents, start=1):
        chance = 0.85 + 0.15 * susceptibility[child] if infected[parent] else 0.1 * susceptibility[child]
        infected[child] = child % 2 if child < 16 else random.uniform() < chance
    symptoms = 0.9 * infected[:, None] + random.normal(size=(count, 3))
    nodes = Features(Columns(["susceptibility", "fever", "cough", "fatigue"]), np.c_[susceptibility, symptoms])
    targets = target_table("disease-tree", np.where(infected, "infected", "healthy"), ["state"])
    edge_index = np.stack([parents, np.arange(1, count)])
    return Graph("disease-tree", Layout(nodes.columns), numbered(count), nodes, edge_index, targets=targets)


def paths(count: int = 600) -> Dataset:
    """Noisy paths of 10 to 30 points in the plane: clockwise and anticlockwise arcs about the origin, and rays."""
    random = _Random(0)
    points = []
    classes = np.resize(["anticlockwise", "clockwise", "outward"], count)
    for name in classes:
        progress = np.linspace(0, 1, random.randint(10, 31))
        turn = {"anticlockwise": 1, "clockwise": -1, "outward": 0}[name] * random.uniform(1, 2.5)
        radius = random.uniform(0.5, 1.2) if turn else 0.2 + progress * random.uniform(0.7, 1.2)
        path = radius * np.exp(1j * (random.uniform(0, 2 * np.pi) + turn * progress))
        drift = random.normal(0, 0.015, (len(progress), 2)).cumsum(0)
        points.append(np.c_[path.real, path.imag] + drift)
    return from_paths("paths", points, ["x", "y"], classes)


def surfaces(count: int = 300, side: int = 7) -> Dataset:
    """Noisy meshes on a grid of `side` by `side` vertices: bowls, saddles and waves, rotated about the vertical."""
    random = _Random(0)
    meshes = []
    # Each cell of the grid is split into two triangles, which start at its first corner.
    corner = np.arange(side * side).reshape(side, side)[:-1, :-1].ravel()
    faces = np.vstack([corner[:, None] + [0, side, side + 1], corner[:, None] + [0, side + 1, 1]])
    u, v = np.mgrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j].reshape(2, -1)
    heights = {"bowl": u**2 + v**2, "saddle": u**2 - v**2, "wave": np.sin(3 * u)}
    classes = np.resize(list(heights), count)
    for name in classes:
        rotated_grid = (u + 1j * v) * np.exp(1j * random.uniform(0, 2 * np.pi))
        vertices = np.c_[rotated_grid.real, rotated_grid.imag, random.uniform(0.2, 0.6) * heights[name]]
        meshes.append((vertices + random.normal(0, 0.02, vertices.shape), faces))
    dataset = from_meshes("surfaces", numbered(count), meshes, coordinates="own")
    # All these meshes have the same triangles, so subdividing them would only cost time.
    dataset.layout = replace(dataset.layout, subdivide_meshes=False)
    dataset.targets = target_table("surfaces", classes, ["class"])
    return dataset
