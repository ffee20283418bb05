import json
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from tests.helpers import molecules, town

TABLES = ["--edges", "edges.csv", "--nodes", "nodes.csv"]


@pytest.fixture
def command(command):
    """With the town's tables in its folder."""
    for table, name in zip(town(), ("nodes.csv", "edges.csv"), strict=True):
        table.to_csv(name, index=False)
    return command


def test_train_says_what_it_inferred_and_flags_override_the_config(command):
    Path("settings.toml").write_text('epochs = 2\nweight-decay = 0\nhidden = 4\ndirected = true\ntarget = "club"\n')
    status, out, messages = command("train", *TABLES, "--config", "settings.toml", "--hidden", 6, "--splits", 2)
    (folder,) = Path("runs").iterdir()
    config = json.loads((folder / "config.json").read_text())
    assert status == 0
    assert [config["options"][name] for name in ("epochs", "weight_decay", "hidden")] == [2, 0, 6]
    assert config["layout"]["directed"]
    assert "over 2 splits" in out
    assert str(folder) in out
    assert "Categorical features: city" in messages
    assert "node classification of club" in messages


def test_airport_end_to_end(command, data_root):
    tables = [f"--{name}={data_root}/hgcn/airport/{name}.csv" for name in ("edges", "nodes")]
    options = ["--target", "label", "--ignore", "label_source,original_id", "--epochs", 3, "--out", "run"]
    assert "features: feat_0, feat_1, feat_2, feat_3\n" in command("train", *tables, *options)[2]
    assert command("predict", "run", *tables, "--out", "new.csv")[0] == 0
    new = pd.read_csv("new.csv")
    assert_frame_equal(new, pd.read_csv("run/predictions.csv")[new.columns], check_exact=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "--edges", "gone.csv", "--nodes", "nodes.csv", "--target", "club"], "gone.csv: No such file"),
        (["train", *TABLES, "--target", "clubs"], "nodes.csv has no column 'clubs'"),
        (
            ["train", "--edges", "bad.csv", "--nodes", "nodes.csv", "--target", "club"],
            "bad.csv, row 3, column 'target'",
        ),
        (["train", "--dataset", "cora"], "Cannot download cora"),
        (["train"], "exactly one input"),
        (["train", *TABLES, "--config", "nodes.csv"], "TOML"),
        (["predict", "nowhere", *TABLES, "--out", "new.csv"], "nowhere is not a run folder"),
    ],
)
def test_a_mistake_is_one_message_and_status_2(command, arguments, message):
    Path("bad.csv").write_text("source,target\np1,p2\np1,nobody\n")
    status, out, messages = command(*arguments)
    assert (status, out, messages.count("Error")) == (2, "", 1)
    assert message in messages.splitlines()[-1]
    assert not Path("runs").exists()


def test_users_text_stays_text(command):
    nodes = town()[0].replace({"chess": "[bold]=A1\x1b[2J", "rowing": "=SUM(1)"})
    nodes.to_csv("nodes.csv", index=False)
    messages = command("train", *TABLES, "--target", "club", "--epochs", 1, "--out", "run")[2]
    assert "[bold]=A1\\x1b[2J" in messages
    assert "formulas" in messages
    assert "'=SUM(1)" in set(pd.read_csv("run/predictions.csv").target)


def test_from_tuning_to_an_embedding(command):
    data = [*TABLES, "--target", "club"]
    assert command("tune", *data, "--trials", 2, "--epochs", 2, "--out", "study")[0] == 0
    status, out, _ = command("compare", *data, "--models", "study/best.toml,mlp", "--epochs", 2, "--out", "both")
    assert (status, out.splitlines()[0]) == (0, "accuracy (higher is better) over 5 splits; differences are from best")
    assert command("train", *data, "--config", "study/best.toml", "--out", "run")[0] == 0
    _, out, messages = command("evaluate", "run", *TABLES)
    score = json.loads(Path("run/metrics.json").read_text())["test_mean"]
    assert f"The 12 new ones: accuracy {score:.4f}" in out
    assert "48 of the 60 items were in the run's training or validation" in messages
    assert json.loads(command("evaluate", "run", *TABLES, "--json")[1])["new_scores"]["accuracy"] == score
    assert command("embed", "run", *TABLES, "--manifold", "klein", "--out", "points.csv")[0] == 0
    assert pd.read_csv("points.csv", index_col="id").pow(2).sum(axis=1).between(0, 1).sum() == 60
    assert "--top is for a run with --task link" in command("predict", "run", *TABLES, "--top", 1, "--out", "x.csv")[2]


