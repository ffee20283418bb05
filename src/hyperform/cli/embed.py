"""hyperform embed"""

from typing import Annotated, Any

import typer

from hyperform.cli import saved
from hyperform.cli.flags import input_flags
from hyperform.errors import printable


@input_flags
def embed(
    folder: saved.Folder,
    out: saved.Out,
    manifold: Annotated[str | None, typer.Option(help="Coordinates: lorentz (default), poincare or klein.")] = None,
    run: saved.Number = None,
    device: saved.Device = "auto",
    **inputs: Any,
) -> None:
    """Write the embedding that a saved run gives each node or object."""
    from hyperform.api import load
    from hyperform.data.files.writing import write_table

    saved.check_out(out, folder, inputs.values())
    rows = load(folder).embed(None, manifold, run, device, verbose=True, **inputs)
    write_table(rows, out)
    print(printable(f"Wrote {len(rows):,} points to {out}"))
