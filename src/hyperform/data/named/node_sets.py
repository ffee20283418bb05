"""Public graphs for node classification and link prediction."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from hyperform.data.dataset import Dataset, Graph, Layout, Split, numbered, target_table
from hyperform.data.features import Features
from hyperform.data.inputs import Inputs
from hyperform.data.kinds.base import Purpose
from hyperform.data.kinds.graphs.tables import read_graph_tables
from hyperform.data.named import pickles
from hyperform.data.named.store import Published, download, plain_files

# Each address names a commit, because the files on a branch can change and then fail their checksums.
_GEOM_GCN = "https://raw.githubusercontent.com/graphdml-uiuc-jlu/geom-gcn/1124af17444d7fd09686504ec46caa3f39f4f632"
_HETEROPHILOUS = (
    "https://github.com/yandex-research/heterophilous-graphs/raw/a431395582e929d88271309716bea4fe24ce6318/data"
)
_PLANETOID = "https://github.com/kimiyoung/planetoid/raw/af6abf468a772cc055bec88c52e4d6f51b7c37e3/data"
_HGCN = "https://github.com/HazyResearch/hgcn/raw/3979184083dab35101bd635559cd496ec32cf334/data"
_AIRPORT = "https://github.com/HazyResearch/hgcn/raw/b9dab7a7b9618cf6e5cf537d610120baf9f3ad47/data/airport/airport.p"


def _graph(
    name: str, x: np.ndarray | sparse.sparray, y: np.ndarray, edge_index: np.ndarray, splits: list[Split]
) -> Dataset:
    """Build a graph for node classification from its features `x` and its classes `y`."""
    nodes = Features.from_matrix(sparse.csr_array(x))
    dataset = Graph(name, Layout(nodes.columns), numbered(len(y)), nodes, edge_index.astype(np.int64), splits=splits)
    return replace(dataset, targets=target_table(name, y), defaults={"objective": "classification"})


def _split_from_masks(train: np.ndarray, val: np.ndarray, test: np.ndarray) -> Split:
    return Split(np.flatnonzero(train), np.flatnonzero(val), np.flatnonzero(test))


def _geom_gcn(folder: str, key: str) -> Published[Dataset]:
    """Describe a graph of Geom-GCN (Pei et al., 2020) with its ten splits. `key` is the publisher's name for it."""
    split_files = [f"{key}_split_0.6_0.2_{number}.npz" for number in range(10)]

    def read(name: str, raw: Path) -> Dataset:
        table = pd.read_csv(raw / "out1_node_feature_label.txt", sep="\t", index_col=0).sort_index()
        rows = [np.array(cell.split(","), dtype=int) for cell in table.iloc[:, 0]]
        # Actor ("film") lists the indices of a node's words. The others list a 0 or a 1 for each word.
        if key == "film":
            x = np.zeros((len(rows), max(map(max, rows)) + 1), bool)
            for node, words in enumerate(rows):
                x[node, words] = True
        else:
            x = np.stack(rows)
        splits = []
        for file in split_files:
            masks = np.load(raw / file)
            splits.append(_split_from_masks(masks["train_mask"], masks["val_mask"], masks["test_mask"]))
        edges = np.loadtxt(raw / "out1_graph_edges.txt", dtype=int, skiprows=1)
        return _graph(name, x.astype(np.float32), table["label"].to_numpy(), edges.T, splits)

    table_urls = [f"{_GEOM_GCN}/new_data/{key}/out1_{part}.txt" for part in ("node_feature_label", "graph_edges")]
    split_urls = [f"{_GEOM_GCN}/splits/{file}" for file in split_files]
    return plain_files(f"{folder}/raw", table_urls + split_urls, read)


def _heterophilous(key: str) -> Published[Dataset]:
    """Describe a graph of Platonov et al. (2023) with its ten splits."""

    def read(name: str, raw: Path) -> Dataset:
        stored = np.load(raw / f"{key}.npz")
        splits = list(map(_split_from_masks, stored["train_masks"], stored["val_masks"], stored["test_masks"]))
        return _graph(name, stored["node_features"], stored["node_labels"], stored["edges"].T, splits)

    return plain_files(f"heterophilous/{key}/raw", [f"{_HETEROPHILOUS}/{key}.npz"], read)


