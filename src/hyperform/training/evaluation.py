"""A saved model's scores on labelled data."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from hyperform.data.dataset import Dataset
from hyperform.data.identity import item_keys
from hyperform.errors import InputError, listing
from hyperform.training import metrics
from hyperform.training.targets import UNSEEN, Targets, labelled

_log = logging.getLogger("hyperform")


def scored(dataset: Dataset, targets: Targets, decoded: np.ndarray, metric: str, seen: np.ndarray) -> dict[str, Any]:
    """Every score on all labelled items, and on those whose keys are not among the `seen`."""
    if dataset.targets is None or len(dataset.targets.header) != len(targets.names):
        count = 0 if dataset.targets is None else len(dataset.targets.header)
        raise InputError(f"The model predicts {listing(targets.names)}, but {dataset.name} has {count} targets.")
    labels = dataset.targets
    if set(labels.header) != set(targets.names):
        labels = replace(labels, header=targets.names)
    usable = labelled(labels).any(1) & dataset.readable()
    if not usable.any():
        raise InputError(f"{dataset.name}: no item that could be read has a label.")
    encoded, new = targets.encode(labels), usable & ~np.isin(item_keys(dataset).astype(str), seen.astype(str))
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
