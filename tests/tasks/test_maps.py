"""Points that keep distances, checked on their exported coordinates against NetworkX's shortest paths."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy import optimize, stats
from scipy.spatial import distance
from sklearn.utils.estimator_checks import parametrize_with_checks

import hyperform
from hyperform.errors import InputError
from hyperform.estimators import HyperbolicMDS
from hyperform.learners.maps import training
from hyperform.learners.maps.descent import Descent
from hyperform.report import plot_embedding
from hyperform.tasks.embed.distances import ShortestPaths
from tests.helpers import catalogue, read_as, town, written

TREE = nx.relabel_nodes(nx.balanced_tree(3, 4, nx.DiGraph).reverse(), str)
EDGES = nx.to_pandas_edgelist(TREE)
LINKS = EDGES.set_axis(["child", "parent"], axis=1)


def ball_distances(ball):
    factors = 1 - np.square(ball).sum(1)
    return np.arccosh(1 + 2 * distance.cdist(ball, ball, "sqeuclidean") / np.outer(factors, factors))


def distances_of(rows):
    """The distances between the points of `embed`, once they are rounded to float32."""
    values = rows.filter(regex=r"^x\d").to_numpy(np.float32).astype(float)
    return ball_distances(values) if rows.attrs["curvature"] else distance.cdist(values, values)


def distortion(rows, graph):
    lengths = nx.floyd_warshall_numpy(nx.Graph(graph), list(rows.id), weight="length")
    is_pair = np.isfinite(lengths) & (lengths > 0)
    ratios = distances_of(rows)[is_pair] / lengths[is_pair]
    return optimize.minimize_scalar(lambda inverse: np.abs(ratios * inverse - 1).mean()).fun


@pytest.fixture(scope="module")
def run():
    return hyperform.fit(hierarchy=LINKS)


def test_a_hierarchy_keeps_its_distances_and_reports_that_beside_flat_space(run):
    flat = hyperform.fit(hierarchy=LINKS, model="euclidean")
    ours, theirs = distortion(run.embed(), TREE), distortion(flat.embed(), TREE)
    assert ours < 0.01 < 0.03 < theirs < 0.08
    # The pairs that were not trained on are a little worse than all pairs.
    assert ours < run.metrics["scores"]["distortion"]["test"][0] < 0.02
    assert run.metrics["euclidean"]["distortion"]["test"] == [pytest.approx(theirs, rel=0.35)]
    assert (run.metrics["metric"], run.metrics["val"]) == ("distortion", [None])
    assert "less distortion than flat space" in repr(run)


def test_the_nearest_terms_of_a_leaf_are_its_parent_and_then_its_siblings_and_grandparent(run):
    nearest = run.nearest(["120", "40"], top=4)
    assert nearest.groupby("query").id.first().to_dict() == {"120": "39", "40": "13"}
    assert set(nearest.id[nearest["query"] == "120"]) == {"39", "118", "119", "12"}


def test_a_grid_is_said_to_need_no_curvature(tmp_path, reports):
    grid = nx.convert_node_labels_to_integers(nx.grid_2d_graph(9, 9))
    run = hyperform.fit(edges=nx.to_pandas_edgelist(grid), task="embed", epochs=10, out=tmp_path)
    assert "Flat space keeps these distances as well" in repr(run)
    assert "Flat space keeps these distances as well" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize("form", ["edges", "hierarchy", "newick"])
def test_the_lengths_of_edges_count(form, tmp_path):
    graph = TREE.copy()
    nx.set_edge_attributes(
        graph, dict(zip(graph.edges, np.random.default_rng(0).uniform(1, 9, 120), strict=True)), "length"
    )
    graph = nx.relabel_nodes(graph, "n{}".format)
    table = nx.to_pandas_edgelist(graph, *(("source", "target") if form == "edges" else ("child", "parent")))

    def newick(node):
        children = [f"{newick(child)}:{graph[child][node]['length']}" for child in graph.predecessors(node)]
        return f"({','.join(children)}){node}" if children else node

    inputs = {
        "edges": {"edges": table, "task": "embed", "edge_length": "length"},
        "hierarchy": {"hierarchy": table, "edge_length": "length"},
        "newick": {"hierarchy": written(tmp_path, newick("n0") + ";", "tree.nwk")},
    }
    points = hyperform.fit(**inputs[form], hidden=10, epochs=10).embed()
    assert distortion(points, graph) < 0.03 < 0.1 < distortion(points, nx.Graph(graph.edges))


def test_components_keep_their_own_distances_and_stay_apart():
    graph = nx.union(TREE, nx.path_graph(["a", "b", "c", "d"], nx.DiGraph))
    points = hyperform.fit(edges=nx.to_pandas_edgelist(graph), task="embed", hidden=5, epochs=10).embed()
    assert distortion(points, graph) < 0.03
    distances, in_path = distances_of(points), points.id.str.isalpha().to_numpy()
    assert distances[in_path][:, ~in_path].min() > 1.5 * distances[in_path][:, in_path][0, 1]


def test_held_out_pairs_are_never_trained_on():
    paths = ShortestPaths.of(read_as(task="embed", edges=EDGES))
    problem = training.MapProblem(paths, 0, keeps_neighbours=False)
    pairs, nodes = problem.sampler.draw(0), problem.tree.order[:, None]
    for partners, lengths in ((pairs.landmarks, pairs.landmark_distances), (pairs.nearest, pairs.nearest_distances)):
        is_held_out = paths.is_held_out(nodes, problem.tree.order[partners])
        assert 0.05 < is_held_out.mean() < 0.15
        assert not lengths[is_held_out].any()


@pytest.mark.parametrize("curved", [False, True])
def test_the_kernels_gradient_is_that_of_its_loss(curved):
    problem = training.MapProblem(ShortestPaths.of(read_as(task="embed", edges=EDGES[:30])), 0, keeps_neighbours=False)
    descent = Descent(problem.tree.parents, np.random.default_rng(0).normal(size=(31, 3)), curved)
    arguments = problem.sampler.draw(0), problem.loss._replace(scale=0.7, tolerance=1.0), 5
    steps = descent.state["steps"].copy()

    def loss(values):
        descent.state["steps"][:] = values.reshape(steps.shape)
        return descent.gradients(*arguments)[0]

    gradient = descent.gradients(*arguments)[1][:, :-1].flatten()
    np.testing.assert_allclose(gradient, optimize.approx_fprime(steps.ravel(), loss, 1e-7), atol=1e-4)


def test_a_map_that_is_stopped_goes_on_to_the_same_points(tmp_path, monkeypatch):
    options = {"edges": EDGES, "task": "embed", "epochs": 4}
    run_epoch = training.HyperbolicTraining.run_epoch

    def stop_in_the_third(self, epoch):
        if epoch == 2:
            raise KeyboardInterrupt
        return run_epoch(self, epoch)

    with monkeypatch.context() as patch:
        patch.setattr(training.HyperbolicTraining, "run_epoch", stop_in_the_third)
        with pytest.raises(KeyboardInterrupt):
            hyperform.fit(**options, out=tmp_path)
    assert len(hyperform.load(tmp_path).embed()) == len(TREE)
    assert_frame_equal(hyperform.fit(**options, out=tmp_path, resume=True).embed(), hyperform.fit(**options).embed())


def test_two_threads_train_as_good_a_map_as_one(threads):
    edges = nx.to_pandas_edgelist(nx.balanced_tree(4, 5))
    scores = []
    for count in (1, 2):
        threads(count)
        scores += hyperform.fit(edges=edges, task="embed", hidden=5, epochs=4).metrics["test"]
    assert scores[1] == pytest.approx(scores[0], rel=0.1)


def test_tangent_coordinates_have_the_direction_and_the_distance_from_the_origin(run):
    ball, tangent = (run.embed(manifold=name).set_index("id").to_numpy()[1:] for name in (None, "tangent"))
    norms = np.linalg.norm(ball, axis=1, keepdims=True)
    np.testing.assert_allclose(tangent, 2 * np.arctanh(norms) * ball / norms.clip(1e-300), atol=1e-8)


def test_alignment_keeps_all_distances_and_brings_the_points_near_the_earlier_ones(run, command):
    run.save("earlier")
    hyperform.fit(hierarchy=LINKS[:-5][::-1], seed=1, epochs=10, out="later")
    assert command("embed", "later", "--align-to", "earlier", "--out", "points.csv")[0] == 0
    later, earlier = hyperform.load("later"), run.embed().set_index("id")
    plain, aligned = later.embed(), later.embed(align_to=run)
    np.testing.assert_allclose(pd.read_csv("points.csv").iloc[:, 1:], aligned.iloc[:, 1:], atol=1e-9)
    np.testing.assert_allclose(distances_of(aligned), distances_of(plain), atol=0.05)
    errors = [np.abs(rows.set_index("id") - earlier).mean(axis=None) for rows in (plain, aligned)]
    assert errors[1] < 0.5 * errors[0]
    with pytest.raises(InputError, match="10 dimensions, and that run has 2"):
        run.embed(align_to=hyperform.fit(hierarchy=LINKS, hidden=2, epochs=1))


def test_nearest_knows_synonyms_and_alternative_ids(tmp_path, command):
    stanzas = [f"[Term]\nid: T:{child}\nname: term {child}\nis_a: T:{parent}\n" for child, parent in TREE.edges]
    stanzas[0] += 'alt_id: OLD:1\nsynonym: "First born" EXACT []\n'
    file = written(tmp_path, "format-version: 1.2\n\n" + "\n".join(stanzas), "terms.obo")
    hyperform.fit(hierarchy=file, text_model="none", epochs=1, out="run")
    assert command("nearest", "run", "T:1", "first born", "OLD:1", "--out", "rows.csv")[0] == 0
    lists = pd.read_csv("rows.csv").groupby("query").id.agg(tuple)
    assert (len(lists), lists.nunique()) == (3, 1)


def test_nearest_keeps_to_one_side():
    edges = pd.DataFrame(
        [(user, (user + step) % 20) for user in range(20) for step in range(3)], columns=["user", "item"]
    )
    run = hyperform.fit(edges=edges, task="embed", bipartite=True, epochs=5)
    assert run.embed().side.value_counts().to_dict() == {"source": 20, "target": 20}
    items = run.nearest("source:5", top=3, side="target")
    assert (set(items.id), set(items.side)) == ({"5", "6", "7"}, {"target"})


def spiral(count=200):
    """On a longer spiral, the 20 nearest of the last of 400 points would reach across to the turn before."""
    angles = np.linspace(2, 10, count)
    return np.c_[angles * np.cos(angles), angles * np.sin(angles), np.random.default_rng(0).normal(0, 0.1, count)]


def test_a_table_without_ids_keeps_its_first_column_and_is_coloured(tmp_path, reports):
    table = pd.DataFrame(spiral(400), columns=list("xyz")).assign(half=["inner", "outer"] * 200)
    run = hyperform.fit(nodes=table, task="embed", colour="half", epochs=10, out=tmp_path)
    points = run.embed()
    assert points.id.tolist() == list(map(str, range(400)))
    # The distances are those along the spiral, and not those across its turns.
    assert stats.spearmanr(distances_of(points)[0], np.arange(400)).statistic > 0.99
    legend = plot_embedding(hyperform.load(tmp_path)).legends[0]
    assert [text.get_text() for text in (legend.get_title(), *legend.texts)] == ["half", "inner", "outer"]


def test_a_network_gives_points_to_rows_that_it_has_not_seen():
    table = pd.DataFrame(np.random.default_rng(0).uniform(size=(230, 2)), columns=["x", "y"])
    run = hyperform.fit(nodes=table[:200], task="embed", model="hkn", epochs=10)
    new = run.embed(nodes=table[200:])
    assert (
        stats.pearsonr(distance.squareform(distances_of(new), checks=False), distance.pdist(table[200:])).statistic
        > 0.97
    )
    assert 0 < run.metrics["euclidean"]["distortion"]["test"][0] < 0.2
    np.testing.assert_allclose(
        run.embed(nodes=table[205:206]).iloc[0, 1:].astype(float), new.iloc[5, 1:].astype(float), atol=1e-5
    )


def test_a_network_does_not_train_on_the_features_of_held_out_nodes():
    nodes, edges = town()
    nodes = nodes[["id", "age"]]
    options = {"edges": edges, "task": "embed", "model": "hkn", "epochs": 2}
    run = hyperform.fit(nodes=nodes, **options)
    changed = nodes.assign(age=nodes.age.where((run.predictions.split == "train").to_numpy(), 1000))
    other = hyperform.fit(nodes=changed, **options)
    assert_frame_equal(other.embed(nodes=nodes, edges=edges), run.embed(nodes=nodes, edges=edges))


def test_audit_puts_a_wrong_parent_first_and_names_the_right_one(command):
    links = catalogue()
    leaf = links[~links.child.isin(links.parent)].iloc[0]
    links.loc[leaf.name, "parent"] = "saw"
    hyperform.fit(hierarchy=links, epochs=1, out="run")
    assert command("audit", "run", "--out", "rows.csv")[0] == 0
    first = pd.read_csv("rows.csv").iloc[0]
    assert (first.child, first.parent, first.kind) == (leaf.child, "saw", "doubtful")
    assert f"points to {leaf.parent!r}" in first.reason


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"edges": EDGES.assign(km=-1), "edge_length": "km"}, "a length must be 0 or more"),
        ({"edges": EDGES, "directed": True}, "same in both directions"),
        ({"edges": EDGES, "model": "hkn"}, "has none"),
        ({"nodes": town()[0], "target": "club"}, "See --colour"),
        ({"nodes": town()[0][["id", "club"]]}, "no numeric column"),
    ],
)
def test_a_mistake_is_named(options, cause):
    with pytest.raises(InputError, match=cause):
        hyperform.fit(**options, task="embed")


def test_the_estimator_keeps_given_distances_and_places_new_rows_among_their_neighbours():
    lengths = nx.floyd_warshall_numpy(nx.Graph(TREE))
    estimator = HyperbolicMDS(5, metric="precomputed", random_state=0)
    distances = ball_distances(estimator.fit_transform(lengths))
    assert np.abs(distances - estimator.scale_ * lengths).sum() < 0.02 * distances.sum()

    rows = spiral(400)
    estimator = HyperbolicMDS(random_state=0, n_neighbors=6).fit(rows[::2])
    nearest = ball_distances(np.vstack([estimator.embedding_, estimator.transform(rows[1::2])]))[200:, :200].argmin(1)
    assert np.abs(nearest - np.arange(200)).mean() < 1.5


@parametrize_with_checks([HyperbolicMDS(random_state=0)])
def test_the_estimator_passes_scikit_learns_checks(estimator, check, monkeypatch):
    monkeypatch.setattr("hyperform.estimators.mds.default_epochs", lambda rows: 1)
    check(estimator)
