"""hyperform compare"""

from pathlib import Path
from typing import Annotated, Any

import typer

from hyperform.cli.flags import Config, Devices, training_flags
from hyperform.errors import printable

_MODELS = "Models, or TOML files from tune, with commas between. Default: the default model and its baselines."


@training_flags(without=["model"])
def compare(
    models: Annotated[list[str] | None, typer.Option("--models", "--model", help=_MODELS)] = None,
    out: Annotated[Path | None, typer.Option(help="The folder for the runs. Default: a new one under runs/.")] = None,
    config: Config = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with the comparison in --out.")] = False,
    devices: Devices = None,
    **settings: Any,
) -> None:
    """Train several models on the same splits, and say whether they differ."""
    from hyperform.runs.store import new_name
    from hyperform.workflows.compare import compare as compare_models

    out = out if out or resume else new_name(Path("runs"))
    print(
        compare_models(
            None, ",".join(models or ()), out, verbose=True, resume=resume, devices=devices, config=config, **settings
        )
    )
    print(printable(f"Saved to {out}"))
