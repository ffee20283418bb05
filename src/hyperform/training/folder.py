"""The run folder. What is written here must open in every later release: see docs/runs.md."""

import itertools
import json
import os
import tempfile
from dataclasses import asdict
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
import safetensors.torch

from hyperform.data.dataset import Layout
from hyperform.data.writing import restored, write_csv
from hyperform.errors import InputError
from hyperform.options import Options
from hyperform.training.experiment import Results
from hyperform.training.member import Member

FORMAT_VERSION = 1


def new_name(parent: Path) -> Path:
    """A folder that no other run has."""
    stem = f"{datetime.now():%Y-%m-%d-%H%M%S}-{os.getpid()}"
    return next(path for n in itertools.count() if not (path := parent / f"{stem}{f'-{n}' if n else ''}").exists())


def check_free(folder: Path) -> None:
    """Refuse, before any training, a folder that is in use or cannot be made."""
    try:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(f"{folder} already exists, and is not overwritten. Choose another --out, or remove it.")
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from error


def save(results: Results, folder: Path) -> None:
    check_free(folder)
    config = {
        "format_version": FORMAT_VERSION,
        "hyperform_version": version("hyperform"),
        "source": results.source,
        "options": asdict(results.options),
        "layout": asdict(results.layout),
        "members": [member.to_json() for member in results.members],
    }
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for number, member in enumerate(results.members):
            # Layers share a space, and safetensors takes no tensor twice.
            weights = {name: tensor.cpu().contiguous().clone() for name, tensor in member.networks.state_dict().items()}
            (folder / f"weights-{number}.safetensors").write_bytes(safetensors.torch.save(weights))
        write_csv(results.predictions, folder / "predictions.csv")
        write_csv(results.history, folder / "history.csv")
        write_csv(results.items, folder / "items.csv")
        # The config comes last: a folder that has one is whole.
        for name, content in (("metrics", results.metrics), ("config", config)):
            partial = folder / f".{name}.json"
            partial.write_text(json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False) + "\n", "utf-8")
            partial.replace(folder / f"{name}.json")
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from error


def load(folder: Path) -> Results:
    if not (folder / "config.json").is_file():
        raise InputError(
            f"{folder} is not a run folder: {'it has no config.json' if folder.exists() else 'it does not exist'}."
        )
    try:
        config = json.loads((folder / "config.json").read_bytes())
        if not isinstance(config, dict) or "format_version" not in config:
            raise InputError(f"{folder} is not a run folder: its config.json is another program's.")
        if config["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{folder} has the format {config['format_version']}, and this hyperform reads up to "
                f"{FORMAT_VERSION}. Upgrade hyperform."
            )
        return _results(folder, config)
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, RuntimeError, safetensors.SafetensorError) as error:
        raise InputError(f"{folder} is damaged: {' '.join(str(error).split())[:300]}") from error


def _results(folder: Path, config: dict[str, Any]) -> Results:
    options = Options(**config["options"])
    members = [Member.from_json(options, stored) for stored in config["members"]]
    for number, member in enumerate(members):
        member.networks.load_state_dict(safetensors.torch.load((folder / f"weights-{number}.safetensors").read_bytes()))
    texts = ["id", "source_id", "target_id", "split", "target_name", "error"]
    texts += ["target", "prediction"] if members[0].targets.classes else []
    predictions = pd.read_csv(
        folder / "predictions.csv",
        converters=dict.fromkeys(texts, lambda text: restored(text) or None),
        keep_default_na=False,
        na_values=[""],
    )
    metrics = json.loads((folder / "metrics.json").read_bytes())
    history = pd.read_csv(folder / "history.csv")
    items, layout = pd.read_csv(folder / "items.csv", dtype=str, na_filter=False), Layout.from_json(config["layout"])
    return Results(options, layout, config["source"], members, metrics, predictions, history, items)
