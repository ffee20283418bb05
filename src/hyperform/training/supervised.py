"""The task of predicting each item's targets."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from hyperform.training import metrics, teams
from hyperform.training.feeds import Feed, all_outputs
from hyperform.training.targets import Targets


@dataclass
class Supervised:
    """It is given the training and validation items, and so cannot look at a test label."""

    feed: Feed
    targets: Targets
    encoded: np.ndarray
    train: np.ndarray
    val: np.ndarray
    metric: str
    balance: bool = False

    def __post_init__(self) -> None:
        self.higher_is_better = metrics.METRICS[self.metric].higher_is_better
        self._weights = self.targets.balancing(self.encoded, self.train) if self.balance else None

    def batches(self) -> Sequence[np.ndarray]:
        return self.feed.batches(self.train, training=True)

    def loss(self, network: nn.Module, batch: np.ndarray) -> Tensor:
        if not len(own := teams.current().own(batch)):
            return torch.zeros(())
        labels = [self.targets.known(self.encoded[items]).sum() for items in (own, batch)]
        return self._loss(self.feed.outputs(network, own), own) * (labels[0] / labels[1])

    def validate(self, network: nn.Module) -> tuple[float, float]:
        outputs = all_outputs(self.feed, network, self.val)
        if not outputs.isfinite().all():
            return np.nan, np.nan
        score = metrics.score(self.metric, self.encoded[self.val], self.targets.decode(outputs), self.targets.classes)
        return score, self._loss(outputs, self.val).item()

    def _loss(self, outputs: Tensor, items: np.ndarray) -> Tensor:
        weights = None if self._weights is None else torch.from_numpy(self._weights[items]).to(outputs.device)
        return self.targets.loss(outputs, torch.from_numpy(self.encoded[items]).to(outputs.device), weights)
