"""hyperform evaluate"""

import json
from pathlib import Path
from typing import Annotated, Any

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
    **inputs: Any,
) -> None:
    """Score a saved run on labelled data, and say which items it had seen."""
    from hyperform.api import load

    result = load(folder).evaluate(None, run, ensemble, device, verbose=True, target=target, pairs=pairs, **inputs)
    if as_json:
        print(json.dumps(result, indent=1))
        return
    lines = {f"All {result['items']:,} items": result["scores"]}
    if 0 < result["new_items"] < result["items"]:
        lines[f"The {result['new_items']:,} new ones"] = result["new_scores"]
    for title, scores in lines.items():
        print(
            f"{title}:", ", ".join(f"{name} {'undefined' if v is None else f'{v:.4f}'}" for name, v in scores.items())
        )
