"""hyperform train"""

from pathlib import Path
from typing import Annotated, Any

import typer

from hyperform.cli.flags import Config, Devices, training_flags
from hyperform.errors import printable


@training_flags()
def train(
    out: Annotated[Path | None, typer.Option(help="The run folder. Default: a new one under runs/.")] = None,
    config: Config = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with the run in --out, if there is one.")] = False,
    devices: Devices = None,
    **settings: Any,
) -> None:
    """Train a model, score it on held-out data, and save it."""
    from hyperform.api import fit
    from hyperform.runs.store import new_name

    out = out if out or resume else new_name(Path("runs"))
    run = fit(out=out, verbose=True, resume=resume, devices=devices, config=config, **settings)
    # Of torchrun's processes, only the first has the folder.
    if run.path:
        print(run)
        print(printable(f"Saved to {run.path}. Open its report.html in a browser."))
