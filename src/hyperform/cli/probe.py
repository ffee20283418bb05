"""The command `hyperform probe`."""

from pathlib import Path
from typing import Annotated

import typer

from hyperform.cli import saved


def probe(
    folder: saved.Folder,
    treebank: Annotated[Path, typer.Option(help="Dependency trees of the source language, in CoNLL-U.")],
    val_treebank: Annotated[
        Path | None, typer.Option(help="Trees to validate on. Default: a tenth of --treebank.")
    ] = None,
    test_treebank: Annotated[
        Path | None, typer.Option(help="Trees to test on. Default: a tenth of --treebank.")
    ] = None,
    seed: Annotated[int, typer.Option(help="The seed of the split, the probes and the untrained encoder.")] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print the scores as JSON.")] = False,
    device: saved.Device = "auto",
) -> None:
    """Measure with structural probes how much syntax the encoder of a translation model has learned."""
    from hyperform.api import load

    scores = load(folder).probe(treebank, val_treebank, test_treebank, seed, device, verbose=True)
    if as_json:
        print(scores.to_json(orient="index", indent=1))
        return
    table = scores.assign(root=100 * scores.root).set_axis(["UUAS", "Dspr.", "Root%", "Nspr."], axis=1)
    print(table.rename_axis(None).to_string(float_format="{:.3f}".format, formatters={"Root%": "{:.1f}".format}))
