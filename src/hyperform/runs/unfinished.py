"""A run folder while it is trained into: claiming it, resuming it, and using what it holds so far."""

import logging
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import pandas as pd
from filelock import BaseFileLock, FileLock, Timeout

from hyperform.data.inputs import Inputs
from hyperform.errors import InputError
from hyperform.io.destinations import final_name
from hyperform.io.writing import opening, read_file, write_file, write_json
from hyperform.learners import storage
from hyperform.learners.base import Learner
from hyperform.learners.ensemble import Ensemble
from hyperform.learners.options import Options
from hyperform.options import JsonObject, OptionValues, Source, flag
from hyperform.runs import store
from hyperform.runs.commands.registry import find_commands
from hyperform.runs.migrate import folders
from hyperform.runs.outputs import Fingerprint
from hyperform.runs.plan import Plan, first_conflict
from hyperform.runs.results import Results, best_epoch, history_of, summary
from hyperform.tasks.registry import find_task
from hyperform.training.checkpoints import Checkpoints
from hyperform.training.loop import State

_log = logging.getLogger("hyperform")

_CHECKPOINT_FILE = re.compile(r"\d+\.safetensors")


def has_begun(out: Path) -> bool:
    return store.is_finished(out) or (out / store.CHECKPOINT / "config.json").is_file()


def was_only_claimed(out: Path) -> bool:
    """Whether the folder holds just what a run that was killed at its very start leaves behind."""
    inner = out / store.CHECKPOINT
    if list(out.glob("*")) != [inner] or not inner.is_dir():
        return False
    names = {final_name(path) or path.name for path in inner.iterdir()}
    return not names or ("lock" in names and not any(_CHECKPOINT_FILE.fullmatch(name) for name in names))


def stored_inputs(data: Source, inputs: Inputs) -> OptionValues | None:
    """The inputs as JSON that serves from any working directory, or None if they are objects in memory."""
    given = inputs.to_json() | ({} if data is None else {"dataset": data})
    if not all(isinstance(given.get(name, ""), str | Path) for name in ("dataset", *inputs.files())):
        return None
    return given | {name: str(Path(str(given[name])).expanduser().absolute()) for name in inputs.files()}


def earlier_options(out: Path, given: Mapping[str, object]) -> Options:
    """The options that a run began with. Of those that are `given` now, only the device may differ."""
    options = store.read_header(out).options
    stored = options.to_json()
    if name := first_conflict(given, stored):
        raise InputError(f"{out} began with {flag(name)} {stored.get(name)}, and --resume cannot change that.")
    return options.updated({"device": given["device"]}) if "device" in given else options


def check_data(out: Path, digest: str) -> None:
    config = store.read_config(out)
    if config["source"]["digest"] != digest:
        raise InputError(
            f"{out} began with other data, columns or splits. Give it those, or choose another --out."
            + folders.note_on_reading(config["format_version"])
        )


def _lock(out: Path) -> BaseFileLock:
    """Take the lock that whoever writes a run folder must hold."""
    try:
        (out / store.CHECKPOINT).mkdir(parents=True, exist_ok=True)
        lock = FileLock(out / store.CHECKPOINT / "lock")
        lock.acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another process is training into {out}, or saving to it.") from None
    except OSError as error:
        raise InputError(f"Cannot write to {out}: {error.strerror}.") from error
    return lock


def save(results: Results, out: Path) -> None:
    """Write a run to a new or empty folder. Of two that try at once, one is refused."""
    store.check_free(out)
    lock = _lock(out)
    try:
        if not was_only_claimed(out):
            store.check_free(out)
        store.save(results, out)
    finally:
        lock.release()
        with suppress(OSError):
            (out / store.CHECKPOINT / "lock").unlink()
            (out / store.CHECKPOINT).rmdir()


@contextmanager
def claimed(
    out: Path, plan: Plan, inputs: OptionValues | None, fingerprints: list[Fingerprint], resume: bool
) -> Iterator[Checkpoints]:
    """Lock a run folder and give its checkpoints. They are removed once the run is saved, or if there are none."""
    # A run folder may come from someone else, and a link in it could direct a write to any of the user's files.
    if links := [path for path in (*out.glob("*"), *out.glob(f"{store.CHECKPOINT}/*")) if path.is_symlink()]:
        raise InputError(f"{links[0]} is a symbolic link. Replace it with a copy, or move it out of the run folder.")
    inner, existed = out / store.CHECKPOINT, out.exists()
    lock = _lock(out)
    is_new = not has_begun(out)
    try:
        if is_new:
            _write_start(inner, plan, inputs, fingerprints)
        elif not resume:
            store.check_free(out)
        if note := folders.note_on_resuming(store.read_config(out)):
            _log.warning("%s", note)
        yield _checkpoints(out)
    except KeyboardInterrupt:
        if any(inner.glob("[0-9]*")):
            _log.warning("Stopped. %s holds the work so far, and --resume goes on with it.", out)
        raise
    finally:
        lock.release()
        if store.is_finished(out):
            _remove_checkpoint(inner, plan.task.name)
            tidy(out)
        elif is_new and not any(inner.glob("[0-9]*")):
            _remove_checkpoint(inner, plan.task.name)
            if not existed:
                with suppress(OSError):
                    out.rmdir()


