import numpy as np
import pandas as pd
import pytest
import torch

import hyperform
from hyperform import InputError
from hyperform.data.named import object_sets
from tests.helpers import read_as, strokes, ts_text, waves, written

CASES, RATES = waves(10, 5)
LABELS = list("ababababab")
POINTS = CASES.transpose(0, 2, 1).reshape(-1, 2)


@pytest.mark.parametrize(
    "inputs",
    [
        {"paths": (CASES, LABELS)},
        {"paths": CASES, "target": np.array(LABELS)},
        {"paths": list(CASES), "target": pd.Series(LABELS)},
        {"paths": (torch.tensor(CASES, requires_grad=True), np.array(LABELS)[:, None])},
        {"paths": (CASES.tolist(), pd.Categorical(LABELS))},
        {"paths": np.pad(CASES, ((0, 0), (0, 0), (0, 3)), constant_values=np.nan), "target": LABELS},
    ],
)
def test_arrays_in_each_form(inputs):
    dataset = read_as(**inputs)
    assert np.array_equal(dataset.nodes.numbers, POINTS)
    assert (dataset.targets.cells[:, 0].tolist(), np.bincount(dataset.owner).tolist()) == (LABELS, [5] * 10)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"paths": CASES, "task": "graph"}, "has no labels"),
        ({"paths": CASES, "target": "kind"}, "10 cases, but 1 labels"),
        ({"paths": (CASES[None], ["a"])}, r"case 0 has the shape \[10, 2, 5\]"),
        ({"paths": ([CASES[0], CASES[1].T], ["a", "b"])}, "the same channels"),
        ({"paths": ([[1, np.inf]], ["a"])}, "case 0: a value is infinite"),
        ({"paths": ([["1", "x"]], ["a"])}, "case 0: could not convert"),
        ({"paths": 3}, "has no case"),
        ({"paths": (CASES, LABELS), "group_column": "who"}, "--group-column does not apply"),
        ({"paths": (CASES, LABELS), "test_paths": (CASES[:, :1], LABELS)}, "has 1 channels"),
        ({"test_paths": (CASES, LABELS)}, "exactly one input"),
    ],
)
def test_mistakes_in_arrays(inputs, message):
    with pytest.raises(InputError, match=message):
        read_as(**inputs)


def test_a_ts_file_brings_its_test_set_and_says_that_whole_numbers_are_amounts(tmp_path):
    for part, rows in (("TRAIN", slice(7)), ("TEST", slice(7, None))):
        written(tmp_path, ts_text(CASES[rows], np.arange(10)[rows] % 2, "@targetlabel true"), f"w_{part}.ts")
    run = hyperform.fit(paths=tmp_path / "w_TRAIN.ts", model="rkf", random_forms=16)
    rows = run.predictions
    assert rows.id[rows.split == "test"].tolist() == ["test/0", "test/1", "test/2"]
    assert len(run.predict(paths=tmp_path / "w_TRAIN.ts")) == 7
    for test in (tmp_path / "w_TEST.ts", (CASES[7:], [1, 0, 1])):
        assert run.evaluate(paths=test)["new_scores"]["rmse"] == pytest.approx(run.metrics["test_mean"], rel=1e-5)


def test_a_test_file_without_labels_is_passed_over(tmp_path):
    written(tmp_path, "@data\n1,2:3,4\n", "w_TEST.ts")
    dataset = read_as(paths=written(tmp_path, ts_text(CASES, LABELS), "w_TRAIN.ts"))
    assert (dataset.splits, "has no labels" in dataset.notes[0]) == ([], True)


def test_a_frame_with_a_series_in_each_row():
    for inputs in ({"paths": pd.DataFrame(CASES[:, 0]), "target": LABELS}, {"paths": (CASES[:, 0], np.c_[LABELS])}):
        assert np.array_equal(read_as(**inputs).nodes.numbers, POINTS[:, :1])


def test_a_table_of_test_paths_may_have_its_columns_in_another_order():
    table = strokes()
    dataset = read_as(paths=table[table.id < 30], test_paths=table[table.id >= 30].iloc[:, ::-1], target="sense")
    whole = read_as(paths=table, target="sense")
    assert dataset.splits[0].test.tolist() == list(range(30, 40))
    for part in ("ids", "times", "edge_index"):
        assert np.array_equal(getattr(dataset, part), getattr(whole, part))
    assert np.array_equal(dataset.nodes.numbers, whole.nodes.numbers)


def test_a_named_set_is_downloaded_from_its_zenodo_record(monkeypatch):
    def download(url, path):
        record = "https://zenodo.org/records/11206210/files"
        assert url in (f"{record}/ERing_TRAIN.ts?download=1", f"{record}/ERing_TEST.ts?download=1")
        path.write_text(ts_text(CASES, LABELS))

    monkeypatch.setattr(object_sets, "download", download)
    assert list(map(len, read_as(dataset="ERing").splits[0])) == [10, 0, 10]


def test_the_eight_sets_have_their_published_sizes(data_root):
    sizes = [tuple(map(len, read_as(dataset=name, data_root=data_root).splits[0])) for name in object_sets.UEA_SETS]
    expected = (40, 40), (137, 138), (30, 270), (150, 850), (270, 370), (180, 180), (151, 152), (120, 320)
    assert [(train, test) for train, _, test in sizes] == list(expected)


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"time": ["2024-02-28", "2024-03-01", "2024-03-02"]}, [0, 172_800, 259_200]),
        ({"date": ["20240131", "20240201", "20240203"]}, [0, 86_400, 259_200]),
        ({"time": ["23:59:58", "23:59:59.5", "0:00:04"]}, [0, 1.5, 6]),
        ({"date": ["2024-01-01", "2024-01-01", "2024-01-03"], "time": ["23:00", "23:30", "0:00"]}, [0, 1800, 90_000]),
        ({"time": [str(17 * 10**17 + late) for late in (1, 2, 5)]}, [0, 1, 4]),
        ({"time": ["5", "5", "8"]}, [0, 1.5, 3]),
        ({"time": ["5", "7", "7"]}, [0, 2, 4]),
        ({"time": ["01/02/2024", "02/02/2024", "04/02/2024"]}, [0, 86_400, 259_200]),
    ],
)
def test_the_time_since_a_path_began(columns, expected):
    table = pd.concat(pd.DataFrame({"id": name, "x": [1, 2, 4], "y": name} | columns) for name in "ab")
    assert read_as(paths=table.reset_index(drop=True), target="y").times.tolist() == pytest.approx(expected * 2)
