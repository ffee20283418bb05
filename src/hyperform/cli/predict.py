"""The command `hyperform predict`."""

from pathlib import Path
from typing import Annotated

import typer

from hyperform.cli import saved
from hyperform.cli.flags import input_flags


@input_flags
def predict(
    folder: saved.Folder,
    out: saved.Out,
    run: saved.Number = None,
    ensemble: saved.Ensemble = False,
    device: saved.Device = "auto",
    pairs: Annotated[Path | None, typer.Option(help="For links: a table of source and target to score.")] = None,
    top: Annotated[
        int | None, typer.Option(help="For links: the number of new links to suggest for each node. Default: 10.")
    ] = None,
    segments: Annotated[
        bool, typer.Option("--segments", help="For steps: write each stretch of one class, with its start and end.")
    ] = False,
    **inputs: object,
) -> None:
    """Predict with a saved run, on the data that it was trained on or on new data."""
    from hyperform.api import load
    from hyperform.io.output_formats import TABLE
    from hyperform.io.writing import write_table

    saved.check_out(out, TABLE, folder, [pairs, *inputs.values()])
    rows = load(folder).predict(
        data=None,
        run=run,
        ensemble=ensemble,
        device=device,
        verbose=True,
        pairs=pairs,
        top=top,
        segments=segments,
        **inputs,
    )
    write_table(rows, out)
    saved.announce(f"Wrote {len(rows):,} {'segments' if segments else 'predictions'} to {out}", out)
