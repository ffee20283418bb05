"""hyperform place"""

from pathlib import Path
from typing import Annotated

import typer

from hyperform.cli import saved


def place(
    folder: saved.Folder,
    terms: Annotated[Path, typer.Option(help="A table with id, name and definition, or a file with one name a line.")],
    top: Annotated[int, typer.Option(help="How many parents to offer for each term.")] = 5,
    out: saved.OutOrScreen = None,
    run: saved.Number = None,
    device: saved.Device = "auto",
) -> None:
    """Find the likeliest parents of new terms in a run's hierarchy."""
    from hyperform.api import load
    from hyperform.io.output_formats import TABLE

    if out:
        saved.check_out(out, TABLE, folder, [terms])
    saved.deliver(load(folder).place(terms, top, run, device, verbose=True), out)
