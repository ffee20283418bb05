"""The command `hyperform report`."""

from pathlib import Path
from typing import Annotated

import typer

from hyperform.cli import saved


def report(
    folder: saved.Folder,
    out: Annotated[Path | None, typer.Option(help="The HTML file to write. Default: report.html in the run.")] = None,
) -> None:
    """Write a saved run's report again. The run's input files are not needed."""
    from hyperform.api import load

    page = load(folder).report(out)
    saved.announce(f"Wrote {page}", page)
