import re
import runpy
from pathlib import Path

import pytest
from matplotlib.image import imread

from hyperform.cli import main
from tests.helpers import catalogue, skos_text, ts_text, waves, written

ROOT = Path(__file__).parents[1]
PAGES = [
    page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if "```python" in page.read_text("utf-8")
]


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_an_example_learns_and_draws(script, tmp_path):
    assert runpy.run_path(str(script))["main"](tmp_path) >= 0.98
    assert imread(tmp_path / f"{script.stem}.png").std() > 0.05


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.stem)
def test_the_manuals_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for part in ("TRAIN", "TEST"):
        written(tmp_path, ts_text(waves(10, 8)[0], "ab" * 5), f"Libras_{part}.ts")
    written(tmp_path, skos_text(catalogue().replace("tea", "Quasars")), "UAT.rdf")
    blocks, names = re.findall(r"```(python|sh)\n(.*?)```", page.read_text("utf-8"), re.DOTALL), {}
    assert blocks
    for language, code in blocks:
        if language == "python":
            exec(code, names)
        for line in code.splitlines() if language == "sh" and page.stem == "tutorial" else ():
            with pytest.raises(SystemExit, match=r"^0$"):
                main(line.split()[1:])
