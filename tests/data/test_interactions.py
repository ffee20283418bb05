"""A table of users and items is the same in every form that people keep it in."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from scipy import io, sparse

import hyperform
from tests.helpers import read_as, seeds, written


def random_interactions(seed):
    """Seventy ratings by users 1 to 14 of items 1 to 20, on different days."""
    random = np.random.default_rng(seed)
    pairs = np.c_[np.divmod(random.choice(14 * 20, 70, replace=False), 20)] + 1
    table = pd.DataFrame(pairs, columns=["user", "item"])
    return table.assign(rating=random.integers(1, 6, 70), timestamp=978_300_000 + 86_400 * random.permutation(70))


def text(table, **options):
    return table.to_csv(**{"index": False} | options)


def matrix(table, first=0):
    return sparse.coo_array((table.rating, (table.user - first, table.item - first)))


def market(root, table):
    io.mmwrite(root / "plays.mtx", matrix(table, first=1))
    return root / "plays.mtx"


FORMS = {
    "movielens": lambda root, table: written(root, text(table, header=False).replace(",", "::"), "ratings.dat"),
    "u.data": lambda root, table: written(root, text(table, header=False, sep="\t"), "u.data"),
    "time first": lambda root, table: written(root, text(table.iloc[:, [3, 0, 1, 2]], header=False, sep=" ")),
    "row ids": lambda root, table: written(root, text(table.rename(columns={"item": "song"}), index=True)),
    "sparse": lambda _, table: matrix(table).tocsr(),
    "market": market,
    "edge_index": lambda _, table: torch.tensor(table[["user", "item"]].to_numpy().T),
    "two rows": lambda _, table: table[["user", "item"]].T.reset_index(drop=True),
    "array": lambda _, table: table[["user", "item"]].to_numpy(),
}


def links_of(dataset):
    assert (dataset.sides[dataset.edge_index] == [[0], [1]]).all()
    return sorted(map(tuple, dataset.ids[dataset.edge_index.T].astype(int).tolist()))


@pytest.mark.parametrize("name", FORMS)
@settings(max_examples=5)
@given(seed=seeds)
def test_random_interactions_are_read_back(tmp_path_factory, name, seed):
    table = random_interactions(seed)
    dataset = read_as("link", edges=FORMS[name](tmp_path_factory.mktemp("links"), table), bipartite=True)
    assert links_of(dataset) == sorted(zip(table.user, table.item, strict=True))


@pytest.mark.parametrize("names", [["userId", "movieId", "rating", "timestamp"], ["customer", "song", "plays", "at"]])
def test_the_columns_may_be_in_any_order(names):
    table = random_interactions(0)
    flags = {"edge_weight": names[2], "time_column": names[3]}
    for order in permutations(names):
        dataset = read_as("link", edges=table.set_axis(names, axis=1)[list(order)], bipartite=True, **flags)
        assert links_of(dataset) == sorted(zip(table.user, table.item, strict=True))


def test_a_weight_of_zero_is_no_link_in_training_or_later():
    table = random_interactions(0).assign(weight=np.arange(70) % 7)
    links = table[table.weight > 0]
    dataset = read_as("link", edges=table, bipartite=True, time_column="timestamp")
    assert links_of(dataset) == sorted(zip(links.user, links.item, strict=True))
    assert dataset.edge_time.argsort().tolist() == links.timestamp.argsort().tolist()
    run = hyperform.fit(edges=table, task="link", bipartite=True, model="heuristic")
    assert (run.predict(edges=table, pairs=table).p_1 == 1).tolist() == (table.weight > 0).tolist()


@pytest.mark.parametrize("header", [False, ["head", "relation", "tail"], ["gene", "predicate", "illness"]])
def test_triples_are_told_that_relations_are_ignored(tmp_path, header):
    table = random_interactions(0)
    triples = pd.DataFrame({"a": "e" + table.user.astype(str), "r": "r" + table.rating.astype(str)})
    file = written(tmp_path, text(triples.assign(b="e" + table.item.astype(str)), header=header, sep="\t"))
    dataset = read_as("link", edges=file)
    assert all(node.startswith("e") for node in dataset.ids)
    assert "are ignored, so all edges count as one kind of link" in dataset.notes[-1]


def test_the_delimiter_is_remembered(tmp_path):
    table = random_interactions(0)
    file = written(tmp_path, text(table).replace(",", " ~ "))
    run = hyperform.fit(edges=file, task="link", bipartite=True, model="heuristic", delimiter="~")
    assert run.predict(edges=file, top=2).equals(run.predict(edges=table, top=2))
