import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import special

import hyperform
from hyperform import report
from hyperform.learners.rkf import complexes
from hyperform.learners.steps import windows
from hyperform.learners.steps.smoothing import MarkovChain
from hyperform.learners.steps.timeline import Recording
from tests.helpers import plan_of, recordings, strokes

SMALL = {"target": "state", "random_forms": 192}


@pytest.fixture(scope="module")
def run():
    return hyperform.fit(paths=recordings(), **SMALL)


def test_a_target_that_changes_along_paths_is_learned_for_each_step(run):
    assert run.metrics["task"] == "steps"
    assert run.metrics["test_mean"] > 0.93
    assert run.predictions.groupby("id").split.nunique().eq(1).all()


def test_predictions_keep_the_order_of_the_table(run):
    table = recordings(2, seed=1)
    shuffled = table.sample(frac=1, random_state=0)
    rows = run.predict(paths=shuffled.drop(columns="state"))
    assert list(rows.columns) == ["id", "time", "prediction", "p_rest", "p_shake", "p_sway"]
    assert rows[["id", "time"]].to_numpy().tolist() == shuffled[["id", "time"]].to_numpy().tolist()
    np.testing.assert_allclose(rows.p_rest, run.predict(paths=table).p_rest[shuffled.index])
    assert (rows.prediction == shuffled.state.to_numpy()).mean() > 0.93


def test_one_new_recording_needs_no_id_and_may_be_logged_faster(run):
    table = recordings(1, seed=1)
    times = np.arange(2 * len(table) - 1) / 20
    faster = pd.DataFrame({"time": times, "x": np.interp(times, table.time, table.x)})
    np.testing.assert_allclose(run.predict(paths=faster).p_rest[::2], run.predict(paths=table).p_rest, atol=1e-3)


def test_segments_are_the_runs_of_the_predictions(run):
    table = recordings(2, seed=1)
    rows, segments = run.predict(paths=table), run.predict(paths=table, segments=True)
    runs = [list(group) for _, group in itertools.groupby(rows.itertuples(), lambda row: (row.id, row.prediction))]
    expected = [[group[0].id, group[0].time, group[-1].time, group[0].prediction, len(group)] for group in runs]
    assert segments.drop(columns="probability").to_numpy().tolist() == expected
    assert len(segments) <= 1 + (table.state != table.state.shift()).sum() + 2


def test_evaluate_tells_new_steps_from_those_of_training(run):
    assert run.evaluate(paths=recordings())["new_items"] == (run.predictions.split == "test").sum()


def test_the_report_shows_the_labels_along_time(run):
    svg = report.plot_timeline(run)._repr_svg_()
    assert all(word in svg for word in ("true", "predicted", "shake", "of the test steps are wrong"))


@pytest.mark.parametrize("options", [{}, {"split": "random"}])
def test_one_recording_is_split_into_blocks_so_that_its_drift_earns_no_score(options, caplog):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"x": random.normal(size=6000).cumsum(), "state": random.choice(list("ab"), 150).repeat(40)})
    run = hyperform.fit(paths=table, **SMALL, **options)
    assert (run.predictions.split != run.predictions.split.shift()).sum() <= 10
    assert run.metrics["test_mean"] < 0.7
    assert "blocks of time of the same recording" in caplog.text


def test_no_step_of_training_affects_the_prediction_of_a_test_step():
    table = recordings(1, 30).drop(columns="id").assign(part=lambda rows: np.where(rows.index < 1200, "train", "test"))
    run = hyperform.fit(paths=table, split_column="part", **SMALL)
    np.testing.assert_allclose(run.predictions.p_rest[1200:], run.predict(paths=table[1200:]).p_rest, atol=1e-4)


def test_a_split_by_single_steps_is_refused():
    table = recordings().assign(part=lambda rows: np.where(rows.index % 5, "train", "test"))
    with pytest.raises(hyperform.InputError, match="Neighbouring steps are nearly copies"):
        plan_of(paths=table, split_column="part", target="state")


def test_a_label_on_every_tenth_step_is_enough():
    table = recordings()
    run = hyperform.fit(paths=table.assign(state=table.state.where(table.index % 10 == 7)), **SMALL)
    assert run.metrics["test_mean"] > 0.9


def test_recordings_whose_ids_have_another_name_are_not_merged(run):
    table = recordings(3).rename(columns={"id": "person"})
    with pytest.raises(hyperform.InputError, match="its times start again"):
        run.predict(paths=table)
    assert run.predict(paths=table, id_column="person").id.tolist() == table.person.tolist()


def test_a_channel_of_categories_is_not_taken_for_the_ids():
    table = recordings(1).drop(columns="id").assign(door=lambda rows: np.where(rows.x > 0, "open", "shut"))
    assert plan_of(paths=table, target="state").problem.dataset.layout.nodes.categorical == ["door"]


