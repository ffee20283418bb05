"""Predictions as tables, in the user's own ids and class names."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd

from hyperform.data.dataset import Dataset, Split
from hyperform.data.targets import MISSING, labelled
from hyperform.io.writing import PLAIN_ROWS
from hyperform.tasks.supervised.prediction import Prediction

_Column: TypeAlias = np.ndarray | pd.Categorical


def of_items(dataset: Dataset, prediction: Prediction) -> pd.DataFrame:
    """`id`, `prediction` and `p_<class>`, and any intervals or sets. `prediction` has a row for each item.

    Several targets give a row for each item and target, item by item. If any item could not be read, the column
    `error` says why, and that item has no prediction.
    """
    targets, values = prediction.targets, prediction.values
    items, count = values.shape[:2]
    unread = ~dataset.readable()
    columns = {name: _for_each_target(texts, count) for name, texts in dataset.name_columns().items()}
    if count > 1:
        columns["target_name"] = _interleaved(
            [np.broadcast_to(np.array(name, object), items) for name in targets.names]
        )
    columns["prediction"] = values.ravel()
    if targets.classes:
        codes = np.where(unread[:, None], -1, values.argmax(2))
        predicted = [np.array([*classes, None])[codes[:, target]] for target, classes in enumerate(targets.classes)]
        columns["prediction"] = _interleaved(predicted)
    for target, classes in enumerate(targets.classes):
        for index, name in enumerate(classes):
            if f"p_{name}" not in columns:
                columns[f"p_{name}"] = np.where(unread, np.nan, 0.0).repeat(count)
            columns[f"p_{name}"][target::count] = np.where(unread, np.nan, values[:, target, index])
    if dataset.errors:
        columns["error"] = _for_each_target(pd.RangeIndex(items).map(dataset.errors).to_numpy(object), count)
    columns |= _conformal_columns(prediction)
    # A copy joins the columns in one block, and pandas warns of many that are apart.
    return pd.DataFrame(columns, copy=items * count <= PLAIN_ROWS or len(columns) > 90)


def of_split(dataset: Dataset, split: Split, prediction: Prediction) -> pd.DataFrame:
    """One split's rows of predictions.csv: those of `of_items`, with each item's `split` and `target`."""
    labels, targets = dataset.targets, prediction.targets
    assert labels is not None
    parts = np.where(labelled(labels).any(1), "unused", "unlabelled").astype(object)
    parts[~dataset.readable()] = "unreadable"
    for part, items in split._asdict().items():
        parts[items] = part
    truth = _interleaved(list(targets.class_names(labels).T)) if targets.classes else targets.encode(labels).ravel()
    rows = of_items(dataset, prediction)
    rows.insert(len(dataset.name_columns()), "split", _for_each_target(parts, len(targets.names)))
    rows.insert(rows.columns.get_loc("prediction"), "target", truth)
    return rows


def concatenated(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """The splits' tables as one. A class that a split's model does not know has the probability 0 there."""
    if len(tables) == 1:
        return tables[0]
    rows = pd.concat(tables, ignore_index=True)
    probabilities = [name for name in rows.columns if name.startswith("p_")]
    filled = rows[probabilities].fillna(0.0).where(rows["prediction"].notna(), axis=0)
    return pd.concat([rows.drop(columns=probabilities), filled], axis=1)[rows.columns].copy()


def _for_each_target(texts: np.ndarray, count: int) -> _Column:
    """Each item's text, once for each of so many targets. A long column is categorical, which saves memory."""
    return (texts if len(texts) * count <= PLAIN_ROWS or texts.dtype != object else pd.Categorical(texts)).repeat(count)


def _interleaved(of_targets: Sequence[np.ndarray]) -> _Column:
    """Each target's texts as one column, item by item. A long column is categorical, which saves memory."""
    if len(of_targets) * len(of_targets[0]) <= PLAIN_ROWS:
        return np.stack(of_targets, 1).ravel()
    categories = pd.Index(pd.unique(np.concatenate([pd.unique(texts) for texts in of_targets]))).dropna()
    codes = [categories.get_indexer(texts).astype(np.int32) for texts in of_targets]
    return pd.Categorical.from_codes(np.stack(codes, 1).ravel(), categories)


def _class_sets(probabilities: np.ndarray, margins: np.ndarray) -> np.ndarray:
    """`[items, targets, classes]`: whether each class is in the conformal set, which always has the most likely one."""
    return (1 - probabilities <= margins[:, None]) | (probabilities == probabilities.max(2, keepdims=True))


def _conformal_columns(prediction: Prediction) -> dict[str, np.ndarray]:
    """`low` and `high`, or the `set` of classes, if the prediction is calibrated."""
    if prediction.calibration is None:
        return {}
    values, margins = prediction.values, prediction.calibration.margins
    if not prediction.targets.classes:
        return {"low": (values - margins).ravel(), "high": (values + margins).ravel()}
    inside = _class_sets(values, margins)
    sets = np.empty(values.shape[:2], object)
    for target, classes in enumerate(prediction.targets.classes):
        patterns, pattern_of_item = np.unique(inside[:, target, : len(classes)], axis=0, return_inverse=True)
        texts = [_joined(np.array(classes)[pattern]) or np.nan for pattern in patterns]
        sets[:, target] = np.array(texts, object)[pattern_of_item.ravel()]
    return {"set": sets.ravel()}


def _joined(classes: Iterable[str]) -> str:
    """Class names separated by |. A name that has that character or a quotation mark is quoted as in a CSV file."""
    text = io.StringIO()
    csv.writer(text, delimiter="|").writerow(classes)
    return text.getvalue().removesuffix("\r\n")


def coverage(prediction: Prediction, labels: np.ndarray, items: np.ndarray) -> float:
    """The share of these items' encoded labels that lie in their intervals or sets."""
    assert prediction.calibration is not None
    values, labels, margins = prediction.values[items], labels[items], prediction.calibration.margins
    if not prediction.targets.classes:
        covered = (values - margins <= labels) & (labels <= values + margins)
        return float(covered[~np.isnan(labels)].mean())
    inside = np.take_along_axis(_class_sets(values, margins), labels.clip(0)[:, :, None], 2)[:, :, 0]
    return float((inside & (labels >= 0))[labels != MISSING].mean())
