"""What every learner must do. Each model of each task in the registry is fitted, saved, loaded and asked again."""

import inspect
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
import trimesh
from pandas.testing import assert_frame_equal

import hyperform
from hyperform.learners.base import Learner
from hyperform.learners.profile import Profile
from hyperform.learners.registry import MODELS
from tests.helpers import catalogue, citations, molecules, plan_of, recordings, reversals, strokes, town

NODES, EDGES = town()
OTHER_NODES, OTHER_EDGES = town(90, seed=1)
OTHER_NODES = OTHER_NODES.assign(id="other " + OTHER_NODES.id, age=OTHER_NODES.age * 10)
PAIRS = pd.DataFrame({"source": NODES.id[:12].to_numpy(), "target": NODES.id[-12:].to_numpy()})
# Each model gets those of these options that it has.
QUICK = {"epochs": 2, "hidden": 8, "trees": 5, "leaf_size": 2, "random_forms": 64, "heads": 2, "feed_forward": 8}
QUICK |= {"share": 0.0, "bins": 0, "direct": True}


class Case(NamedTuple):
    """A problem of one task, some items to ask about, and how to ask a run about any of them."""

    training: dict
    items: pd.DataFrame
    ask: Callable
    key: list


def ask_about_nodes(run, nodes):
    """A node needs its graph, so the other items of the call are those of another component."""
    is_town = nodes.id.isin(NODES.id)
    edges = EDGES if is_town.all() else pd.concat(["other " + OTHER_EDGES, EDGES[::-1]])
    return run.predict(nodes=nodes, edges=edges)


CASES = {
    "node": Case(
        {"nodes": NODES, "edges": EDGES, "target": "club"}, pd.concat([NODES, OTHER_NODES]), ask_about_nodes, ["id"]
    ),
    "graph": Case(
        {"molecules": molecules()[:36], "target": "size"},
        molecules()[30:],
        lambda run, rows: run.predict(molecules=rows),
        ["id"],
    ),
    "steps": Case(
        {"paths": recordings(4, 3), "target": "state"},
        pd.DataFrame({"id": ["r0", "r1", "r2"]}),
        lambda run, rows: run.predict(paths=rows.merge(recordings(3, 3, seed=1))),
        ["id", "time"],
    ),
    "embed-objects": Case(
        {"paths": strokes().drop(columns="sense")},
        pd.DataFrame({"id": [0, 1, 2]}),
        lambda run, rows: run.embed(paths=rows.merge(strokes(3))),
        ["id"],
    ),
    "link": Case(
        {"nodes": NODES, "edges": EDGES, "task": "link"},
        PAIRS,
        lambda run, rows: run.predict(nodes=NODES, edges=EDGES, pairs=rows).drop(columns="id"),
        ["source_id", "target_id"],
    ),
    "hierarchy": Case(
        {"hierarchy": catalogue()},
        pd.DataFrame({"id": list("abc"), "name": ["blue tea", "rasp", "small green hammer"]}),
        lambda run, rows: run.place(rows, top=3),
        ["id", "rank"],
    ),
    "embed": Case(
        {"nodes": NODES, "edges": EDGES, "task": "embed"},
        NODES[["id"]],
        lambda run, rows: run.nearest(rows.id, top=2),
        ["query", "id"],
    ),
    "translation": Case(
        reversals(40) | {"layers": 1},
        pd.DataFrame({"source": ["a b", "f e d c b a a b c d e f", "c"]}),
        lambda run, rows: run.translate(list(rows.source)),
        ["source"],
    ),
}
EVERY_MODEL = [(task, model) for task, models in MODELS.items() for model in models]


def quick_options(task, model):
    """Those of `QUICK` that apply. auto takes all its members'."""
    fields = QUICK if model == "auto" else MODELS[task][model].model_fields
    plan = plan_of(**CASES[task].training, model=model)
    applicable = plan.options.applicable(Profile(plan.task, plan.problem))
    return {name: value for name, value in QUICK.items() if name in fields and name in applicable}


def assert_same_rows(some, every, key=("id",)):
    expected = some[list(key)].merge(every, how="left")
    assert len(some)
    assert_frame_equal(some.reset_index(drop=True), expected[some.columns], rtol=1e-4, atol=1e-5, check_dtype=False)


