"""Writing tables for users."""

import logging
import os
import re
from pathlib import Path

import pandas as pd

from hyperform.errors import InputError

_log = logging.getLogger("hyperform")

# Text that a spreadsheet would run. A number is not such text. One more apostrophe is put before text that
# already has some, so that the change can always be undone.
_FORMULA = re.compile(r"(?![-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?\Z)'*[-+=@\t\r]")


def neutralised(text: object) -> object:
    return f"'{text}" if isinstance(text, str) and _FORMULA.match(text) else text


def restored(text: object) -> object:
    """The inverse of `neutralised`."""
    return text[1:] if isinstance(text, str) and text[:1] == "'" and _FORMULA.match(text[1:]) else text


def write_csv(rows: pd.DataFrame, path: Path) -> None:
    """Write the whole file or none of it, with formulas neutralised."""
    safe, changed = rows.copy(), 0
    for name in rows.select_dtypes(exclude="number"):
        safe[name] = rows[name].map(neutralised)
        changed += int(((safe[name] != rows[name]) & rows[name].notna()).sum())
    partial = path.with_name(f".{path.stem}-{os.getpid()}{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            safe.to_csv(partial, index=False, sep="\t" if ".tsv" in path.suffixes else ",")
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
    if changed:
        _log.warning("%s: %d cells that a spreadsheet would run as formulas now begin with '.", path.name, changed)
