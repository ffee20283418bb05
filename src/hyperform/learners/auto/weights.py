"""The weights of auto's members, and the calibration of their mean. Both come from held-out predictions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hyperform.data.targets import Targets
from hyperform.tasks.supervised.prediction import Calibration, probability_of_labels

_GREEDY_STEPS = 25
_WEIGHT_FOLDS = 5


@dataclass(frozen=True)
class HeldOutLabels:
    """The encoded labels of the items that the members have predicted without training on them."""

    targets: Targets
    labels: np.ndarray
    metric: str

    def take(self, rows: np.ndarray) -> "HeldOutLabels":
        return HeldOutLabels(self.targets, self.labels[rows], self.metric)

    def loss(self, predicted: np.ndarray) -> float:
        """The mean log loss; or the mean squared or absolute error of the standardised targets."""
        known = self.targets.known(self.labels)
        if not known.any():
            return 0.0
        if self.targets.classes:
            return -np.log(probability_of_labels(predicted, self.labels)[known].clip(1e-6)).mean()
        errors = ((predicted - self.labels) / self.targets.scale)[known]
        return np.abs(errors).mean() if self.metric == "mae" else np.square(errors).mean()

    def weights(self, predictions: Sequence[np.ndarray]) -> np.ndarray:
        """Add, again and again, the member that helps the mean most (Caruana et al., 2004), and keep the best mean."""
        counts = np.zeros(len(predictions))
        total = np.zeros_like(predictions[0])
        best_loss, best_weights = np.inf, counts
        for size in range(1, _GREEDY_STEPS + 1):
            losses = [self.loss((total + predicted) / size) for predicted in predictions]
            chosen = int(np.argmin(losses))
            counts[chosen] += 1
            total += predictions[chosen]
            if losses[chosen] < best_loss:
                best_loss, best_weights = losses[chosen], counts / size
        return best_weights

    def cross_fitted_mean(self, predictions: Sequence[np.ndarray]) -> np.ndarray:
        """The weighted mean of the members' predictions, with each item's weights chosen without that item."""
        folds = np.arange(len(self.labels)) % _WEIGHT_FOLDS
        mean = np.empty_like(predictions[0])
        for inside in (folds == fold for fold in np.unique(folds)):
            weights = self.take(~inside).weights([predicted[~inside] for predicted in predictions])
            mean[inside] = np.tensordot(weights, [predicted[inside] for predicted in predictions], 1)
        return mean

    def calibration(self, predicted: np.ndarray, coverage: float) -> Calibration:
        """Split conformal prediction, for each target."""
        if self.targets.classes:
            errors = 1 - probability_of_labels(predicted, self.labels)
        else:
            errors = np.abs(predicted - self.labels)
        margins = []
        for of_target, known in zip(errors.T, self.targets.known(self.labels).T, strict=True):
            rank = int(np.ceil((known.sum() + 1) * coverage - 1e-9))
            margins.append(np.sort(of_target[known])[rank - 1] if rank <= known.sum() else np.inf)
        return Calibration(coverage, np.array(margins))
