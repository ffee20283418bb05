"""The command `hyperform train`."""

from pathlib import Path
from typing import Annotated

import typer

from hyperform.cli.flags import Config, Devices, training_flags
from hyperform.errors import printable


@training_flags()
def train(
    out: Annotated[Path | None, typer.Option(help="The run folder. Default: a new one under runs/.")] = None,
    config: Config = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue the run in --out, if there is one.")] = False,
    devices: Devices = None,
    **settings: object,
) -> None:
    """Train a model, score it on held-out data, and save it."""
    from hyperform.api import fit
    from hyperform.runs.store import new_name

    if out is None and not resume:
        out = new_name(Path("runs"))
    run = fit(out=out, verbose=True, resume=resume, devices=devices, config=config, **settings)
    # Under torchrun, only the first process has the run folder, and only that one prints.
    if run.path:
        print(run)
        print(printable(f"Saved to {run.path}. Open its report.html in a browser."))
