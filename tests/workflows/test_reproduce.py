import json
import math
import tomllib
from pathlib import Path
from xml.etree import ElementTree

import mpmath
import numpy as np
import pandas as pd
import pytest
import tomli_w

import hyperform
from hyperform import InputError, api
from hyperform.cli import main
from hyperform.cli.reproduce import _NAMES
from hyperform.data.named import check_named, corpora, find_treebanks
from hyperform.learners.translator.treebank import read_treebank
from hyperform.runs.arguments import parse
from hyperform.training.loop import Diverged
from hyperform.workflows.reproduce import EXPERIMENTS, tuned
from hyperform.workflows.reproduce.catalogue import GRIDS
from tests.helpers import conllu

ROOT = Path(__file__).parents[2]


def table(path):
    """A Markdown table's cells, by row and column."""
    header, _, *rows = (line[1:-1].split("|") for line in path.read_text("utf-8").splitlines()[2:])
    return {
        row[0].strip(" `"): dict(zip(map(str.strip, header[1:]), map(str.strip, row[1:]), strict=True)) for row in rows
    }


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return tmp_path_factory.mktemp("experiments")


@pytest.mark.parametrize("name", GRIDS)
def test_the_quick_form_fills_its_rows_and_labels_the_others(name, out):
    raw, grid = hyperform.reproduce(name, out, quick=True), GRIDS[name]
    cells = table(out / "quick" / f"{name}.md")
    assert set(raw.row) >= set(grid.usual_rows)
    for row in grid.rows:
        scores = 100 * raw.test[raw.row == row]
        assert cells[row][grid.generated] == (f"{scores.mean():.1f} ± {scores.std():.1f}" if len(scores) else "not run")
    assert pd.read_csv(out / "quick" / f"{name}.csv").test.tolist() == pytest.approx(raw.test.tolist())


@pytest.mark.parametrize("name", GRIDS)
def test_each_cell_names_a_set_and_valid_options(name):
    grid = GRIDS[name]
    assert set(grid.usual_rows) <= grid.rows.keys()
    assert set(grid.usual_columns) <= grid.columns.keys()
    for column, options in grid.columns.items():
        check_named(options.get("dataset", column))
        assert all(parse(grid.common | options | row)[1]["model"] for row in grid.rows.values())


def test_a_cell_is_what_fit_gives_for_its_settings(out):
    rows = hyperform.reproduce("graphs", out, quick=True, rows="skn-direct").query("row == 'skn-direct'")
    assert json.loads(rows.settings.iloc[0])["direct"]
    assert rows.test.tolist() == hyperform.fit("paths", model="skn", direct=True, splits=2, epochs=2).metrics["test"]


def test_a_stopped_experiment_goes_on_and_survives_a_divergence(tmp_path, monkeypatch):
    fit, trained = api.fit, []

    def failing(**options):
        trained.append(options["model"])
        if len(trained) in (2, 4):
            raise KeyboardInterrupt if len(trained) == 2 else Diverged
        return fit(**options)

    monkeypatch.setattr(api, "fit", failing)
    with pytest.raises(KeyboardInterrupt):
        hyperform.reproduce("forms", tmp_path, quick=True, rows="nkf, GAT,gin")
    for _ in range(2):
        raw = hyperform.reproduce("forms", tmp_path, quick=True, rows=["nkf", "gat", "gin"])
    assert trained == ["nkf", "gat", "gat", "gin"]
    assert set(raw.row) == {"nkf", "gat"}
    assert table(tmp_path / "quick" / "forms.md")["gin"] == {"paths": "diverged"}


def test_tuned_takes_given_settings_and_pairs_them_as_compare_does(tmp_path, monkeypatch):
    monkeypatch.setattr(tuned, "tune", None)
    files = [tmp_path / f"disease-tree{suffix}.toml" for suffix in ("", "-mlp", "-gcn", "-sage")]
    for file, model in zip(files, GRIDS["tuned"].rows, strict=True):
        file.write_text(f'model = "{model}"\nhidden = 7\nshare = 0.5\nbins = 0\n')
    hyperform.reproduce("tuned", tmp_path, quick=True, configs=tmp_path)
    best = hyperform.compare("disease-tree", files, splits=2, epochs=2).table[1:].sort_values("test").iloc[-1]
    expected = f"{-100 * best.difference:+.1f} ({-100 * best.high:+.1f} to {-100 * best.low:+.1f})"
    assert list(table(tmp_path / "quick" / "tuned.md").values())[-1] == {"disease-tree": expected}


def test_settings_from_an_earlier_release_keep_their_meaning_and_their_stored_cell(tmp_path, monkeypatch):
    """Files of earlier releases do not mention propagation, which is now the default on Cora whatever the layers."""
    settings = {"model": "hkn", "task": "node", "layers": 3}
    (tmp_path / "cora.toml").write_text("# The best of 20 trials\n" + tomli_w.dumps(settings))
    trained = []

    def diverging(out, resume, verbose, **options):
        trained.append(parse(options)[1])
        raise Diverged

    monkeypatch.setattr(api, "fit", diverging)
    hyperform.reproduce("tuned", tmp_path, rows="hkn", datasets="cora", configs=tmp_path)
    assert trained[0]["propagate"] == 0
    (cell,) = (tmp_path / "cells").iterdir()
    assert json.loads(cell.read_text())["settings"] == settings | {
        "dataset": "cora",
        "correlation": "self",
        "splits": 10,
    }


