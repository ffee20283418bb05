"""Placing a term depends on the term and the hierarchy, and not on the order of rows or on the other terms."""

import json
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from pandas.testing import assert_frame_equal

import hyperform
from hyperform import InputError
from hyperform.learners.placer.encoder import TextEncoder
from tests.helpers import catalogue, plan_of

QUICK = {"epochs": 1, "hidden": 2}


def random_names(count, random):
    return ["".join(letters) for letters in random.choice(list("abcdefghijklmnopqrstuvwxyz"), (count, 8))]


def test_random_parents_are_found_at_chance_in_rows_sorted_by_parent():
    random = np.random.default_rng(0)
    parents, leaves = random_names(50, random), random_names(600, random)
    links = pd.DataFrame({"child": leaves, "parent": random.choice(parents, len(leaves))}).sort_values("parent")
    ranks = hyperform.fit(hierarchy=links, distance=True, **QUICK).predictions["rank"].dropna()
    chance = 10 / len(parents)
    assert (ranks <= 10).mean() < chance + 3 * np.sqrt(chance * (1 - chance) / len(ranks))


@pytest.mark.parametrize("count", [6, 36], ids=["similarity alone", "rankers"])
def test_the_order_of_rows_changes_no_score_and_breaks_no_tie(count):
    """Fewer than ten leaves hold nothing out, so both runs have the same training terms."""
    names = random_names(count + 3, np.random.default_rng(0))
    links = pd.DataFrame({"child": names[3:], "parent": names[:-3]})
    first, second = (
        hyperform.fit(hierarchy=rows, distance=True, **QUICK).place([names[4][:6], "0", names[5]], top=count)
        for rows in (links, links[::-1])
    )
    assert_frame_equal(first, second, check_exact=True)


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """A stand-in for sentence-transformers, with a model whose `latest` commit can change."""

    class Model:
        def __init__(self, name, revision=None, trust_remote_code=False, **options):
            assert (trust_remote_code, options["model_kwargs"]) == (False, {"use_safetensors": True})
            self.commit = revision or state.latest
            self.model_card_data = SimpleNamespace(base_model_revision=self.commit if state.has_revisions else None)

        def encode(self, sentences, batch_size=32, **options):
            words = [state.meanings.get(text, text).split() for text in sentences]
            sums = np.array([sum(map(self.vector, text), self.vector("")) for text in words])
            # Like padding, a batch changes the rounding.
            sums += 1e-4 * min(batch_size, len(sentences))
            return sums / np.linalg.norm(sums, axis=1, keepdims=True)

        def vector(self, word):
            return np.random.default_rng([*(self.commit + word).encode()]).normal(size=64)

    def fit(**options):
        return hyperform.fit(text_model=f"some/{tmp_path.name}", **QUICK, **options)

    def publish(commit):
        """Change the model, and load another, so that no loaded copy of the old one is left."""
        state.latest = commit
        hyperform.fit(hierarchy=catalogue()[:4], text_model=f"other/{tmp_path.name}", **QUICK)

    state = SimpleNamespace(SentenceTransformer=Model, __version__="6.0.0", fit=fit, publish=publish)
    state.latest, state.has_revisions, state.meanings = "a" * 40, True, {}
    monkeypatch.setitem(sys.modules, "sentence_transformers", state)
    return state


@pytest.mark.parametrize(
    ("rows", "text_model", "options"),
    [
        (30, False, {"distance": True}),
        (30, False, {"model": "euclidean"}),
        (6, False, {}),
        (30, True, {}),
        (30, True, {"no_distance": True}),
        (6, True, {}),
    ],
)
def test_a_term_is_placed_alike_alone_and_among_others(hub, rows, text_model, options):
    links = catalogue()[:rows]
    run = hub.fit(hierarchy=links, **options) if text_model else hyperform.fit(hierarchy=links, **QUICK, **options)
    names = ["tea", "soup", "red tea", "green soup", "food", "blue tea", "rasp"]
    alone = pd.concat([run.place([name], top=50) for name in names], ignore_index=True)
    assert_frame_equal(run.place(names, top=50), alone, check_exact=True)


@pytest.mark.parametrize(
    ("options", "uses_encoder"),
    [
        ({}, False),
        ({"no_distance": False}, False),
        ({"no_distance": True}, False),
        ({"distance": True}, True),
        ({"text_model": "some/model"}, True),
        ({"text_model": "some/model", "no_distance": True}, False),
    ],
)
def test_the_encoder_is_the_default_only_with_a_pretrained_text_model(hub, options, uses_encoder):
    assert plan_of(hierarchy=catalogue(), **options).options.uses_encoder == uses_encoder


def test_the_encoder_changes_the_scores_and_is_saved(tmp_path):
    links = catalogue()[:30]
    placed = hyperform.fit(hierarchy=links, distance=True, out=tmp_path, **QUICK).place(["blue tea"])
    assert_frame_equal(hyperform.load(tmp_path).place(["blue tea"]), placed, check_exact=True)
    assert not hyperform.fit(hierarchy=links, **QUICK).place(["blue tea"]).score.equals(placed.score)


