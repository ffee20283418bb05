"""hyperform report"""

from pathlib import Path
from typing import Annotated

import typer

from hyperform.cli import saved
from hyperform.errors import printable


def report(
    folder: saved.Folder,
    out: Annotated[Path | None, typer.Option(help="The HTML file to write. Default: report.html in the run.")] = None,
) -> None:
    """Write a saved run's report again. It needs none of the run's input."""
    from hyperform.api import load

    print(printable(f"Wrote {load(folder).report(out)}"))
