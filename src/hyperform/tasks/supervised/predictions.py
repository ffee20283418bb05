"""Predictions as tables, in the user's own ids and class names, and their scores on labelled data."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hyperform.data.dataset import Dataset, Split
from hyperform.io.writing import PLAIN_ROWS
from hyperform.data.targets import MISSING, UNSEEN, Targets, labelled
from hyperform.errors import InputError, listing
from hyperform.tasks.supervised import metrics

if TYPE_CHECKING:
    import torch

_log = logging.getLogger("hyperform")


def table(dataset: Dataset, targets: Targets, decoded: np.ndarray) -> pd.DataFrame:
    """`id`, `prediction` and `p_<class>`. Several targets give a row for each item and target, item by item.

    If any item could not be read, the column `error` says why, and that item has no prediction.
    """
    (items, count), unread = decoded.shape[:2], ~dataset.readable()
    ends = {"source_id": dataset.pairs.names[0], "target_id": dataset.pairs.names[1]} if dataset.pairs else {}
    columns = {name: _repeated(texts, count) for name, texts in ({"id": dataset.ids} | ends).items()}
    if count > 1:
        columns["target_name"] = _texts([np.broadcast_to(np.array(name, object), items) for name in targets.names])
    columns["prediction"] = decoded.ravel()
    if targets.classes:
        each = enumerate(np.array([*classes, None]) for classes in targets.classes)
        columns["prediction"] = _texts([own[np.where(unread, -1, decoded[:, n].argmax(1))] for n, own in each])
    for target, classes in enumerate(targets.classes):
        for place, text in enumerate(classes):
            if (name := f"p_{text}") not in columns:
                columns[name] = np.where(unread, np.nan, 0.0).repeat(count)
            columns[name][target::count] = np.where(unread, np.nan, decoded[:, target, place])
    if dataset.errors:
        columns["error"] = _repeated(pd.RangeIndex(items).map(dataset.errors).to_numpy(object), count)
    # A copy joins the columns, and pandas warns of many that are apart.
    return pd.DataFrame(columns, copy=items * count <= PLAIN_ROWS or len(columns) > 90)


def _repeated(texts: np.ndarray, count: int) -> Any:
    """`_texts`, for what all the targets share."""
    return (texts if len(texts) * count <= PLAIN_ROWS else pd.Categorical(texts)).repeat(count)


def _texts(of_targets: Sequence[np.ndarray]) -> Any:
    """Each target's texts as one column, item by item. A long one is categorical, in a fraction of the memory."""
    if len(of_targets) * len(of_targets[0]) <= PLAIN_ROWS:
        return np.stack(of_targets, 1).ravel()
    known = pd.Index(reduce(lambda seen, own: pd.unique(np.append(seen, own)), of_targets, of_targets[0])).dropna()
    return pd.Categorical.from_codes(
        np.stack([known.get_indexer(own).astype(np.int32) for own in of_targets], 1).ravel(), known
    )


def of_split(dataset: Dataset, split: Split, targets: Targets, decoded: np.ndarray) -> pd.DataFrame:
    """One split's rows of predictions.csv."""
    assert dataset.targets is not None
    labels = dataset.targets
    present = labelled(labels)
    parts = np.where(present.any(1), "unused", "unlabelled").astype(object)
    parts[~dataset.readable()] = "unreadable"
    for part, items in split._asdict().items():
        parts[items] = part
    truth = _texts(list(targets.spelled(labels).T)) if targets.classes else targets.encode(labels).ravel()
    rows = table(dataset, targets, decoded)
    rows.insert(3 if dataset.pairs else 1, "split", _repeated(parts, len(targets.names)))
    rows.insert(rows.columns.get_loc("prediction"), "target", truth)
    return rows