def test_links_from_an_edge_list_alone(command):
    assert command("train", "--edges", "edges.csv", "--task", "link", "--out", "run")[0] == 0
    Path("pairs.csv").write_text("p1,p2\np3,p4\n")
    for option, count in ((["--pairs", "pairs.csv"], 2), (["--top", 1], pd.read_csv("edges.csv").stack().nunique())):
        assert command("predict", "run", "--edges", "edges.csv", *option, "--out", "new.csv")[0] == 0
        assert len(pd.read_csv("new.csv")) == count


def test_inspect_and_report(command, reports):
    assert "Gromov's delta" in command("inspect", *TABLES)[1]
    assert json.loads(command("inspect", *TABLES, "--target", "club", "--json")[1])["task"] == "node"
    assert command("train", *TABLES, "--target", "club", "--model", "forest", "--trees", 2, "--out", "run")[0] == 0
    Path("run/report.html").unlink()
    assert command("report", "run")[0] == 0
    assert "<h1>forest on <bdi>nodes.csv" in Path("run/report.html").read_text("utf-8")


def test_help_lists_each_option_once_under_the_heading_of_its_concern(command):
    sections = re.split(r"^(\S.*):$", command("train", "--help-all")[1], flags=re.MULTILINE)[1:]
    flags = {
        heading: re.findall(r"^  (--[a-z-]+)", text, re.MULTILINE)
        for heading, text in zip(sections[::2], sections[1::2], strict=True)
    }
    assert flags["Input: molecules"] == ["--molecules", "--smiles-column"]
    assert {"--trees", "--leaf-size"} < set(flags["Options of the models"])
    listed = [name for heading, names in flags.items() for name in names if heading != "Options"]
    assert len(listed) == len(set(listed)) >= 92


def imported_by(*arguments):
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "hyperform", *arguments], capture_output=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.decode().splitlines()}
    assert (done.returncode, "typer" in imported) == (0, True)
    return imported


@pytest.mark.parametrize("arguments", [["--help"], ["train", "--help"]])
def test_help_imports_nothing_heavy(arguments):
    assert not imported_by(*arguments) & {"torch", "numpy", "pandas"}


def test_inspect_and_predict_import_only_what_they_use(command):
    assert not imported_by("inspect", *TABLES, "--target", "club") & {"torch", "numba", "matplotlib"}
    assert command("train", *TABLES, "--target", "club", "--epochs", 1, "--out", "run")[0] == 0
    imported = imported_by("predict", "run", *TABLES, "--out", "new.csv")
    assert not imported & {"matplotlib", "lightning_fabric", "sklearn", "trimesh"}


@pytest.mark.parametrize(
    ("package", "arguments"),
    [
        ("rdkit", ["train", "--molecules", "m.csv", "--target", "amine"]),
        ("trimesh", ["train", "--meshes", "shapes"]),
        ("openpyxl", ["inspect", "--edges", "e.xlsx"]),
        ("optuna", ["tune", *TABLES, "--target", "club", "--out", "study"]),
    ],
)
def test_a_missing_extra_names_what_to_install(command, monkeypatch, package, arguments):
    molecules().to_csv("m.csv")
    Path("shapes/a").mkdir(parents=True)
    for name in ("e.xlsx", "shapes/a/x.off"):
        Path(name).touch()
    for name in [name for name in sys.modules if name.partition(".")[0] == package] + [package]:
        monkeypatch.setitem(sys.modules, name, None)
    status, _, messages = command(*arguments)
    assert (status, messages.split()[-3:]) == (2, ["pip", "install", package])