def _planetoid(folder: str) -> Published[Dataset]:
    """Describe a citation graph of Planetoid (Yang et al., 2016) with its public split."""
    prefix = f"ind.{folder.lower()}"
    parts = ("allx", "tx", "ally", "ty", "graph")

    def read(name: str, raw: Path) -> Dataset:
        x, test_x, y, test_y, neighbours = (pickles.load_known(raw / f"{prefix}.{part}") for part in parts)
        test = np.loadtxt(raw / f"{prefix}.test.index", dtype=int)
        # The test nodes' rows come last, in the order of their index file. CiteSeer has nodes without a row.
        without_row = np.setdiff1d(np.arange(len(y), test.max()), test)
        order = np.argsort(np.concatenate([np.arange(len(y)), test, without_row]))
        edges = np.array([(node, other) for node, others in neighbours.items() for other in others])
        # The public split: the first nodes, 20 for each class, are for training, and the next 500 for validation.
        train_count = 20 * y.shape[1]
        split = Split(np.arange(train_count), np.arange(train_count, train_count + 500), np.sort(test))
        empty_rows = sparse.csr_array((len(without_row), x.shape[1]), dtype=x.dtype)
        features = sparse.vstack([x, test_x, empty_rows], format="csr")
        classes = np.vstack([y, test_y]).argmax(1).astype(object)
        labels = np.append(classes, [np.nan] * len(without_row))
        return _graph(name, features[order], labels[order], edges.T, [split])

    urls = [f"{_PLANETOID}/{prefix}.{part}" for part in (*parts, "test.index")]
    return plain_files(f"planetoid/{folder}/raw", urls, read)


def _fetch_airport(into: Path) -> None:
    """Download HGCN's pickle, and convert it to two tables. As in Chami et al., the class is the binned 5th feature."""
    download(_AIRPORT, into / "airport.p")
    attributes, neighbours = pickles.load_graph(into / "airport.p")
    (into / "airport.p").unlink()
    index_of = {node: index for index, node in enumerate(attributes)}
    values = np.array([attributes[node]["feat"] for node in index_of])
    nodes = pd.DataFrame(values[:, :4]).add_prefix("feat_")
    nodes["label"] = np.digitize(values[:, 4], [1, 8 / 7, 9 / 7])
    nodes.to_csv(into / "nodes.csv", index_label="node")
    both_directions = [(index_of[node], index_of[other]) for node in index_of for other in neighbours[node]]
    edges = [(source, target) for source, target in both_directions if source <= target]
    pd.DataFrame(edges, columns=["source", "target"]).to_csv(into / "edges.csv", index=False)


def _read_airport(name: str, folder: Path) -> Dataset:
    features = [f"feat_{number}" for number in range(4)]
    inputs = Inputs.parse(
        {"edges": folder / "edges.csv", "nodes": folder / "nodes.csv", "target": ["label"], "features": features}
    )
    return replace(read_graph_tables(inputs, Purpose()), name=name)


def _read_disease(name: str, folder: Path) -> Dataset:
    """Read HGCN's Disease graph, whose default task is link prediction."""
    edges = np.loadtxt(folder / "disease_lp.edges.csv", delimiter=",", dtype=int)
    x = sparse.load_npz(folder / "disease_lp.feats.npz")
    y = np.load(folder / "disease_lp.labels.npy")
    dataset = _graph(name, x, y.astype(int), edges.T, [])
    dataset.defaults["task"] = "link"
    return dataset


SETS = {
    **{name: _geom_gcn(f"webkb/{name}", name) for name in ("cornell", "texas", "wisconsin")},
    "actor": _geom_gcn("actor", "film"),
    **{
        name: _heterophilous(name.replace("-", "_"))
        for name in ("chameleon", "squirrel", "chameleon-filtered", "squirrel-filtered", "minesweeper")
    },
    "citeseer": _planetoid("CiteSeer"),
    "cora": _planetoid("Cora"),
    "pubmed": _planetoid("PubMed"),
    "airport": Published("hgcn/airport", ("nodes.csv", "edges.csv"), _fetch_airport, _read_airport),
    "disease": plain_files(
        "hgcn/disease_lp",
        [f"{_HGCN}/disease_lp/disease_lp.{part}" for part in ("edges.csv", "feats.npz", "labels.npy")],
        _read_disease,
    ),
}