def of_all(predictors: list[Any], dataset: Dataset, device: torch.device) -> tuple[Targets, np.ndarray]:
    """Predict with every network of these predictors, into one array over all the classes that any of them knows."""
    items = np.flatnonzero(dataset.readable())
    found = [(predictor.targets, predictor.predict_each(dataset, items, device)) for predictor in predictors]
    first = found[0][0]
    if not first.classes:
        return first, np.concatenate([decoded for _, decoded in found])
    classes = [
        list(dict.fromkeys(text for targets, _ in found for text in targets.classes[target]))
        for target in range(len(first.names))
    ]
    parts = [np.zeros((*decoded.shape[:3], max(map(len, classes)))) for _, decoded in found]
    for part, (targets, decoded) in zip(parts, found, strict=True):
        for target, own in enumerate(targets.classes):
            part[:, :, target, [classes[target].index(text) for text in own]] = decoded[:, :, target, : len(own)]
    return Targets(first.names, classes, [], []), np.concatenate(parts)


def scored(dataset: Dataset, targets: Targets, decoded: np.ndarray, metric: str, seen: np.ndarray) -> dict[str, Any]:
    """Compute every metric on all labelled items, and on those that the model has not `seen`."""
    if dataset.targets is None or len(dataset.targets.header) != len(targets.names):
        count = 0 if dataset.targets is None else len(dataset.targets.header)
        raise InputError(f"The model predicts {listing(targets.names)}, but {dataset.name} has {count} targets.")
    labels = dataset.targets
    if set(labels.header) != set(targets.names):
        labels = replace(labels, header=targets.names)
    usable = labelled(labels).any(1) & dataset.readable()
    if not usable.any():
        raise InputError(f"{dataset.name}: no item that could be read has a label.")
    encoded, new = targets.encode(labels), usable & ~seen
    if targets.classes and len(unknown := targets.spelled(labels)[(encoded == UNSEEN) & usable[:, None]]):
        names = listing(map(repr, dict.fromkeys(unknown)), 5)
        _log.warning("%d labels are classes that the model does not know, and count as wrong: %s.", len(unknown), names)
    if len(known := dataset.ids[usable & ~new]):
        _log.warning(
            "%s of the %s items were in the run's training or validation (%s), which flatters the score.",
            *(f"{len(known):,}", f"{usable.sum():,}", listing(map(repr, known), 3)),
        )

    def scores(items: np.ndarray) -> dict[str, float | None]:
        names = metrics.of(metrics.METRICS[metric].objective)
        values = {name: metrics.score(name, encoded[items], decoded[items], targets.classes) for name in names}
        return {name: None if np.isnan(value) else value for name, value in values.items()}

    counts = {"items": int(usable.sum()), "new_items": int(new.sum())}
    return {"metric": metric, **counts, "scores": scores(usable), "new_scores": scores(new)}


def trivial_scores(predictions: pd.DataFrame, predictors: list[Any]) -> dict[str, list[float]]:
    """For each metric and split, the test score of always answering with training's class shares, or its mean."""
    scores: dict[str, list[float]] = {name: [] for name in metrics.of(predictors[0].settings.objective)}
    for number in predictions.run.unique():
        targets, own = predictors[number].targets, predictions.run == number
        parts = (predictions.target[own & (predictions.split == part)].to_numpy() for part in ("train", "test"))
        train, test = (labels.reshape(-1, len(targets.names)) for labels in parts)
        if targets.classes:
            train, test = (_codes(labels, targets.classes) for labels in (train, test))
            widest = max(map(len, targets.classes))
            guess = np.stack([np.bincount(labels[labels >= 0], minlength=widest) / len(labels) for labels in train.T])
        else:
            test, guess = test.astype(float), pd.DataFrame(train.astype(float)).mean().fillna(0).to_numpy()
        for name, values in scores.items():
            values.append(metrics.score(name, test, np.broadcast_to(guess, (len(test), *guess.shape)), targets.classes))
    return scores


def _codes(labels: np.ndarray, classes: list[list[str]]) -> np.ndarray:
    codes = np.empty(labels.shape, np.int32)
    for target, (own, texts) in enumerate(zip(classes, labels.T, strict=True)):
        found = pd.Index(own, dtype=object).get_indexer(texts)
        codes[:, target] = np.where(pd.isna(texts), MISSING, np.where(found < 0, UNSEEN, found))
    return codes
