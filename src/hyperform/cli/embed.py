"""hyperform embed"""

from typing import Annotated, Any

import typer

from hyperform.cli import saved
from hyperform.cli.flags import with_flags
from hyperform.errors import printable


@with_flags(saved.INPUTS)
def embed(
    folder: saved.Folder,
    out: saved.Out,
    manifold: Annotated[str | None, typer.Option(help="lorentz, poincare or klein. Default: lorentz.")] = None,
    run: saved.Number = None,
    device: saved.Device = "auto",
    **inputs: Any,
) -> None:
    """Write the point that a saved run gives each node or object."""
    from hyperform.api import load
    from hyperform.data.writing import write_table

    saved.check_out(out, folder, inputs.values())
    rows = load(folder).embed(None, manifold, run, device, verbose=True, **inputs)
    write_table(rows, out)
    print(printable(f"Wrote {len(rows):,} points to {out}"))
