"""The checkpoints of an unfinished run.

Each training of a run has a file here. To resume, the run starts again from the top, and each training finds its own
file: finished, half done, or not there.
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
from hyperform.training.loop import Epoch, State, copied, under

# Most epochs of a small graph take less time than a write to the disk.
SECONDS_BETWEEN = 2.0


class Checkpoint:
    """The state of one training, and its file if it has one.

    Attributes:
        facts: Which training this is, and what else is stored with its state.
        earlier: The last state that was kept, in this process or in one that was stopped.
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
        self.earlier = state
        if state.running is None or time.monotonic() - self._written_at >= SECONDS_BETWEEN:
            self.write()

    def write(self) -> None:
        if self.path and (state := self.earlier) and state is not self._written:
            parts = {"best": state.best, "running": state.running or {}}
            tensors = {f"{part}/{name}": tensor.cpu() for part in parts for name, tensor in parts[part].items()}
            metadata = {"facts": json.dumps(self.facts), "history": json.dumps(state.history)}
            write_bytes(safetensors.torch.save(tensors, metadata | {"sha256": _checksum(tensors)}), self.path)
            self._written, self._written_at = state, time.monotonic()

    @contextmanager
    def open_until(self, epoch: float) -> Iterator[Self]:
        """Whatever stops the training in this block, its last whole epoch is written."""
        self.until = epoch
        try:
            yield self
        finally:
            with suppress(InputError):
                self.write()


class Checkpoints:
    """The checkpoints in a folder, numbered in the order in which their trainings began.

    Args:
        upgrade: Brings a stored checkpoint's facts and state to today's format.
    """

    def __init__(self, folder: Path, upgrade: Callable[[JsonObject, State], tuple[JsonObject, State]]) -> None:
        numbered = {int(path.stem): path for path in folder.glob("*.safetensors") if path.stem.isdecimal()}
        self._folder = folder
        self._upgrade = upgrade
        self._paths = [numbered[number] for number in sorted(numbered)]
        self._unused = (path for number in count() if not (path := folder / f"{number}.safetensors").exists())

    @cached_property
    def _path_of_training(self) -> dict[str, Path]:
        return {_name(self._read(path)[0]): path for path in self._paths}

    def _read(self, path: Path) -> tuple[JsonObject, State]:
        return self._upgrade(*read(path))

    def find(self, facts: JsonObject) -> Checkpoint:
        """The checkpoint that this training had when the run was stopped, or else a new one."""
        path = self._path_of_training.get(_name(facts))
        if path is None:
            return Checkpoint(next(self._unused), facts)
        stored_facts, state = self._read(path)
        return Checkpoint(path, stored_facts | facts, state)

    def trainings(self) -> list[tuple[JsonObject, State]]:
        return [self._read(path) for path in self._paths]

    def load_or_make(self, name: str, make: Callable[[], bytes]) -> bytes:
        """The content of a file that all the trainings share, which is made only once for a run."""
        path = self._folder / name
        if not path.exists():
            write_bytes(make(), path)
        return path.read_bytes()


def _name(facts: JsonObject) -> str:
    """What tells a run's trainings apart: the split, the choices, and the position in an ensemble."""
    return json.dumps([facts["run"], facts["chosen"], facts["position"]], sort_keys=True)


def _checksum(tensors: dict[str, torch.Tensor]) -> str:
    hashed = hashlib.sha256()
    for name in sorted(tensors):
        hashed.update(tensors[name].detach().reshape(-1).view(torch.uint8).numpy().data)
    return hashed.hexdigest()


def read(path: Path) -> tuple[JsonObject, State]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata, tensors = file.metadata(), copied({name: file.get_tensor(name) for name in file.keys()})  # noqa: SIM118
        # Format 1 has no checksum.
        if "sha256" in metadata and metadata["sha256"] != _checksum(tensors):
            raise ValueError("its weights changed after they were written")
        history = [Epoch(*epoch) for epoch in json.loads(metadata["history"])]
        return json.loads(metadata["facts"]), State(history, under("best", tensors), under("running", tensors) or None)
    except (OSError, ValueError, KeyError, TypeError, safetensors.SafetensorError) as error:
        raise InputError(f"{path} is damaged: {error}. Remove it, and --resume trains that network again.") from error
