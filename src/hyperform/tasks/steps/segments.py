"""Predictions for every step as segments: the stretches of a recording that have one predicted class."""

import numpy as np
import pandas as pd

from hyperform.data.dataset import Steps
from hyperform.tasks.supervised.prediction import Prediction

# A gap of more than this many of a recording's median steps ends a segment.
_LONGEST_GAP = 32


def segments_of(steps: Steps, prediction: Prediction) -> pd.DataFrame:
    """A row for each segment: `id`, `start`, `end`, `prediction`, its mean `probability`, and its number of `steps`.

    `start` and `end` are the times of its first and last point. Several targets also give a column `target_name`.
    """
    targets, tables = prediction.targets, []
    follows_break = _follows_break(steps)
    for target, classes in enumerate(targets.classes):
        probabilities = prediction.values[steps.order, target]
        predicted = probabilities.argmax(1)
        firsts = np.flatnonzero((np.diff(predicted, prepend=-1) != 0) | follows_break)
        lengths = np.diff(firsts, append=len(predicted))
        first_items, last_items = steps.order[firsts], steps.order[firsts + lengths - 1]
        columns = {
            "id": steps.ids[first_items],
            **({"target_name": targets.names[target]} if len(targets.names) > 1 else {}),
            "start": steps.stamps[first_items],
            "end": steps.stamps[last_items],
            "prediction": np.array(classes, object)[predicted[firsts]],
            "probability": np.add.reduceat(probabilities.max(1), firsts) / lengths,
            "steps": lengths,
        }
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)


def _follows_break(steps: Steps) -> np.ndarray:
    """For each point in the order of time, whether it is the first of its recording or the first after a long gap."""
    is_first = np.diff(steps.owner, prepend=-1) != 0
    if steps.times is None:
        return is_first
    gaps = pd.Series(np.diff(steps.times, prepend=0)).mask(is_first)
    return is_first | (gaps > _LONGEST_GAP * gaps.groupby(steps.owner).transform("median")).to_numpy()
