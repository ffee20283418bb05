"""The arguments that every experiment receives, and the helpers that write its Markdown table."""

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
    """The arguments of `reproduce`. `out` is the folder that the experiment writes to."""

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
        """Raise an InputError if the user gave one of these options, which do not apply to the experiment."""
        for option in options:
            if getattr(self, option):
                raise InputError(f"--{option} does not apply to the experiment {self.name}.")

    def chosen_rows(self, known: Collection[str], usual: Collection[str]) -> list[str]:
        """Return the rows to run: those of --rows, or else all `known` rows with --full, or else the `usual` ones."""
        for row in self.rows:
            check_choice("Each of --rows", row, known)
        return self.rows or [row for row in known if self.full or row in usual]


# An experiment writes its table or figure, and returns its raw scores.
Experiment = Callable[[Request], pd.DataFrame]


def parse_names(given: str | Sequence[str]) -> list[str]:
    """Return the distinct names in a list or in text separated by commas, in lower case and with hyphens."""
    text = given if isinstance(given, str) else ",".join(given)
    names = [name.strip() for name in text.lower().replace("_", "-").split(",")]
    return list(dict.fromkeys(name for name in names if name))


def format_scores(scores: Iterable[float | None], as_percent: bool) -> str:
    """Format the mean of the scores, and their standard deviation if there are several. None is skipped."""
    factor = 100 if as_percent else 1
    digits = 1 if as_percent else 3
    values = [factor * score for score in scores if score is not None]
    if not values:
        return "undefined"
    spread = f" ± {statistics.stdev(values):.{digits}f}" if len(values) > 1 else ""
    return f"{statistics.fmean(values):.{digits}f}{spread}"


def write_markdown(request: Request, title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Write the experiment's table to NAME.md."""
    lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]
    warning = " This is the quick form, and its scores mean nothing." if request.quick else ""
    write_bytes("\n".join([title + warning, "", *lines, ""]).encode(), request.out / f"{request.name}.md")
