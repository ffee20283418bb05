"""What the commands on a saved run share."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from hyperform.errors import InputError, printable

Folder = Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.")]
Out = Annotated[Path, typer.Option(help="The file to write: .csv, .tsv, .parquet or .xlsx.")]
OutOrScreen = Annotated[Path | None, typer.Option(help="A file for the table, which is otherwise printed.")]
Number = Annotated[
    int | None, typer.Option(help="The number of the split whose model is used. Default: the refitted model, else 0.")
]
Ensemble = Annotated[bool, typer.Option("--ensemble", help="Average the models of all splits.")]
Device = Annotated[str, typer.Option(help="The torch device, such as cpu or cuda.")]


def check_out(out: Path, folder: Path, inputs: Iterable[object]) -> None:
    """Refuse an output file that is one of the inputs, or a part of the run."""
    from hyperform.runs.folder import check_spared

    paths = [Path(value).expanduser() for value in inputs if isinstance(value, str | Path)]
    if out.exists() and any(path.exists() and path.samefile(out) for path in paths):
        raise InputError(f"--out {out} would overwrite an input or a part of the run. Choose another name.")
    check_spared(out, folder)


def deliver(rows: Any, out: Path | None) -> None:
    """Write a table, or without a file print it."""
    from hyperform.data.files.writing import write_table

    if out:
        write_table(rows, out)
        print(printable(f"Wrote {len(rows):,} rows to {out}"))
    else:
        print(rows.map(lambda cell: printable(cell) if isinstance(cell, str) else cell).to_string(index=False))
