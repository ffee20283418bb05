"""The command `hyperform embed`."""

from typing import Annotated

import typer

from hyperform.cli import saved
from hyperform.cli.flags import input_flags


@input_flags
def embed(
    folder: saved.Folder,
    out: saved.Out,
    manifold: Annotated[str | None, typer.Option(help="Coordinates: lorentz (default), poincare or klein.")] = None,
    run: saved.Number = None,
    device: saved.Device = "auto",
    **inputs: object,
) -> None:
    """Write the embedding of each node, object or term. --out may also end in .vec, for word2vec's text format."""
    from hyperform.api import load
    from hyperform.io.output_formats import EMBEDDING, Format, format_of
    from hyperform.io.writing import write_table, write_vectors

    saved.check_out(out, EMBEDDING, folder, inputs.values())
    rows = load(folder).embed(data=None, manifold=manifold, run=run, device=device, verbose=True, **inputs)
    if format_of(out, EMBEDDING) is Format.WORD2VEC:
        write_vectors(rows, out)
    else:
        write_table(rows, out)
    saved.announce(f"Wrote {len(rows):,} points to {out}", out)
