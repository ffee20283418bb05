"""Tables in Markdown."""

import statistics
from collections.abc import Iterable, Sequence

from hyperform.data.writing import write_bytes
from hyperform.experiments.request import Request

NOT_RUN = "not run"


def summarised(scores: Iterable[float | None], factor: float) -> str:
    """The mean, and the standard deviation if there is one. Percentages get one decimal, and other amounts three."""
    values, digits = [factor * score for score in scores if score is not None], 1 if factor > 1 else 3
    if not values:
        return "undefined"
    spread = f" ± {statistics.stdev(values):.{digits}f}" if len(values) > 1 else ""
    return f"{statistics.fmean(values):.{digits}f}{spread}"


def write(request: Request, title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]
    warning = " This is the quick form, and its scores mean nothing." if request.quick else ""
    write_bytes("\n".join([title + warning, "", *lines, ""]).encode(), request.out / f"{request.name}.md")