def test_there_are_as_many_folds_as_recordings_if_those_are_few():
    assert len(plan_of(paths=recordings(), target="state", split="kfold").problem.splits) == 6


def test_a_run_on_dates_is_opened_again_and_a_segment_ends_at_a_pause(tmp_path, reports):
    table = recordings(4, 3)
    seconds = table.time + 3600 * (table.time > 1)
    table["time"] = (pd.Timestamp("2026-03-01") + pd.to_timedelta(seconds, unit="s")).dt.round("ms").astype(str)
    hyperform.fit(paths=table, out=tmp_path, **SMALL)
    run = hyperform.load(tmp_path)
    assert run.predictions.time.tolist() == table.time.tolist()
    segments = run.predict(paths=table, segments=True)
    assert (pd.to_datetime(segments.end) - pd.to_datetime(segments.start)).max() < pd.Timedelta(seconds=30)


def test_smoothing_does_not_spoil_one_short_recording():
    run = hyperform.fit(paths=recordings(1, 6).drop(columns="id"), splits=3, **SMALL)
    unsmoothed = hyperform.fit(paths=recordings(1, 6).drop(columns="id"), splits=3, time_smoothing=0, **SMALL)
    assert run.metrics["test_mean"] > unsmoothed.metrics["test_mean"] - 0.05


def test_a_split_column_is_kept_and_unlabelled_steps_are_predicted():
    table = recordings()
    table = table.assign(part=np.where(table.id < "r4", "train", "test"), state=table.state.mask(table.index % 50 < 9))
    rows = hyperform.fit(paths=table, split_column="part", **SMALL).predictions
    assert (rows.split == "test").tolist() == ((table.part == "test") & table.state.notna()).tolist()
    assert (rows.prediction == recordings().state)[table.state.isna()].mean() > 0.9


def test_a_number_is_predicted_for_each_step():
    table = recordings()
    table["state"] = table.state.map({"rest": 0.0, "sway": 0.5, "shake": 2.0})
    run = hyperform.fit(paths=table, **SMALL)
    assert run.metrics["test_mean"] < 0.4 * table.state.std()
    with pytest.raises(hyperform.InputError, match="--segments is for classes"):
        run.predict(paths=table, segments=True)


def test_one_wrong_label_does_not_change_the_task():
    table = strokes(8)
    table.loc[3, "sense"] = "other"
    with pytest.raises(hyperform.InputError, match="has 'other' here"):
        plan_of(paths=table, target="sense")


def test_a_window_has_the_integrals_of_its_piece_of_path(monkeypatch):
    random = np.random.default_rng(0)
    channels = random.normal(size=(1000, 2)).astype(np.float32)
    recording = Recording(np.arange(1000), channels, np.arange(1000.0))
    forms = windows.WindowForms.draw([recording], np.array([40]), 192, random)
    frames = np.arange(1000 // forms.frame_length)
    (whole,) = forms.features(recording, frames, threads=1)

    lifts, path = len(forms.windows), complexes.of_paths(channels, np.array([1000]))
    heights = forms.bank.heights(path, np.zeros((lifts, 1), int), np.tile(np.arange(1000), (lifts, 1, 1)))
    for lift, (before, after) in enumerate(forms.windows):
        steps = np.arange((90 - before) * forms.frame_length, (91 + after) * forms.frame_length)
        f = heights[lift, 0].clip(0, 1).astype(float)
        g = np.roll(f, -1, 1)
        terms = (g[steps] + g[steps - 1]) / 2 * (f[steps] - f[steps - 1])
        found = whole[90].reshape(lifts, 3, -1)[lift]
        np.testing.assert_allclose(
            found * abs(found), [(f * g)[steps].mean(0), terms.sum(0), abs(terms).sum(0)], atol=1e-4
        )

    monkeypatch.setattr(windows, "_STEPS_PER_PIECE", 1)
    pieces = list(forms.features(recording, frames, threads=1))
    assert len(pieces) > 2
    np.testing.assert_allclose(np.concatenate(pieces) ** 2, whole**2, atol=5e-3)


def test_smoothing_sums_over_all_sequences_of_classes():
    logits = np.random.default_rng(0).normal(size=(5, 3))
    chain = MarkovChain.fit([np.array([0, 0, 1, np.nan, 1, 2, 2, 2, 0])], logits)
    likelihoods = (special.softmax(logits, 1) / chain.prior) ** 0.5
    expected = np.zeros((5, 3))
    for classes in map(np.array, itertools.product(range(3), repeat=5)):
        transitions = chain.transitions[classes[:-1], classes[1:]].prod()
        expected[range(5), classes] += chain.prior[classes[0]] * transitions * likelihoods[range(5), classes].prod()
    np.testing.assert_allclose(chain.smooth(logits, 2.0), expected / expected.sum(1, keepdims=True), atol=1e-9)
