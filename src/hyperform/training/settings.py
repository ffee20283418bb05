"""The typed settings of the loaders and of the training loop. Each field has the name of its option."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

# The defaults where a graph is sampled.
FANOUT, NODES_A_BATCH = 10, 1024
# The encoded features of a sampled graph, or of many objects, are kept up to this many numbers. More are encoded
# for each batch.
FEATURES_KEPT = 2**28
# More steps of propagation than these would reach most of the graph from a batch.
_MOST_SAMPLED_STEPS = 2


@dataclass(frozen=True)
class DataSettings:
    """How a data set becomes batches of tensors. Each default switches its step off."""

    bins: int = 0
    degree_features: bool = False
    descriptors: bool = False
    normalise: bool = False
    total: float = 0.0
    neighbours: int = 0
    signatures: int = 0
    rotate: bool = False
    lift: Sequence[str] = ()
    k: Sequence[str] = ()  # the dimensions of the simplices that the network reads
    batch_size: int = 1
    fanout: int = 0
    consistency: float = 0.0
    propagate: int = 0

    @property
    def full_batch(self) -> bool:
        """Whether each step of training needs the outputs of all nodes, even if their neighbours are sampled."""
        return bool(self.consistency) or self.propagate > _MOST_SAMPLED_STEPS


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
