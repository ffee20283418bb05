"""The command `hyperform evaluate`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from hyperform.cli import saved
from hyperform.cli.flags import input_flags


@input_flags
def evaluate(
    folder: saved.Folder,
    target: Annotated[list[str] | None, typer.Option(help="The column of labels. Default: as in training.")] = None,
    pairs: Annotated[Path | None, typer.Option(help="For links: a table of source, target and link (1 or 0).")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the scores as JSON.")] = False,
    run: saved.Number = None,
    ensemble: saved.Ensemble = False,
    device: saved.Device = "auto",
    **inputs: object,
) -> None:
    """Score a saved run on labelled data, and separately on the items that it has not seen."""
    from hyperform.api import load

    result = load(folder).evaluate(
        data=None, run=run, ensemble=ensemble, device=device, verbose=True, target=target, pairs=pairs, **inputs
    )
    if as_json:
        print(json.dumps(result, indent=1))
        return
    print(f"All {result['items']:,} items: {_format_scores(result['scores'])}")
    if 0 < result["new_items"] < result["items"]:
        print(f"The {result['new_items']:,} new ones: {_format_scores(result['new_scores'])}")


def _format_scores(scores: dict[str, float | None]) -> str:
    return ", ".join(f"{name} undefined" if value is None else f"{name} {value:.4f}" for name, value in scores.items())
