"""The checkpoints of an unfinished run.

Each training of a run has one checkpoint file. To resume, the run is started again from the beginning, and each
training looks for its file: it may be finished, partly done, or missing.
"""

import hashlib
import json
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Self

import safetensors.torch
import torch

from hyperform.errors import InputError
from hyperform.io.writing import write_bytes
from hyperform.options import JsonObject
from hyperform.training.loop import Epoch, State, copied, prefixed, under

# The least time between two writes. On a small graph, most epochs take less time than writing a checkpoint.
SECONDS_BETWEEN = 2.0


class Checkpoint:
    """The latest state of one training. It implements `loop.Store`.

    Attributes:
        path: The checkpoint file, or None to keep the state only in memory.
        facts: The metadata of the file, which identify the training and describe its learner.
        earlier: The latest state, from this process or from one that was stopped.
        until: The epoch after which the training is to pause.
    """

    def __init__(self, path: Path | None = None, facts: JsonObject | None = None, earlier: State | None = None) -> None:
        self.path = path
        self.facts = facts or {}
        self.earlier = earlier
        self.until = math.inf
        self._written = earlier
        self._written_at = -math.inf

    def keep(self, state: State) -> None:
        """Receive the state after an epoch, and write it if the training is finished or the last write is old."""
        self.earlier = state
        if state.running is None or time.monotonic() - self._written_at >= SECONDS_BETWEEN:
            self.write()

    def write(self) -> None:
        """Write the latest state to the file, unless it is already there."""
        state = self.earlier
        if self.path is None or state is None or state is self._written:
            return
        tensors = prefixed("best", state.best) | prefixed("running", state.running or {})
        tensors = {name: tensor.cpu() for name, tensor in tensors.items()}
        metadata = {"facts": json.dumps(self.facts), "history": json.dumps(state.history), "sha256": _checksum(tensors)}
        write_bytes(safetensors.torch.save(tensors, metadata), self.path)
        self._written = state
        self._written_at = time.monotonic()

    @contextmanager
    def open_until(self, epoch: float) -> Iterator[Self]:
        """Ask the training in the block to pause after `epoch`. However it ends, its last whole epoch is written."""
        self.until = epoch
        try:
            yield self
        finally:
            with suppress(InputError):
                self.write()


class Checkpoints:
    """The checkpoints in a folder, numbered in the order in which their trainings began.

    Args:
        folder: Where the checkpoint files are.
        upgrade: Converts a stored checkpoint's facts and state to the current format.
    """

    def __init__(self, folder: Path, upgrade: Callable[[JsonObject, State], tuple[JsonObject, State]]) -> None:
        numbered = {int(path.stem): path for path in folder.glob("*.safetensors") if path.stem.isdecimal()}
        self._folder = folder
        self._upgrade = upgrade
        self._paths = [numbered[number] for number in sorted(numbered)]
        all_paths = (folder / f"{number}.safetensors" for number in count())
        self._unused_paths = (path for path in all_paths if not path.exists())

    @cached_property
    def _path_of_training(self) -> dict[str, Path]:
        return {_training_key(self._read(path)[0]): path for path in self._paths}

    def _read(self, path: Path) -> tuple[JsonObject, State]:
        return self._upgrade(*read(path))

    def find(self, facts: JsonObject) -> Checkpoint:
        """Return the checkpoint that the training with these facts had when the run was stopped, or else a new one."""
        path = self._path_of_training.get(_training_key(facts))
        if path is None:
            return Checkpoint(next(self._unused_paths), facts)
        stored_facts, state = self._read(path)
        return Checkpoint(path, stored_facts | facts, state)

    def trainings(self) -> list[tuple[JsonObject, State]]:
        """Read the facts and the state of each checkpoint that was in the folder when it was opened."""
        return [self._read(path) for path in self._paths]

    def load_or_make(self, name: str, make: Callable[[], bytes]) -> bytes:
        """Return the content of a file that all trainings share. `make` is called only if the file is missing."""
        path = self._folder / name
        if not path.exists():
            write_bytes(make(), path)
        return path.read_bytes()


def _training_key(facts: JsonObject) -> str:
    """Identify a training within its run, by the split, the chosen options and the position in an ensemble."""
    return json.dumps([facts["run"], facts["chosen"], facts["position"]], sort_keys=True)


def _checksum(tensors: dict[str, torch.Tensor]) -> str:
    hashed = hashlib.sha256()
    for name in sorted(tensors):
        # An empty tensor adds no bytes, and its strides may not allow the view.
        if tensors[name].numel():
            hashed.update(tensors[name].detach().reshape(-1).view(torch.uint8).numpy().data)
    return hashed.hexdigest()


def read(path: Path) -> tuple[JsonObject, State]:
    """Read the facts and the state in a checkpoint file, and verify its checksum."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata()
            names = file.keys()
            tensors = copied({name: file.get_tensor(name) for name in names})
        # Format 1 has no checksum.
        if "sha256" in metadata and metadata["sha256"] != _checksum(tensors):
            raise ValueError("its weights changed after they were written")
        history = [Epoch(*epoch) for epoch in json.loads(metadata["history"])]
        state = State(history, best=under("best", tensors), running=under("running", tensors) or None)
        return json.loads(metadata["facts"]), state
    except (OSError, ValueError, KeyError, TypeError, safetensors.SafetensorError) as error:
        raise InputError(f"{path} is damaged: {error}. Remove it, and --resume trains that network again.") from error
