"""hyperform tune"""

from pathlib import Path
from typing import Annotated, Any

import typer

from hyperform.cli.flags import Config, training_flags
from hyperform.errors import printable


@training_flags()
def tune(
    out: Annotated[Path | None, typer.Option(help="The study's folder, new or begun. Default: under runs/.")] = None,
    trials: Annotated[int, typer.Option(help="How many trials the study should have in the end.")] = 30,
    config: Config = None,
    **settings: Any,
) -> None:
    """Search on validation data for the settings that you have not given."""
    from hyperform.runs.store import new_name
    from hyperform.workflows.tune import tune as search

    out = out or new_name(Path("runs"))
    search(out=out, trials=trials, verbose=True, config=config, **settings)
    print(printable(f"Wrote {out / 'best.toml'}. For a test score, give train the same input and --config with it."))
