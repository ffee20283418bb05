"""What --out writes, and what it refuses to replace."""

import gc
import gzip
import json
import os
import shutil
import stat
from pathlib import Path

import pandas as pd
import pytest

import hyperform
from hyperform import InputError
from tests.helpers import town

TABLES = ["--nodes", "nodes.csv", "--edges", "edges.csv"]
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    for table, name in zip(town(), ("nodes.csv", "edges.csv"), strict=True):
        table.to_csv(folder / name, index=False)
    tables = {"nodes": folder / "nodes.csv", "edges": folder / "edges.csv"}
    hyperform.fit(**tables, target="club", model="gcn", share=0.0, bins=0, epochs=1, out=folder / "run")
    return folder


@pytest.fixture
def command(command, project, tmp_path, reports):
    """Runs in a copy of the project, so the training files are no longer where training found them."""
    shutil.copytree(project, tmp_path, dirs_exist_ok=True)
    return command


def forget_training_files():
    """Make the run like one of format 2, which has no record of its training files."""
    config = json.loads(Path("run/config.json").read_text())
    config["source"].pop("files", None)
    Path("run/config.json").write_text(json.dumps(config))


def assert_refused(result, message):
    status, _, messages = result
    assert (status, message in messages) == (2, True)


@pytest.mark.parametrize("recorded", [True, False])
@pytest.mark.parametrize(
    "arguments",
    [
        ["report"],
        ["explore"],
        ["nearest", "p1"],
        ["embed", "--dataset=disease-tree"],
        ["predict", "--dataset=disease-tree"],
    ],
)
def test_no_command_overwrites_a_training_file(command, arguments, recorded):
    if not recorded:
        forget_training_files()
    Path("edges.csv").rename("moved.csv")
    Path("nodes.csv").write_text(Path("nodes.csv").read_text() + "p60,33,Oslo,chess\n")
    for path in (Path("nodes.csv"), Path("moved.csv")):
        before = path.read_bytes()
        assert_refused(command(arguments[0], "run", *arguments[1:], "--out", path), "would overwrite")
        assert path.read_bytes() == before


def test_the_record_of_training_files_has_no_folders(project):
    files = json.loads((project / "run/config.json").read_text())["source"]["files"]
    assert [file["name"] for file in files] == ["edges.csv", "nodes.csv"]
    assert str(project) not in json.dumps(files)


@pytest.mark.parametrize("name", ["p.csv", "p.tsv.gz", "p.parquet", "p.xlsx"])
def test_an_earlier_output_is_replaced(command, name):
    forget_training_files()
    for arguments in (["predict", "run", *TABLES], ["embed", "run", *TABLES], *[["nearest", "run", "p1"]] * 2):
        assert command(*arguments, "--out", name)[0] == 0


def test_earlier_link_predictions_are_replaced(command, monkeypatch):
    monkeypatch.setattr(hyperform.api.Run, "report", lambda run: None)
    shutil.rmtree("run")
    hyperform.fit(edges="edges.csv", task="link", model="heuristic", out="run")
    forget_training_files()
    assert [command("predict", "run", "--edges", "edges.csv", "--out", "p.csv")[0] for _ in range(2)] == [0, 0]


def test_explore_does_not_overwrite_its_own_input(command):
    town(seed=1)[0].to_csv("new.csv", index=False)
    with pytest.raises(InputError, match="would overwrite an input"):
        hyperform.load("run").explore("new.csv", nodes="new.csv", edges="edges.csv")
    assert len(pd.read_csv("new.csv")) == 60


@posix
@pytest.mark.parametrize("name", ["p.csv", "p.parquet"])
def test_a_symbolic_link_and_the_permissions_stay(command, name):
    (target := Path("private", name)).parent.mkdir()
    target.write_text("old")
    target.chmod(0o600)
    Path(name).symlink_to(target)
    assert command("nearest", "run", "p1", "--out", name)[0] == 0
    assert Path(name).is_symlink()
    assert b"distance" in target.read_bytes()
    assert stat.S_IMODE(target.stat().st_mode) == 0o600


@posix
def test_a_link_does_not_lead_a_page_into_other_data(command):
    Path("page.html").symlink_to("nodes.csv")
    assert_refused(command("explore", "run", "--out", "page.html"), "would overwrite")
    Path("notes.txt").write_text("mine")
    Path("run/explore.html").symlink_to("../notes.txt")
    assert_refused(command("explore", "run"), "symbolic link")
    assert Path("notes.txt").read_text() == "mine"


@posix
def test_a_fifo_receives_the_output(command):
    os.mkfifo("pipe")
    with os.fdopen(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)) as pipe:
        assert command("nearest", "run", "p1", "--out", "pipe")[:2] == (0, "")
        assert len(pd.read_csv(pipe)) == 10
    assert Path("pipe").is_fifo()


def test_the_name_chooses_the_format(command):
    for name in ("p.vec.gz", "P.TSV.GZ", longest := "n" * 251 + ".csv"):
        assert command("embed", "run", *TABLES, "--out", name)[0] == 0
    columns = pd.read_csv(longest).columns
    assert gzip.decompress(Path("p.vec.gz").read_bytes()).startswith(f"60 {len(columns) - 1}\np0 ".encode())
    assert gzip.decompress(Path("P.TSV.GZ").read_bytes()).startswith(b"id\tx1\t")


@pytest.mark.parametrize(
    "name",
    ["p.json", "p.vec", "p.parquet.gz", ".", "run", "nodes.csv/p.csv", "n" * 300, f"new/{'n' * 300}.csv"],
    ids=lambda name: name[:16],
)
def test_an_impossible_file_is_refused_before_the_input_is_read(command, name):
    assert_refused(command("predict", "run", "--nodes", "absent.csv", "--out", name), "Cannot write")
    assert_refused(command("report", "run", "--out", name), "Cannot write")


@pytest.mark.parametrize("out", ["n" * 300, f"new/{'n' * 300}", "nodes.csv/run"], ids=lambda name: name[:16])
@pytest.mark.parametrize("name", ["train", "train --resume", "compare", "compare --resume", "tune", "reproduce"])
def test_an_impossible_folder_is_refused_before_the_input_is_read(command, name, out):
    arguments = ["nodes", "--datasets=absent"] if name == "reproduce" else ["--nodes", "absent.csv"]
    assert_refused(command(*name.split(), *arguments, "--out", out), "Cannot write to")


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("name", ["p.csv", "p.parquet", "p.xlsx"])
def test_a_failed_write_is_one_message_and_keeps_the_old_file(command, name):
    resource = pytest.importorskip("resource")
    Path(name).write_text("old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    hyperform.load("run").embed(nodes="nodes.csv", edges="edges.csv")
    resource.setrlimit(resource.RLIMIT_FSIZE, (4000, limits[1]))
    try:
        result = command("embed", "run", *TABLES, "--out", name)
        gc.collect()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert_refused(result, f"Cannot write {name}")
    assert Path(name).read_text() == "old"
    assert not list(Path().glob(".*"))