def test_held_out_terms_get_the_same_ranks_however_many_are_placed_at_once(monkeypatch):
    options = {"hierarchy": catalogue().replace(" tea", "cha", regex=True), **QUICK}
    together = hyperform.fit(**options).predictions
    monkeypatch.setattr("hyperform.tasks.hierarchy.task._SCORES_AT_ONCE", 200)
    assert_frame_equal(hyperform.fit(**options).predictions, together, check_exact=True)


def test_a_resumed_comparison_places_among_the_same_training_terms(tmp_path):
    random = np.random.default_rng(0)
    parents, leaves = random_names(8, random), random_names(60, random)
    links = pd.DataFrame({"child": leaves, "parent": random.choice(parents, len(leaves))})
    options = {"hierarchy": links, "metric": "mrr", "out": tmp_path, **QUICK}
    first = hyperform.compare(**options).table
    again = hyperform.compare(resume=True, **options).table
    assert_frame_equal(again.drop(columns="seconds"), first.drop(columns="seconds"))


def test_a_row_of_new_terms_is_read_alike_alone_and_among_others():
    run = hyperform.fit(hierarchy=catalogue(), **QUICK)
    table = pd.DataFrame({"id": ["blue tea", "T1", "T2", "T3"], "about": ["a drink", "a saw", "a saw", "a saw"]})
    together = run.place(table, top=1)
    assert together.parent.tolist() == ["tea", "saw", "saw", "saw"]
    assert_frame_equal(together, pd.concat([run.place(table[n : n + 1], top=1) for n in range(4)], ignore_index=True))


@torch.no_grad()
def test_hiding_one_terms_links_locally_equals_encoding_the_hierarchy_without_them():
    random, encoder = np.random.default_rng(0), TextEncoder(8).eval()
    children = np.r_[1:40, 30:40]
    links, features = np.stack([children, random.integers(children)]), random.normal(size=(40, 8)).astype(np.float32)
    x = torch.from_numpy(features)
    for term in range(40):
        updated = encoder.parent_points_without(features, links, encoder.parent_points(x, links), term)
        torch.testing.assert_close(updated, encoder.parent_points(x, links[:, links[0] != term]))


def test_a_text_model_finds_what_shares_no_word(hub):
    links = catalogue()
    names = [name for name in [*links.child, "blue tea"] if " " in name]
    foreign = dict(zip(names, random_names(len(names), np.random.default_rng(0)), strict=True))
    hub.meanings = {word: name for name, word in foreign.items()}
    assert hub.fit(hierarchy=links.replace(foreign)).place([foreign["blue tea"]], top=1).parent[0] == "tea"


def test_a_run_loads_the_revision_of_the_text_model_that_it_was_trained_with(hub, tmp_path):
    before = hub.fit(hierarchy=catalogue()[:6], out=tmp_path).place(["blue tea"])
    hub.publish("b" * 40)
    assert_frame_equal(hyperform.load(tmp_path).place(["blue tea"]), before)
    (learner,) = json.loads((tmp_path / "config.json").read_bytes())["learners"]
    assert learner["state"]["placer"]["text_model_revision"] == "a" * 40


def test_a_text_model_without_revisions_is_refused_once_it_has_changed(hub):
    hub.has_revisions = False
    run = hub.fit(hierarchy=catalogue()[:6])
    hub.publish("b" * 40)
    with pytest.raises(InputError, match="no longer the model of training"):
        run.place(["blue tea"])


def test_a_library_that_runs_a_models_code_is_refused(hub):
    hub.__version__ = "5.7.0"
    with pytest.raises(InputError, match="sentence-transformers 6 or later"):
        hub.fit(hierarchy=catalogue()[:6])


def families(count, size):
    random = np.random.default_rng(0)
    parents = random_names(count, random)
    leaves = random_names(count * size, random)
    return pd.DataFrame({"child": parents + leaves, "parent": ["all"] * count + parents * size})


@pytest.mark.parametrize(("split", "fewest", "most"), [(None, 20, 25), ("random", 0, 0)])
def test_half_of_the_held_out_leaves_take_their_siblings_with_them(split, fewest, most):
    rows = hyperform.fit(hierarchy=families(40, 5), split=split, epochs=1).predictions
    assert rows.split.value_counts().to_dict() == {"train": 201, "val": 20, "test": 20}
    held_out = rows[rows.split != "train"]
    assert fewest <= (held_out.groupby("target").id.transform("size") == 5).sum() <= most


def test_a_large_family_is_not_held_out_whole():
    rows = hyperform.fit(hierarchy=families(8, 50), epochs=1).predictions
    assert rows[rows.split != "train"].target.value_counts().max() < 25
