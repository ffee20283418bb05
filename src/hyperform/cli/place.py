"""The command `hyperform place`."""

from pathlib import Path
from typing import Annotated

import typer

from hyperform.cli import saved


def place(
    folder: saved.Folder,
    terms: Annotated[
        Path, typer.Option(help="A table with id, name and definition, or a file with one name per line.")
    ],
    top: Annotated[int, typer.Option(help="The number of parents to suggest for each term.")] = 5,
    out: saved.OutOrScreen = None,
    run: saved.Number = None,
    device: saved.Device = "auto",
    skip_rows: Annotated[int | None, typer.Option(help="The number of lines above the header of --terms.")] = None,
    delimiter: Annotated[str | None, typer.Option(help="What separates its cells: tab, or any text.")] = None,
) -> None:
    """Find the most likely parents of new terms in a run's hierarchy."""
    from hyperform.api import load
    from hyperform.io.output_formats import TABLE

    if out:
        saved.check_out(out, TABLE, folder, [terms])
    rows = load(folder).place(terms, top, run, device, verbose=True, skip_rows=skip_rows, delimiter=delimiter)
    saved.write_or_print(rows, out)
