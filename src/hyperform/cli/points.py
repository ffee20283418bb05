"""hyperform nearest, and hyperform explore"""

from pathlib import Path
from typing import Annotated, Any

import typer

from hyperform.cli import saved
from hyperform.cli.flags import input_flags


@input_flags
def nearest(
    folder: saved.Folder,
    item: Annotated[str, typer.Argument(metavar="ID", help="An item's id, or a term's name.")],
    top: Annotated[int, typer.Option(help="How many to list.")] = 10,
    out: saved.OutOrScreen = None,
    run: saved.Number = None,
    device: saved.Device = "auto",
    **inputs: Any,
) -> None:
    """List the items whose points are nearest to one item's: among the run's own, or among those of an input."""
    from hyperform.api import load
    from hyperform.io.output_formats import TABLE

    if out:
        saved.check_out(out, TABLE, folder, inputs.values())
    saved.deliver(load(folder).nearest(item, top, None, run, device, verbose=True, **inputs), out)


@input_flags
def explore(
    folder: saved.Folder,
    out: Annotated[Path | None, typer.Option(help="The HTML file to write. Default: explore.html in the run.")] = None,
    device: saved.Device = "auto",
    **inputs: Any,
) -> None:
    """Write a page on which a run's items can be explored in the Poincare disk. It works offline."""
    from hyperform.api import load

    page = load(folder).explore(out, None, device, verbose=True, **inputs)
    saved.announce(f"Wrote {page}. Open it in a browser.", page)