def test_the_stored_settings_are_valid_and_leave_the_splits_open():
    paths = list((ROOT / "benchmarks" / "configs").glob("*.toml"))
    assert len(paths) == len(GRIDS["tuned"].rows) * len(GRIDS["tuned"].columns)
    for path in paths:
        options = parse({"config": path})[1]
        assert path.stem.removesuffix(f"-{options['model']}") in GRIDS["tuned"].columns
        assert "splits" not in tomllib.loads(path.read_text())


def test_translation_is_scored_and_probed(out):
    raw = hyperform.reproduce("translation", out, quick=True, rows="hkn").set_index("row")
    cells = table(out / "quick" / "translation.md")
    assert cells["hkn"]["BLEU"] == f"{hyperform.load(next(out.glob('quick/runs/rev*'))).metrics['test_mean']:.1f}"
    assert cells["hybonet"]["BLEU"] == "not run"
    # Every word hangs on the first, so the chain finds the root, and one edge a sentence.
    assert cells["Linear chain"]["Root%"] == "100.0"
    assert 1 / 7 <= raw.uuas["Linear chain"] <= 1 / 4


def test_the_treebank_is_downloaded_and_packed(tmp_path, monkeypatch):
    for part in ("train", "dev", "test"):
        (tmp_path / f"en_ewt-ud-{part}.conllu").write_text(conllu([(part, 0)]))
    monkeypatch.setattr("hyperform.data.named.store.KNOWN", {})
    monkeypatch.setattr(corpora, "_EWT", tmp_path.as_uri() + "/")
    assert [read_treebank(path)[0].words for path in find_treebanks(None)] == [["train"], ["dev"], ["test"]]


def test_the_gradient_is_that_of_the_law_of_cosines(tmp_path):
    def loss(radius):
        cosines = (mpmath.cos(step * mpmath.pi / 4) for step in range(1, 8))
        return 8 * sum(1 / mpmath.acosh(mpmath.cosh(radius) ** 2 - mpmath.sinh(radius) ** 2 * c) for c in cosines)

    raw = hyperform.reproduce("gradient", tmp_path)
    # By symmetry each point has an eighth of the radial derivative.
    by_radius = [-float(mpmath.diff(loss, radius)) / math.sqrt(8) for radius in raw.radius]
    by_norm = [-float(mpmath.diff(lambda n: loss(mpmath.asinh(n)), math.sinh(r))) / math.sqrt(8) for r in raw.radius]
    assert raw.riemannian.tolist() == pytest.approx(by_radius, rel=1e-6)
    assert raw.lorentz_coordinates.tolist() == pytest.approx(by_norm, rel=1e-6)


def test_the_drawn_kernel_points_keep_their_distances_when_translated(tmp_path):
    def apart(rows):
        z = (rows.x1 + 1j * rows.x2).to_numpy()
        return np.abs((z - z[:, None]) / (1 - z * z[:, None].conj()))

    five, moved, ten = (rows for _, rows in hyperform.reproduce("kernel-points", tmp_path).groupby("panel", sort=False))
    assert apart(moved) == pytest.approx(apart(five), abs=1e-6)
    assert (len(ten), moved.x1.mean() > 0.2) == (10, True)
    assert "K = 10" in "".join(ElementTree.parse(tmp_path / "kernel-points.svg").getroot().itertext())


def test_the_command_prints_the_table_and_each_line_of_the_log_once(tmp_path, capsys):
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["reproduce", "forms", "--quick", "--out", str(tmp_path)])
    printed, log = capsys.readouterr()
    assert "| `gat` | not run |" in printed
    assert "mean nothing" in printed
    assert [log.count(line) for line in ("Training nkf on paths", "Model: nkf")] == [1, 1]
    assert _NAMES.split() == list(EXPERIMENTS)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("table", {}, "must be one of tuned"),
        ("nodes", {"rows": "skm"}, "Each of --rows must be one of skn"),
        ("nodes", {"datasets": "texas,texs"}, "Did you mean 'texas'"),
        ("nodes", {"configs": "."}, "--configs does not apply"),
        ("tuned", {"configs": "nowhere"}, "not a folder"),
        ("gradient", {"rows": "hkn"}, "--rows does not apply"),
    ],
)
def test_a_mistake_is_refused_before_any_work(name, options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        hyperform.reproduce(name, tmp_path, **options)
    assert not list(tmp_path.iterdir())


def test_the_score_is_drawn_against_the_number_of_kernel_points(tmp_path):
    hyperform.reproduce("node-kernels", tmp_path, quick=True, rows="skn-k2,skn-k3,bkn-k2")
    texts = {text.strip() for text in ElementTree.parse(tmp_path / "quick" / "node-kernels.svg").getroot().itertext()}
    assert {"SKN", "BKN", "Kernel points K", "disease-tree"} <= texts
