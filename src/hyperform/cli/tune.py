"""The command `hyperform tune`."""

from pathlib import Path
from typing import Annotated

import typer

from hyperform.cli.flags import Config, training_flags
from hyperform.errors import printable


@training_flags()
def tune(
    out: Annotated[
        Path | None,
        typer.Option(help="The folder of a new study, or of one to continue. Default: a new one under runs/."),
    ] = None,
    trials: Annotated[
        int, typer.Option(help="The total number of trials, including any that the study already has.")
    ] = 30,
    config: Config = None,
    **settings: object,
) -> None:
    """Search for the best values, on validation data, of the options that you have not given."""
    from hyperform.runs.store import new_name
    from hyperform.workflows.tune import tune as search

    out = out or new_name(Path("runs"))
    search(out=out, trials=trials, verbose=True, config=config, **settings)
    print(printable(f"Wrote {out / 'best.toml'}. For a test score, give train the same input and --config with it."))
