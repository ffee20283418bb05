"""A report says at once how good the model is, against what, and where it fails, on a laptop and on a phone."""

import base64
import copy
import functools
import re

import numpy as np
import pytest

import hyperform
from hyperform.api import Run
from hyperform.errors import printable
from hyperform.report import plot_embedding
from hyperform.report.canvas import distinct_labels
from hyperform.report.verdicts import verdict
from tests.conftest import REPORT
from tests.helpers import catalogue, molecules, recordings, reversals, strokes, town

NODES, EDGES = town(120)
ORDINARY = ["St.\u00a0John", "\u0645\u06cc\u200c\u0631\u0648\u0645", "\u5c71\u3000\u7530", "\U0001f469\u200d\U0001f52c"]
LONG = [f"Disorders of the nervous system, {which}, not elsewhere classified" for which in ("central", "peripheral")]
NOISE = np.random.default_rng(0).integers(6, size=120)
JOBS = {
    "classes": {"nodes": NODES.assign(club=np.array(ORDINARY + LONG)[NOISE]), "edges": EDGES, "target": "club"},
    "numbers": {"paths": strokes().assign(sense=lambda rows: rows.id / 7), "target": "sense", "random_forms": 64},
    "molecules": {"molecules": molecules(), "target": "size", "model": "tanimoto"},
    "steps": {"paths": recordings(4, 3), "target": "state", "random_forms": 96},
    "links": {"edges": EDGES, "task": "link", "metric": "auroc"},
    "hierarchy": {"hierarchy": catalogue(), "epochs": 1},
    "map": {"edges": EDGES, "task": "embed", "epochs": 1},
    "features": {"paths": strokes().drop(columns="sense"), "random_forms": 64},
    "translation": reversals(40) | {"layers": 1, "hidden": 8, "heads": 2, "feed_forward": 8, "epochs": 1},
}
JOBS["classes"] |= {"model": "gcn", "epochs": 2, "share": 0.0, "bins": 0}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    @functools.cache
    def of(job):
        run = hyperform.fit(**JOBS[job])
        run.results.source["name"] = "/home/someone/projects/2026/a rather long name of a folder/data/input.csv"
        return run, REPORT(run, tmp_path_factory.mktemp(job) / "report.html")

    return of


@pytest.mark.parametrize("screen", ["laptop", "phone"])
@pytest.mark.parametrize("job", JOBS)
def test_the_three_answers_are_on_the_first_screen_and_nothing_is_cut_off(job, trained, opened):
    page = opened(trained(job)[1])
    width, height = page.viewport_size.values()
    assert page.inner_text("h1").endswith(" on input.csv")
    assert re.search(r"\d", page.inner_text("#answers p:has(#verdict)"))
    assert len(page.inner_text("#failures")) > 40
    box = page.locator("#answers").bounding_box()
    assert box["y"] + box["height"] <= height
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.eval_on_selector_all(".wide", "all => all.filter(one => one.scrollWidth > one.clientWidth)") == []
    assert page.locator(".scores tr:has(td):not(.meaning)").count() == page.locator(".meaning").count()
    broken_words = """cells => cells.flatMap(cell => [...cell.firstChild.data.matchAll(/[\\w.@]+/g)].filter(word => {
        const range = new Range();
        range.setStart(cell.firstChild, word.index);
        range.setEnd(cell.firstChild, word.index + word[0].length);
        return range.getClientRects().length > 1;
    }))"""
    assert page.eval_on_selector_all(".scores th, .scores td", broken_words) == []


def cells(page):
    return [row.locator("td").all_inner_texts() for row in page.locator("#worst tr:has(td)").all()]


