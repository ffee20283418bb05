import re
import runpy
import shlex
from dataclasses import replace
from pathlib import Path

import pytest
import trimesh
from matplotlib.image import imread
from sklearn.datasets import load_iris

from hyperform.cli import main
from hyperform.training import loop
from tests.helpers import (
    catalogue,
    conllu,
    molecules,
    recordings,
    reversals,
    strokes,
    town,
    ts_text,
    waves,
    written,
)

ROOT = Path(__file__).parents[1]
ALL_PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = [page for page in ALL_PAGES if re.search("```(python|sh)", page.read_text("utf-8"))]


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_an_example_learns_and_draws(script, tmp_path):
    # That of the hierarchy returns its distortion, and the others their accuracy.
    low, high = (0, 0.05) if script.stem == "library" else (0.98, 1)
    assert low <= runpy.run_path(str(script))["main"](tmp_path) <= high
    assert imread(tmp_path / f"{script.stem}.png").std() > 0.05


def write_inputs(folder):
    """Small stand-ins for the files that the manual's examples name."""
    nodes, edges = town()
    nodes.rename(columns={"club": "label"}).to_csv(folder / "nodes.csv", index=False)
    edges.to_csv(folder / "edges.csv", index=False)
    load_iris(as_frame=True).frame.rename(columns={"target": "type"}).to_csv(folder / "cells.csv", index=False)
    molecules()[["smiles", "size"]].rename(columns={"size": "pIC50"}).to_csv(folder / "assay.csv", index=False)
    trips = strokes().rename(columns={"sense": "mode"})
    trips.assign(driver=trips.id // 4).to_csv(folder / "trips.csv", index=False)
    recordings(4, 3).rename(columns={"state": "activity"}).to_csv(folder / "recordings.csv", index=False)
    for part in ("TRAIN", "TEST"):
        written(folder, ts_text(waves(10, 8)[0], "ab" * 5), f"Libras_{part}.ts")
    terms = catalogue().replace("tea", "coding exon")
    stanzas = [f"[Term]\nid: T:{child}\nname: {child}\nis_a: T:{parent}\n" for child, parent in terms.to_numpy()]
    obo = "\n".join(["format-version: 1.2\n", "[Term]\nid: T:goods\nname: goods\n", *stanzas])
    written(folder, re.sub(r"T:.*", lambda match: match[0].replace(" ", "_"), obo), "so.obo")
    written(folder, "id,name\nn1,blue exon\n", "new.csv")
    for name, count in (("train", 40), ("new", 3), ("test", 3)):
        for suffix, lines in zip(("en", "de"), reversals(count).values(), strict=True):
            written(folder, "\n".join(lines), f"{name}.{suffix}")
    trees = [conllu([(word, place) for place, word in enumerate(line.split())]) for line in reversals(40)["source"]]
    written(folder, "".join(trees), "en_ewt-ud-train.conllu")


def write_meshes(folder):
    for number in range(10):
        (kind := folder / "shapes" / ("long" if number % 2 else "flat")).mkdir(parents=True, exist_ok=True)
        trimesh.creation.box([1, 1 + number / 10, 4 if number % 2 else 0.2]).export(kind / f"{number}.off")


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.stem)
def test_the_manuals_code_runs(page, tmp_path, monkeypatch):
    """Every Python block and every hyperform command runs as written, but each training stops after two epochs."""
    monkeypatch.chdir(tmp_path)
    train = loop.train

    def briefly(network, objective, schedule, *rest):
        return train(network, objective, replace(schedule, epochs=min(2, schedule.epochs)), *rest)

    # Other processes would not know of the change.
    if not re.search(r"^hyperform .*--devices", page.read_text("utf-8"), re.MULTILINE):
        monkeypatch.setattr(loop, "train", briefly)
    write_inputs(tmp_path)
    # The tutorial makes its own.
    if page.stem != "tutorial":
        write_meshes(tmp_path)
    names, ran = {}, 0
    for language, code in re.findall(r"```(python|sh)\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        if language == "python":
            exec(code, names)
            ran += 1
        for line in code.splitlines() if language == "sh" else ():
            if line.startswith("hyperform "):
                with pytest.raises(SystemExit, match=r"^0$"):
                    main(shlex.split(line, comments=True)[1:])
                ran += 1
    assert ran


@pytest.mark.parametrize("page", ALL_PAGES, ids=lambda path: path.stem)
def test_no_command_hides_in_a_block_that_is_not_run(page):
    blocks = re.findall(r"```text\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    assert not [line for block in blocks for line in block.splitlines() if line.startswith("hyperform ")]
