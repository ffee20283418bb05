"""The scores of one table's cell, kept on disk under the settings that gave them."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hyperform.errors import InputError
from hyperform.io.writing import opening, write_json
from hyperform.options import OptionValues

FORMAT_VERSION = 1

Cell = dict[str, Any]


def key(settings: OptionValues) -> str:
    """Equal settings have one key, so that experiments share their cells."""
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()
    return f"{settings['dataset']}-{settings['model']}-{digest[:10]}"


def kept(out: Path, settings: OptionValues, measure: Callable[[], Cell] | None) -> Cell | None:
    """Read a stored cell. If there is none, make it with `measure` and store it, or without that return None."""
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
