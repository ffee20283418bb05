import pytest

import hyperform
from hyperform.api import Run
from hyperform.tasks.supervised.scoring import trivial_scores
from tests.conftest import REPORT
from tests.helpers import molecules, town

MARKUP = ["<script>alert(1)</script>", r"<b>$\frac$ & _é"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    table = molecules().replace({"yes": MARKUP[0], "no": MARKUP[1]})
    table = table.assign(id="<img src=x>" + table.id).rename(columns={"amine": "<i>amine"})
    table.loc[0, "smiles"] = "<u>bad"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Run, "report", REPORT)
        return hyperform.fit(
            molecules=table, target="<i>amine", model="hkn", epochs=4, out=tmp_path_factory.mktemp("run")
        )


def test_the_page_in_a_browser(run, opened):
    page = opened(run.path / "report.html")
    pictures = page.eval_on_selector_all("img[id]", "all => all.map(i => [i.id, i.naturalWidth > 100, i.src])")
    expected = ["errors", "curves", "disk", "tsne", "umap", "contributions", "forms", "kernel"]
    assert [picture[:2] for picture in pictures] == [[name, True] for name in expected]
    assert page.locator("script, b, i, u").count() == 0
    assert "by <i>amine" in page.inner_text("body")
    assert "<u>bad" in page.inner_text(".notes")
    assert f"{run.metrics['test_mean']:#.4g}" in page.inner_text("#scores .main")
    page.goto(pictures[0][2])
    assert set(MARKUP) <= set(page.locator("text").all_text_contents())
    assert page.locator("script, b").count() == 0


def test_the_report_is_rebuilt_from_the_folder_alone(run, tmp_path, reports):
    rebuilt = hyperform.load(run.path).report(tmp_path / "again.html")
    assert rebuilt.read_bytes() == (run.path / "report.html").read_bytes()


def test_the_trivial_baseline_is_trainings_commonest_class_or_mean():
    tables = dict(zip(("nodes", "edges"), town(), strict=True))
    for target, metric in (("city", "accuracy"), ("age", "mae")):
        run = hyperform.fit(**tables, target=target, model="forest", trees=2)
        train, test = (run.predictions.target[run.predictions.split == part] for part in ("train", "test"))
        expected = (test == train.mode()[0]).mean() if target == "city" else (test - train.mean()).abs().mean()
        targets = [learner.targets for learner in run.results.learners]
        assert trivial_scores(run.predictions, targets)[metric] == [pytest.approx(expected)]