@pytest.mark.parametrize(("task", "model"), EVERY_MODEL)
def test_a_saved_learner_predicts_the_same_for_an_item_in_any_call(task, model, tmp_path):
    case = CASES[task]
    run = hyperform.fit(**case.training, model=model, **quick_options(task, model), out=tmp_path)
    loaded = hyperform.load(tmp_path)
    every = case.ask(run, case.items)
    assert_frame_equal(case.ask(loaded, case.items), every)
    assert_same_rows(case.ask(loaded, case.items[::-1]), every, case.key)
    assert_same_rows(case.ask(loaded, NODES if task == "node" else case.items[1:2]), every, case.key)
    for learner in loaded.results.learners[0].walk():
        assert "NotImplementedError" not in inspect.getsource(type(learner))


@pytest.mark.parametrize("model", ["hkn", "forest", "auto"])
def test_an_ensemble_is_saved_and_is_the_mean_of_different_members(model, tmp_path):
    case = CASES["graph"]
    options = quick_options("graph", model) | ({"minutes": 1e-6} if model == "auto" else {})
    single = hyperform.fit(**case.training, model=model, **options)
    run = hyperform.fit(**case.training, model=model, **options, ensemble=2, out=tmp_path)
    rows = case.ask(hyperform.load(tmp_path), case.items)
    assert_frame_equal(rows, case.ask(run, case.items))
    # The first member is the single model, and of two values each is their deviation over sqrt(2) from the mean.
    distance = (rows.prediction - case.ask(single, case.items).prediction).abs()
    np.testing.assert_allclose(distance, rows.spread / 2**0.5, atol=1e-6)


def test_a_learner_has_four_methods_to_implement():
    assert Learner.__abstractmethods__ == {"fit", "predict", "state", "from_state"}


def problems_and_models():
    yield from ((CASES[task].training, model) for task, model in EVERY_MODEL)
    yield from ((citations(), model) for model in ("hkn", "gcn", "gat", "mlp", "appnp", "auto"))
    yield from ((citations() | {"fanout": 3}, model) for model in ("hkn", "sage"))
    yield from (({"paths": strokes(), "target": "sense"}, model) for model in (None, "nkf"))


@pytest.mark.parametrize(("problem", "model"), list(problems_and_models()))
def test_passing_an_option_at_its_default_changes_nothing(problem, model):
    plan = plan_of(**problem, model=model)
    defaults, profile = plan.options, Profile(plan.task, plan.problem)
    given = {name: value for name, value in problem.items() if name in defaults.to_json()}
    for name, value in defaults.to_json().items():
        assert defaults.resolve(defaults.model, profile, given | {name: value}) == defaults, name


@pytest.mark.parametrize("model", ["hkn", "nkf", "rkf", "forest", "boost"])
def test_a_path_is_predicted_alike_whatever_the_others_times_and_scales(model):
    table = strokes()
    run = hyperform.fit(paths=table, target="sense", model=model, lift="time,velocity", **quick_options("graph", model))
    slow = table[table.id < 2].assign(t=lambda rows: rows.t * 60)
    others = table[table.id >= 2].assign(x=lambda rows: rows.x * 100)
    assert_same_rows(run.predict(paths=slow), run.predict(paths=pd.concat([others, slow])))


@pytest.mark.parametrize("model", ["nkf", "rkf", "forest"])
def test_a_mesh_is_predicted_alike_alone_and_among_others(model, tmp_path):
    random = np.random.RandomState(0)
    for number in range(12):
        box = trimesh.creation.box(random.uniform(1, 1.5, 3) * [1, 1, 4 if number % 2 else 0.2])
        for folder in ("all", "one")[: 2 if number == 7 else 1]:
            (kind := tmp_path / folder / ("long" if number % 2 else "flat")).mkdir(parents=True, exist_ok=True)
            box.export(kind / f"{number}.off")
    run = hyperform.fit(meshes=tmp_path / "all", model=model, **quick_options("graph", model))
    assert_same_rows(run.predict(meshes=tmp_path / "one"), run.predict(meshes=tmp_path / "all"))