def test_the_verdict_on_links_is_by_ranking_and_against_the_best_baseline(trained, opened, tmp_path):
    results = copy.copy(trained("links")[0].results)
    results.metrics = metrics = copy.deepcopy(results.metrics)
    metrics["scores"]["auroc"]["test"] = [0.99]
    metrics["scores"]["mrr"]["test"], metrics["heuristic"]["scores"]["mrr"]["test"] = [0.06], [0.98]
    page = opened(REPORT(Run(results), tmp_path / "a.html"))
    assert page.inner_text("#verdict") == "The model does no better than the best heuristic by mrr."
    assert "0.06000, against 0.9800" in page.inner_text("#answers")


def test_one_lucky_split_is_no_win(trained):
    results = copy.copy(trained("molecules")[0].results)
    results.metrics = results.metrics | {"scores": {"rmse": {"test": [0.9, 1.5, 1.5]}}}
    sentence, _ = verdict(results, {"rmse": [1.0, 1.0, 1.0]})
    assert sentence == "The model does no better than the trivial baseline on average, and wins 1 of 3 splits."


def test_the_missed_links_are_the_least_likely_true_ones(trained, opened):
    run, file = trained("links")
    worst = run.predictions.query("split == 'test' and target == '1'").nsmallest(3, "p_1")
    assert [row[:2] for row in cells(opened(file))[:3]] == worst[["source_id", "target_id"]].to_numpy().tolist()


def test_a_hierarchy_has_a_verdict_and_its_worst_terms_with_both_parents(trained, opened, tmp_path):
    results = copy.copy(trained("hierarchy")[0].results)
    results.predictions = rows = results.predictions.copy()
    term = rows.index[rows.split == "test"][0]
    rows.loc[term, ["prediction", "rank"]] = "goods", 99
    page = opened(REPORT(Run(results), tmp_path / "a.html"))
    assert "text similarity" in page.inner_text("#verdict")
    assert cells(page)[0] == [rows.id[term], rows.target[term], "goods", "99"]


def test_the_worst_molecules_are_drawn(trained, opened):
    run, file = trained("molecules")
    page, test = opened(file), run.predictions.query("split == 'test'")
    worst = test.id[(test.target - test.prediction).abs().idxmax()]
    picture = page.locator("#drawn img").first
    assert (picture.get_attribute("alt"), picture.evaluate("image => image.naturalWidth")) == (worst, 240)
    drawing = base64.b64decode(picture.get_attribute("src").split(",")[1]).decode()
    atoms = set(re.findall(r"atom-(\d+)", drawing))
    smiles = molecules().set_index("id").smiles[worst]
    assert len(atoms) == len(re.findall("Cl|Br|[BCNOFSPIcnos]", smiles))


def test_ordinary_names_are_shown_as_they_are_and_long_ones_stay_apart(trained, opened):
    page = opened(trained("classes")[1])
    assert "\\" not in page.inner_text("body")
    page.goto(page.get_attribute("#errors", "src"))
    labels = page.locator("text").all_text_contents()
    assert set(ORDINARY) <= set(labels)
    assert all(any(word in label for label in labels) for word in ("central", "peripheral"))
    assert list(map(printable, [*ORDINARY, "a\x1b[2J\u202e"])) == [*ORDINARY, r"a\x1b[2J\u202e"]


def test_labels_differ_wherever_their_texts_do():
    texts = ["x" * 60 + one + "y" * 60 + other for one in "ab" for other in "cd"]
    assert len(set(distinct_labels([*texts, "short"]))) == 5


def test_a_class_has_one_colour_in_the_report_and_the_explorer(trained, opened, tmp_path):
    run, _ = trained("classes")
    in_report = [
        tuple((255 * dots.get_facecolor()[0, :3]).round()) for dots in plot_embedding(run).axes[0].collections[1:]
    ]
    page = opened(run.explore(tmp_path / "a.html"))
    colours = page.eval_on_selector_all("#legend span", "all => all.map(bullet => bullet.style.color)")
    assert [tuple(map(int, re.findall(r"\d+", colour))) for colour in colours] == in_report
    assert [text[2:] for text in page.locator("#legend p").all_text_contents()] == sorted(ORDINARY + LONG)
    assert page.inner_text("#legend-title") == "club"
