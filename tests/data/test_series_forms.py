"""A set of series is the same in every form that people keep it in."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings

import hyperform
from hyperform import InputError
from hyperform.estimators import FormClassifier
from tests.helpers import read_as, seeds, written

LENGTH = 12
DAYS = pd.date_range("2024-01-25", periods=LENGTH).strftime("%Y-%m-%d")


def random_series(seed, channels, count=6, ragged=True):
    """`[cases, time, channels]` with NaN after the end of each case, and a class for each."""
    random = np.random.default_rng(seed)
    values = random.normal(0, 50, (count, LENGTH, channels)).round(3) + 0.0005
    lengths = np.r_[LENGTH, random.integers(3 if ragged else LENGTH, LENGTH + 1, count - 1)]
    values[np.arange(LENGTH) >= lengths[:, None]] = np.nan
    labels = np.arange(count) * 2 // count + 1
    return (values + 200 * labels[:, None, None]).round(4), labels


def wide(values, form):
    columns = [form.format(t=t, c="xyz"[c]) for t in range(LENGTH) for c in range(values.shape[2])]
    return pd.DataFrame(values.reshape(len(values), -1), columns=columns)


def indexed(values):
    index = pd.MultiIndex.from_product([[f"case{n}" for n in range(len(values))], range(LENGTH)])
    return pd.DataFrame(values.reshape(len(index), -1), index).add_prefix("x").dropna()


def folder(root, values, labels, path, **options):
    for number, (case, label) in enumerate(zip(values, labels, strict=True)):
        file = root / path.format(n=number, label=label)
        file.parent.mkdir(parents=True, exist_ok=True)
        table = pd.DataFrame(case).dropna().add_prefix("x")
        (table if "{label}" in path else table.assign(kind=label)).to_csv(file, **options)
    written(root, "About these files", "README.txt")
    return {"paths": root} | ({} if "{label}" in path else {"target": "kind"})


def bare(root, table, name, **options):
    return {"paths": written(root, table.to_csv(index=False, header=False, na_rep="NaN", **options), name)}


def label_first(values, labels):
    return pd.concat([pd.Series(labels), wide(values, "{t}")], axis=1)


ONE_CHANNEL = {
    "ucr": lambda root, x, y: bare(root, label_first(x, y), "W_TRAIN.tsv", sep="\t"),
    "old ucr": lambda root, x, y: bare(root, label_first(x, y * 1.0), "W.txt", sep=" ", float_format="%.7e"),
    "label last": lambda root, x, y: bare(root, wide(x, "{t}").assign(y=y), "w.csv") | {"target": str(LENGTH + 1)},
    "numbers": lambda root, x, y: {"paths": written(root, wide(x, "{t}").assign(y=y).to_csv()), "target": "y"},
    "dates": lambda _, x, y: {"paths": named(x, DAYS).iloc[:, ::-1].assign(y=y), "target": "y"},
    "r": lambda _, x, y: {"paths": label_first(x, y).set_axis([f"V{n}" for n in range(1, 14)], axis=1), "target": "V1"},
    "signs": lambda _, x, y: {"paths": named(x, [f"{t}ms" for t in range(-200, 400, 50)]).assign(y=y), "target": "y"},
    "clock": lambda _, x, y: {
        "paths": named(x, [f"0{t // 2}:{t % 2 * 3}0" for t in range(12)]).assign(y=y),
        "target": "y",
    },
    "keras": lambda _, x, y: {"paths": (x, y)},
}
ANY_CHANNELS = {
    "rows": lambda root, x, y: {
        "paths": written(root, wide(x, "{c}_{t}").assign(y=y).rename_axis("name").to_csv(sep=";", decimal=",")),
        "target": "y",
    },
    "sorted names": lambda _, x, y: {"paths": wide(x, "{c}{t}").sort_index(axis=1).assign(y=y), "target": "y"},
    "repeated subjects": lambda _, x, y: {"paths": wide(x, "{c}{t}").assign(who=1, y=y), "target": "y", "wide": True},
    "sktime": lambda _, x, y: {"paths": (indexed(x), y)},
    "sktime, shuffled": lambda _, x, y: {"paths": indexed(x).sample(frac=1, random_state=0).pipe(by_case), "target": y},
    "sktime, nested": lambda _, x, y: {"paths": (pd.DataFrame([[*map(pd.Series, case.T)] for case in x]), y)},
    "classes": lambda root, x, y: folder(root, x, y, "{label}/{n}.csv", index=False),
    "bare files": lambda root, x, y: folder(root, x, y, "train/{label}/{n}.txt", index=False, header=False, sep=" "),
    "flat folder": lambda root, x, y: folder(root, x, y, "{n}.csv.gz", index_label="time"),
}


def named(values, names):
    return wide(values, "{t}").set_axis(names, axis=1)


def by_case(frame):
    return frame.sort_index(level=0, sort_remaining=False)


@pytest.mark.parametrize("name", [*ONE_CHANNEL, *ANY_CHANNELS])
@settings(max_examples=5)
@given(seed=seeds)
def test_random_series_are_read_back(tmp_path_factory, name, seed):
    values, labels = random_series(seed, 1 if name in ONE_CHANNEL else 1 + seed % 3)
    dataset = read_as(**(ONE_CHANNEL | ANY_CHANNELS)[name](tmp_path_factory.mktemp("series"), values, labels))
    is_point = ~np.isnan(values[:, :, 0])
    assert dataset.nodes.numbers.tolist() == values[is_point].tolist()
    assert np.bincount(dataset.owner).tolist() == is_point.sum(1).tolist()
    assert dataset.targets.cells[:, 0].tolist() == list(map(str, labels))


def assert_as_in_training(run, rows):
    trained = run.predictions.query("split == 'train'")
    assert rows.p_1[trained.index].tolist() == pytest.approx(trained.p_1.tolist(), abs=1e-5)


@pytest.mark.parametrize("name", ["ucr", "label last", "r", "keras", "rows", "repeated subjects", "sktime", "classes"])
def test_a_run_reads_new_series_as_it_read_its_own(tmp_path, name):
    values, labels = random_series(0, 1 if name in ONE_CHANNEL else 2, 20)
    inputs = (ONE_CHANNEL | ANY_CHANNELS)[name](tmp_path, values, labels)
    run = hyperform.fit(**inputs, random_forms=16)
    assert_as_in_training(run, run.predict(paths=inputs["paths"]))
    assert run.evaluate(paths=inputs["paths"])["scores"]["accuracy"] >= 0.8


def test_the_archives_test_file_is_found_and_new_series_need_no_label(tmp_path):
    values, labels = random_series(0, 1, 20, ragged=False)
    train = bare(tmp_path, label_first(values, labels), "W_TRAIN.tsv", sep="\t")
    bare(tmp_path, label_first(values[::5] + 1, labels[::5]), "W_TEST.tsv", sep="\t")
    run = hyperform.fit(**train, random_forms=16)
    assert run.predictions.split.tolist()[20:] == ["test"] * 4
    assert_as_in_training(run, run.predict(**bare(tmp_path, wide(values, "{t}"), "new.csv")))


def test_the_estimators_take_the_same_forms():
    values, labels = random_series(0, 1, 20, ragged=False)
    forms = values.swapaxes(1, 2), values, indexed(values)
    first, *others = (FormClassifier(16, random_state=0).fit(x, labels).predict_proba(x) for x in forms)
    assert all(np.array_equal(first, other) for other in others)


def test_what_has_two_readings_names_the_flag(tmp_path):
    values, labels = random_series(0, 1, ragged=False)
    repeated = wide(values, "t{t}").assign(subject=np.arange(6) // 2, y=labels)
    with pytest.raises(InputError, match=r"--wide.*--id-column subject"):
        read_as(paths=repeated, target="y")
    assert len(read_as(paths=repeated.assign(y=1), target="y", id_column="subject").ids) == 3
    with pytest.raises(InputError, match="--target 13"):
        read_as(**bare(tmp_path, wide(values, "{t}").assign(y=labels), "w.csv"))
    assert "swapaxes" in read_as(paths=(random_series(0, 3, ragged=False)[0], labels)).notes[0]


def test_a_mistake_in_a_folder_names_its_file(tmp_path):
    inputs = folder(tmp_path, *random_series(0, 2), "{label}/{n}.csv", index=False)
    written(tmp_path, "x1,x0\n1,2\n3,high\n", "2/5.csv")
    with pytest.raises(InputError, match=r"row 3 of 2/5\.csv, column 'x0'"):
        read_as(**inputs)
    written(tmp_path, "x0,z\n1,2\n", "2/5.csv")
    with pytest.raises(InputError, match=r"5\.csv: its columns are not those of"):
        read_as(**inputs)


def test_a_real_file_of_the_ucr_archive(data_root):
    dataset = read_as(paths=next(data_root.glob("ucr/**/Coffee_TRAIN.tsv.gz")))
    assert (list(map(len, dataset.splits[0])), len(dataset.nodes)) == ([28, 0, 28], 56 * 286)


def test_new_whole_numbers_are_no_labels(tmp_path):
    values, labels = random_series(0, 1, 20, ragged=False)
    run = hyperform.fit(**bare(tmp_path, label_first(values.round(), labels), "w.tsv", sep="\t"), random_forms=16)
    shorter = values.round()[:, :10, 0]
    assert run.predict(**bare(tmp_path, pd.DataFrame(shorter), "new.csv")).equals(run.predict(paths=shorter))


def test_points_are_not_taken_for_series_or_for_one_path(tmp_path):
    trials = pd.MultiIndex.from_product([range(3), range(4), range(6)], names=["subject", "trial", "time"]).to_frame(
        False
    )
    table = trials.assign(x=np.arange(72) / 7, y=trials.subject)
    with pytest.raises(InputError, match="--id-column subject,trial"):
        read_as(paths=table, target="y")
    dataset = read_as(paths=table, target="y", id_column="subject,trial")
    assert (dataset.ids[-1], len(dataset.ids), dataset.layout.nodes.numeric) == ("2/3", 12, ["x"])
    engines = bare(tmp_path, pd.DataFrame(np.c_[table.index // 6, table.time, table.y, np.ones((72, 8), int)]), "e.txt")
    with pytest.raises(InputError, match="--id-column and --time-column"):
        read_as(**engines)
    assert len(read_as(**engines, id_column="1", time_column="2", target="3").ids) == 12