def _write_start(inner: Path, plan: Plan, inputs: OptionValues | None, fingerprints: list[Fingerprint]) -> None:
    """Write all that is known of a run before it trains."""
    commands = find_commands(plan.task.name)
    files = commands.input_files(plan)
    for name, content in files.items():
        write_file(content, inner / name)
    source, layout = commands.record_input(plan)
    config = store.Header(plan.options, source | {"files": fingerprints}, layout).to_json()
    write_json(config | {"inputs": inputs, "files": store.checksums(inner, files)}, inner / "config.json")


def _checkpoints(out: Path) -> Checkpoints:
    return Checkpoints(out / store.CHECKPOINT, partial(folders.upgrade_checkpoint, store.read_config(out)))


def tidy(out: Path) -> None:
    """Remove the checkpoint of a finished run, and what a kill left half written. Other files are the user's."""
    inner, config = out / store.CHECKPOINT, store.read_config(out)
    with suppress(InputError, KeyError):
        # Only a checkpoint's config has its inputs. A run that the user saved there has the same digest.
        of_checkpoint = store.read_config(inner)
        if "inputs" in of_checkpoint and of_checkpoint["source"]["digest"] == config["source"]["digest"]:
            _remove_checkpoint(inner, config["options"]["task"])
    for path in out.iterdir():
        name = final_name(path)
        if name and (name == "report.html" or store.is_run_file(name, config)):
            path.unlink()


def _remove_checkpoint(inner: Path, task: str) -> None:
    """Remove the files that training wrote, and the folder if that empties it."""
    names = {path: final_name(path) or path.name for path in inner.glob("*")}
    written = "lock", "config.json", *find_commands(task).checkpoint_file_names
    ours = [path for path, name in names.items() if name in written or _CHECKPOINT_FILE.fullmatch(name)]
    with suppress(OSError):
        # The config goes last, as it is what shows the others to be ours.
        for path in sorted(ours, key=lambda path: path.name == "config.json"):
            path.unlink()
        inner.rmdir()


def load(out: Path) -> Results:
    """Read the best learner so far of each split that has begun. Nothing has a test score."""
    config, inner = store.read_config(out), out / store.CHECKPOINT
    with opening(out):
        options, source, layout = store.Header.from_json(config)
        trainings = [(facts, state) for facts, state in _checkpoints(out).trainings() if facts["learner"]]
        if not trainings:
            raise InputError(f"{out} was stopped before it had a model that predicts. Pass --resume to finish it.")
        _log.warning("%s is unfinished, and this is its best model so far. --resume goes on with it.", out)
        files = store.read_own_files(inner, config)
        names = find_commands(options.task).checkpoint_file_names
        files |= {name: read_file(inner / name) for name in names if name not in files}
        of_splits = [[one for one in trainings if one[0]["run"] == number] for number in range(options.splits)]
        learners = [_best_so_far(of_split, files) for of_split in of_splits if of_split]
    task = find_task(options.task)
    val = [epoch.val if epoch else math.nan for epoch in map(best_epoch, learners)]
    metric = task.epoch_metric(options.metric)
    metrics = summary(metric, {metric: {"val": val, "test": [math.nan] * len(learners)}}, learners, [], finished=False)
    options = options.updated({"refit": False}) if options.refit else options
    predictions = pd.DataFrame(columns=task.columns)
    return Results(options, source, layout, learners, metrics, predictions, history_of(learners), files)


def _best_so_far(trainings: Sequence[tuple[JsonObject, State]], files: Mapping[str, object]) -> Learner:
    """Of one split's checkpoints, the candidate that validates best, with any further members of its ensemble."""

    def restored(facts: JsonObject, state: State) -> Learner:
        learner = storage.restore(storage.Stored(facts["learner"], state.best, files))
        learner.history = state.history
        return learner

    def merit(learner: Learner) -> tuple[float, float]:
        task, epoch = find_task(learner.options.task), best_epoch(learner)
        return epoch.merit(task.metrics[task.epoch_metric(learner.options.metric)]) if epoch else (0.0, 0.0)

    # An ensemble is filled only once its first member has been chosen.
    last = trainings[-1][0]
    if last["position"]:
        members = [restored(facts, state) for facts, state in trainings if facts["chosen"] == last["chosen"]]
        return Ensemble(members[0].options.updated({"ensemble": len(members)}), members)
    return max((restored(facts, state) for facts, state in trainings if not facts["position"]), key=merit)
