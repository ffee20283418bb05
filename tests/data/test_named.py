import os
import pickle
import shutil

import networkx
import numpy as np
import pytest
import torch
from torch_geometric import datasets
from torch_geometric.utils import to_undirected

from hyperform import InputError
from hyperform.data.named import node_sets, read_named
from hyperform.data.structure import simplified

# Nodes, edges without self loops, features and splits, as the publishers give them.
SIZES = {
    "cornell": (183, 277, 1703, 10),
    "texas": (183, 279, 1703, 10),
    "wisconsin": (251, 450, 1703, 10),
    "actor": (7600, 26659, 932, 10),
    "chameleon": (2277, 31371, 2325, 10),
    "chameleon-filtered": (890, 8854, 2325, 10),
    "squirrel": (5201, 198353, 2089, 10),
    "squirrel-filtered": (2223, 46998, 2089, 10),
    "minesweeper": (10000, 39402, 7, 10),
    "cora": (2708, 5278, 1433, 1),
    "pubmed": (19717, 44324, 500, 1),
    "airport": (3188, 18630, 4, 0),
}


def undirected(dataset):
    return simplified(torch.from_numpy(dataset.edge_index), len(dataset.ids), False, None, None)[0]


@pytest.mark.parametrize("name", SIZES)
def test_sizes(data_root, name):
    dataset = read_named(name, data_root)
    source, target = undirected(dataset)
    assert (len(dataset.ids), (source < target).sum(), dataset.nodes.numbers.shape[1], len(dataset.splits)) == SIZES[
        name
    ]


@pytest.mark.parametrize(
    ("name", "folder", "theirs"),
    [
        ("cora", "planetoid/Cora", lambda root: datasets.Planetoid(root / "planetoid", "Cora")),
        ("texas", "webkb/texas", lambda root: datasets.WebKB(root / "webkb", "Texas")),
        ("actor", "actor", lambda root: datasets.Actor(root / "actor")),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_same_as_pyg_reads_and_the_root_is_untouched(data_root, tmp_path, name, folder, theirs):
    (tmp_path / folder / "raw").mkdir(parents=True)
    for file in (data_root / folder / "raw").iterdir():
        shutil.copyfile(file, tmp_path / folder / "raw" / file.name)
    before = sorted(tmp_path.rglob("*"))
    dataset = read_named(name, tmp_path)
    assert sorted(tmp_path.rglob("*")) == before
    data = theirs(tmp_path)[0]
    assert np.array_equal(dataset.nodes.numbers.toarray(), data.x)
    assert np.array_equal(dataset.targets.cells[:, 0].astype(int), data.y)
    assert undirected(dataset).flip(0).equal(to_undirected(data.edge_index))
    for part, items in dataset.splits[-1]._asdict().items():
        assert np.array_equal(items, np.flatnonzero(data[f"{part}_mask"].view(data.num_nodes, -1)[:, -1]))


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_a_foreign_pickle_is_not_opened(tmp_path):
    published = node_sets.SETS["cora"]
    (tmp_path / published.folder).mkdir(parents=True)
    for file in published.files:
        (tmp_path / published.folder / file).write_bytes(pickle.dumps(Trap(tmp_path / "sprung")))
    with pytest.raises(InputError, match="SHA-256"):
        read_named("cora", tmp_path)
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize("protocol", [2, 3])
def test_airport_is_downloaded_converted_and_cached(tmp_path, monkeypatch, protocol):
    served = tmp_path / "publisher" / "airport" / "airport.p"
    served.parent.mkdir(parents=True)
    monkeypatch.setattr(node_sets, "_AIRPORT", served.as_uri())
    served.write_bytes(pickle.dumps(Trap(tmp_path / "sprung")))
    with pytest.raises(InputError, match="no part of a graph"):
        read_named("airport", None)
    assert not (tmp_path / "sprung").exists()

    # NetworkX 2.2, which HGCN used, kept these too.
    graph = networkx.Graph([(np.int64(30), 10), (10, 20)])
    graph.node_dict_factory = graph.edge_attr_dict_factory = dict
    for node, size in ((30, 0.9), (10, 1.2), (20, 1.4)):
        graph.nodes[node]["feat"] = np.array([node, 0, 0, 0, size])
    served.write_bytes(pickle.dumps(graph, protocol=protocol))
    read_named("airport", None)
    served.unlink()
    dataset = read_named("Airport", None)
    assert dataset.edge_index.tolist() == [[0, 1], [1, 2]]
    assert dataset.nodes.numbers[:, 0].tolist() == [30, 10, 20]
    assert dataset.targets.cells[:, 0].tolist() == ["0", "2", "3"]


def test_an_unknown_name_gets_a_suggestion():
    with pytest.raises(InputError, match="Did you mean 'texas'"):
        read_named("texs", None)


def test_disease_tree_is_a_tree_along_which_infection_runs():
    dataset = read_named("disease-tree", None)
    infected = dataset.targets.cells[:, 0] == "infected"
    assert networkx.is_tree(networkx.Graph(dataset.edge_index.T.tolist()))
    assert 0.35 < infected.mean() < 0.65
    assert np.equal(*infected[dataset.edge_index]).mean() > 0.9
