"""Tables of paths: their ids, the order of their points, and their keys."""

import duckdb
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings

import hyperform
from hyperform import InputError
from tests.helpers import read_as, seeds, written

START = pd.Timestamp("2023-05-30 22:00")


def tracks(name, times, shuffled=True):
    """Two paths whose x counts their points."""
    rows = [(path, time, x, path) for path in "ab" for x, time in enumerate(times)]
    table = pd.DataFrame(rows, columns=["ship", name, "x", "kind"])
    return table.sample(frac=1, random_state=1) if shuffled else table


def assert_in_order(dataset):
    assert dataset.layout.nodes.numeric + dataset.layout.nodes.categorical == ["x"]
    assert dataset.nodes.numbers[:, 0].tolist() == [*range(len(dataset.nodes) // 2)] * 2


def dates(form):
    return pd.date_range(START, periods=5, freq="13h").strftime(form)


@pytest.mark.parametrize(
    ("name", "times"),
    [
        ("BaseDateTime", dates("%Y-%m-%dT%H:%M:%S")),
        ("when", dates("%d/%m/%Y %H:%M")),
        ("when", dates("%m/%d/%y %I:%M:%S %p")),
        ("timestamp", dates("%d.%m.%Y %H:%M")),
        ("seen", dates("%Y/%m/%d %H:%M:%S+0200")),
        ("seen", dates("%d %b %Y %H:%M")),
        ("clock", ["9:58", "9:59", "10:00", "10:01"]),
        ("time", ["11:59 AM", "12:00 PM", "1:00 PM"]),
        ("Time (s)", [0.5, 2, 10, 11]),
        ("BaseDateTime", [45060.25, 45060.5, 45061]),
        ("frame_id", [8, 9, 10, 11]),
        ("timestamp", [1_700_000_000_000_000_000 + n for n in range(4)]),
        ("timestamp", [f"1700000000.00000000{n}" for n in range(4)]),
        ("timestamp", [f"2023-05-30 22:00:00.00000000{n}" for n in range(4)]),
        ("t", ["01/02/2024", "02/02/2024", "03/02/2024"]),
    ],
)
def test_points_are_put_in_the_order_of_time(tmp_path, name, times):
    assert_in_order(read_as(paths=written(tmp_path, tracks(name, times).to_csv(index=False)), target="kind"))


def test_a_date_and_a_clock_order_points_together():
    table = tracks("date", dates("%d/%m/%Y"))
    assert_in_order(read_as(paths=table.assign(time=dates("%H:%M:%S")[table.x]), target="kind"))


@pytest.mark.parametrize(("date", "time"), [("%Y-%m-%d", "%H%M"), ("%Y%m%d", "%H:%M:%S")])
def test_a_time_may_count_within_its_day(date, time):
    table = tracks("date", dates(date))
    assert_in_order(read_as(paths=table.assign(time=dates(time)[table.x]), target="kind"))


@pytest.mark.parametrize(("name", "cells"), [("pace", ["5:30", "5:10"]), ("updated", ["2024-02-01", "2024-01-01"])])
def test_an_ignored_column_orders_nothing(name, cells):
    assert_in_order(read_as(paths=tracks(name, cells, shuffled=False), target="kind", ignore=name))


@pytest.mark.parametrize(
    ("name", "cells"),
    [("pace", ["5:30", "5:10"]), ("created_at", [1700000009, 1700000001]), ("frame", [1, None, 3])],
)
def test_a_doubtful_time_leaves_the_order_and_is_named(name, cells):
    dataset = read_as(paths=tracks(name, cells, shuffled=False), target="kind")
    assert dataset.nodes.numbers[:, -1].tolist() == [*range(len(cells))] * 2
    assert f"--time-column {name}" in dataset.notes[0]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("epoch,condition,time", "{path},0,{n}"),
        ("date,hour", "2024-01-0{path},{n}"),
        (",t", "{path},{n}"),
        ("trial", "1.2.{path}"),
    ],
)
def test_a_first_column_that_is_like_a_time_may_be_the_id(tmp_path, header, row):
    rows = [f"{row.format(path=path, n=n)},{path}.{n},{path}" for path in (1, 2, 3) for n in range(2)]
    dataset = read_as(paths=written(tmp_path, "\n".join([f"{header},x,kind", *rows])), target="kind")
    assert dataset.targets["kind"].tolist() == ["1", "2", "3"]


def test_a_clock_runs_past_midnight():
    times = ["23:58:00", "23:59:00", "00:00:00", "00:01:00"]
    assert_in_order(read_as(paths=tracks("time", times, shuffled=False), target="kind"))
    assert "passes midnight" in str(read_as(paths=tracks("time", times[::-1], shuffled=False), target="kind").notes)


def test_dates_with_two_orders_need_the_flag():
    table = tracks("time", ["02/01/2024", "01/02/2024", "03/02/2024"])
    with pytest.raises(InputError, match="--date-order dmy or --date-order mdy"):
        read_as(paths=table, target="kind")
    assert_in_order(read_as(paths=table, target="kind", date_order="dmy"))


