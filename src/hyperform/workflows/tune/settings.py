"""Writing the settings that a search found as a TOML file, which --config reads."""

from pathlib import Path

import tomli_w

from hyperform.io.writing import write_bytes
from hyperform.options import OptionValues
from hyperform.runs.migrate.options import CONFIG_FILE_MARK


def write_settings(values: OptionValues, comment: str, path: Path) -> OptionValues:
    """Write the options that are not None, below a line of comment, and return them."""
    settings = {name: value for name, value in values.items() if value is not None}
    write_bytes(f"{CONFIG_FILE_MARK}\n# {comment}\n{tomli_w.dumps(settings)}".encode(), path)
    return settings
