import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data

import hyperform
from hyperform import report
from hyperform.report.simplices import deciding
from tests.helpers import molecules, strokes, waves

SMALL = {"model": "rkf", "random_forms": 512}


def long_table(cases, times, **columns):
    """One channel, with `[cases, time]` times."""
    count, length = cases.shape
    rows = {"id": np.arange(count).repeat(length), "t": times.ravel(), "x": cases.ravel()}
    return pd.DataFrame(rows | {name: np.repeat(values, length) for name, values in columns.items()})


def test_a_stored_run_predicts_embeds_and_draws(tmp_path):
    table = strokes(60)
    run = hyperform.fit(paths=table, target="sense", out=tmp_path, refit=True)
    again = hyperform.load(tmp_path)
    assert run.metrics["test"] == [1]
    for command in ("predict", "embed"):
        pd.testing.assert_frame_equal(getattr(run, command)(paths=table), getattr(again, command)(paths=table))
    np.testing.assert_allclose(again.predict(paths=table, run=0).p_left, run.predictions.p_left, atol=1e-5)
    assert "most from" in report.plot_contributions(again)._repr_svg_()
    assert (again.metrics["model"], len(again.history)) == ("rkf", 0)


@pytest.mark.parametrize("options", [{}, {"ensemble": 2}])
def test_all_of_a_training_set_is_learned_from_and_validation_is_not_flattered(options):
    cases, rates = waves(80)
    options = options | {"test_paths": (cases[60:], rates[60:]), "random_forms": 512}
    run = hyperform.fit(paths=(cases[:60], rates[:60]), **options)
    val = run.predictions.query("split == 'val'")
    seen = run.predict(paths=cases).prediction[val.index]
    assert (seen - val.target).abs().mean() < (val.prediction - val.target).abs().mean() / 2
    assert run.metrics["val"][0] == pytest.approx(((val.prediction - val.target) ** 2).mean() ** 0.5)


def test_only_the_times_tell_these_classes_apart():
    random, along = np.random.default_rng(0), np.linspace(0, 1, 12)
    hastens = np.arange(40) % 2
    times = 100 * along ** np.where(hastens, 0.6, 1.6)[:, None]
    table = long_table(along + random.normal(0, 0.01, (40, 12)), times, y=hastens)
    run = hyperform.fit(paths=table, target="y", **SMALL)
    assert run.metrics["test"] == [1]


def test_the_stretch_that_decides_is_where_the_classes_differ():
    random, times = np.random.default_rng(0), np.tile(np.r_[0:40:2, 40:100.0], (80, 1))
    sign = np.arange(80) % 2 * 2 - 1
    cases = random.normal(0, 0.2, times.shape) + 2 * sign[:, None] * np.exp(-(((times - 70) / 3) ** 2))
    run = hyperform.fit(paths=long_table(cases, times, y=sign), target="y", **SMALL)
    for item in run.results.sample["objects"]:
        start, stop = times[0, list(deciding(times[0], np.array(item["simplices"]["1"]["values"])))]
        assert 45 <= start < 70 < stop <= 95


def test_amounts_are_learned_and_a_paths_shares_sum_to_its_lead_over_others():
    cases, rates = waves()
    run = hyperform.fit(paths=cases, target=rates, **SMALL)
    assert run.metrics["test_mean"] < 0.15
    objects = run.results.sample["objects"]
    assert np.ptp([sum(item["simplices"]["1"]["values"]) - float(item["prediction"]) for item in objects]) < 2e-3


def test_in_a_graph_the_shares_lie_about_the_node_that_decides():
    ring = torch.stack([torch.arange(12), torch.arange(12).roll(1)])
    graphs = [
        Data(torch.randn(12, 1) / 9 + 3 * (torch.arange(12) == 4)[:, None] * (n % 2), ring, y=n % 2) for n in range(40)
    ]
    marked = [item for item in hyperform.fit(graphs, **SMALL).results.sample["objects"] if item["target"] == "1"]
    assert marked
    shares = np.array([item["simplices"]["0"]["values"] for item in marked])
    assert (shares[:, 2:7].min(1) > shares[:, 8:].max(1)).all()


def test_meshes_and_molecules_with_gaps_among_their_targets():
    assert hyperform.fit("surfaces", **SMALL).metrics["test_mean"] > 0.95
    table = molecules()
    table = table.assign(
        long=np.where(table["tail"].str.len() > 2, "yes", "no"), amine=table.amine.mask(table.index % 7 == 0)
    )
    run = hyperform.fit(molecules=table, target=["amine", "long"], **SMALL)
    assert run.metrics["test_mean"] > 0.9
    assert report.plot_contributions(run).axes


@pytest.mark.parametrize(("balance", "expected"), [(False, 0.2), (True, 0.5)])
def test_with_nothing_to_go_by_the_probability_is_the_prior_or_balanced(balance, expected):
    run = hyperform.fit(paths=(np.ones((100, 3)), np.arange(100) % 5 == 0), balance=balance, **SMALL)
    assert run.predictions.p_True.mean() == pytest.approx(expected, abs=0.03)


def test_the_default_model_does_without_a_schedule_but_not_without_what_changes_the_answer(caplog):
    run = hyperform.fit(paths=strokes(), target="sense", epochs=3, random_forms=64)
    assert run.metrics["model"] == "rkf"
    assert "--epochs does not apply to the model rkf" in caplog.text
    for options in ({"rotate": True}, {"epochs": 3, "model": "rkf"}):
        with pytest.raises(hyperform.InputError, match=r"does not apply to the model rkf.*It applies to --model"):
            hyperform.fit(paths=strokes(), target="sense", **options)
