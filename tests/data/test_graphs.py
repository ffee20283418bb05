import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from scipy import sparse
from torch_geometric.data import Data

import hyperform
from hyperform import InputError
from hyperform.data import splits
from hyperform.data.features import Columns, Encoding, Features
from hyperform.data.inputs import Inputs
from hyperform.data.read import read
from hyperform.data.structure import degree_profile, simplified
from tests.helpers import seeds

NODES = "id,age,city,y\n007,30,Oslo,a\n7,,Lima,b\nNA,50,Oslo,\n"


def tables(tmp_path, edges="source,target\n007,7\nNA,007\n", nodes=NODES, **options):
    (tmp_path / "edges.csv").write_text(edges)
    (tmp_path / "nodes.csv").write_text(nodes)
    return read(None, Inputs(edges=tmp_path / "edges.csv", nodes=tmp_path / "nodes.csv", **{"target": "y"} | options))


@pytest.mark.parametrize(
    "edges",
    [
        "source,target\n007,7\nNA,007\n",
        "007,7\nNA,007\n",
        "Target;Source\n7;007\n007;NA\n",
        "u,v,note\n007,7,x\nNA,007,y\n",
    ],
)
def test_ids_are_text_and_the_header_may_vary(tmp_path, edges):
    dataset = tables(tmp_path, edges)
    assert dataset.edge_index.tolist() == [[0, 2], [1, 0]]
    assert dataset.layout.nodes == Columns(["age"], ["city"])


