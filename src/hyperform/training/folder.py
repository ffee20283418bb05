"""The run folder. What is written here must open in every later release: see docs/runs.md."""

import itertools
import json
import os
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
import safetensors.torch

from hyperform.data.dataset import Layout
from hyperform.data.writing import restored, write_bytes, write_json, write_table
from hyperform.errors import InputError
from hyperform.options import Options
from hyperform.training.experiment import Results
from hyperform.training.loop import copied
from hyperform.training.member import Member

FORMAT_VERSION = 1
CHECKPOINT = "checkpoint"


def new_name(parent: Path) -> Path:
    """A folder that no other run has."""
    stem = f"{datetime.now():%Y-%m-%d-%H%M%S}-{os.getpid()}"
    return next(path for n in itertools.count() if not (path := parent / f"{stem}{f'-{n}' if n else ''}").exists())


def check_free(folder: Path) -> None:
    """Refuse, before any training, a folder that is in use or cannot be made."""
    try:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            begun = any((folder / CHECKPOINT / name).is_file() for name in ("lock", "config.json"))
            go_on = " To go on with its run, pass --resume." if begun else ""
            raise InputError(
                f"{folder} already exists, and is not overwritten. Choose another --out, or remove it.{go_on}"
            )
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from error


def config_of(options: Options, layout: Layout | None, source: dict[str, Any]) -> dict[str, Any]:
    versions = {"format_version": FORMAT_VERSION, "hyperform_version": version("hyperform")}
    return versions | {"source": source, "options": asdict(options), "layout": layout and layout.to_json()}


def save(results: Results, folder: Path) -> None:
    for number, member in enumerate(results.members):
        weights = copied(member.networks.cpu().state_dict())
        write_bytes(safetensors.torch.save(weights), folder / f"weights-{number}.safetensors")
    for name in ("predictions", "history", "items"):
        write_table(getattr(results, name), folder / f"{name}.csv")
    write_json(results.sample, folder / "sample.json", indent=None)
    write_json(results.metrics, folder / "metrics.json")
    # The config comes last: a folder that has one is whole.
    members = [member.to_json() for member in results.members]
    write_json(
        config_of(results.options, results.layout, results.source) | {"members": members}, folder / "config.json"
    )


@contextmanager
def opening(folder: Path) -> Iterator[None]:
    """Inside, what a damaged file raises becomes a message."""
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RuntimeError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else " ".join(str(error).split())[:300]
        raise InputError(f"{folder} is damaged: {cause}") from error
    except safetensors.SafetensorError as error:
        raise InputError(f"{folder} is damaged: its weights cannot be read ({error}).") from error


def read_config(folder: Path) -> dict[str, Any]:
    """That of the finished run, or else of its checkpoint."""
    found = [path for path in (folder / "config.json", folder / CHECKPOINT / "config.json") if path.is_file()]
    if not found:
        cause = "it has no config.json" if folder.exists() else "it does not exist"
        raise InputError(f"{folder} is not a run folder: {cause}.")
    with opening(found[0]):
        config = json.loads(found[0].read_bytes())
        if not isinstance(config, dict) or "format_version" not in config:
            raise InputError(f"{folder} is not a run folder: its config.json is another program's.")
        if config["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{folder} has the format {config['format_version']}, and this hyperform reads up to "
                f"{FORMAT_VERSION}. Upgrade hyperform."
            )
    return config


def is_finished(folder: Path) -> bool:
    return (folder / "config.json").is_file()


def load(folder: Path) -> Results:
    config = read_config(folder)
    with opening(folder):
        options, layout = Options(**config["options"]), Layout.from_json(config["layout"])
        members = [Member.from_json(options, stored) for stored in config["members"]]
        classes = bool(members[0].targets.classes)
        for number, member in enumerate(members):
            content = (folder / f"weights-{number}.safetensors").read_bytes()
            member.networks.load_state_dict(safetensors.torch.load(content))
        metrics, sample = (json.loads((folder / f"{name}.json").read_bytes()) for name in ("metrics", "sample"))
        texts = ["id", "source_id", "target_id", "split", "target_name", "error", *["target", "prediction"] * classes]
        predictions = read_csv(folder / "predictions.csv", texts)
        history, items = read_csv(folder / "history.csv"), read_items(folder)
        if len(members) != len(metrics["test"]) + options.refit or len(items.columns) <= len(members):
            raise ValueError("its files differ in the number of splits")
        return Results(options, layout, config["source"], members, metrics, predictions, history, items, sample)


def read_items(folder: Path) -> pd.DataFrame:
    return pd.read_csv(folder / "items.csv", dtype=str, na_filter=False)


def read_csv(path: Path, texts: Collection[str] = ()) -> pd.DataFrame:
    """Numbers go through Python's `float`, since some versions of pandas lose their last digit."""
    rows = pd.read_csv(path, dtype=object, keep_default_na=False, na_values=[""])
    for name, cells in rows.items():
        kind = int if name in ("run", "network", "epoch") else float
        rows[name] = cells.map(restored).infer_objects() if name in texts else cells.astype(kind)
    return rows
