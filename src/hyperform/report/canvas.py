"""What all the plots share."""

import io
import math
import warnings
from typing import Any, Protocol

from matplotlib import colormaps, rc_context
from matplotlib.figure import Figure

from hyperform.errors import InputError, printable
from hyperform.runs.results import Results

BLUE, ORANGE, GREY = "#2b6cb0", "#dd6b20", "#a0aec0"
# The strong colours first, and then their pale twins. Grey is kept for what has no class.
COLOURS = [colormaps["tab20"](place) for start in (0, 1) for place in range(start, 20, 2) if place not in (14, 15)]
_LONGEST = 28


class Run(Protocol):
    """What `fit` and `load` return. The report reads only its results."""

    results: Results


class NothingToDraw(InputError):
    """The run has no such picture."""


class Picture(Figure):
    """A figure that a notebook shows as SVG."""

    def _repr_svg_(self) -> str:
        # Text stays text, and the browser's fonts show the scripts that Matplotlib's lack.
        with rc_context({"svg.fonttype": "none", "svg.hashsalt": "hyperform"}), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
            self.savefig(text := io.StringIO(), format="svg", dpi=150, metadata={"Date": None, "Creator": None})
        return text.getvalue()


def panels(count: int, width: float, height: float, across: int = 3, **options: Any) -> tuple[Picture, list[Any]]:
    """A figure with so many axes of this size in inches."""
    columns = min(count, across)
    rows = math.ceil(count / columns)
    figure = Picture((width * columns, height * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, place + 1, **options) for place in range(count)]


def plain(text: object) -> str:
    """A user's text as a label: short, and with nothing that Matplotlib would take for mathematics or hide."""
    text = printable(str(text))
    text = text if len(text) <= _LONGEST else f"{text[: _LONGEST - 1]}\N{HORIZONTAL ELLIPSIS}"
    return " " * text.startswith("_") + text.replace("$", r"\$")
