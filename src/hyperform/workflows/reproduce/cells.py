"""The cache of an experiment's results. Each cell of a table is a JSON file, named after the settings that gave it."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

from hyperform.errors import InputError
from hyperform.io.writing import opening, write_json
from hyperform.options import JsonObject, OptionValues

FORMAT_VERSION = 1

# The scores of one model on one data set, with its `settings`.
Cell: TypeAlias = JsonObject


def key(settings: OptionValues) -> str:
    """Return the name of a cell. Equal settings give the same name, so that experiments share their cells."""
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()
    return f"{settings['dataset']}-{settings['model']}-{digest[:10]}"


def kept(out: Path, settings: OptionValues, measure: Callable[[], Cell] | None) -> Cell | None:
    """Return the stored cell for these settings.

    If there is none, it is computed by `measure` and stored. Without `measure`, the result is then None.
    """
    path = out / "cells" / f"{key(settings)}.json"
    if not path.exists():
        if measure is None:
            return None
        write_json({"format_version": FORMAT_VERSION, "settings": settings, **measure()}, path)
    with opening(path):
        cell = json.loads(path.read_bytes())
        if cell["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path} is from a later hyperform. Upgrade hyperform.")
    return cell
