"""The checkpoints of an unfinished run.

A run trains networks one after another, in an order that its plan and their scores decide. Each has a file here. To
resume, the run starts again from the top, and each training finds its own file: finished, half done, or not there.
"""

import json
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import safetensors.torch

from hyperform.data.files.writing import write_bytes
from hyperform.errors import InputError
from hyperform.training.loop import Epoch, State, copied, under

# Most epochs of a small graph take less time than a write to the disk.
SECONDS_BETWEEN = 2.0


class Checkpoint:
    """The file that holds the state of one network's training. `facts` say which split and predictor it is for."""

    def __init__(self, path: Path, facts: dict[str, Any]) -> None:
        self.path, self.facts = path, facts
        self.earlier = read(path)[1] if path.exists() else None
        self._unwritten: State | None = None
        self._written_at = -math.inf

    def keep(self, state: State) -> None:
        self._unwritten = state
        if state.running is None or time.monotonic() - self._written_at >= SECONDS_BETWEEN:
            self.write()

    def write(self) -> None:
        if (state := self._unwritten) is not None:
            parts = {"best": state.best, "running": state.running or {}}
            tensors = {f"{part}/{name}": tensor.cpu() for part in parts for name, tensor in parts[part].items()}
            metadata = {"facts": json.dumps(self.facts), "history": json.dumps(state.history)}
            write_bytes(safetensors.torch.save(tensors, metadata), self.path)
            self._unwritten, self._written_at = None, time.monotonic()


class Checkpoints:
    """The checkpoints in a folder, numbered in the order of training."""

    def __init__(self, folder: Path) -> None:
        self._paths = (folder / f"{number}.safetensors" for number in count())

    @contextmanager
    def next(self, facts: dict[str, Any]) -> Iterator[Checkpoint]:
        """The next training's checkpoint. Whatever stops that training, its last whole epoch is written."""
        checkpoint = Checkpoint(next(self._paths), facts)
        try:
            yield checkpoint
        finally:
            with suppress(InputError):
                checkpoint.write()

    def trainings(self) -> list[tuple[dict[str, Any], State]]:
        return [read(path) for path in takewhile(Path.exists, self._paths)]


def read(path: Path) -> tuple[dict[str, Any], State]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata, tensors = file.metadata(), copied({name: file.get_tensor(name) for name in file.keys()})  # noqa: SIM118
        history = [Epoch(*epoch) for epoch in json.loads(metadata["history"])]
        return json.loads(metadata["facts"]), State(history, under("best", tensors), under("running", tensors) or None)
    except (OSError, ValueError, KeyError, TypeError, safetensors.SafetensorError) as error:
        raise InputError(f"{path} is damaged: {error}. Remove it, and --resume trains that network again.") from error
