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
    """Write the embedding that a saved run gives each node, object or term. --out may also be word2vec's text, .vec."""
    from hyperform.api import load
    from hyperform.data.files.writing import write_table, write_vectors

    saved.check_out(out, folder, inputs.values())
    rows = load(folder).embed(None, manifold, run, device, verbose=True, **inputs)
    (write_vectors if out.suffix.lower() in (".vec", ".w2v") else write_table)(rows, out)
    print(printable(f"Wrote {len(rows):,} points to {out}"))
