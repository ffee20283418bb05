import mpmath
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import average_precision_score

import hyperform
from hyperform import InputError
from hyperform.cli import main
from hyperform.data.kinds.hierarchies.tree import Tree
from hyperform.learners.embedding.descent import Descent
from hyperform.learners.embedding.points import EuclideanPoints, HyperbolicPoints
from hyperform.runs.points import Points
from hyperform.training.checkpoints import Checkpoint
from tests.helpers import catalogue, molecules, town, written

TREE = nx.balanced_tree(4, 5, nx.DiGraph).reverse()


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return hyperform.load(hyperform.fit(hierarchy=catalogue(), out=tmp_path_factory.mktemp("run")).path)


def precision_by_sklearn(points, graph):
    """From a table of Lorentz or Euclidean coordinates."""
    x, scores = points.iloc[:, 1:].to_numpy(), []
    time = np.sqrt(1 + np.square(x).sum(1))
    distances = np.outer(time, time) - x @ x.T if points.attrs["curvature"] else np.linalg.norm(x[:, None] - x, axis=2)
    for position, term in enumerate(points.id):
        if ancestors := nx.descendants(graph, term):
            others = np.arange(len(x)) != position
            scores.append(average_precision_score(points.id[others].isin(ancestors), -distances[position, others]))
    return np.mean(scores)


@pytest.mark.parametrize(
    ("model", "hidden", "low", "high"), [(None, 2, 0.97, 1), (None, 20, 0.99, 1), ("euclidean", 3, 0.1, 0.8)]
)
def test_the_points_keep_every_link_and_the_score_is_the_usual_one(model, hidden, low, high):
    graph = nx.relabel_nodes(nx.balanced_tree(3, 4, nx.DiGraph).reverse(), str)
    graph.add_edges_from([("60", "7"), ("900", "901")] * (hidden > 2))
    run = hyperform.fit(hierarchy=graph, hidden=hidden, model=model, preserve="ancestors")
    (reconstruction,) = run.metrics["reconstruction"]["map"]
    assert low < reconstruction <= high
    assert reconstruction == pytest.approx(
        precision_by_sklearn(run.embed(manifold=None if model else "lorentz"), graph), abs=1e-3
    )
    with pytest.raises(InputError, match="has read no text"):
        run.place(["dog"])


@pytest.mark.parametrize("points_class", [HyperbolicPoints, EuclideanPoints])
def test_the_kernels_gradient_is_that_of_its_loss(points_class):
    tree = Tree.of(np.array([[1, 2, 3, 4, 5, 5], [0, 0, 1, 1, 2, 3]]), range(6), "")
    points = points_class(6, 3)
    descent = Descent(points, tree, 0)
    descent.state["radii"], descent.state["negatives"][:] = np.linspace(0.5, 2, 6), np.arange(8) % 6
    descent.step(1, rate=0)
    directions = torch.tensor(descent.directions, requires_grad=True)
    radii = torch.tensor(descent.state["radii"], requires_grad=True)
    chords, loss = (directions[:, None] - directions).square().sum(2), 0
    if points.curvature:
        c = 2 * (radii[:, None] - radii).cosh() + radii[:, None].sinh() * radii.sinh() * chords
    else:
        c = 2 + (radii[:, None] - radii) ** 2 + radii[:, None] * radii * chords
    for term, is_ancestor in enumerate(tree.ancestors[tree.order][:, tree.order].toarray()):
        positives, negatives = c[term, is_ancestor], c[term, ~is_ancestor & (np.arange(6) != term)]
        ranking = (positives**2 * (negatives**-2).sum() / torch.arange(len(positives), 0, -1)).log1p().sum()
        ordering = ((positives[1:] / positives[:-1]) ** 2).log1p().sum()
        loss += (ranking + 0.3 * ordering) / max(1, len(positives)) / 2
    loss.backward()
    (workspace,) = descent.workspaces
    _, radial_derivatives = points.radial(descent.state["radii"])
    np.testing.assert_allclose(workspace.direction_gradients, directions.grad, atol=2e-3)
    np.testing.assert_allclose((workspace.radial_gradients * radial_derivatives).sum(1), radii.grad, atol=2e-3)


