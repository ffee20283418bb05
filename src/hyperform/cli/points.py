"""The commands `hyperform nearest` and `hyperform explore`, which show a run's embedding."""

from pathlib import Path
from typing import Annotated

import typer

from hyperform.cli import saved
from hyperform.cli.flags import input_flags


@input_flags
def nearest(
    folder: saved.Folder,
    items: Annotated[
        list[str],
        typer.Argument(metavar="ID...", help="One or more items, each by its id or a term's name or synonym."),
    ],
    top: Annotated[int, typer.Option(help="The number of neighbours to list.")] = 10,
    side: Annotated[
        str | None, typer.Option(help="In a bipartite graph, list only one side: source or target.")
    ] = None,
    out: saved.OutOrScreen = None,
    run: saved.Number = None,
    device: saved.Device = "auto",
    **inputs: object,
) -> None:
    """List an item's nearest neighbours in the embedding, among the run's items or among those of an input."""
    from hyperform.api import load
    from hyperform.io.output_formats import TABLE

    if out:
        saved.check_out(out, TABLE, folder, inputs.values())
    asked = items[0] if len(items) == 1 else items
    rows = load(folder).nearest(asked, top, data=None, run=run, device=device, verbose=True, side=side, **inputs)
    saved.write_or_print(rows, out)


@input_flags
def explore(
    folder: saved.Folder,
    out: Annotated[Path | None, typer.Option(help="The HTML file to write. Default: explore.html in the run.")] = None,
    device: saved.Device = "auto",
    **inputs: object,
) -> None:
    """Write a page on which a run's items can be explored in the Poincare disk. It works offline."""
    from hyperform.api import load

    page = load(folder).explore(out, data=None, device=device, verbose=True, **inputs)
    saved.announce(f"Wrote {page}. Open it in a browser.", page)
