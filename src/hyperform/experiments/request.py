"""What the user has asked of an experiment."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from hyperform.errors import InputError, check_choice


@dataclass(frozen=True)
class Request:
    """The arguments of `reproduce`."""

    name: str
    out: Path
    quick: bool
    full: bool
    rows: list[str]
    datasets: list[str]
    configs: str | Path | None
    data_root: str | Path | None
    verbose: bool

    def __post_init__(self) -> None:
        if self.configs is not None and not Path(self.configs).is_dir():
            raise InputError(f"--configs {self.configs} is not a folder.")

    def refuse(self, *options: str) -> None:
        for option in options:
            if getattr(self, option):
                raise InputError(f"--{option} does not apply to the experiment {self.name}.")

    def chosen_rows(self, known: Collection[str], usual: Collection[str]) -> list[str]:
        for row in self.rows:
            check_choice("Each of --rows", row, known)
        return self.rows or [row for row in known if self.full or row in usual]


# It writes its table or figure, and returns its raw scores.
Experiment = Callable[[Request], pd.DataFrame]


def names(given: str | Sequence[str]) -> list[str]:
    """From a list, or from text with commas between."""
    parts = (given if isinstance(given, str) else ",".join(given)).lower().replace("_", "-").split(",")
    return list(dict.fromkeys(filter(None, map(str.strip, parts))))
