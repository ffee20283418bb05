"""hyperform compare"""

from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

import typer

from hyperform.cli.flags import with_flags
from hyperform.errors import printable
from hyperform.options import Inputs, Options


@with_flags(setting for setting in (*fields(Inputs), *fields(Options)) if setting.name != "model")
def compare(
    models: Annotated[
        list[str] | None,
        typer.Option(
            "--models", "--model", help="Models or TOML files, with commas between. Default: ours and baselines."
        ),
    ] = None,
    out: Annotated[Path | None, typer.Option(help="The folder for the runs. Default: a new one under runs/.")] = None,
    config: Annotated[Path | None, typer.Option(help="A TOML file of settings, which flags override.")] = None,
    **settings: Any,
) -> None:
    """Train several models on the same splits, and say whether they differ."""
    from hyperform import api
    from hyperform.training.folder import new_name

    out = out or new_name(Path("runs"))
    print(api.compare(None, ",".join(models or ()), out, verbose=True, config=config, **settings))
    print(printable(f"Saved to {out}"))
