"""The run folder. What is written here must open in every later release: see docs/runs.md."""

import hashlib
import itertools
import json
import os
import re
from collections.abc import Iterable
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import safetensors.torch

from hyperform.data.dataset import Layout
from hyperform.data.kinds.registry import KINDS
from hyperform.errors import InputError, listing
from hyperform.io.destinations import check_folder
from hyperform.io.writing import opening, read_csv, read_file, write_bytes, write_file, write_json
from hyperform.learners import storage
from hyperform.learners.options import Options
from hyperform.learners.registry import parse_options
from hyperform.options import JsonObject
from hyperform.runs.commands.registry import find_commands
from hyperform.runs.migrate import FORMAT_VERSION, folders
from hyperform.runs.results import Results
from hyperform.tasks.registry import find_task

CHECKPOINT = "checkpoint"

_COMMON_FILES = re.compile(r"(config|metrics)\.json|(predictions|history)\.csv|weights-\d+\.safetensors")


class Header(NamedTuple):
    """The part of config.json that is known before training."""

    options: Options
    source: JsonObject
    layout: Layout | None

    def to_json(self) -> JsonObject:
        return {
            "format_version": FORMAT_VERSION,
            "hyperform_version": version("hyperform"),
            "source": self.source,
            "options": self.options.to_json(),
            "layout": self.layout.to_json() if self.layout else None,
        }

    @classmethod
    def from_json(cls, config: JsonObject) -> "Header":
        layout = None if config["layout"] is None else Layout.from_json(config["layout"])
        if layout and layout.kind not in KINDS:
            raise ValueError(f"there is no input of the kind {layout.kind!r}")
        return cls(parse_options(config["options"]), config["source"], layout)


def new_name(parent: Path) -> Path:
    """Make up a folder name that no other run has."""
    stem = f"{datetime.now():%Y-%m-%d-%H%M%S}-{os.getpid()}"
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(1)))
    return next(parent / name for name in names if not (parent / name).exists())


def check_free(folder: Path) -> None:
    """Refuse, before any training, a folder that is in use or cannot be made."""
    try:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            has_begun = (folder / CHECKPOINT / "config.json").is_file()
            go_on = " To go on with its run, pass --resume." if has_begun else ""
            raise InputError(
                f"{folder} already exists, and is not overwritten. Choose another --out, or remove it.{go_on}"
            )
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from error
    check_folder(folder)


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def checksums(folder: Path, names: Iterable[str]) -> dict[str, str]:
    return {name: checksum(folder / name) for name in sorted(names)}


def read_own_files(folder: Path, config: JsonObject) -> dict[str, object]:
    """Verify all the files that a config lists, and read those that are the task's or the learners' own.

    A file is listed with its SHA-256, or with None if the run did not record that.
    """
    listed = config["files"]
    if any(Path(name).name != name for name in listed):
        raise ValueError("its config lists a file of another folder")
    if changed := [name for name, stored in listed.items() if stored and checksum(folder / name) != stored]:
        raise InputError(
            f"{folder} is damaged: {listing(changed)} changed after it was written. Restore it from a copy."
        )
    return {name: read_file(folder / name) for name in listed if not _COMMON_FILES.fullmatch(name)}


def save(results: Results, folder: Path) -> None:
    learners = [storage.store(learner) for learner in results.learners]
    files = {**results.files, **learners[0].files}
    files |= {"predictions.csv": results.predictions, "history.csv": results.history, "metrics.json": results.metrics}
    for name, content in files.items():
        write_file(content, folder / name)
    weights = [f"weights-{number}.safetensors" for number in range(len(learners))]
    for name, stored in zip(weights, learners, strict=True):
        write_bytes(safetensors.torch.save(dict(stored.tensors)), folder / name)
    config = Header(results.options, results.source, results.layout).to_json()
    config |= {"learners": [stored.record for stored in learners], "files": checksums(folder, [*files, *weights])}
    # The config comes last, so a folder that has one is whole.
    write_json(config, folder / "config.json")


def load(folder: Path) -> Results:
    """Read a finished run."""
    config = read_config(folder)
    with opening(folder):
        header, files = Header.from_json(config), read_own_files(folder, config)
        learners = []
        for number, record in enumerate(config["learners"]):
            tensors = safetensors.torch.load((folder / f"weights-{number}.safetensors").read_bytes())
            learners.append(storage.restore(folders.upgrade_learner(config, record, tensors, files)))
        metrics = folders.upgrade_metrics(config, json.loads((folder / "metrics.json").read_bytes()))
        if len(learners) != len(metrics["test"]) + header.options.refit:
            raise ValueError("its files differ in the number of splits")
        predictions = find_task(header.options.task).read_predictions(folder / "predictions.csv", metrics)
        results = Results(*header, learners, metrics, predictions, read_csv(folder / "history.csv"), files)
        find_commands(header.options.task).check_files(results)
        return results


def read_config(folder: Path) -> JsonObject:
    """Read a run's config in today's format, from its checkpoint if it has not finished."""
    paths = [path for path in (folder / "config.json", folder / CHECKPOINT / "config.json") if path.is_file()]
    if not paths:
        cause = "it has no config.json" if folder.exists() else "it does not exist"
        raise InputError(f"{folder} is not a run folder: {cause}.")
    with opening(paths[0]):
        config = json.loads(paths[0].read_bytes())
        if not isinstance(config, dict) or "format_version" not in config:
            raise InputError(f"{folder} is not a run folder: its config.json is another program's.")
        if config["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{folder} has the format {config['format_version']}, and this hyperform reads up to "
                f"{FORMAT_VERSION}. Upgrade hyperform."
            )
        return folders.upgrade_config(config)


def read_header(folder: Path) -> Header:
    config = read_config(folder)
    with opening(folder):
        return Header.from_json(config)


def is_finished(folder: Path) -> bool:
    return (folder / "config.json").is_file()


def is_run_file(name: str, config: JsonObject) -> bool:
    """Whether the run with this config, once finished, needs the file of this name."""
    of_task = find_commands(config["options"]["task"]).file_names
    return bool(_COMMON_FILES.fullmatch(name)) or name in config["files"] or name in of_task


def is_part_of_a_run(file: Path, folder: Path | None = None) -> bool:
    """Whether an existing file is needed by the run in `folder`, or by a run in whose folder the file lies."""
    file = file.resolve()
    for run in {*file.parents[:2], folder or file.parent}:
        try:
            config = read_config(run)
            needed = [*(path for path in run.iterdir() if is_run_file(path.name, config)), *run.glob(f"{CHECKPOINT}/*")]
        except (InputError, OSError, KeyError):
            continue
        if any(path.exists() and path.samefile(file) for path in needed):
            return True
    return False
