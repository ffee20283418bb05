from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from hyperform.data import structure
from hyperform.data.identity import signatures
from hyperform.data.inputs import Inputs
from hyperform.data.kinds.registry import find_kind
from hyperform.data.read import read
from tests.helpers import strokes, town


def item_keys(dataset):
    return find_kind(dataset.layout.kind).item_keys(dataset)


@pytest.mark.parametrize("high", [1, 70_000, 2**27 + 1, 2**31 - 1])
def test_pairs_of_large_graphs_keep_their_numbers(high):
    pairs = np.array([[0, high - 1, high // 2], [high] * 3])
    assert structure.numbered_pairs(structure.pair_numbers(pairs[::-1])).tolist() == pairs.tolist()


def test_keys_follow_the_item_and_not_its_place():
    def keys(**inputs):
        dataset = read(None, Inputs(**inputs))
        return pd.Series(item_keys(dataset), dataset.ids).sort_index()

    nodes, edges = town()
    people = keys(nodes=nodes, edges=edges, target="club")
    assert people.is_unique
    assert people.equals(keys(nodes=nodes[::-1].assign(age=1.5), edges=edges[:3], target="club"))
    numbered = nodes.assign(id=range(60))
    assert not keys(nodes=numbered, target="club").isin(keys(nodes=numbered.assign(age=1.5), target="club")).any()
    paths = keys(paths=strokes(), target="sense")
    assert paths.is_unique
    assert paths.equals(keys(paths=strokes()[::-1], target="sense"))
    assert not paths.isin(keys(paths=strokes().eval("t = -t"), target="sense")).any()


def test_stored_keys_and_signatures_never_change():
    nodes = pd.DataFrame({"id": ["7", "b"], "x": [0.25, None], "colour": ["red", "blue"], "y": [0, 1], "g": 1})
    edges = pd.DataFrame({"source": ["7"], "target": ["b"]})
    of_nodes = read(None, Inputs(nodes=nodes, edges=edges, target="y", ignore="g"))
    assert item_keys(of_nodes).tolist() == ["b2fa5c5bbc0c25a6", "e19e39d0d657dd29"]
    of_graphs = read(None, Inputs(nodes=nodes.assign(y=1), edges=edges, target="y", graph_column="g"))
    assert item_keys(of_graphs).tolist() == ["55d036b062b9ca53"]
    of_graphs.layout = replace(of_graphs.layout, precise_item_keys=False)
    assert item_keys(of_graphs).tolist() == ["9a92e92d7bac4b6b"]
    # SHAKE128 of the empty text begins 7f 9c 2b a4.
    assert signatures(np.array([""]), 4).tolist() == [[1, -1, 1, -1]]