@pytest.mark.parametrize("preserve", ["ancestors", "distances"])
def test_the_same_seed_and_threads_give_the_same_points_also_after_a_break(tmp_path, threads, monkeypatch, preserve):
    threads(2)
    whole, other = (hyperform.fit(hierarchy=TREE, epochs=3, seed=seed, preserve=preserve).embed() for seed in (0, 1))
    keep = Checkpoint.keep

    def keep_and_stop(checkpoint, state):
        keep(checkpoint, state)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "keep", keep_and_stop)
        with pytest.raises(KeyboardInterrupt):
            hyperform.fit(hierarchy=TREE, epochs=3, out=tmp_path, preserve=preserve)
    assert len(hyperform.load(tmp_path).embed()) == len(TREE)
    assert hyperform.fit(hierarchy=TREE, out=tmp_path, resume=True).embed().equals(whole)
    assert not other.equals(whole)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"hidden": 1}, "--hidden must be at least 2"),
        ({"text_model": "none", "metric": "mrr"}, "scores the placing of terms"),
        ({"distance": True, "no_distance": True}, "not both"),
        ({"preserve": "ancestors", "metric": "distortion"}, "is for --preserve distances"),
        ({"ensemble": 2}, "--ensemble does not apply"),
    ],
)
def test_a_mistake_is_named(options, cause):
    with pytest.raises(InputError, match=cause):
        hyperform.fit(hierarchy=catalogue(), **options)


def test_new_terms_are_placed_by_their_text(run):
    new = pd.DataFrame({"id": [1, 2], "name": ["Blue Teas", "rasp"], "definition": ["", "a kind of knife"]})
    rows = run.place(new, top=3)
    assert rows.columns.tolist() == ["id", "rank", "parent", "score"]
    assert (rows.id.tolist(), rows["rank"].tolist(), rows.parent[0]) == ([*"111222"], [1, 2, 3] * 2, "tea")
    assert "knife" in rows.parent[3:].tolist()
    everything = run.place(["blue tea"], top=1000)
    assert (len(everything), everything.score.sum()) == (75, pytest.approx(1))
    assert everything.score.is_monotonic_decreasing
    assert run.metrics["test_mean"] == 1


def test_a_held_out_leaf_is_a_candidate_afterwards_and_a_known_term_is_not_its_own(run):
    assert set(run.predictions.id) == set(run.place(["x"], top=75).parent)
    assert not run.place(["tea"], top=75).parent.str.contains("tea").any()
    assert len(run.place(pd.DataFrame({"id": ["goods", "tea"], "name": ["goods", "blue saw"]}), top=75)) == 150


def test_codes_that_differ_by_point_zero_are_different_terms():
    links = pd.DataFrame({"child": ["250", "250.0", "250.00", "251"], "parent": ["240", "250", "250.0", "240"]})
    names = ["endocrine disease", "diabetes", "plain diabetes", "plain adult diabetes", "pancreas disease"]
    terms = pd.DataFrame({"id": ["240", *links.child], "name": names})
    run = hyperform.fit(hierarchy=links, nodes=terms, epochs=1)
    assert set(run.nearest("250.0").id) == {"240", "250", "250.00", "251"}
    assert set(run.nearest("250").id) == {"240", "250.0", "250.00", "251"}
    with pytest.raises(InputError, match=r"no point for '251\.0'"):
        run.nearest("251.0")
    placed = run.place(pd.DataFrame({"id": ["250.0", "251.0"], "name": ["plain diabetes", "pancreas disease coma"]}))
    assert set(placed.parent[placed.id == "250.0"]) == {"240", "250", "251"}
    assert placed.parent[placed["rank"] == 1].tolist() == ["250", "251"]


def test_inspect_describes_a_hierarchy():
    assert "74 joined pairs" in repr(hyperform.inspect(hierarchy=catalogue()))


def test_where_held_out_leaves_belong_does_not_reach_the_placer():
    """The split is random, so that moving the held-out leaves does not change which they are."""
    links, options = catalogue(), {"epochs": 1, "split": "random"}
    run = hyperform.fit(hierarchy=links, **options)
    held = run.predictions.id[run.predictions.split != "train"]
    moved = hyperform.fit(hierarchy=links.assign(parent=links.parent.mask(links.child.isin(held), "food")), **options)
    assert moved.predictions.prediction.equals(run.predictions.prediction)
    assert moved.metrics["test_mean"] < 0.6


