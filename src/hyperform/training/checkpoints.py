"""The checkpoints of an unfinished run.

Each network of a run has a file here. To resume, the run starts again from the top, and each training finds its own
file: finished, half done, or not there.
"""

import hashlib
import json
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any, Self

import safetensors.torch
import torch

from hyperform.io.writing import write_bytes
from hyperform.errors import InputError
from hyperform.training.loop import Epoch, State, copied, under

# Most epochs of a small graph take less time than a write to the disk.
SECONDS_BETWEEN = 2.0


class Checkpoint:
    """The state of one network's training, and its file if it has one. `facts` say which network that is."""

    def __init__(self, path: Path | None = None, facts: dict[str, Any] | None = None) -> None:
        self.path, self.facts, self.until = path, facts, math.inf
        self.earlier = read(path)[1] if path and path.exists() else None
        self._written, self._written_at = self.earlier, -math.inf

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
    """The checkpoints in a folder, numbered in the order in which their trainings began."""

    def __init__(self, folder: Path) -> None:
        numbered = {int(path.stem): path for path in folder.glob("*.safetensors") if path.stem.isdecimal()}
        self._paths = [numbered[number] for number in sorted(numbered)]
        self._unused = (path for n in count() if not (path := folder / f"{n}.safetensors").exists())

    @cached_property
    def _stored(self) -> dict[str, Path]:
        return {_name(read(path)[0]): path for path in self._paths}

    def find(self, facts: dict[str, Any]) -> Checkpoint:
        """The checkpoint that this network had when the run was stopped, or else a new one."""
        return Checkpoint(self._stored.get(_name(facts)) or next(self._unused), facts)

    def trainings(self) -> list[tuple[dict[str, Any], State]]:
        return list(map(read, self._paths))


def _name(facts: dict[str, Any]) -> str:
    """What tells a run's networks apart: the split, the choices, and the place in an ensemble."""
    member = facts.get("member", {})
    return json.dumps([facts["run"], member.get("chosen", {}), member.get("networks", 1)], sort_keys=True)


def _checksum(tensors: dict[str, torch.Tensor]) -> str:
    hashed = hashlib.sha256()
    for name in sorted(tensors):
        hashed.update(tensors[name].detach().reshape(-1).view(torch.uint8).numpy().data)
    return hashed.hexdigest()


def read(path: Path) -> tuple[dict[str, Any], State]:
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
