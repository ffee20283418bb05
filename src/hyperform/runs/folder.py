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
from typing import Any

import safetensors.torch

from hyperform.data.dataset import EDITION, Layout
from hyperform.io.destinations import check_folder
from hyperform.io.writing import opening, read_csv, read_file, write_bytes, write_file, write_json
from hyperform.data.kinds import KINDS
from hyperform.errors import InputError, listing
from hyperform.options import known_options
from hyperform.recipes.base import find_recipe
from hyperform.runs.plan import settings_of
from hyperform.runs.results import Results
from hyperform.schema import Values, checked
from hyperform.tasks.base import Predictor, Task, find_task
from hyperform.training.loop import copied
from hyperform.training.processes import own_randomness

FORMAT_VERSION = 3
CHECKPOINT = "checkpoint"

# A config lists each of these options, also where it does not apply. Any other is stored only where it applies.
_LISTED = """
    model task objective metric split splits seed device epochs patience lr weight_decay batch_size fanout average
    balance rotate halve_every ensemble refit degree_features normalise bins neighbours signatures hidden layers dropout
    feature_dropout kernel_size kernel correlation aggr direct curvature learn_curvature share base placement norm
    virtual_node readout k forms form_kind rank norms degree decoder hide trees leaf_size vocabulary max_length heads
    feed_forward warmup clip label_smoothing beam bleu_tokenizer
"""
_COMMON_FILES = re.compile(r"(config|metrics)\.json|(predictions|history)\.csv|weights-\d+\.safetensors")


def new_name(parent: Path) -> Path:
    """Make up a folder name that no other run has."""
    stem = f"{datetime.now():%Y-%m-%d-%H%M%S}-{os.getpid()}"
    return next(path for n in itertools.count() if not (path := parent / f"{stem}{f'-{n}' if n else ''}").exists())


def check_free(folder: Path) -> None:
    """Refuse, before any training, a folder that is in use or cannot be made."""
    try:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            begun = (folder / CHECKPOINT / "config.json").is_file()
            go_on = " To go on with its run, pass --resume." if begun else ""
            raise InputError(
                f"{folder} already exists, and is not overwritten. Choose another --out, or remove it.{go_on}"
            )
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from error
    check_folder(folder)


def options_to_json(options: Values) -> dict[str, Any]:
    """What is left for validation to choose is null, also where it is a switch."""
    known, undecided = known_options(), dict.fromkeys(find_recipe(options["model"], options["task"]).choices)
    return {name: known[name].default for name in _LISTED.split()} | undecided | options


def options_from_json(stored: dict[str, Any]) -> Values:
    return checked(stored, known_options())


def config_of(options: Values, source: dict[str, Any], layout: Layout | None) -> dict[str, Any]:
    """The part of config.json that is known before training."""
    versions = {"format_version": FORMAT_VERSION, "hyperform_version": version("hyperform")}
    return versions | {"source": source, "options": options_to_json(options), "layout": layout and layout.to_json()}


def checksums(folder: Path, names: Iterable[str]) -> dict[str, str]:
    """The SHA-256 of each of these files."""

    def checksum(name: str) -> str:
        with (folder / name).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    return {name: checksum(name) for name in names}


def verify(folder: Path, config: dict[str, Any]) -> None:
    """Refuse a folder whose files are not those that its config lists. Format 1 lists none."""
    listed = config["files"] if config["format_version"] > 1 else {}
    if any(Path(name).name != name for name in listed):
        raise ValueError("its config lists a file of another folder")
    if changed := [name for name, found in checksums(folder, listed).items() if found != listed[name]]:
        raise InputError(
            f"{folder} is damaged: {listing(changed)} changed after it was written. Restore it from a copy."
        )


def save(results: Results, folder: Path) -> None:
    files: dict[str, Any] = {name: {} for name in (*results.task.input_files, *results.task.report_files)}
    files |= results.files | {"predictions.csv": results.predictions, "history.csv": results.history}
    for name, content in files.items():
        write_file(content, folder / name)
    weights = [f"weights-{number}.safetensors" for number in range(len(results.predictors))]
    for name, predictor in zip(weights, results.predictors, strict=True):
        write_bytes(safetensors.torch.save(copied(predictor.stored_module().cpu().state_dict())), folder / name)
    write_json(results.metrics, folder / "metrics.json")
    # The config comes last: a folder that has one is whole.
    members = [_member(predictor, results.options) for predictor in results.predictors]
    config = config_of(results.options, results.source, results.layout) | ({"members": members} if any(members) else {})
    write_json(
        config | {"files": checksums(folder, sorted([*files, *weights, "metrics.json"]))}, folder / "config.json"
    )


