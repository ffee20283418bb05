"""Predictions as tables, in the user's own ids and class names."""

import numpy as np
import pandas as pd

from hyperform.data.dataset import Dataset, Split
from hyperform.data.table import Table
from hyperform.training.targets import Targets, labelled


def table(dataset: Dataset, targets: Targets, decoded: np.ndarray) -> pd.DataFrame:
    """`id`, `prediction` and `p_<class>`. Several targets give a row for each item and target, item by item.

    If any item could not be read, the column `error` says why, and that item has no prediction.
    """
    parts, unread = [], ~dataset.readable()
    for target, name in enumerate(targets.names):
        columns = {"id": dataset.ids, "target_name": name, "prediction": decoded[:, target]}
        if targets.classes:
            classes = targets.classes[target]
            columns["prediction"] = np.array([*classes, None])[np.where(unread, -1, decoded[:, target].argmax(1))]
            columns |= {f"p_{text}": decoded[:, target, place] for place, text in enumerate(classes)}
        parts.append(pd.DataFrame(columns))
    rows = pd.concat(parts).sort_index(kind="stable")
    if dataset.errors:
        rows["error"] = rows.index.map(dataset.errors)
    return _zero_filled(rows.drop(columns=[] if len(parts) > 1 else "target_name").reset_index(drop=True))


def of_split(
    number: int, dataset: Dataset, split: Split, labels: Table, targets: Targets, decoded: np.ndarray
) -> pd.DataFrame:
    """One split's rows of predictions.csv."""
    present = labelled(labels)
    parts = np.where(present.any(1), "unused", "unlabelled").astype(object)
    parts[~dataset.readable()] = "unreadable"
    for part, items in split._asdict().items():
        parts[items] = part
    truth = targets.spelled(labels) if targets.classes else targets.encode(labels)
    rows = table(dataset, targets, decoded)
    rows.insert(0, "run", number)
    rows.insert(2, "split", np.repeat(parts, len(targets.names)))
    rows.insert(rows.columns.get_loc("prediction"), "target", truth.ravel())
    return rows


def joined(tables: list[pd.DataFrame]) -> pd.DataFrame:
    return _zero_filled(pd.concat(tables, ignore_index=True))


def averaged(members: list[tuple[Targets, np.ndarray]]) -> tuple[Targets, np.ndarray]:
    """An ensemble's mean prediction, over all the classes that any member knows."""
    first = members[0][0]
    if not first.classes:
        return first, np.mean([decoded for _, decoded in members], 0)
    classes = [
        list(dict.fromkeys(text for targets, _ in members for text in targets.classes[target]))
        for target in range(len(first.names))
    ]
    mean = np.zeros((len(members[0][1]), len(classes), max(map(len, classes))))
    for targets, decoded in members:
        for target, own in enumerate(targets.classes):
            mean[:, target, [classes[target].index(text) for text in own]] += decoded[:, target, : len(own)]
    return Targets(first.names, classes, [], []), mean / len(members)


def _zero_filled(rows: pd.DataFrame) -> pd.DataFrame:
    """A class that a model does not know has the probability 0."""
    shares = [name for name in rows.columns if name.startswith("p_")]
    rows[shares] = rows[shares].fillna(0.0).where(rows["prediction"].notna(), axis=0) if shares else rows[shares]
    return rows
