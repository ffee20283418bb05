"""The training loop of every network. An `Objective` supplies its batches, its loss and its validation score."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol, TypeVar

import torch
from torch import Tensor, nn

from hyperform.errors import InputError
from hyperform.optim import RiemannianAdam, param_groups
from hyperform.training import processes
from hyperform.training.settings import Schedule

BatchT = TypeVar("BatchT")


class Diverged(InputError):
    """The loss became infinite or NaN."""


class Objective(Protocol[BatchT]):
    """What a network is trained to do. The loop only passes the batches back to `loss`, so they may be of any type."""

    higher_is_better: bool

    def batches(self) -> Sequence[BatchT]:
        """Return the training batches of one epoch, which must be the same in every process."""

    def loss(self, network: nn.Module, batch: BatchT) -> Tensor:
        """Return this process's part of the batch's loss. The parts of all processes sum to that loss."""

    def validate(self, network: nn.Module) -> tuple[float, float]:
        """Return the score and the loss on the validation items."""


class Epoch(NamedTuple):
    """The results of one epoch. Without validation, `val_loss` and `val` are NaN."""

    epoch: int  # counted from 1
    lr: float
    train_loss: float
    val_loss: float
    val: float  # the validation score

    def merit(self, higher_is_better: bool) -> tuple[float, float]:
        """A sort key that is greater for a better epoch: the score, and for equal or undefined scores the loss."""
        score = 0.0 if math.isnan(self.val) else self.val
        return score if higher_is_better else -score, -self.val_loss


# A callback that receives each epoch as it ends.
Report = Callable[[Epoch], None]


class State(NamedTuple):
    """Everything that a training needs to continue as if it had not been stopped.

    Attributes:
        history: The epochs so far.
        best: The network's weights at its best epoch.
        running: The current weights, and the states of the optimiser and the random generators. None once finished.
    """

    history: list[Epoch]
    best: dict[str, Tensor]
    running: dict[str, Tensor] | None = None


class Store(Protocol):
    """Where a training saves its state, such as a checkpoint.

    Attributes:
        earlier: The state to continue from, if the training was stopped or paused before.
        until: The epoch after which to pause.
    """

    earlier: State | None
    until: float

    def keep(self, state: State) -> None:
        """Receive the state after an epoch."""


def best_of(history: Sequence[Epoch], higher_is_better: bool) -> Epoch:
    """Return the first of the best epochs, or the last epoch if there was no validation."""
    if math.isnan(history[-1].val_loss):
        return history[-1]
    return max(history, key=lambda epoch: epoch.merit(higher_is_better))


def train(
    network: nn.Module, objective: Objective, schedule: Schedule, report: Report, store: Store | None = None
) -> list[Epoch]:
    """Train with early stopping, leave the network with the weights of its best epoch, and return the history.

    The `store` receives the state after each epoch. It may hold an earlier state to resume from, and ask for a pause.
    """
    group = processes.current()
    initial_weights = {name: tensor.cpu() for name, tensor in network.state_dict().items()}
    network.load_state_dict(group.broadcast(initial_weights))
    trainer = _Trainer(network, schedule)
    earlier = store.earlier if store else None
    state = group.broadcast(earlier or State(history=[], best={}, running={}))
    if state.running:
        trainer.restore(state.running)

    pause_after = store.until if store else math.inf
    while state.running is not None and len(state.history) < pause_after:
        # Machines may round differently, and all ranks must stop at the same epoch, so all use rank 0's results.
        epoch = group.broadcast(trainer.epoch(objective, len(state.history) + 1))
        history = [*state.history, epoch]
        best = best_of(history, objective.higher_is_better)
        best_weights = copied(trainer.evaluated.state_dict()) if best is epoch else state.best
        running = None
        if not _is_finished(history, best, schedule):
            running = trainer.snapshot() if store else {}
        state = State(history, best_weights, running)
        if store:
            store.keep(state)
        report(epoch)
    network.load_state_dict(state.best)
    return state.history


def _is_finished(history: Sequence[Epoch], best: Epoch, schedule: Schedule) -> bool:
    """Whether the epochs are used up, or neither the validation score nor its loss improved within the patience."""
    # A score such as accuracy moves in steps, and can stand still while the loss shows that the model is learning.
    lowest_loss = min(history, key=lambda epoch: epoch.val_loss)
    last_improvement = max(best.epoch, lowest_loss.epoch)
    current = history[-1].epoch
    return current == schedule.epochs or current - last_improvement >= (schedule.patience or math.inf)


def differentiate(network: nn.Module, objective: Objective[BatchT], batch: BatchT) -> float:
    """Set the network's gradients to those of the whole batch's loss, in every process, and return that loss."""
    network.zero_grad()
    loss = objective.loss(network, batch)
    if loss.requires_grad:
        loss.backward()
    return processes.current().sum_gradients(network, loss)


class _Trainer:
    """A network with its optimiser and the moving average of its weights.

    Attributes:
        evaluated: The network that is validated and saved. It is a copy with the averaged weights if the schedule
            averages them, and otherwise the trained network itself.
        steps: The number of optimiser steps so far.
    """

    def __init__(self, network: nn.Module, schedule: Schedule) -> None:
        self.network = network
        self.schedule = schedule
        self.steps = 0
        self.device = next(network.parameters()).device
        self.optimizer = RiemannianAdam(param_groups(network), lr=schedule.lr, weight_decay=schedule.weight_decay)
        self.evaluated = copy.deepcopy(network) if schedule.average else network
        pairs = zip(_parameters_and_buffers(self.evaluated), _parameters_and_buffers(network), strict=True)
        self._averaged_pairs = [(average, current) for average, current in pairs if average is not current]

    def epoch(self, objective: Objective, number: int) -> Epoch:
        """Train for one epoch, and then validate unless the patience is 0."""
        schedule = self.schedule
        self.network.train()
        batches = objective.batches()
        losses = []
        with processes.current().separate_randomness():
            for batch in batches:
                loss = differentiate(self.network, objective, batch)
                self._check_finite(loss, "training", number)
                losses.append(loss)
                self.steps += 1
                lr = schedule.rate(number, self.steps, len(batches))
                self._step(lr)
                if schedule.average:
                    # At first the window is a quarter of the steps so far, so that the random start is forgotten.
                    window = max(1, min(self.steps / 4, schedule.average * len(batches)))
                    self._update_average(1 / window)
        val_score = val_loss = math.nan
        if schedule.patience:
            with torch.no_grad():
                val_score, val_loss = objective.validate(self.evaluated.eval())
            self._check_finite(val_loss, "validation", number)
        return Epoch(number, lr, sum(losses) / len(losses), val_loss, val_score)

    def _step(self, lr: float) -> None:
        """Clip the gradients and update the weights at this learning rate."""
        if self.schedule.clip:
            nn.utils.clip_grad_norm_(self.network.parameters(), self.schedule.clip)
        for group in self.optimizer.param_groups:
            group["lr"] = lr * (self.schedule.point_factor if group["manifold"] else 1)
        self.optimizer.step()

    def _check_finite(self, loss: float, phase: str, epoch: int) -> None:
        """Raise `Diverged`, with the likely cause, if the loss is infinite or NaN."""
        if math.isfinite(loss):
            return
        if self.steps:
            magnitudes = {
                name: weight.detach().abs().nan_to_num(math.inf, math.inf).max().item()
                for name, weight in self._named_weights()
            }
            name = max(magnitudes, key=magnitudes.__getitem__)
            cause = f"The weight {name} has grown to {magnitudes[name]:.2g}. Lower --lr, which is {self.schedule.lr:g}."
        else:
            cause = "No weight has been updated yet, so look for huge edge weights, or an extreme --curvature."
        raise Diverged(f"The {phase} loss is not finite in epoch {epoch}. {cause}")

    def _named_weights(self) -> list[tuple[str, nn.Parameter]]:
        """The parameters that are not empty."""
        return [(name, weight) for name, weight in self.network.named_parameters() if weight.numel()]

    @torch.no_grad()
    def _update_average(self, rate: float) -> None:
        """Move the averaged weights towards the current ones by this fraction. Integer buffers are copied."""
        for average, current in self._averaged_pairs:
            if average.is_floating_point():
                average.lerp_(current, rate)
            else:
                average.copy_(current)

    def snapshot(self) -> dict[str, Tensor]:
        """Return a copy of everything that the next epoch depends on, for `State.running`."""
        tensors = prefixed("network", self.network.state_dict())
        if self.schedule.average:
            tensors |= prefixed("kept", self.evaluated.state_dict())
        for name, weight in self._named_weights():
            tensors |= prefixed(f"adam.{name}", self.optimizer.state.get(weight, {}))
        tensors["steps"] = torch.tensor(self.steps)
        tensors["random"] = torch.get_rng_state()
        if self.device.type == "cuda":
            tensors["random_cuda"] = torch.cuda.get_rng_state(self.device)
        return copied(tensors)

    def restore(self, tensors: dict[str, Tensor]) -> None:
        """The inverse of `snapshot`."""
        self.network.load_state_dict(under("network", tensors))
        if self.schedule.average:
            self.evaluated.load_state_dict(under("kept", tensors))
        for name, weight in self._named_weights():
            stored = under(f"adam.{name}", tensors)
            self.optimizer.state[weight] = {
                key: int(value) if key == "step" else value.to(self.device) for key, value in stored.items()
            }
        self.steps = int(tensors["steps"])
        torch.set_rng_state(tensors["random"])
        if self.device.type == "cuda" and "random_cuda" in tensors:
            torch.cuda.set_rng_state(tensors["random_cuda"], self.device)


def _parameters_and_buffers(network: nn.Module) -> list[Tensor]:
    return [*network.parameters(), *network.buffers()]


def copied(values: Mapping[str, Tensor | float]) -> dict[str, Tensor]:
    """Copy tensors so that none share memory, which safetensors refuses.

    A state dict does share memory, because the layers of a network hold the same space and so the same curvature.
    """
    return {name: torch.as_tensor(value).clone(memory_format=torch.contiguous_format) for name, value in values.items()}


def prefixed(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Put "prefix/" before the name of each tensor."""
    return {f"{prefix}/{name}": tensor for name, tensor in tensors.items()}


def under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Select the tensors whose names start with "prefix/", and remove that from their names."""
    return {name[len(prefix) + 1 :]: tensor for name, tensor in tensors.items() if name.startswith(f"{prefix}/")}
