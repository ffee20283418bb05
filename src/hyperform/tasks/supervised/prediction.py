"""What a supervised learner predicts for some items."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from hyperform.data.targets import Targets


class Calibration(NamedTuple):
    """What turns predictions into conformal intervals or sets of classes.

    Attributes:
        coverage: The share of new items that they are to cover.
        margins: For each target, the greatest absolute error, or the greatest 1 - p, that is still covered. It is
            infinite where there were too few items to tell.
    """

    coverage: float
    margins: np.ndarray


@dataclass(frozen=True)
class Prediction:
    """Predictions with the targets that they are for.

    Attributes:
        values: `[items, targets, classes]` probabilities, or `[items, targets]` values in the user's units.
        models: How many models' mean this is.
        variance: The variance of `values` among those models, if there are several.
    """

    targets: Targets
    values: np.ndarray
    models: int = 1
    variance: np.ndarray | None = None
    calibration: Calibration | None = None

    @classmethod
    def average(cls, predictions: Sequence[Self], weights: Sequence[float]) -> Self:
        """The weighted mean, over all the classes that any of them knows. The weights sum to 1."""
        if len(predictions) == 1:
            return predictions[0]
        targets = _with_all_classes([prediction.targets for prediction in predictions])
        weighted = [(weight, prediction.over(targets)) for weight, prediction in zip(weights, predictions, strict=True)]
        mean = np.sum([weight * prediction.values for weight, prediction in weighted], 0)
        variance = np.zeros_like(mean)
        for weight, prediction in weighted:
            variance += weight * np.square(prediction.values - mean)
            if prediction.variance is not None:
                variance += weight * prediction.variance
        calibration = predictions[0].calibration
        if calibration is not None:
            margins = [prediction.calibration.margins for prediction in predictions if prediction.calibration]
            calibration = calibration._replace(margins=np.mean(margins, 0))
        return cls(targets, mean, sum(prediction.models for prediction in predictions), variance, calibration)

    def over(self, targets: Targets) -> Self:
        """The same prediction over these classes, which include its own. The others get the probability 0."""
        if targets.classes == self.targets.classes:
            return self

        def widened(values: np.ndarray) -> np.ndarray:
            wide = np.zeros((*values.shape[:2], max(map(len, targets.classes))))
            for target, classes in enumerate(self.targets.classes):
                columns = [targets.classes[target].index(name) for name in classes]
                wide[:, target, columns] = values[:, target, : len(classes)]
            return wide

        variance = None if self.variance is None else widened(self.variance)
        return replace(self, targets=targets, values=widened(self.values), variance=variance)

    def scattered(self, items: np.ndarray, count: int) -> Self:
        """With its rows at the positions `items` among so many, and NaN in the other rows."""
        if len(items) == count and (np.diff(items) > 0).all():
            return self

        def placed(values: np.ndarray) -> np.ndarray:
            rows = np.full((count, *values.shape[1:]), np.nan)
            rows[items] = values
            return rows

        variance = None if self.variance is None else placed(self.variance)
        return replace(self, values=placed(self.values), variance=variance)

    def spread(self) -> np.ndarray | None:
        """`[items, targets]`: the models' standard deviation, in the value or in the predicted class's probability."""
        if self.variance is None:
            return None
        deviation = np.sqrt(self.variance * self.models / (self.models - 1))
        if not self.targets.classes:
            return deviation
        return np.take_along_axis(deviation, self.values.argmax(2)[..., None], 2)[..., 0]


def probability_of_labels(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """`[items, targets]`: the probability of each encoded label. It is arbitrary where no label is known."""
    return np.take_along_axis(probabilities, labels.clip(0)[:, :, None], 2)[:, :, 0]


def _with_all_classes(each: Sequence[Targets]) -> Targets:
    """The first targets, with the classes that only the others have at their end."""
    classes = [
        list(dict.fromkeys(name for targets in each for name in targets.classes[target]))
        for target in range(len(each[0].classes))
    ]
    return replace(each[0], classes=classes)