def test_roles_of_columns(tmp_path):
    assert tables(tmp_path, ignore="CITY").layout.nodes == Columns(["age"], [])
    assert tables(tmp_path, features="age,city", categorical="age").layout.nodes == Columns([], ["age", "city"])
    dataset = tables(tmp_path, "source,target,weight,kind,note\n7,NA,2.5,road,x\n", edge_features="kind")
    assert (dataset.edge_weight, dataset.layout.edges) == ([2.5], Columns([], ["kind"]))
    assert "no edge touches '007'" in dataset.notes[0]
    assert "not using note" in dataset.notes[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"edges": "source,target\n007,7\n7,07\n"},
            "edges.csv, row 3, column 'target': '07' is not an id in .*nodes.csv",
        ),
        ({"edges": "source,target\n007,\n"}, "row 2, column 'target': the id is empty"),
        ({"edges": "source,target,weight\n007,7,-1\n"}, "row 2, column 'weight'"),
        ({"nodes": NODES + "7,1,Oslo,a\n"}, "row 5, column 'id': the id '7' is also in row 3"),
        ({"nodes": NODES + "8,old,Oslo,a\n"}, "row 5, column 'age': 'old' is not a number.*--categorical"),
        ({"target": "agee"}, "no column 'agee' .--target.*Did you mean 'age'"),
        ({"target": None}, "--target"),
        ({"features": "y"}, "cannot be a feature"),
        ({"split_column": "city"}, "row 2, column 'city': 'Oslo' is not train, val or test"),
    ],
)
def test_mistakes_in_tables(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        tables(tmp_path, **options)


def test_a_column_of_too_many_categories_is_refused():
    nodes = pd.DataFrame({"id": range(10_001), "name": [f"n{i}" for i in range(10_001)], "y": 1})
    with pytest.raises(InputError, match=r"'name'.*--ignore"):
        read(None, Inputs(edges=pd.DataFrame({"source": [0], "target": [1]}), nodes=nodes, target="y"))


def test_data_masks_and_missing_labels():
    train = torch.tensor([[1, 0], [0, 1], [0, 0]], dtype=torch.bool)
    data = Data(edge_index=torch.tensor([[0], [1]]), y=torch.tensor([0, 1, -1]), num_nodes=3, train_mask=train)
    dataset = read(data, Inputs())
    assert [split.train.tolist() for split in dataset.splits] == [[0], [1]]
    assert dataset.targets.cells[:, 0].tolist() == ["0", "1", ""]
    data.edge_index[1] = 3
    with pytest.raises(InputError, match="node 3"):
        read(data, Inputs())


def test_encoding_learns_from_training_rows_only():
    numbers = np.array([[1, 0, 0, 5], [3, 1, 0, 5], [np.nan, 1, 4, 5], [100, 0, 8, 10]])
    features = Features(Columns(list("abcd"), ["e"]), numbers, [np.array(["x", "x", "y", "z"], dtype=object)])
    expected = [[-1, 0, 0, 0, 1], [1, 1, 0, 0, 1], [0, 1, 1, 0, 0], [98, 0, 2, 1, 0]]
    assert Encoding.fit(features, np.arange(3))(features).tolist() == expected


def test_bins_are_ramps_between_quantiles():
    features = Features.from_matrix(np.array([[0, 0], [1, 1], [2, 0], [4, 1], [3, 0.0]]))
    encoded = Encoding.fit(features, np.arange(4), bins=3)(features)
    assert (encoded[:, 2:] + 0.5).tolist() == [[0, 0, 0], [1, 0, 0], [1, 1, 0], [1, 1, 1], [1, 1, 0.5]]


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("padding", [0, 200])
def test_normalised_rows_have_the_mean_total_of_the_training_rows(form, padding):
    words = np.pad([[1.0, 0, 0], [1, 1, 0], [0, 0, 0], [1, 1, 1]], [(0, 0), (0, padding)])
    columns = Features.from_matrix(words).columns
    features = Features(Columns(columns.numeric, ["e"]), form(words), [np.array(["x", "x", "y", "z"], dtype=object)])
    encoded = Encoding.fit(features, np.arange(2)).normalised(features, np.arange(2))(features).to_dense()
    expected = 2.5 * np.array([[1 / 2, 0, 0, 1 / 2], [1 / 3, 1 / 3, 0, 1 / 3], [0, 0, 0, 0], [1 / 3, 1 / 3, 1 / 3, 0]])
    assert encoded[:, [0, 1, 2, -1]].numpy() == pytest.approx(expected)


def test_a_normalised_run_does_not_mind_how_long_a_text_is(tmp_path):
    counts = torch.poisson(torch.full((60, 40), 0.2), torch.Generator().manual_seed(0))
    data = Data(x=counts, y=torch.arange(60) % 2, edge_index=torch.arange(60).view(2, 30))
    hyperform.fit(data, out=tmp_path, normalise=True, epochs=2, share=0, bins=0)
    longer = Data(x=counts * torch.arange(1, 61)[:, None], edge_index=data.edge_index)
    run = hyperform.load(tmp_path)
    pd.testing.assert_frame_equal(run.predict(longer), run.predict(data), atol=1e-5)


def test_sparse_and_dense_features_encode_alike():
    matrix, rows = sparse.random_array((30, 200), density=0.05, rng=0, format="csr"), np.arange(20)
    first, second = (Encoding.fit(f, rows)(f) for f in map(Features.from_matrix, (matrix, matrix.toarray())))
    assert first.is_sparse
    assert first.to_dense().allclose(second.to_dense())


def test_edges_are_simplified():
    edges, weight = torch.tensor([[0, 1, 2, 2], [1, 0, 1, 2]]), torch.tensor([1.0, 3, 5, 7])
    both, _, mean = simplified(edges, 3, False, None, weight)
    assert (both.tolist(), mean.tolist()) == ([[1, 0, 2, 1, 2], [0, 1, 1, 2, 2]], [2, 2, 5, 5, 7])
    assert simplified(edges, 3, True, None, None)[0].tolist() == [[1, 0, 2, 2], [0, 1, 1, 2]]
    star = torch.tensor([[0, 0, 1, 2], [1, 2, 0, 0]])
    assert degree_profile(star, 4).expm1().round().tolist() == [
        [2, 2, 1, 1, 1],
        [1, 1, 2, 2, 2],
        [1, 1, 2, 2, 2],
        [0] * 5,
    ]


@given(seeds)
def test_random_splits_are_disjoint_and_stratified(seed):
    strata = np.random.RandomState(seed).choice(3, 211, p=[0.7, 0.25, 0.05])
    items = np.arange(11, 211)
    split = splits.Splitter(items, strata[items]).random(seed)
    assert sorted(np.concatenate(split)) == list(items)
    assert list(map(len, split)) == [120, 40, 40]
    for part, share in zip(split, (0.6, 0.2, 0.2), strict=True):
        assert np.abs(np.bincount(strata[part], minlength=3) - share * np.bincount(strata[items])).max() <= 1
