"""The options and the output helpers that the commands on a saved run share."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hyperform.errors import printable

if TYPE_CHECKING:
    import pandas as pd

    from hyperform.io.output_formats import Format

Folder = Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.")]
Out = Annotated[Path, typer.Option(help="The file to write: .csv or .tsv, each also with .gz; .parquet; or .xlsx.")]
OutOrScreen = Annotated[Path | None, typer.Option(help="A file for the table, which is otherwise printed.")]
Number = Annotated[
    int | None, typer.Option(help="The number of the split whose model is used. Default: the refitted model, else 0.")
]
Ensemble = Annotated[bool, typer.Option("--ensemble", help="Average the models of all splits.")]
Device = Annotated[str, typer.Option(help="The torch device, such as cpu or cuda.")]


def check_out(out: Path, formats: "tuple[Format, ...]", folder: Path, inputs: Iterable[object]) -> None:
    """Before any work is done, refuse an output file that cannot be written or that would replace data."""
    from hyperform.runs.outputs import check_output
    from hyperform.runs.store import read_header

    _, source, layout = read_header(folder)
    check_output(out, formats, inputs, folder, source, layout)


def announce(message: str, out: Path) -> None:
    """Print what was written. If `out` is a stream, which may be standard output, print it to standard error."""
    from hyperform.io.destinations import is_stream

    print(printable(message), file=sys.stderr if is_stream(out) else sys.stdout)


def write_or_print(rows: "pd.DataFrame", out: Path | None) -> None:
    """Write a table to the file `out`, or print it if there is no such option."""
    from hyperform.io.writing import write_table

    if out:
        write_table(rows, out)
        announce(f"Wrote {len(rows):,} rows to {out}", out)
    else:
        print(rows.map(lambda cell: printable(cell) if isinstance(cell, str) else cell).to_string(index=False))
