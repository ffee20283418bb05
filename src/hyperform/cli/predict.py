"""hyperform predict"""

from pathlib import Path
from typing import Annotated, Any

import typer

from hyperform.cli import saved
from hyperform.cli.flags import with_flags
from hyperform.errors import printable


@with_flags(saved.INPUTS)
def predict(
    folder: saved.Folder,
    out: saved.Out,
    run: saved.Number = None,
    ensemble: saved.Ensemble = False,
    device: saved.Device = "auto",
    pairs: Annotated[Path | None, typer.Option(help="Links: a table of source and target, to be scored.")] = None,
    top: Annotated[int | None, typer.Option(help="Links: so many new ones for each node. Default: 10.")] = None,
    **inputs: Any,
) -> None:
    """Predict with a saved run, on its own data or on new data."""
    from hyperform.api import load
    from hyperform.data.writing import write_table

    saved.check_out(out, folder, [pairs, *inputs.values()])
    rows = load(folder).predict(None, run, ensemble, device, verbose=True, pairs=pairs, top=top, **inputs)
    write_table(rows, out)
    print(printable(f"Wrote {len(rows):,} predictions to {out}"))