def _member(predictor: Predictor, options: Values) -> dict[str, Any]:
    """A predictor that was not made from the run's options, as one of another model, stores its own."""
    own = predictor.settings.options
    alike = own | {"refit": None} == options | {"refit": None}
    return predictor.to_json() | ({} if alike else {"options": options_to_json(own)})


def read_config(folder: Path) -> dict[str, Any]:
    """Read a run's config, from its checkpoint if it has not finished."""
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


def task_of(folder: Path) -> Task:
    config = read_config(folder)
    with opening(folder):
        return find_task(config["options"]["task"])


def edition(folder: Path) -> int:
    """The edition of the rules by which a run read its input."""
    with opening(folder):
        layout = input_of(read_config(folder))[2]
    return layout.edition if layout else EDITION


def _own_files(folder: Path) -> list[str]:
    """The names of the files that a run's task has stored, or is yet to."""
    task, listed = task_of(folder), read_config(folder).get("files", {})
    return [name for name in {*task.input_files, *task.report_files, *listed} if not _COMMON_FILES.fullmatch(name)]


def is_run_file(name: str, folder: Path) -> bool:
    """Whether the run in a folder, once finished, needs the file of this name."""
    return bool(_COMMON_FILES.fullmatch(name)) or name in _own_files(folder)


def is_part_of_a_run(file: Path, folder: Path | None = None) -> bool:
    """Whether an existing file is needed by the run in `folder`, or by a run in whose folder the file lies."""
    file = file.resolve()
    for run in {*file.parents[:2], folder or file.parent}:
        try:
            read_config(run)
            needed = [*(path for path in run.iterdir() if is_run_file(path.name, run)), *run.glob(f"{CHECKPOINT}/*")]
        except (InputError, OSError):
            continue
        if any(path.exists() and path.samefile(file) for path in needed):
            return True
    return False


def restore(stored: dict[str, Any], config: dict[str, Any], files: dict[str, Any]) -> Predictor:
    """Rebuild a predictor from its `to_json`, with networks whose weights are still to be loaded."""
    settings = settings_of(options_from_json(stored.get("options", config["options"])))
    settings = settings.choose(stored["chosen"] if settings.choices else stored.get("chosen", {}))
    predictor = find_task(settings.task).predictor(settings).from_json(stored, settings, config["source"], files)
    with own_randomness():
        for _ in range(stored.get("networks", 1)):
            predictor.add_network()
    return predictor


def input_of(config: dict[str, Any]) -> tuple[Values, dict[str, Any], Layout | None]:
    """The inverse of `config_of`."""
    options = options_from_json(config["options"])
    layout = None if config["layout"] is None and "members" not in config else Layout.from_json(config["layout"])
    if layout and layout.kind not in KINDS:
        raise ValueError(f"there is no input of the kind {layout.kind!r}")
    return options, config["source"], layout


def load(folder: Path) -> Results:
    """Read a finished run."""
    config, task = read_config(folder), task_of(folder)
    with opening(folder):
        verify(folder, config)
        files = {name: read_file(folder / name) for name in sorted(_own_files(folder))}
        predictors = [restore(stored, config, files) for stored in config.get("members", [{}])]
        for number, predictor in enumerate(predictors):
            content = (folder / f"weights-{number}.safetensors").read_bytes()
            predictor.stored_module().load_state_dict(safetensors.torch.load(content))
        metrics, history = read_file(folder / "metrics.json"), read_csv(folder / "history.csv")
        if len(predictors) != len(metrics["test"]) + config["options"]["refit"]:
            raise ValueError("its files differ in the number of splits")
        predictions = task.read_predictions(folder / "predictions.csv", predictors, files)
        return Results(*input_of(config), predictors, metrics, predictions, history, files)