def test_a_tiny_hierarchy_places_by_similarity():
    run = hyperform.fit(hierarchy=catalogue()[:4])
    assert (run.metrics["metric"], run.place(["green tea"]).parent[0]) == ("distortion", "tea")


def test_the_commands(run, tmp_path, capsys):
    def printed(*words):
        with pytest.raises(SystemExit, match=r"^0$"):
            main(list(map(str, words)))
        return capsys.readouterr().out.split()

    assert printed("nearest", run.path, "Red Tea", "--top", 1)[2] == "tea"
    ancestors = hyperform.fit(hierarchy=catalogue(), preserve="ancestors", out=tmp_path / "ancestors")
    assert printed("nearest", ancestors.path, "Red Tea", "--top", 3)[2::2] == ["tea", "food", "goods"]
    assert "saw" in printed("place", run.path, "--terms", written(tmp_path, "blue saw"), "--top", 1)[-2]
    printed("embed", run.path, "--out", tmp_path / "a.vec", "--manifold", "poincare")
    first, *lines = (line.split(" ") for line in (tmp_path / "a.vec").read_text().splitlines())
    ball = run.embed(manifold="poincare")
    assert (first, [line[0] for line in lines]) == (["75", "10"], ball.id.str.replace(" ", "_").tolist())
    assert np.array_equal(np.array([line[1:] for line in lines], float), ball.iloc[:, 1:])


def test_compare_sets_the_points_against_euclidean_ones():
    table = hyperform.compare(hierarchy=TREE, hidden=3, epochs=3).table
    assert table.model.tolist() == ["hyperbolic", "euclidean"]
    assert 2 * table.test[0] < table.test[1]


def test_distances_between_far_points_keep_their_digits():
    x = np.sinh(20) * np.array([[1, 0], [np.cos(1e-9), np.sin(1e-9)]]) * [[1], [0.999]]
    with mpmath.workdps(60):
        a, b = ([mpmath.mpf(value) for value in point] for point in x)
        times = [mpmath.sqrt(1 + 4 * mpmath.fdot(point, point)) for point in (a, b)]
        expected = mpmath.acosh(times[0] * times[1] - 4 * mpmath.fdot(a, b)) / 2
    assert Points(np.array(["a", "b"]), x, 4.0).distances(0)[1] == pytest.approx(float(expected), rel=1e-6)


NODES, EDGES = town()


@pytest.mark.parametrize(
    ("inputs", "options"),
    [
        ({"nodes": NODES, "edges": EDGES}, {"target": "club", "share": 0.5, "bins": 0}),
        ({"nodes": NODES, "edges": EDGES}, {"target": "age", "model": "gcn", "refit": True}),
        ({"molecules": molecules()}, {"target": "amine", "model": "hkn"}),
    ],
)
def test_nearest_serves_any_run_with_points(tmp_path, inputs, options):
    hyperform.fit(**inputs, **options, epochs=2, out=tmp_path)
    run = hyperform.load(tmp_path)
    points = run.embed(**inputs, run=0)
    x, key = points.iloc[:, 1:].to_numpy(), points.id[3]
    time = np.sqrt(1 + np.square(x).sum(1))
    distances = (
        np.arccosh((time * time[3] - x @ x[3]).clip(1))
        if points.attrs["curvature"]
        else np.linalg.norm(x - x[3], axis=1)
    )
    for rows in (run.nearest(key, 4), run.nearest(key, 4, run=0, **inputs)):
        np.testing.assert_allclose(rows.distance, np.sort(distances)[1:5], atol=1e-4)
        np.testing.assert_allclose(rows.distance, distances[pd.Index(points.id).get_indexer(rows.id)], atol=1e-4)
    with pytest.raises(InputError, match="no point for 'nobody'"):
        run.nearest("nobody")


def test_nearest_among_two_sets_says_which_each_is_in():
    links = pd.DataFrame({"source": np.arange(120) % 13, "target": np.arange(120) % 17})
    run = hyperform.fit(edges=links, task="link", bipartite=True, model="hkn", epochs=1)
    assert run.nearest(3, 100).side.value_counts().to_dict() == {"target": 17, "source": 12}
    assert run.nearest("target:3", 100, edges=links).side.value_counts().to_dict() == {"target": 16, "source": 13}
    assert Points.from_bytes(run.results.files["points.safetensors"]).edges.shape == (2, 120)
