"""The settings of the training loop."""

import math
from dataclasses import dataclass

# The defaults where a graph is sampled.
FANOUT, NODES_A_BATCH = 10, 1024


@dataclass(frozen=True)
class Schedule:
    """How long and how fast a network is trained. Each default switches its step off."""

    epochs: int
    patience: int  # with 0 nothing is validated, and the last epoch is kept
    lr: float
    weight_decay: float
    halve_every: int = 0
    average: float = 0.0  # the epochs over which the weights are averaged
    warmup: float = 0.0  # the share of all steps in which the rate rises; then it falls as 1 / sqrt(step)
    clip: float = 0.0  # the greatest norm of the gradient
    point_factor: float = 1.0  # multiplies the learning rate of hyperbolic points

    def rate(self, epoch: int, step: int, steps_an_epoch: int) -> float:
        """The learning rate. Epochs and steps count from 1."""
        rate = self.lr * 0.5 ** ((epoch - 1) // (self.halve_every or math.inf))
        if not self.warmup:
            return rate
        progress = step / max(1, self.warmup * self.epochs * steps_an_epoch)
        return rate * min(progress, progress**-0.5)
