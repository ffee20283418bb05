"""The metrics of a hierarchy."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

# The metrics of placing. Each is the mean over the terms of a function of the true parent's rank.
PLACING_METRICS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "mrr": lambda ranks: 1 / ranks,
    "accuracy": lambda ranks: ranks <= 1,
    "hits@10": lambda ranks: ranks <= 10,
}


def points_metric(preserve: str | None) -> str:
    """The metric of points that are to preserve this, which by default is distances."""
    return "map" if preserve == "ancestors" else "distortion"
