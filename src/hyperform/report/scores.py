"""Plots of a run's learning curves, and of its errors on the test items."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hyperform.report.canvas import BLUE, GREY, ORANGE, NothingToDraw, Run, distinct_labels, panels, plain
from hyperform.runs.commands.registry import find_commands

# The most that are drawn.
_MAX_TARGETS = 6
_MAX_CLASSES = 30
_MAX_POINTS = 3000


def plot_curves(run: Run) -> Figure:
    """Plot the losses and the validation score by epoch. The first split is bold, and its best epoch is marked."""
    results = run.results
    history = results.history.query("network == 0").dropna(subset="val")
    if history.empty:
        raise NothingToDraw(f"The model {results.metrics['model']} has no learning curves.")
    figure, (loss_axes, score_axes) = panels(2, 4.8, 3.2, xlabel="epoch")
    for split, rows in history.groupby("run"):
        style = {"linewidth": 1.6, "alpha": 1} if split == 0 else {"linewidth": 0.7, "alpha": 0.3}
        (train_line,) = loss_axes.plot(rows.epoch, rows.train_loss, color=BLUE)
        (val_line,) = loss_axes.plot(rows.epoch, rows.val_loss, color=ORANGE)
        (score_line,) = score_axes.plot(rows.epoch, rows.val, color=ORANGE)
        for line in (train_line, val_line, score_line):
            line.update(style)
        if split == 0:
            train_line.set_label("training")
            val_line.set_label("validation")
    best_epoch = results.metrics["best_epoch"][0]
    score_axes.plot(best_epoch, history.val.iloc[best_epoch - 1], "o", color="black", label="kept")
    loss_axes.set_ylabel("loss")
    score_axes.set_ylabel(f"validation {results.task.epoch_metric(results.metrics['metric'])}")
    for axes in (loss_axes, score_axes):
        axes.legend(frameon=False)
        axes.spines[["top", "right"]].set_visible(False)
        axes.locator_params("x", integer=True)
    return figure


def plot_errors(run: Run) -> Figure:
    """Plot each target's confusion matrix, or for regression its residuals, on the test items of all splits."""
    results = run.results
    if "errors" not in find_commands(results.task.name).report_sections:
        raise NothingToDraw(f"The task {results.task.name} has no classes or regression targets to plot.")
    predictions = results.predictions
    test_rows = predictions[(predictions.split == "test") & predictions.target.notna()]
    if test_rows.empty:
        raise NothingToDraw("The run is unfinished, and has no test predictions.")
    targets = find_commands(results.task.name).targets(results)
    assert targets is not None
    if len(targets.names) == 1:
        rows_by_target = [(targets.names[0], test_rows)]
    else:
        rows_by_target = list(test_rows.groupby("target_name", sort=False))[:_MAX_TARGETS]

    class_count = max(map(len, targets.classes), default=4)
    side = 3.4 + 0.2 * min(_MAX_CLASSES, class_count)
    figure, all_axes = panels(len(rows_by_target), side + 0.6, side)
    for axes, (name, rows) in zip(all_axes, rows_by_target, strict=True):
        axes.set_title(plain(name))
        if targets.classes:
            _draw_confusion_matrix(axes, rows, targets.classes[targets.names.index(name)])
        else:
            _draw_residuals(axes, rows)
    return figure


def _draw_residuals(axes: Axes, rows: pd.DataFrame) -> None:
    """Draw the residuals against the predictions, for a random sample of the rows if there are many."""
    sample = rows.sample(min(len(rows), _MAX_POINTS), random_state=0)
    axes.axhline(0, color=GREY, linewidth=1)
    axes.scatter(sample.prediction, sample.target - sample.prediction, s=10, c=BLUE, alpha=0.5, linewidths=0)
    axes.set(xlabel="prediction", ylabel="target minus prediction")


def _draw_confusion_matrix(axes: Axes, rows: pd.DataFrame, classes: list[str]) -> None:
    """Draw the counts for the most frequent true classes. Each cell is shaded by its share of its row."""
    frequent = set(rows.target.value_counts().index[:_MAX_CLASSES])
    rows = rows[rows.target.isin(frequent)]
    # The model's classes keep their order, and are followed by any that occur only in the test items.
    names = [name for name in classes if name in frequent] + sorted(frequent.difference(classes))
    class_index = pd.Index(names, dtype=object)
    true = class_index.get_indexer(rows["target"])
    predicted = class_index.get_indexer(rows["prediction"])
    row_labels = distinct_labels(names)
    # A predicted class that is not shown has the index -1, and so is counted in an extra last column.
    column_labels = [*row_labels, "(another)"] if predicted.min() < 0 else row_labels

    counts = np.zeros((len(row_labels), len(column_labels)), int)
    np.add.at(counts, (true, predicted), 1)
    shares = counts / counts.sum(1, keepdims=True).clip(1)
    column_edges = np.arange(len(column_labels) + 1) - 0.5
    row_edges = np.arange(len(row_labels) + 1) - 0.5
    axes.pcolormesh(column_edges, row_edges, shares, cmap="Blues", vmin=0, vmax=1)
    for row, column in np.argwhere(counts):
        colour = "white" if shares[row, column] > 0.6 else "black"
        axes.text(column, row, f"{counts[row, column]:,}", ha="center", va="center", color=colour, fontsize=9)

    if sum(map(len, column_labels)) > 30:
        axes.set_xticks(range(len(column_labels)), column_labels, rotation=45, ha="right")
    else:
        axes.set_xticks(range(len(column_labels)), column_labels)
    axes.set_yticks(range(len(row_labels)), row_labels)
    axes.set(xlabel="predicted", ylabel="true", aspect=1, ylim=(len(row_labels) - 0.5, -0.5))
