"""The one training loop. An `Objective` supplies its batches, loss and validation score."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor, nn

from hyperform.errors import InputError
from hyperform.optim import RiemannianAdam, param_groups
from hyperform.training import processes
from hyperform.training.settings import Schedule


class Diverged(InputError):
    """The loss became infinite or NaN."""


class Objective(Protocol):
    """What a network is trained to do. Each task has one."""

    higher_is_better: bool

    def batches(self) -> Sequence[Any]:
        """One epoch's training batches, the same in every process."""

    def loss(self, network: nn.Module, batch: Any) -> Tensor:
        """This process's part of the batch's loss. The parts of all processes sum to that loss."""

    def validate(self, network: nn.Module) -> tuple[float, float]:
        """The score and the loss on the validation items."""


class Epoch(NamedTuple):
    epoch: int  # from 1
    lr: float
    train_loss: float
    val_loss: float
    val: float

    def merit(self, higher_is_better: bool) -> tuple[float, float]:
        """A key that sorts better epochs later: by the score, and between equal or undefined scores by the loss."""
        score = 0.0 if math.isnan(self.val) else self.val
        return score if higher_is_better else -score, -self.val_loss


# Is told of each epoch as it ends.
Report = Callable[[Epoch], None]
# Opens a progress bar for so many epochs, and gives the function that takes each epoch.
ShowBar = Callable[[int], AbstractContextManager[Report]]


class State(NamedTuple):
    """All that a training needs to go on as if it had not stopped. A finished one has only its best weights."""

    history: list[Epoch]
    best: dict[str, Tensor]
    running: dict[str, Tensor] | None = None


class Store(Protocol):
    """Keeps the state of a training, and has the `earlier` one of a training that was stopped or paused."""

    earlier: State | None
    until: float  # the epoch after which to pause

    def keep(self, state: State) -> None: ...


def best_of(history: Sequence[Epoch], higher_is_better: bool) -> Epoch:
    """The first of the best epochs, or the last epoch if nothing was validated."""
    if math.isnan(history[-1].val_loss):
        return history[-1]
    return max(history, key=lambda epoch: epoch.merit(higher_is_better))


def train(
    network: nn.Module, objective: Objective, schedule: Schedule, report: Report, store: Store | None = None
) -> list[Epoch]:
    """Train until validation stops improving, leave the network at its best epoch, and return the history.

    The `store` is given the state after each epoch. It may have an earlier one to go on from, and ask for a pause.
    """
    group = processes.current()
    network.load_state_dict(group.broadcast({name: tensor.cpu() for name, tensor in network.state_dict().items()}))
    learner, state = _Learner(network, schedule), group.broadcast((store and store.earlier) or State([], {}, {}))
    if state.running:
        learner.restore(state.running)
    while state.running is not None and len(state.history) < (store.until if store else math.inf):
        # Machines may round differently, and all ranks must stop at the same epoch.
        epoch = group.broadcast(learner.epoch(objective, len(state.history) + 1))
        history = [*state.history, epoch]
        best = best_of(history, objective.higher_is_better)
        # A score moves in steps, and can stand still while the loss shows that the model is learning.
        improved = max(best.epoch, min(history, key=lambda epoch: epoch.val_loss).epoch)
        done = epoch.epoch == schedule.epochs or epoch.epoch - improved >= (schedule.patience or math.inf)
        weights = copied(learner.kept.state_dict()) if best is epoch else state.best
        state = State(history, weights, None if done else learner.tensors() if store else {})
        if store:
            store.keep(state)
        report(epoch)
    network.load_state_dict(state.best)
    return state.history


def differentiate(network: nn.Module, objective: Objective, batch: Any) -> float:
    """Leave the gradient of a batch's loss in the network, in every process, and return that loss."""
    network.zero_grad()
    if (loss := objective.loss(network, batch)).requires_grad:
        loss.backward()
    return processes.current().sum_gradients(network, loss)


