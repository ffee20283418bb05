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
Out = Annotated[Path, typer.Option(help="The file to write: .csv, .tsv, .parquet or .xlsx.")]
Number = Annotated[
    int | None, typer.Option(help="The split whose model is used. Default: the refitted, else the first.")
]
Ensemble = Annotated[bool, typer.Option("--ensemble", help="Average the models of all splits.")]
Device = Annotated[str, typer.Option(help="A torch device.")]


def check_out(out: Path, folder: Path, inputs: Iterable[object]) -> None:
    needed = [Path(value) for value in inputs if isinstance(value, str | Path)]
    needed += [folder / f"{name}.json" for name in ("config", "metrics", "sample")]
    needed += [folder / f"{name}.csv" for name in ("predictions", "history", "items")]
    needed += [*folder.glob("weights-*.safetensors"), *folder.glob("checkpoint/*"), folder / "vocabulary.model"]
    if out.exists() and any(path.exists() and path.samefile(out) for path in needed):
        raise InputError(f"--out {out} would overwrite an input or a part of the run. Choose another name.")
