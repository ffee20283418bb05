"""What the user has asked of an experiment, and the Markdown table that answers it."""

import statistics
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from hyperform.errors import InputError, check_choice
from hyperform.io.writing import write_bytes

NOT_RUN = "not run"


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


def summarised(scores: Iterable[float | None], factor: float) -> str:
    """The mean, and the standard deviation if there is one. Percentages get one decimal, and other amounts three."""
    values, digits = [factor * score for score in scores if score is not None], 1 if factor > 1 else 3
    if not values:
        return "undefined"
    spread = f" ± {statistics.stdev(values):.{digits}f}" if len(values) > 1 else ""
    return f"{statistics.fmean(values):.{digits}f}{spread}"


def write_markdown(request: Request, title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]
    warning = " This is the quick form, and its scores mean nothing." if request.quick else ""
    write_bytes("\n".join([title + warning, "", *lines, ""]).encode(), request.out / f"{request.name}.md")
