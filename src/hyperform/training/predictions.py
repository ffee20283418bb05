"""Predictions as tables, in the user's own ids and class names."""

import numpy as np
import pandas as pd

from hyperform.data import fingerprints
from hyperform.data.dataset import Dataset, Split
from hyperform.data.table import Table
from hyperform.training.targets import Targets, labelled


def table(dataset: Dataset, targets: Targets, decoded: np.ndarray) -> pd.DataFrame:
    """`id`, `prediction` and `p_<class>`. Several targets give a row for each item and target, item by item.

    If any item could not be read, the column `error` says why, and that item has no prediction.
    """
    parts, unread = [], ~dataset.readable()
    ends = {"source_id": dataset.pairs.names[0], "target_id": dataset.pairs.names[1]} if dataset.pairs else {}
    for target, name in enumerate(targets.names):
        columns = {"id": dataset.ids, **ends, "target_name": name, "prediction": decoded[:, target]}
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
    rows.insert(4 if dataset.pairs else 2, "split", np.repeat(parts, len(targets.names)))
    rows.insert(rows.columns.get_loc("prediction"), "target", truth.ravel())
    return rows


def joined(tables: list[pd.DataFrame]) -> pd.DataFrame:
    return _zero_filled(pd.concat(tables, ignore_index=True))


def aligned(members: list[tuple[Targets, np.ndarray]]) -> tuple[Targets, np.ndarray]:
    """The predictions of all the members' networks in one array, over all the classes that any member knows."""
    first = members[0][0]
    if not first.classes:
        return first, np.concatenate([decoded for _, decoded in members])
    classes = [
        list(dict.fromkeys(text for targets, _ in members for text in targets.classes[target]))
        for target in range(len(first.names))
    ]
    parts = [np.zeros((*decoded.shape[:3], max(map(len, classes)))) for _, decoded in members]
    for part, (targets, decoded) in zip(parts, members, strict=True):
        for target, own in enumerate(targets.classes):
            part[:, :, target, [classes[target].index(text) for text in own]] = decoded[:, :, target, : len(own)]
    return Targets(first.names, classes, [], []), np.concatenate(parts)


def with_trust(rows: pd.DataFrame, dataset: Dataset, each: np.ndarray, trained_on: np.ndarray) -> pd.DataFrame:
    """For molecules, what tells how far to trust a row: the nearest training molecule, and an ensemble's spread.

    The spread is the standard deviation, over the networks, of the value or of the predicted class's probability.
    """
    assert dataset.structures is not None
    nearest = pd.DataFrame(fingerprints.nearest(dataset.structures, trained_on), columns=["nearest", "similarity"])
    item = np.arange(len(rows)) // each.shape[2]
    rows.insert(1, "smiles", np.asarray(dataset.smiles)[item])
    columns = {name: nearest[name].to_numpy()[item] for name in nearest}
    if len(each) > 1:
        spread = each.std(0, ddof=1)
        spread = np.take_along_axis(spread, each.mean(0).argmax(2)[..., None], 2) if each.ndim == 4 else spread
        columns["spread"] = np.where(dataset.readable()[item], spread.ravel(), np.nan)
    return rows.assign(**columns)


def _zero_filled(rows: pd.DataFrame) -> pd.DataFrame:
    """A class that a model does not know has the probability 0."""
    shares = [name for name in rows.columns if name.startswith("p_")]
    rows[shares] = rows[shares].fillna(0.0).where(rows["prediction"].notna(), axis=0) if shares else rows[shares]
    return rows
