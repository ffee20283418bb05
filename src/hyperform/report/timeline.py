"""The plot of true and predicted labels along time, for the task steps."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from hyperform.report.canvas import (
    BLUE,
    GREY,
    ORANGE,
    NothingToDraw,
    Run,
    class_colours,
    distinct_labels,
    panels,
    plain,
)
from hyperform.runs.commands.supervised import shown_classes, supervised_part

_MAX_RECORDINGS = 6
# A longer recording is drawn from evenly spaced points.
_MAX_POINTS = 3000


def plot_timeline(run: Run) -> Figure:
    """Plot the first target and its prediction along the first split's test recordings, the worst first."""
    results = run.results
    rows = results.predictions
    if "time" not in rows or not (rows.split == "test").any():
        raise NothingToDraw("Only a finished run of the task steps has labels along time.")
    targets = supervised_part(results.learners[0]).targets
    rows = rows[rows.run == 0][:: len(targets.names)].astype({"id": object})
    test = rows[(rows.split == "test") & rows.target.notna()]
    if test.empty:
        raise NothingToDraw("No test step has a label of the first target.")
    if targets.classes:
        errors = test.target.astype(object) != test.prediction.astype(object)
    else:
        errors = (test.target - test.prediction).abs()
    worst = errors.groupby(test.id).mean().sort_values(ascending=False, kind="stable")[:_MAX_RECORDINGS]

    figure, all_axes = panels(len(worst), 9, 1.3 if len(worst) > 2 else 2.6, across=1)
    colours = class_colours(shown_classes(results))
    for axes, (recording, error) in zip(all_axes, worst.items(), strict=True):
        points, times = _in_time_order(rows[rows.id == recording])
        stride = 1 + len(points) // _MAX_POINTS
        points, times = points[::stride], times[::stride]
        # The model has seen the training and validation blocks of a recording, so its predictions there are not shown.
        predicted = points.prediction.where(~points.split.isin(["train", "val"]))
        if targets.classes:
            _draw_bands(axes, times, {"predicted": predicted, "true": points.target}, colours)
        else:
            axes.plot(times, points.target, color=BLUE, linewidth=1, label="true")
            axes.plot(times, predicted, color=ORANGE, linewidth=1, label="predicted")
        score = f"{error:.1%} of the test steps are wrong" if targets.classes else f"mean absolute error {error:.3g}"
        axes.set_title(f"{plain(recording)}: {score}", loc="left", fontsize=10)
        axes.spines[["top", "right"]].set_visible(False)
    all_axes[-1].set_xlabel("time" if pd.api.types.is_numeric_dtype(rows.time) else "step")
    if targets.classes:
        patches = [Patch(color=colour) for colour in colours.values()]
        figure.legend(patches, distinct_labels(list(colours)), loc="outside right upper", frameon=False, fontsize=8)
    else:
        all_axes[0].legend(frameon=False)
    return figure


def _in_time_order(points: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
    """Sort one recording's rows, and return them with their positions along the axis.

    Dates are numbered. Unless they are in the ISO form, they keep the order of the table.
    """
    if pd.api.types.is_numeric_dtype(points.time):
        points = points.sort_values("time", kind="stable")
        return points, points.time.to_numpy(float)
    dates = pd.to_datetime(points.time.astype(object), format="ISO8601", errors="coerce", utc=True)
    return points.loc[dates.sort_values(kind="stable").index], np.arange(len(points))


def _draw_bands(axes: Axes, times: np.ndarray, bands: dict[str, pd.Series], colours: dict[str, str]) -> None:
    """Draw a horizontal band for each series of classes. It is blank where a class is missing."""
    ends = np.r_[times[1:], times[-1]]
    for height, classes in enumerate(bands.values()):
        codes, names = pd.factorize(classes.astype(object))
        firsts = np.flatnonzero(np.diff(codes, prepend=-2))
        lasts = np.r_[firsts[1:] - 1, -1]
        for code, name in enumerate(names):
            own = codes[firsts] == code
            spans = np.c_[times[firsts[own]], ends[lasts[own]] - times[firsts[own]]]
            axes.broken_barh(spans.tolist(), (height - 0.42, 0.84), color=colours.get(name, GREY), linewidth=0)
    axes.set_yticks(range(len(bands)), list(bands))
    axes.margins(x=0)
