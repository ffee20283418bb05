import json
from itertools import combinations

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given

import hyperform
from hyperform.data.structure import homophily
from hyperform.workflows.hyperbolicity import gromov_delta
from tests.helpers import molecules, recordings, seeds, strokes, town

NODES, EDGES = town(200)


def delta(graph):
    return gromov_delta(nx.to_scipy_sparse_array(graph))


@given(seeds)
def test_delta_is_the_four_point_definition(seed):
    graph, gaps = nx.gnm_random_graph(14, 17, seed), [0]
    d = dict(nx.all_pairs_shortest_path_length(graph))
    for component in nx.connected_components(graph):
        for w, x, y, z in combinations(component, 4):
            _, middle, largest = sorted([d[w][x] + d[y][z], d[w][y] + d[x][z], d[w][z] + d[x][y]])
            gaps.append(largest - middle)
    assert delta(graph)[:2] == (max(gaps) / 2, True)


def test_delta_of_a_tree_a_cycle_and_a_grid():
    assert delta(nx.balanced_tree(3, 7))[:2] == (0, True)
    assert delta(nx.cycle_graph(40))[:2] == (10, True)
    sampled = delta(nx.grid_2d_graph(20, 20))
    assert not sampled.exact
    assert 15 <= sampled.value <= 19


def test_homophily_is_newmans_assortativity():
    graph = nx.karate_club_graph()
    matrix, labels = nx.to_scipy_sparse_array(graph), np.array([graph.nodes[n]["club"] == "Officer" for n in graph])
    expected = {"edges": 67 / 78, "adjusted": nx.attribute_assortativity_coefficient(graph, "club")}
    assert homophily(matrix, labels * 1.0, True) == pytest.approx(expected)
    degrees = np.array([degree for _, degree in graph.degree], float)
    assert homophily(matrix, degrees, False)["adjusted"] == pytest.approx(nx.degree_assortativity_coefficient(graph))


def test_findings_on_tables():
    found = hyperform.inspect(nodes=NODES.assign(memo="x"), edges=EDGES, target="club", ignore="memo")
    graph = nx.from_pandas_edgelist(EDGES)
    graph.add_nodes_from(NODES.id)
    assert (found["nodes"], found["edges"]) == (200, graph.number_of_edges())
    assert found["components"] == nx.number_connected_components(graph)
    assert found["degree"]["greatest"] == max(degree for _, degree in graph.degree)
    roles = {name: role for role, names in found["columns"].items() for name in names}
    assert [roles[name] for name in NODES] == ["id", "numeric feature", "categorical feature", "target"]
    assert "memo" in roles
    assert (found["targets"], found["homophily"]["edges"]) == ({"club": {"chess": 80, "rowing": 80}}, 1)
    assert json.loads(json.dumps(found)) == found
    assert "--models hkn,gcn" in str(found)


@pytest.mark.parametrize(("inputs", "count"), [({"molecules": molecules()}, 60), ({"paths": strokes()}, 40)])
def test_no_target_is_needed(inputs, count):
    assert hyperform.inspect(**inputs)["items"] == count


def notes(**inputs):
    return " ".join(hyperform.inspect(**inputs)["notes"])


NOISY = NODES.assign(age=np.random.default_rng(0).normal(size=200))


@pytest.mark.parametrize(
    ("target", "leak"),
    [
        ("club", NOISY.club.str.upper()),
        ("club", (NOISY.club == "chess") * 9 + NOISY.age),
        ("club", NOISY.age.where(NOISY.club == "chess")),
        ("age", np.exp(NOISY.age)),
    ],
)
def test_a_feature_that_gives_the_target_away(target, leak):
    assert "alone gives" not in notes(nodes=NOISY, edges=EDGES, target=target)
    assert f"'leak' alone gives '{target}' away" in notes(nodes=NOISY.assign(leak=leak), edges=EDGES, target=target)


def test_the_same_item_in_training_and_test():
    nodes = NOISY.assign(height=NOISY.age[::-1].to_numpy())
    twice = pd.concat([nodes.assign(part="train"), nodes.assign(id=nodes.id + "b", part="test")])
    assert "is optimistic" not in notes(nodes=nodes, edges=EDGES, target="club")
    assert "is optimistic" not in notes(nodes=twice.drop(columns="part"), edges=EDGES, target="club")
    given_split = notes(nodes=twice, edges=EDGES, target="club", split_column="part")
    assert "have the same features as a training node" in given_split
    table = pd.concat([molecules().assign(part="train"), molecules()[:4].assign(id=list("abcd"), part="test")])
    assert "4 test molecules are in training too" in notes(molecules=table, target="amine", split_column="part")


def test_a_stray_row_among_paths_is_named():
    table = pd.concat([strokes(), pd.DataFrame({"id": ["Total"], "t": 0, "x": 9, "y": 9})])
    assert "'Total' is a single point" in notes(paths=table, target="sense")


def test_two_spellings_of_an_accent_are_one_class():
    labels = np.resize(["caf\xe9", "tea", "cafe\u0301", "tea"], 200)
    assert len(hyperform.inspect(nodes=NODES.assign(club=labels), edges=EDGES, target="club")["targets"]["club"]) == 2


def test_steps_are_described_as_recordings_and_not_as_a_graph():
    table = recordings(4, 3)
    text = repr(hyperform.inspect(paths=table, target="state"))
    assert f"4, with {len(table)} steps in all" in text
    assert "Gromov" not in text
