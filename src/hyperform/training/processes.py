"""The device of a run, and the processes that train one model together.

All ranks run the same code on the same plan, and draw the same batches. Each takes its share of a batch, and the
gradients are summed. Rank 0 alone reads the user's files, prints, and writes the run folder.
"""

import io
import mmap
import pickle
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from hyperform.errors import InputError

T = TypeVar("T")

# torch has one generator for all threads, and its layers draw from no other.
_generator_lock = threading.RLock()


def find_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"--device {name} cannot be used here: {str(error).splitlines()[0]}") from error


@contextmanager
def own_randomness(device: torch.device | None = None) -> Iterator[None]:
    """Take torch's generator for the block, while other threads wait for it, and afterwards put its state back."""
    with _generator_lock, torch.random.fork_rng(devices=[device] if device and device.type == "cuda" else []):
        yield


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """`own_randomness`, from a seed."""
    with own_randomness(device):
        torch.manual_seed(seed)
        yield


class ProcessGroup:
    """The processes, or ranks, that Lightning Fabric has joined. Without a `fabric`, just this one."""

    def __init__(self, fabric: Any = None) -> None:
        self.fabric = fabric
        self.rank: int = 0 if fabric is None else fabric.global_rank
        self.size: int = 1 if fabric is None else fabric.world_size

    @contextmanager
    def active(self) -> Iterator[None]:
        """Make this the `current` group for the block, which every rank must run."""
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    @contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            raise InputError(
                f"Rank {self.rank} has lost contact with another of the {self.size} processes, which was killed, "
                "failed or cannot be reached. Mend that, and pass --resume to go on from the last checkpoint."
            ) from error

    def broadcast(self, value: T, source: int = 0) -> T:
        """Send the value of the rank `source` to every rank."""
        if self.size == 1:
            return value
        if self.rank == source:
            _Pickler(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(value)
        with self._talking():
            content = self.fabric.broadcast(file.getvalue() if self.rank == source else None, source)
        return value if self.rank == source else pickle.loads(content)

    def sum(self, tensor: Tensor) -> Tensor:
        """The sum of the ranks' tensors, in every rank."""
        if self.size == 1:
            return tensor
        with self._talking():
            return self.fabric.all_reduce(tensor.clone(), reduce_op="sum")

    def own(self, batch: np.ndarray) -> np.ndarray:
        """This rank's share of a batch, which may be empty."""
        return batch[self.rank :: self.size]

    def map(self, compute: Callable[[T], Tensor], pieces: Sequence[T]) -> Iterator[Tensor]:
        """Divide pieces of work among the ranks, and give every rank all the results, in order and on the CPU."""
        if len(pieces) == 1:
            yield compute(pieces[0]).cpu()
            return
        for start in range(0, len(pieces), self.size):
            turn = pieces[start : start + self.size]
            result: Any = compute(turn[self.rank]).cpu() if self.rank < len(turn) else None
            yield from (self.broadcast(result, source) for source in range(len(turn)))

    @contextmanager
    def separate_randomness(self) -> Iterator[None]:
        """Give each rank its own random numbers for the block. The generator that they share moves on by one draw."""
        if self.size == 1:
            yield
            return
        with seeded(int(torch.randint(2**31, ())) + self.rank, self.fabric.device):
            yield

    def sum_gradients(self, network: nn.Module, loss: Tensor) -> float:
        """Sum the ranks' gradients and losses, and average their batch statistics, all in one message."""
        if self.size == 1:
            return loss.item()
        weights = list(network.parameters())
        gradients = [torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in weights]
        statistics = [buffer.div_(self.size) for name, buffer in network.named_buffers() if ".running_" in name]
        used = gradients[0].new_tensor([weight.grad is not None for weight in weights])
        parts = [*gradients, *statistics, used, loss := loss.detach().to(used, copy=True)]
        with self._talking():
            total = self.fabric.all_reduce(torch.cat([part.flatten() for part in parts]), reduce_op="sum")
        for part, summed in zip(parts, total.split([part.numel() for part in parts]), strict=True):
            part.copy_(summed.view_as(part))
        for weight, gradient, count in zip(weights, gradients, used.tolist(), strict=True):
            weight.grad = gradient if count else None
        return loss.item()


class _Pickler(pickle.Pickler):
    """Sends a memory-mapped array as its file's name, and not as its content."""

    def reducer_override(self, value: Any) -> Any:
        if not (isinstance(value, np.memmap) and isinstance(value.base, mmap.mmap)):
            return NotImplemented
        order = "C" if value.flags.c_contiguous else "F"
        return np.memmap, (value.filename, value.dtype, "r", value.offset, value.shape, order)


_current: ContextVar[ProcessGroup | None] = ContextVar("group", default=None)


def current() -> ProcessGroup:
    return _current.get() or ProcessGroup()
