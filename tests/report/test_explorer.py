import networkx as nx
import numpy as np
import pytest

import hyperform
from hyperform.report import plot_embedding, tree
from tests.helpers import catalogue, read_as, town

MARKUP = "</script><img src=x onerror=alert(1)><!-- $\\frac$"
LINKS = catalogue().replace("jam", MARKUP)


def where(page, name):
    """An item's place on the screen, after the next frame."""
    find = "name => { draw(); const s = spots.find(s => nameOf(s.item) === name); return [screenX(s), screenY(s)]; }"
    return page.evaluate(find, name)


def fly_to(page, text):
    page.fill("input", text)
    page.keyboard.press("Enter")
    page.wait_for_timeout(700)


def test_a_hierarchy_is_dragged_searched_and_clicked(opened, tmp_path):
    page = opened(
        hyperform.fit(hierarchy=LINKS, text_model="none", epochs=1, preserve="ancestors").explore(tmp_path / "a.html")
    )
    centre = where(page, "goods")
    assert {"goods", "food", "tools"} <= set(page.evaluate("labels.map(label => nameOf(label.item))"))
    page.mouse.move(*where(page, "tools"))
    page.mouse.down()
    page.mouse.move(200, 300, steps=3)
    page.mouse.up()
    assert where(page, "tools") == pytest.approx([200, 300], abs=1.5)
    page.mouse.click(*where(page, "tools"))
    assert page.locator("#chosen button").all_inner_texts() == ["goods", *LINKS.child[LINKS.parent == "tools"]]
    fly_to(page, "ONERROR")
    assert where(page, MARKUP) == pytest.approx(centre, abs=1)
    assert (page.inner_text("#chosen h2"), page.locator("img").count()) == (MARKUP, 0)


def test_the_depths_of_a_large_hierarchy_are_exact_and_only_what_is_near_is_drawn(opened, tmp_path):
    graph = nx.balanced_tree(3, 8, nx.DiGraph).reverse()
    nx.add_path(graph, [*range(20_200, 20_000, -1), 9000])
    page = opened(hyperform.fit(hierarchy=graph, epochs=1, hidden=2, preserve="ancestors").explore(tmp_path / "a.html"))
    centre = where(page, "0")
    fly_to(page, "20200")
    assert where(page, "20200") == pytest.approx(centre, abs=1)
    assert page.evaluate("spots.find(s => nameOf(s.item) === '20199').scale") == pytest.approx(
        np.cosh(0.35) ** -2, 1e-4
    )
    assert page.evaluate("spots.length") < 100


@pytest.mark.parametrize("task", ["hierarchy", "embed"])
def test_a_map_is_drawn_with_the_distances_of_its_points(opened, tmp_path, task):
    inputs = {"hierarchy": LINKS, "text_model": "none"} if task == "hierarchy" else {"edges": LINKS, "task": task}
    run = hyperform.fit(**inputs, hidden=2, epochs=5)
    page = opened(run.explore(tmp_path / "a.html"))
    fly_to(page, "saw")
    scales = dict(page.evaluate("data.ids.map((id, item) => [id, spotOf(frameOf(item)).scale])"))
    rows = run.nearest("saw", top=1000)
    np.testing.assert_allclose(2 * np.arccosh(rows.id.map(scales) ** -0.5), rows.distance, atol=1e-3)


def test_a_run_on_nodes_shows_classes_and_neighbours(opened, tmp_path):
    nodes, edges = town()
    page = opened(hyperform.fit(nodes=nodes, edges=edges, target="club", model="gcn", epochs=2, out=tmp_path).explore())
    fly_to(page, "p7")
    assert set(page.locator("#chosen button").all_inner_texts()) == set(nx.from_pandas_edgelist(edges)["p7"])
    assert "chess" in page.inner_text("#chosen")


def test_no_two_edges_of_the_layout_cross():
    structure = read_as(hierarchy=LINKS).tree
    disk = tree.positions(structure)
    klein = 2 * disk / (1 + abs(disk) ** 2)
    a, b = klein[structure.links][:, :, None]
    sides = ((b - a).conj() * (a.T - a)).imag * ((b - a).conj() * (b.T - a)).imag < -1e-15
    assert not (sides & sides.T).any()


def test_the_report_has_a_labelled_disk_and_no_script(tmp_path, reports):
    run = hyperform.fit(hierarchy=LINKS, epochs=1, no_distance=True, out=tmp_path)
    text = (tmp_path / "report.html").read_text("utf-8")
    assert ("<script" in text, 'id="disk"' in text, "Text alone" in text) == (False, True, True)
    assert {"goods", "food", "saw"} <= {label.get_text() for label in plot_embedding(run).axes[0].texts}
