"""The command `hyperform audit`."""

from typing import Annotated

import typer

from hyperform.cli import saved

_PRINTED_ROWS = 20


def audit(
    folder: saved.Folder,
    top: Annotated[
        int | None, typer.Option(help="The number of links to list. Default: 20, or all with --out.")
    ] = None,
    out: saved.OutOrScreen = None,
    run: saved.Number = None,
    device: saved.Device = "auto",
) -> None:
    """List the links of a run's hierarchy that look wrong, and those that look missing, the most suspect first."""
    from hyperform.api import load
    from hyperform.io.output_formats import TABLE

    if out:
        saved.check_out(out, TABLE, folder, [])
    elif top is None:
        top = _PRINTED_ROWS
    saved.write_or_print(load(folder).audit(top, run, device, verbose=True), out)