class _Learner:
    """A network, its optimiser, and the moving average of its weights."""

    def __init__(self, network: nn.Module, schedule: Schedule) -> None:
        self.network, self.schedule, self.steps = network, schedule, 0
        self.optimizer = RiemannianAdam(param_groups(network), lr=schedule.lr, weight_decay=schedule.weight_decay)
        self.kept = copy.deepcopy(network) if schedule.average else network
        self._averaged = [
            (old, new) for old, new in zip(_held(self.kept), _held(network), strict=True) if old is not new
        ]
        self.device = next(network.parameters()).device

    def epoch(self, objective: Objective, number: int) -> Epoch:
        schedule, losses = self.schedule, []
        self.network.train()
        batches = objective.batches()
        with processes.current().separate_randomness():
            for batch in batches:
                losses.append(self._finite(differentiate(self.network, objective, batch), "training", number))
                self.steps += 1
                self._step(lr := schedule.rate(number, self.steps, len(batches)))
                if schedule.average:
                    # At first the window is a quarter of the steps so far, so that the random start is forgotten.
                    self._blend(1 / max(1, min(self.steps / 4, schedule.average * len(batches))))
        val = val_loss = math.nan
        if schedule.patience:
            with torch.no_grad():
                val, val_loss = objective.validate(self.kept.eval())
            self._finite(val_loss, "validation", number)
        return Epoch(number, lr, sum(losses) / len(losses), val_loss, val)

    def _step(self, lr: float) -> None:
        if self.schedule.clip:
            nn.utils.clip_grad_norm_(self.network.parameters(), self.schedule.clip)
        for group in self.optimizer.param_groups:
            group["lr"] = lr * (self.schedule.point_factor if group["manifold"] else 1)
        self.optimizer.step()

    def _finite(self, loss: float, part: str, number: int) -> float:
        if math.isfinite(loss):
            return loss
        sizes = {name: p.detach().abs().nan_to_num(math.inf, math.inf).max() for name, p in self._weights()}
        name = max(sizes, key=lambda name: sizes[name].item())
        cause = (
            f"The weight {name} has grown to {sizes[name]:.2g}. Lower --lr, which is {self.schedule.lr:g}."
            if self.steps
            else "No weight has been updated yet, so look for huge edge weights, or an extreme --curvature."
        )
        raise Diverged(f"The {part} loss is not finite in epoch {number}. {cause}")

    def _weights(self) -> list[tuple[str, nn.Parameter]]:
        return [(name, weight) for name, weight in self.network.named_parameters() if weight.numel()]

    @torch.no_grad()
    def _blend(self, share: float) -> None:
        for old, new in self._averaged:
            old.lerp_(new, share) if old.is_floating_point() else old.copy_(new)

    def tensors(self) -> dict[str, Tensor]:
        """A copy of all that the next epoch depends on."""
        parts = {"network": self.network.state_dict(), "kept": self.kept.state_dict() if self.schedule.average else {}}
        parts |= {f"adam.{name}": self.optimizer.state.get(weight, {}) for name, weight in self._weights()}
        rest = {"steps": self.steps, "random": torch.get_rng_state()}
        if self.device.type == "cuda":
            rest["random_cuda"] = torch.cuda.get_rng_state(self.device)
        return copied({f"{part}/{name}": value for part in parts for name, value in parts[part].items()} | rest)

    def restore(self, tensors: dict[str, Tensor]) -> None:
        self.network.load_state_dict(under("network", tensors))
        if self.schedule.average:
            self.kept.load_state_dict(under("kept", tensors))
        for name, weight in self._weights():
            moments = under(f"adam.{name}", tensors).items()
            self.optimizer.state[weight] = {key: int(v) if key == "step" else v.to(self.device) for key, v in moments}
        self.steps = int(tensors["steps"])
        torch.set_rng_state(tensors["random"])
        if self.device.type == "cuda" and "random_cuda" in tensors:
            torch.cuda.set_rng_state(tensors["random_cuda"], self.device)


def _held(network: nn.Module) -> list[Tensor]:
    return [*network.parameters(), *network.buffers()]


def copied(values: Mapping[str, Any]) -> dict[str, Tensor]:
    """Copy tensors so that none share memory, which safetensors refuses. The layers of a network share a space."""
    return {name: torch.as_tensor(value).clone(memory_format=torch.contiguous_format) for name, value in values.items()}


def under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The tensors whose names start with "prefix/", under the rest of their names."""
    return {name[len(prefix) + 1 :]: tensor for name, tensor in tensors.items() if name.startswith(f"{prefix}/")}
