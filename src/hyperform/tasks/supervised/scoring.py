"""The scores of `evaluate` on labelled data, and those of the trivial baseline."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from hyperform.data.dataset import Dataset
from hyperform.data.targets import MISSING, UNSEEN, Targets, labelled
from hyperform.errors import InputError, listing
from hyperform.options import JsonObject
from hyperform.tasks.supervised import metrics
from hyperform.tasks.supervised.prediction import Prediction

_log = logging.getLogger("hyperform")


def evaluation(dataset: Dataset, prediction: Prediction, metric: str, seen: np.ndarray) -> JsonObject:
    """Compute every metric on all labelled items, and on those that the model has not `seen`.

    `prediction` and `seen` have a row for each item.
    """
    targets, table = prediction.targets, dataset.targets
    if table is None or len(table.header) != len(targets.names):
        count = 0 if table is None else len(table.header)
        raise InputError(f"The model predicts {listing(targets.names)}, but {dataset.name} has {count} targets.")
    if set(table.header) != set(targets.names):
        table = replace(table, header=targets.names)
    usable = labelled(table).any(1) & dataset.readable()
    if not usable.any():
        raise InputError(f"{dataset.name}: no item that could be read has a label.")
    labels, new = targets.encode(table), usable & ~seen
    if targets.classes and len(unknown := targets.class_names(table)[(labels == UNSEEN) & usable[:, None]]):
        names = listing(map(repr, dict.fromkeys(unknown)), 5)
        _log.warning("%d labels are classes that the model does not know, and count as wrong: %s.", len(unknown), names)
    if len(known := dataset.ids[usable & seen]):
        _log.warning(
            "%s of the %s items were in the run's training or validation (%s), so the score is optimistic.",
            f"{len(known):,}",
            f"{usable.sum():,}",
            listing(map(repr, pd.unique(known)), 3),
        )

    def scores(items: np.ndarray) -> dict[str, float | None]:
        names = metrics.of(metrics.METRICS[metric].objective)
        values = {name: metrics.score(name, labels[items], prediction.values[items], targets.classes) for name in names}
        return {name: None if np.isnan(value) else value for name, value in values.items()}

    counts = {"items": int(usable.sum()), "new_items": int(new.sum())}
    return {"metric": metric, **counts, "scores": scores(usable), "new_scores": scores(new)}


def trivial_scores(predictions: pd.DataFrame, targets_of_splits: Sequence[Targets]) -> dict[str, list[float]]:
    """For each metric and split, the test score of always answering with training's class shares, or its mean."""
    objective = "classification" if targets_of_splits[0].classes else "regression"
    scores: dict[str, list[float]] = {name: [] for name in metrics.of(objective)}
    for number in predictions.run.unique():
        targets = targets_of_splits[number]
        train, test = (
            predictions.target[(predictions.run == number) & (predictions.split == part)]
            .to_numpy()
            .reshape(-1, len(targets.names))
            for part in ("train", "test")
        )
        if targets.classes:
            train, test = _encoded(train, targets.classes), _encoded(test, targets.classes)
            widest = max(map(len, targets.classes))
            guess = np.stack([np.bincount(labels[labels >= 0], minlength=widest) / len(labels) for labels in train.T])
        else:
            test = test.astype(float)
            guess = pd.DataFrame(train.astype(float)).mean().fillna(0).to_numpy()
        for name, values in scores.items():
            values.append(metrics.score(name, test, np.broadcast_to(guess, (len(test), *guess.shape)), targets.classes))
    return scores


def _encoded(labels: np.ndarray, classes: list[list[str]]) -> np.ndarray:
    """`[items, targets]` class names as their positions, as `Targets.encode` gives them."""
    codes = np.empty(labels.shape, np.int32)
    for target, (names, texts) in enumerate(zip(classes, labels.T, strict=True)):
        positions = pd.Index(names, dtype=object).get_indexer(texts)
        codes[:, target] = np.where(pd.isna(texts), MISSING, np.where(positions < 0, UNSEEN, positions))
    return codes
