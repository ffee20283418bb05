"""The device and the random generator of a run, and the group of processes that train one model together.

Training is data-parallel. All processes (ranks) run the same code on the same plan, and draw the same batches. Each
takes its shard of a batch, and the gradients are summed. Only rank 0 reads the user's files, prints, and writes the
run folder.
"""

import io
import mmap
import pickle
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, TypeVar, cast

import numpy as np
import torch
from torch import Tensor, nn

from hyperform.errors import InputError

if TYPE_CHECKING:
    from lightning_fabric import Fabric

T = TypeVar("T")

# torch has one global generator for all threads, and its layers cannot be given another.
_generator_lock = threading.RLock()


def find_device(name: str) -> torch.device:
    """Resolve the value of --device, and check that the device can be used. "auto" is a GPU if there is one."""
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"--device {name} cannot be used here: {str(error).splitlines()[0]}") from error


@contextmanager
def own_randomness(device: torch.device | None = None) -> Iterator[None]:
    """Lock torch's global generator against other threads for the block, and restore its state afterwards."""
    cuda_devices = [device] if device and device.type == "cuda" else []
    with _generator_lock, torch.random.fork_rng(devices=cuda_devices):
        yield


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Like `own_randomness`, and seed the generator at the start of the block."""
    with own_randomness(device):
        torch.manual_seed(seed)
        yield


class ProcessGroup:
    """The processes that Lightning Fabric has connected. Without a `fabric`, the group is just this process.

    Attributes:
        rank: The number of this process, from 0.
        size: The number of processes.
    """

    def __init__(self, fabric: "Fabric | None" = None) -> None:
        self.fabric = fabric
        self.rank = 0 if fabric is None else fabric.global_rank
        self.size = 1 if fabric is None else fabric.world_size

    @contextmanager
    def active(self) -> Iterator[None]:
        """Make this the `current` group for the block, which every rank must run."""
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    @contextmanager
    def _communicating(self) -> Iterator["Fabric"]:
        """Yield the fabric for a collective operation, and turn a lost connection into an InputError."""
        assert self.fabric is not None
        try:
            yield self.fabric
        except RuntimeError as error:
            raise InputError(
                f"Rank {self.rank} has lost contact with another of the {self.size} processes, which was killed, "
                "failed or cannot be reached. Fix that, and pass --resume to continue from the last checkpoint."
            ) from error

    def broadcast(self, value: T, source: int = 0) -> T:
        """Return, in every rank, the `value` that the rank `source` passed."""
        if self.size == 1:
            return value
        content = b""
        if self.rank == source:
            file = io.BytesIO()
            _MemmapPickler(file, pickle.HIGHEST_PROTOCOL).dump(value)
            content = file.getvalue()
        with self._communicating() as fabric:
            content = fabric.broadcast(content, source)
        return value if self.rank == source else pickle.loads(content)

    def sum(self, tensor: Tensor) -> Tensor:
        """Return, in every rank, the sum of all ranks' tensors."""
        return tensor if self.size == 1 else self._sum_in_place(tensor.clone())

    def _sum_in_place(self, tensor: Tensor) -> Tensor:
        with self._communicating() as fabric:
            return cast(Tensor, fabric.all_reduce(tensor, reduce_op="sum"))

    def shard(self, batch: np.ndarray) -> np.ndarray:
        """Return this rank's shard of a batch, which may be empty."""
        return batch[self.rank :: self.size]

    def map(self, compute: Callable[[T], Tensor], pieces: Sequence[T]) -> Iterator[Tensor]:
        """Divide pieces of work among the ranks, and yield all results in every rank, in order and on the CPU."""
        if len(pieces) == 1:
            yield compute(pieces[0]).cpu()
            return
        for start in range(0, len(pieces), self.size):
            one_per_rank = pieces[start : start + self.size]
            # In the last round, a rank may have no piece, and then only receives.
            result = compute(one_per_rank[self.rank]).cpu() if self.rank < len(one_per_rank) else torch.empty(0)
            for source in range(len(one_per_rank)):
                yield self.broadcast(result, source)

    @contextmanager
    def separate_randomness(self) -> Iterator[None]:
        """Give each rank different random numbers in the block. Their common stream advances by one draw."""
        if self.fabric is None or self.size == 1:
            yield
            return
        common_seed = int(torch.randint(2**31, ()))
        with seeded(common_seed + self.rank, self.fabric.device):
            yield

    def sum_gradients(self, network: nn.Module, loss: Tensor) -> float:
        """Sum the ranks' gradients, average their batch-norm statistics, and return the sum of their losses.

        All of it travels in one message. A parameter that has a gradient in no rank is left without one.
        """
        if self.size == 1:
            return loss.item()
        weights = list(network.parameters())
        gradients = [torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in weights]
        statistics = [buffer.div_(self.size) for name, buffer in network.named_buffers() if ".running_" in name]
        gradient_counts = gradients[0].new_tensor([weight.grad is not None for weight in weights])
        loss = loss.detach().to(gradient_counts, copy=True)

        tensors = [*gradients, *statistics, gradient_counts, loss]
        sums = self._sum_in_place(torch.cat([tensor.flatten() for tensor in tensors]))
        for tensor, summed in zip(tensors, sums.split([tensor.numel() for tensor in tensors]), strict=True):
            tensor.copy_(summed.view_as(tensor))
        for weight, gradient, count in zip(weights, gradients, gradient_counts.tolist(), strict=True):
            weight.grad = gradient if count else None
        return loss.item()


class _MemmapPickler(pickle.Pickler):
    """Pickles a memory-mapped array as the name of its file, instead of its content."""

    def reducer_override(self, value: object) -> tuple:
        if not (isinstance(value, np.memmap) and isinstance(value.base, mmap.mmap)):
            return NotImplemented  # This tells pickle to treat the value as usual.
        order = "C" if value.flags.c_contiguous else "F"
        return np.memmap, (value.filename, value.dtype, "r", value.offset, value.shape, order)


_current: ContextVar[ProcessGroup | None] = ContextVar("group", default=None)


def current() -> ProcessGroup:
    """Return the active group, or else a group of just this process."""
    return _current.get() or ProcessGroup()
