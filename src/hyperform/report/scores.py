"""Pictures of a run's learning and of its errors."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hyperform.report.canvas import BLUE, GREY, ORANGE, NothingToDraw, Run, panels, plain
from hyperform.runs.commands.registry import find_commands
from hyperform.runs.commands.supervised import supervised_part

_MOST_TARGETS, _MOST_CLASSES, _MOST_POINTS = 6, 30, 3000


def plot_curves(run: Run) -> Figure:
    """The losses and the validation score by epoch. The first split is drawn strong, with its kept epoch marked."""
    history = run.results.history.query("network == 0").dropna(subset="val")
    if history.empty:
        raise NothingToDraw(f"A {run.results.metrics['model']} has no learning curves.")
    figure, (losses, scores) = panels(2, 4.8, 3.2, xlabel="epoch")
    for number, rows in history.groupby("run"):
        first = number == 0
        style = {"linewidth": 1.6 if first else 0.7, "alpha": 1 if first else 0.3}
        losses.plot(rows.epoch, rows.train_loss, color=BLUE, label="training" if first else None, **style)
        losses.plot(rows.epoch, rows.val_loss, color=ORANGE, label="validation" if first else None, **style)
        scores.plot(rows.epoch, rows.val, color=ORANGE, **style)
    best = run.results.metrics["best_epoch"][0]
    scores.plot(best, history.val.iloc[best - 1], "o", color="black", label="kept")
    for axes, name in (
        (losses, "loss"),
        (scores, f"validation {run.results.task.epoch_metric(run.results.metrics['metric'])}"),
    ):
        axes.set_ylabel(name)
        axes.legend(frameon=False)
        axes.spines[["top", "right"]].set_visible(False)
        axes.locator_params("x", integer=True)
    return figure


def plot_errors(run: Run) -> Figure:
    """On the test items of all splits: each target's confusion matrix, or residuals against predictions."""
    if "errors" not in find_commands(run.results.task.name).report_sections:
        raise NothingToDraw(f"The task {run.results.task.name} has no classes or amounts to draw.")
    rows = (rows := run.results.predictions)[(rows.split == "test") & rows.target.notna()]
    if rows.empty:
        raise NothingToDraw("The run is unfinished, and has no test predictions.")
    targets = supervised_part(run.results.learners[0]).targets
    groups = [(targets.names[0], rows)] if len(targets.names) == 1 else list(rows.groupby("target_name", sort=False))
    groups = groups[:_MOST_TARGETS]
    side = 3.4 + 0.2 * min(_MOST_CLASSES, max(map(len, targets.classes), default=4))
    figure, places = panels(len(groups), side + 0.6, side)
    for axes, (name, own) in zip(places, groups, strict=True):
        axes.set_title(plain(name))
        if targets.classes:
            _confusion(axes, own, targets.classes[targets.names.index(name)])
        else:
            own = own.sample(min(len(own), _MOST_POINTS), random_state=0)
            axes.axhline(0, color=GREY, linewidth=1)
            axes.scatter(own.prediction, own.target - own.prediction, 10, BLUE, alpha=0.5, linewidths=0)
            axes.set(xlabel="prediction", ylabel="target minus prediction")
    return figure


def _confusion(axes: Axes, rows: pd.DataFrame, classes: list[str]) -> None:
    common = set(rows.target.value_counts().index[:_MOST_CLASSES])
    rows, names = rows[rows.target.isin(common)], [n for n in dict.fromkeys([*classes, *sorted(common)]) if n in common]
    true, predicted = (pd.Index(names, dtype=object).get_indexer(rows[name]) for name in ("target", "prediction"))
    labels = [*map(plain, names), *["(another)"] * bool(predicted.min() < 0)]
    counts = np.zeros((len(names), len(labels)), int)
    np.add.at(counts, (true, predicted), 1)
    shares = counts / counts.sum(1, keepdims=True).clip(1)
    axes.pcolormesh(
        np.arange(len(labels) + 1) - 0.5, np.arange(len(names) + 1) - 0.5, shares, cmap="Blues", vmin=0, vmax=1
    )
    for row, column in np.argwhere(counts):
        colour = "white" if shares[row, column] > 0.6 else "black"
        axes.text(column, row, f"{counts[row, column]:,}", ha="center", va="center", color=colour, fontsize=9)
    slanted: dict[str, Any] = {"rotation": 45, "ha": "right"} if sum(map(len, labels)) > 30 else {}
    axes.set_xticks(range(len(labels)), labels, **slanted)
    axes.set_yticks(range(len(names)), labels[: len(names)])
    axes.set(xlabel="predicted", ylabel="true", aspect=1, ylim=(len(names) - 0.5, -0.5))
