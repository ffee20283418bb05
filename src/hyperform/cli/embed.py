"""The command `hyperform embed`."""

from pathlib import Path
from typing import Annotated

import typer

from hyperform.cli import saved
from hyperform.cli.flags import input_flags


@input_flags
def embed(
    folder: saved.Folder,
    out: saved.Out,
    manifold: Annotated[
        str | None,
        typer.Option(
            help="Coordinates: poincare, lorentz, klein, or tangent for the tangent space at the origin. Default: "
            "poincare for hierarchies and maps, and otherwise lorentz."
        ),
    ] = None,
    align_to: Annotated[
        Path | None, typer.Option(metavar="RUN", help="Turn and move the points to match those of this earlier run.")
    ] = None,
    run: saved.Number = None,
    device: saved.Device = "auto",
    **inputs: object,
) -> None:
    """Write the embedding of each node, object or term. --out may also end in .vec, for word2vec's text format."""
    from hyperform.api import load
    from hyperform.io.output_formats import EMBEDDING, Format, format_of
    from hyperform.io.writing import write_table, write_vectors

    saved.check_out(out, EMBEDDING, folder, inputs.values())
    if align_to:
        saved.check_out(out, EMBEDDING, align_to, [])
    rows = load(folder).embed(
        data=None, manifold=manifold, run=run, device=device, verbose=True, align_to=align_to, **inputs
    )
    if format_of(out, EMBEDDING) is Format.WORD2VEC:
        write_vectors(rows, out)
    else:
        write_table(rows, out)
    saved.announce(f"Wrote {len(rows):,} points to {out}", out)