def test_two_columns_of_times_that_disagree_need_the_flag():
    table = tracks("sent", dates("%Y-%m-%d %H:%M"))
    table["received"] = dates("%Y-%m-%d %H:%M")[(table.x + 1) % 5]
    with pytest.raises(InputError, match="'sent', 'received' may each be the time"):
        read_as(paths=table, target="kind")


def test_a_name_that_may_be_a_measurement():
    assert_in_order(read_as(paths=tracks("day", [1, 2, 3], shuffled=False), target="kind"))
    dataset = read_as(paths=tracks("travel_time", [3, 1, 2], shuffled=False), target="kind")
    assert dataset.layout.nodes.numeric == ["travel_time", "x"]
    assert "--time-column travel_time" in dataset.notes[0]


def test_a_first_column_of_times_or_row_numbers_is_not_the_id(tmp_path):
    table = tracks("t", range(4))[["t", "ship", "x", "kind"]]
    for text in (table.to_csv(index=False), table.to_csv()):
        assert_in_order(read_as(paths=written(tmp_path, text), target="kind"))


def test_one_path_has_one_id_and_one_class(tmp_path):
    dataset = read_as(
        paths=written(tmp_path, "id,x,kind\n7,0,vélo\n7.0,1,ve\u0301lo\n8,0,NA\n8,1,car\n"), target="kind"
    )
    assert (dataset.ids.tolist(), dataset.targets["kind"].tolist()) == (["7", "8"], ["vélo", "car"])


@pytest.mark.parametrize(("degrees", "last"), [([179.7, 179.9, -179.9], 180.1), ([0.3, 0.1, 359.9], -0.1)])
def test_a_step_across_the_date_line_is_short(degrees, last):
    table = pd.DataFrame({"id": 1, "Longitude": degrees, "acc_long": [0, 200, 0], "kind": "a"})
    assert read_as(paths=table, target="kind").nodes.numbers.T.tolist() == [
        pytest.approx([*degrees[:2], last]),
        [0, 200, 0],
    ]


def test_gps_tracks_are_told_apart():
    steps = np.random.RandomState(0).normal(0, 1e-4, (30, 4, 2)).cumsum(1).reshape(-1, 2) + np.array([48.2, 11.3])
    table = pd.DataFrame(steps, columns=["lat", "lon"]).assign(id=np.arange(120) // 4, kind=np.arange(120) // 4 % 2)
    assert not hyperform.inspect(paths=table, target="kind")["notes"]
    run = hyperform.fit(paths=table[:80], target="kind", model="forest", trees=1)
    assert run.evaluate(paths=table[80:])["new_items"] == 10
    assert run.evaluate(paths=table[:80].round(13))["new_items"] == 4


def _ts(table, path):
    cases = (
        ":".join([*(",".join(map(repr, own[axis])) for axis in "xy"), own.kind.iloc[0]])
        for _, own in table.sort_values("time").groupby("id")
    )
    path.write_text("# made up\n@problemName P\n@classLabel true a b\n@data\n" + "\n".join(cases), "utf-8")


WRITERS = {
    "p.csv": lambda table, path: table.to_csv(path),
    "p.txt": lambda table, path: table.to_csv(path, index=False, sep=";", decimal=",", date_format="%d.%m.%Y %H:%M"),
    "p.tsv.gz": lambda table, path: table.to_csv(path, index=False, sep="\t"),
    "p.csv.zip": lambda table, path: table.assign(time=table.time.astype("int64")).to_csv(path, index=False),
    "p.xlsx": lambda table, path: table.to_excel(path, index=False),
    "p.parquet": lambda table, path: duckdb.from_df(table).write_parquet(str(path)),
    "p.ts": _ts,
}


@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=5)
@given(seed=seeds)
def test_random_paths_are_read_back(tmp_path_factory, name, seed):
    random, path = np.random.default_rng(seed), tmp_path_factory.mktemp("paths") / name
    owner = np.repeat(np.arange(5), random.integers(2, 9, 5))
    table = pd.DataFrame(random.normal(0, 100, (len(owner), 2)).round(5), columns=["x", "y"])
    minutes = np.r_[0, random.integers(1, 5000, len(owner) - 1)].cumsum()
    table = table.assign(id=owner, time=START + pd.to_timedelta(minutes, "min"), kind=np.where(owner % 2, "a", "b"))
    WRITERS[name](table.sample(frac=1, random_state=seed), path)
    dataset = read_as(paths=path, target=None if name == "p.ts" else "kind")
    order = dataset.ids[dataset.owner].argsort(kind="stable")
    assert dataset.nodes.numbers[order].tolist() == table[["x", "y"]].to_numpy().tolist()
    assert dataset.targets.cells[dataset.owner[order], 0].tolist() == table.kind.tolist()


@pytest.mark.parametrize(
    ("text", "message"),
    [("1,2:3,4\n", "@data"), ("@data\n1,2:3\n", "line 2"), ("@timeStamps true\n@data\n(0,1)\n", "time stamps")],
)
def test_mistakes_in_a_ts_file(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_as(paths=written(tmp_path, text, "set.ts"))
