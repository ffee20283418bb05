"""The one training loop. A task supplies its batches, loss and validation score."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor, nn

from hyperform.errors import InputError
from hyperform.optim import RiemannianAdam, param_groups


class Diverged(InputError):
    """Training left the finite numbers."""


class Task(Protocol):
    higher_is_better: bool

    def batches(self) -> Sequence[Any]:
        """One epoch's training batches."""

    def loss(self, network: nn.Module, batch: Any) -> Tensor: ...

    def validate(self, network: nn.Module) -> tuple[float, float]:
        """The score and the loss on the validation items."""


@dataclass(frozen=True)
class Schedule:
    epochs: int
    patience: int | None  # None: nothing validates, and the last epoch is kept
    lr: float
    weight_decay: float
    halve_every: int | None = None
    average: float = 0.0  # the epochs over which the weights are averaged


class Epoch(NamedTuple):
    epoch: int  # from 1
    lr: float
    train_loss: float
    val_loss: float
    val: float

    def merit(self, higher_is_better: bool) -> tuple[float, float]:
        """Greater is better: by the score, and between equal scores by the loss."""
        return self.val if higher_is_better else -self.val, -self.val_loss


def train(
    network: nn.Module, task: Task, schedule: Schedule, report: Callable[[Epoch], None]
) -> tuple[Epoch, list[Epoch]]:
    """Train until validation stops improving, and leave the network at its best epoch. Returns that, and all."""
    optimizer = RiemannianAdam(param_groups(network), lr=schedule.lr, weight_decay=schedule.weight_decay)
    kept, steps = copy.deepcopy(network) if schedule.average else network, 0
    history: list[Epoch] = []
    best, best_state, least_loss, improved = None, {}, math.inf, 0
    for number in range(1, schedule.epochs + 1):
        lr = schedule.lr * 0.5 ** ((number - 1) // (schedule.halve_every or math.inf))
        for group in optimizer.param_groups:
            group["lr"] = lr
        network.train()
        losses = []
        for batch in (batches := task.batches()):
            optimizer.zero_grad()
            loss = task.loss(network, batch)
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
            if schedule.average:
                steps += 1
                # At first the window is a quarter of the steps so far, so that the random start is forgotten.
                _blend(kept, network, 1 / max(1, min(steps / 4, schedule.average * len(batches))))
        kept.eval()
        with torch.no_grad():
            val, val_loss = task.validate(kept) if schedule.patience else (math.nan, math.nan)
        epoch = Epoch(number, lr, sum(losses) / len(losses), val_loss, val)
        if not math.isfinite(epoch.train_loss + (val_loss if schedule.patience else 0)):
            raise Diverged(f"The loss is not finite in epoch {number}. Lower --lr, which is {schedule.lr:g}.")
        history.append(epoch)
        report(epoch)

        if (
            best is None
            or not schedule.patience
            or epoch.merit(task.higher_is_better) > best.merit(task.higher_is_better)
        ):
            best, improved = epoch, number
            best_state = {name: tensor.clone() for name, tensor in kept.state_dict().items()}
        # A score moves in steps, and can stand still while the loss shows that the model is learning.
        if val_loss < least_loss:
            least_loss, improved = val_loss, number
        if number - improved >= (schedule.patience or math.inf):
            break
    assert best is not None
    network.load_state_dict(best_state)
    return best, history


@torch.no_grad()
def _blend(average: nn.Module, network: nn.Module, share: float) -> None:
    for get in (nn.Module.parameters, nn.Module.buffers):
        for old, new in zip(get(average), get(network), strict=True):
            old.lerp_(new, share) if old.is_floating_point() else old.copy_(new)
