"""hyperform predict"""

from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

import typer

from hyperform.cli.flags import with_flags
from hyperform.errors import InputError, printable
from hyperform.options import Inputs


@with_flags(setting for setting in fields(Inputs) if setting.metadata.get("predicts"))
def predict(
    folder: Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.")],
    out: Annotated[Path, typer.Option(help="The CSV file to write.")],
    run: Annotated[int | None, typer.Option(help="The split whose model predicts. Default: the first.")] = None,
    ensemble: Annotated[bool, typer.Option("--ensemble", help="Average the models of all splits.")] = False,
    device: Annotated[str, typer.Option(help="A torch device.")] = "auto",
    **inputs: Any,
) -> None:
    """Predict with a saved run, on its own data or on new data."""
    from hyperform.api import load
    from hyperform.data.writing import write_csv

    needed = [Path(value) for value in inputs.values() if isinstance(value, str)]
    needed += [folder / name for name in ("config.json", "metrics.json", "predictions.csv", "history.csv")]
    if out.exists() and any(path.exists() and path.samefile(out) for path in needed):
        raise InputError(f"--out {out} would overwrite an input or a part of the run. Choose another name.")
    rows = load(folder).predict(run=run, ensemble=ensemble, device=device, verbose=True, **inputs)
    write_csv(rows, out)
    print(printable(f"Wrote {len(rows):,} predictions to {out}"))
