"""The command `hyperform compare`."""

from pathlib import Path
from typing import Annotated

import typer

from hyperform.cli.flags import Config, Devices, training_flags
from hyperform.errors import printable

_MODELS = "Models, or TOML files from tune, separated by commas. Default: the default model and its baselines."


@training_flags(without=["model"])
def compare(
    models: Annotated[list[str] | None, typer.Option("--models", "--model", help=_MODELS)] = None,
    out: Annotated[Path | None, typer.Option(help="The folder for the runs. Default: a new one under runs/.")] = None,
    config: Config = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue the comparison in --out.")] = False,
    devices: Devices = None,
    **settings: object,
) -> None:
    """Train several models on the same splits, and test whether their scores differ."""
    from hyperform.runs.store import new_name
    from hyperform.workflows.compare import compare as compare_models

    if out is None and not resume:
        out = new_name(Path("runs"))
    names = ",".join(models or ())
    comparison = compare_models(
        None, names, out, verbose=True, resume=resume, devices=devices, config=config, **settings
    )
    print(comparison)
    print(printable(f"Saved to {out}"))
