"""Training a network so that it can pause, and choosing among several such trainings on validation."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import Generic, Self, TypeVar

import torch
from torch import nn

from hyperform.options import JsonObject
from hyperform.training import loop
from hyperform.training.monitor import Monitor
from hyperform.training.processes import seeded
from hyperform.training.settings import Schedule

# With fewer validation items, an early lead says too little to race the candidates.
RACED_FROM = 500
# The last two candidates of a race are compared at this epoch.
_FINAL_EPOCH = 40

OwnerT = TypeVar("OwnerT")
Choices = Mapping[str, Sequence[object]]


class Training(Generic[OwnerT]):
    """The training of one network, from its own seed and with its own checkpoint.

    Args:
        build: Makes the untrained network. It returns the network's owner, such as a learner; the network; and the
            owner's record for the checkpoint. It is called under the seed, when training begins.
    """

    owner: OwnerT

    def __init__(
        self,
        build: Callable[[], tuple[OwnerT, nn.Module, JsonObject]],
        objective: loop.Objective,
        schedule: Schedule,
        seed: int,
        device: torch.device,
        monitor: Monitor,
    ) -> None:
        self._build = build
        self.objective = objective
        self.schedule = schedule
        self.seed = seed
        self.device = device
        self.monitor = monitor
        self.history: list[loop.Epoch] = []

    def train(self, until: float = math.inf) -> Self:
        """Train to the end, or pause after the epoch `until`. The network is left with its best weights so far."""
        with seeded(self.seed, self.device):
            if not self.history:
                self.owner, network, record = self._build()
                self._network = network.to(self.device)
                self._checkpoint = self.monitor.checkpoint(record)
            with self._checkpoint.open_until(until) as store, self.monitor.epochs(self.schedule.epochs) as report:
                self.history = loop.train(self._network, self.objective, self.schedule, report, store)
        return self

    @property
    def merit(self) -> tuple[float, float]:
        """A key that sorts trainings with a better best epoch later."""
        higher_is_better = self.objective.higher_is_better
        return loop.best_of(self.history, higher_is_better).merit(higher_is_better)

    def least_loss_by(self, epoch: int) -> float:
        """The least validation loss up to an epoch. A resumed training may be further on, and is judged as it was."""
        return min(earlier.val_loss for earlier in self.history[:epoch])


Candidate = Callable[[dict[str, object]], Training[OwnerT]]


def best_in_turn(candidate: Candidate[OwnerT], choices: Choices) -> Training[OwnerT]:
    """Train to the end with each value of each choice in turn, and keep the value that scores best."""
    best = candidate({name: values[0] for name, values in choices.items()}).train()
    for name, values in choices.items():
        others = [candidate({**best.monitor.chosen, name: value}).train() for value in values[1:]]
        best = max(best, *others, key=lambda training: training.merit)
    return best


def best_by_racing(candidate: Candidate[OwnerT], choices: Choices) -> Training[OwnerT]:
    """Successive halving over all combinations, by the validation loss, which tells sooner than the score."""
    remaining = [candidate(dict(zip(choices, values, strict=True))) for values in product(*choices.values())]
    while len(remaining) > 1:
        epoch = math.ceil(2 * _FINAL_EPOCH / len(remaining))
        losses = [training.train(until=epoch).least_loss_by(epoch) for training in remaining]
        ranked = sorted(range(len(remaining)), key=losses.__getitem__)
        remaining = [remaining[index] for index in ranked[: len(remaining) // 2]]
    return remaining[0].train()
