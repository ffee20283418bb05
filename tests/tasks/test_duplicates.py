"""Generated splits keep the duplicates of an item in one part, so that no model scores by memorising them."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch
import trimesh
from torch_geometric.data import Data

import hyperform
from tests.helpers import plan_of

COUNT = 100
COPIES = 3


def noise(width):
    """Random numbers with random labels. Items i and i + COUNT are duplicates."""
    random = np.random.default_rng(0)
    return np.tile(random.normal(size=(COUNT, width)), (COPIES, 1)), np.tile(random.integers(2, size=COUNT), COPIES)


def as_rows(numbers, labels):
    table = pd.DataFrame(numbers).add_prefix("feature_").assign(id=np.arange(len(labels)), label=labels)
    return {"nodes": table, "target": "label"}


def as_paths(numbers, labels, **columns):
    item, time = np.indices(numbers.shape).reshape(2, -1)
    columns = {name: values[item] for name, values in {"label": labels, **columns}.items()}
    return {"paths": pd.DataFrame({"id": item, "t": time, "x": numbers.ravel(), **columns}), "target": "label"}


def as_graphs(numbers, labels):
    edges = torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])
    features = torch.tensor(numbers, dtype=torch.float32).view(len(labels), 3, -1)
    return {"data": [Data(x, edges, y=y) for x, y in zip(features, torch.tensor(labels), strict=True)]}


def splits_of(**options):
    return plan_of(**options).problem.splits


@pytest.mark.parametrize("split", ["random", "kfold"])
@pytest.mark.parametrize("as_input", [as_rows, as_paths, as_graphs])
def test_duplicates_are_in_one_part_and_the_parts_keep_their_sizes(as_input, split):
    for parts in splits_of(**as_input(*noise(6)), split=split, splits=5):
        assert [len(items) for items in parts] == pytest.approx([180, 60, 60], abs=12)
        assert sum(len(set(items % COUNT)) for items in parts) == COUNT


@pytest.mark.parametrize(("as_input", "model"), [(as_rows, "forest"), (as_paths, "rkf")])
def test_random_labels_score_by_chance_however_often_the_items_recur(as_input, model):
    run = hyperform.fit(**as_input(*noise(12)), model=model, splits=5)
    # Copies on both sides of the split would give about 0.9.
    assert np.mean(run.metrics["test"]) == pytest.approx(0.5, abs=0.15)


def test_a_mesh_that_was_saved_twice_is_in_one_part(tmp_path):
    random = np.random.default_rng(0)
    for number in range(12):
        folder = tmp_path / "ab"[number % 2]
        folder.mkdir(exist_ok=True)
        mesh = trimesh.creation.icosphere(1)
        mesh.vertices += random.normal(0, 0.1, mesh.vertices.shape)
        mesh.export(folder / f"{number}.ply")
        shutil.copy(folder / f"{number}.ply", folder / f"{number} copy.ply")
    problem = plan_of(meshes=tmp_path, splits=3).problem
    originals = np.char.replace(problem.dataset.ids.astype(str), " copy", "")
    for parts in problem.splits:
        assert sum(len(set(originals[items])) for items in parts) == 12


def test_rows_that_are_equal_by_chance_are_split_like_any_others():
    numbers, labels = noise(5)
    train, _, test = splits_of(**as_rows(numbers.clip(0, 0.01).round(2), labels))[0]
    assert (len(train), len(test)) == (180, 60)
    assert set(train % COUNT) & set(test % COUNT)


@pytest.mark.parametrize(("node_count", "are_duplicates"), [(120, True), (300, False)])
def test_features_that_most_nodes_of_a_graph_repeat_are_their_type(node_count, are_duplicates):
    numbers, labels = noise(6)
    chain = pd.DataFrame({"source": range(node_count - 1), "target": range(1, node_count)})
    train, _, test = splits_of(**as_rows(numbers[:node_count], labels[:node_count]), edges=chain)[0]
    assert set(train % COUNT).isdisjoint(test % COUNT) == are_duplicates


def test_a_path_that_many_items_share_is_in_every_part():
    numbers, labels = noise(6)
    is_at_rest = np.arange(len(labels)) % COUNT < 30
    numbers[is_at_rest] = 0
    for items in splits_of(**as_paths(numbers, labels))[0]:
        assert is_at_rest[items].mean() == pytest.approx(0.3, abs=0.15)


def test_duplicates_do_not_merge_the_users_groups():
    numbers, labels = noise(6)
    person = np.arange(len(labels)) // 30
    parts = splits_of(**as_paths(numbers, labels, person=person), group_column="person")[0]
    assert [len(set(person[items])) for items in parts] == [6, 2, 2]
