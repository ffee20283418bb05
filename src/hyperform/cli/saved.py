"""What the commands on a saved run share."""

from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import Annotated

import typer

from hyperform.errors import InputError
from hyperform.options import Inputs

INPUTS = [setting for setting in fields(Inputs) if setting.metadata.get("predicts")]

Folder = Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.")]
Out = Annotated[Path, typer.Option(help="The CSV file to write.")]
Number = Annotated[
    int | None, typer.Option(help="The split whose model is used. Default: the refitted, else the first.")
]
Ensemble = Annotated[bool, typer.Option("--ensemble", help="Average the models of all splits.")]
Device = Annotated[str, typer.Option(help="A torch device.")]


def check_out(out: Path, folder: Path, inputs: Iterable[object]) -> None:
    needed = [Path(value) for value in inputs if isinstance(value, str | Path)]
    needed += [folder / name for name in ("config.json", "metrics.json", "predictions.csv", "history.csv", "items.csv")]
    needed += folder.glob("weights-*.safetensors")
    if out.exists() and any(path.exists() and path.samefile(out) for path in needed):
        raise InputError(f"--out {out} would overwrite an input or a part of the run. Choose another name.")
