"""What all plots share: the colours, the class of their figures, and the escaping of labels."""

import io
import math
import warnings
from collections.abc import Sequence
from itertools import zip_longest
from typing import Protocol

from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from hyperform.errors import InputError, printable
from hyperform.runs.results import Results

BLUE = "#2b6cb0"
ORANGE = "#dd6b20"
GREY = "#a0aec0"
# The palette tab20 alternates between saturated and pale colours, and here the saturated ones come first. Its greys
# are left out, because grey marks what has no class.
_TAB20_GREYS = (14, 15)
COLOURS = [colormaps["tab20"](index) for index in [*range(0, 20, 2), *range(1, 20, 2)] if index not in _TAB20_GREYS]
_MAX_LABEL_LENGTH = 28
# A label that is cut in the middle keeps this many characters at its start, and half as many before it differs.
_CONTEXT = 8


class Run(Protocol):
    """What `fit` and `load` return. The plots read only its results."""

    results: Results


class NothingToDraw(InputError):
    """The plot does not apply to this run, or the run lacks the data for it."""


class Picture(Figure):
    """A figure that a notebook displays as SVG."""

    def _repr_svg_(self) -> str:
        svg = io.StringIO()
        # Text is written as text, so that the browser's fonts show the scripts that Matplotlib's fonts lack. The fixed
        # salt and the missing date make the output reproducible.
        with rc_context({"svg.fonttype": "none", "svg.hashsalt": "hyperform"}), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
            self.savefig(svg, format="svg", dpi=150, metadata={"Date": None, "Creator": None})
        return svg.getvalue()


def panels(count: int, width: float, height: float, across: int = 3, **options: object) -> tuple[Picture, list[Axes]]:
    """Create a figure with a grid of `count` axes, at most `across` in a row, each of this size in inches.

    The `options` are passed to `Figure.add_subplot`.
    """
    columns = min(count, across)
    rows = math.ceil(count / columns)
    figure = Picture((width * columns, height * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1, **options) for index in range(count)]


def class_colours(classes: Sequence[str]) -> dict[str, str]:
    """The colour of each of a run's `shown_classes`, which is the same on all its pages."""
    return {name: to_hex(colour) for name, colour in zip(classes, COLOURS, strict=False)}


def distinct_labels(texts: Sequence[str]) -> list[str]:
    """Like `plain` for each text, but where different texts would be cut alike, each shows where it differs."""
    texts_by_label: dict[str, list[str]] = {}
    for text in dict.fromkeys(texts):
        texts_by_label.setdefault(plain(text), []).append(text)
    labels: dict[str, str] = {}
    for label, alike in texts_by_label.items():
        columns = enumerate(zip_longest(*alike))
        first_difference = next((position for position, characters in columns if len(set(characters)) > 1), 0)
        if first_difference <= 2 * _CONTEXT:
            labels |= dict.fromkeys(alike, label)
            continue
        rests = distinct_labels([text[first_difference - _CONTEXT // 2 :] for text in alike])
        start = f"{plain(alike[0][:_CONTEXT])}\N{HORIZONTAL ELLIPSIS}"
        labels |= {text: start + rest for text, rest in zip(alike, rests, strict=True)}
    return [labels[text] for text in texts]


def plain(text: object) -> str:
    """Shorten a user's text for a label, and escape it so that Matplotlib shows it literally."""
    label = printable(str(text))
    if len(label) > _MAX_LABEL_LENGTH:
        label = f"{label[: _MAX_LABEL_LENGTH - 1]}\N{HORIZONTAL ELLIPSIS}"
    # A legend hides labels that start with an underscore, and dollar signs delimit mathematics.
    if label.startswith("_"):
        label = f" {label}"
    return label.replace("$", r"\$")
