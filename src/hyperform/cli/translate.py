"""The command `hyperform translate`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from hyperform.cli import saved
from hyperform.errors import printable


def translate(
    folder: saved.Folder,
    source: Annotated[
        Path | None, typer.Option(help="The text, with one sentence per line. Default: standard input.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="The text file to write. Default: standard output.")] = None,
    reference: Annotated[Path | None, typer.Option(help="Reference translations, to compute BLEU against.")] = None,
    beam: Annotated[int | None, typer.Option(help="The width of the beam search. Default: as in training.")] = None,
    device: saved.Device = "auto",
) -> None:
    """Translate with a saved run: each line of the input gives one line of output."""
    from hyperform.api import load
    from hyperform.data.kinds.sentences import lines_of
    from hyperform.io.output_formats import SENTENCES
    from hyperform.io.writing import write_lines

    if out:
        saved.check_out(out, SENTENCES, folder, [source, reference])
    run = load(folder)
    sentences = source or lines_of(sys.stdin.buffer, "The input")
    rows = run.translate(sentences, reference, beam, device, verbose=True)
    if out:
        write_lines(rows.translation, out)
        print(printable(f"Wrote {len(rows):,} lines to {out}"), file=sys.stderr)
    elif sys.stdout.isatty():
        print(*map(printable, rows.translation), sep="\n")
    else:
        sys.stdout.buffer.write("".join(f"{line}\n" for line in rows.translation).encode())
    if reference:
        # Without --out, standard output holds only the translations.
        print(f"BLEU {rows.attrs['bleu']:.2f} ({rows.attrs['signature']})", file=sys.stdout if out else sys.stderr)
