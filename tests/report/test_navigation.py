"""Nobody gets lost in the explorer, on a laptop or on a phone."""

import pandas as pd
import pytest

import hyperform
from tests.helpers import town

ON_BOTH_SCREENS = pytest.mark.parametrize("screen", ["laptop", "phone"])
PARENTS = {"exon": "region", "five_prime_coding_exon": "exon", "Caf\u00e9 e-Mail": "Stra\u00dfe", "gene": "region"}
PARENTS |= {f"kind of gene {number}": "gene" for number in range(45)} | {"other 1": "exon", "other 2": "gene"}
PARENTS |= {"five_prime_exon_region": "region"}


@pytest.fixture(scope="module")
def terms(tmp_path_factory):
    links = pd.DataFrame({"child": PARENTS.keys(), "parent": PARENTS.values()})
    ids = pd.Series(pd.unique(links.to_numpy().ravel()))
    nodes = pd.DataFrame({"id": ids, "name": ids.replace(["other 1", "other 2"], "Other")})
    run = hyperform.fit(hierarchy=links, nodes=nodes, text_model="none", epochs=2, hidden=2)
    return run.explore(tmp_path_factory.mktemp("terms") / "a.html")


@pytest.fixture(scope="module")
def people(tmp_path_factory):
    nodes, edges = town()
    run = hyperform.fit(nodes=nodes, edges=edges, target="club", model="gcn", epochs=2)
    return run, run.explore(tmp_path_factory.mktemp("people") / "a.html")


def positions(page):
    return page.evaluate(
        "() => { draw(); return spots.map(spot => [spot.item, screenX(spot), screenY(spot)]).sort(); }"
    )


def drag_across(page):
    box = page.locator("canvas").bounding_box()
    x, y, reach = box["width"] / 2, box["height"] / 2, 0.42 * min(box["width"], box["height"])
    page.mouse.move(x - reach, y)
    page.mouse.down()
    page.mouse.move(x + reach, y, steps=4)
    page.mouse.up()


def choose(page, text):
    page.fill("input", text)
    page.locator("#found button").first.click()
    page.wait_for_timeout(700)


def found(page, text):
    page.fill("input", text)
    return page.locator("#found button").all_inner_texts()


@ON_BOTH_SCREENS
@pytest.mark.parametrize("kind", ["terms", "people"])
def test_drags_never_empty_the_disk_and_three_controls_bring_the_start_back(kind, terms, people, opened):
    page = opened(terms if kind == "terms" else people[1])
    start = positions(page)
    for go_back in (page.locator("#start").click, lambda: page.keyboard.press("Escape"), page.go_back):
        for _ in range(4):
            drag_across(page)
        assert positions(page) != start
        assert page.evaluate("Math.min(...spots.map(spot => Math.hypot(spot.x, spot.y)))") < 0.87
        go_back()
        assert positions(page) == start


@ON_BOTH_SCREENS
def test_the_roots_are_listed_and_back_returns_to_the_last_term(terms, opened):
    page = opened(terms)
    assert page.locator("#roots button").all_inner_texts() == ["region", "Stra\u00dfe"]
    page.locator("#roots button").first.click()
    choose(page, "exon")
    page.go_back()
    assert page.inner_text("#chosen h2") == "region"


@ON_BOTH_SCREENS
def test_a_search_counts_its_matches_and_shows_more_with_their_paths(terms, opened):
    page = opened(terms)
    assert found(page, "kind of")[-1] == "Show more (25 left)"
    assert page.inner_text("#found p") == "45 matches"
    page.click("#found .more")
    assert page.locator("#found button").count() == 45
    assert sorted(found(page, "other")) == [
        "Other\nregion \u203a exon \u00b7 other 1",
        "Other\nregion \u203a gene \u00b7 other 2",
    ]


def test_a_search_ignores_case_accents_spacing_and_hyphens_and_follows_paths(terms, opened):
    page = opened(terms)
    assert any(match.startswith("five_prime_coding_exon") for match in found(page, "five prime exon"))
    for text, name in {
        "prime five exon": "five_prime_coding_exon",
        "FIVE-PRIME CODING": "five_prime_coding_exon",
        "fiveprimecod": "five_prime_coding_exon",
        "cafe  email": "Caf\u00e9 e-Mail",
        "strasse": "Stra\u00dfe",
        "region > gene > other": "Other\nregion \u203a gene",
    }.items():
        match = found(page, text)[0]
        assert f"{match}\n".startswith((f"{name}\n", f"{name} "))


@ON_BOTH_SCREENS
def test_every_child_of_the_chosen_term_is_named_in_the_disk(terms, opened):
    page = opened(terms)
    choose(page, "gene")
    named = page.evaluate("labels.map(label => data.ids[label.item])")
    assert {child for child, parent in PARENTS.items() if parent == "gene"} <= set(named)


@ON_BOTH_SCREENS
def test_a_node_shows_its_class_by_name_beside_the_prediction(people, opened):
    run, file = people
    page, row = opened(file), run.predictions.set_index("id").loc["p7"]
    choose(page, "p7")
    assert page.locator("#chosen p").all_inner_texts() == [f"club: {row.target}", f"Predicted club: {row.prediction}"]


def test_a_dot_is_named_on_hover(people, opened):
    page = opened(people[1])
    item, x, y = positions(page)[0]
    page.mouse.move(x, y)
    assert page.inner_text("#tip").split("\n")[0] == page.evaluate("item => data.ids[item]", item)
    page.mouse.move(2, 2)
    assert page.locator("#tip").is_hidden()


@pytest.mark.parametrize("screen", ["phone"])
def test_a_pinch_does_not_move_the_disk_and_entries_can_be_tapped(terms, opened):
    page = opened(terms)
    found(page, "kind")
    assert min(page.eval_on_selector_all("button", "all => all.map(button => button.offsetHeight)")) >= 44
    start, session = positions(page), page.context.new_cdp_session(page)

    def touch(kind, *fingers):
        points = [{"x": x, "y": 180, "id": number} for number, x in enumerate(fingers)]
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

    touch("touchStart", 150)
    touch("touchStart", 150, 220)
    for spread in (10, 30, 60):
        touch("touchMove", 150 - spread, 220 + spread)
    touch("touchEnd")
    assert positions(page) == start
    touch("touchStart", 150)
    for x in (160, 190):
        touch("touchMove", x)
    touch("touchEnd")
    assert positions(page) != start
