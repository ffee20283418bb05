"""A run folder while it is trained into: claiming it, resuming it, and using what it holds so far."""

import logging
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import BaseFileLock, FileLock, Timeout

from hyperform.io.destinations import final_name
from hyperform.io.writing import opening, read_file, write_file, write_json
from hyperform.data.inputs import Inputs
from hyperform.errors import InputError
from hyperform.runs import folder
from hyperform.runs.outputs import Fingerprint
from hyperform.runs.plan import Plan
from hyperform.runs.results import Fitted, Results, history_of, summary
from hyperform.schema import Values, flag
from hyperform.tasks.base import Task
from hyperform.training.checkpoints import Checkpoints
from hyperform.training.loop import State

_log = logging.getLogger("hyperform")

_NETWORK_FILE = re.compile(r"\d+\.safetensors")


def has_begun(out: Path) -> bool:
    return folder.is_finished(out) or (out / folder.CHECKPOINT / "config.json").is_file()


def was_only_claimed(out: Path) -> bool:
    """Whether the folder holds just what a run that was killed at its very start leaves behind."""
    inner = out / folder.CHECKPOINT
    if list(out.glob("*")) != [inner] or not inner.is_dir():
        return False
    names = {final_name(path) or path.name for path in inner.iterdir()}
    return not names or ("lock" in names and not any(_NETWORK_FILE.fullmatch(name) for name in names))


def stored_inputs(data: Any, inputs: Inputs) -> Values | None:
    """The inputs as JSON that serves from any working directory, or None if they are objects in memory."""
    given = inputs.values | ({} if data is None else {"dataset": data})
    if not all(isinstance(given.get(name, ""), str | Path) for name in ("dataset", *inputs.files())):
        return None
    return given | {name: str(Path(given[name]).expanduser().absolute()) for name in inputs.files()}


def earlier_options(out: Path, given: Values) -> Values:
    """The options that a run began with. Of those that are `given` now, only the device may differ."""
    with opening(out):
        stored = folder.read_config(out)["options"]
        earlier = folder.options_from_json(stored)
    if differing := [name for name, value in given.items() if name != "device" and value != stored.get(name)]:
        name = differing[0]
        raise InputError(f"{out} began with {flag(name)} {stored.get(name)}, and --resume cannot change that.")
    return earlier | given


def check_data(out: Path, digest: str) -> None:
    if folder.read_config(out)["source"]["digest"] != digest:
        raise InputError(f"{out} began with other data, columns or splits. Give it those, or choose another --out.")


def _lock(out: Path) -> BaseFileLock:
    """Take the lock that whoever writes a run folder must hold."""
    try:
        (out / folder.CHECKPOINT).mkdir(parents=True, exist_ok=True)
        (lock := FileLock(out / folder.CHECKPOINT / "lock")).acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another process is training into {out}, or saving to it.") from None
    except OSError as error:
        raise InputError(f"Cannot write to {out}: {error.strerror}.") from error
    return lock


def save(results: Results, out: Path) -> None:
    """Write a run to a new or empty folder. Of two that try at once, one is refused."""
    folder.check_free(out)
    lock = _lock(out)
    try:
        if not was_only_claimed(out):
            folder.check_free(out)
        folder.save(results, out)
    finally:
        lock.release()
        with suppress(OSError):
            (out / folder.CHECKPOINT / "lock").unlink()
            (out / folder.CHECKPOINT).rmdir()


@contextmanager
def claimed(
    out: Path, plan: Plan, inputs: Values | None, fingerprints: list[Fingerprint], resume: bool
) -> Iterator[Checkpoints]:
    """Lock a run folder and give its checkpoints. They are removed once the run is saved, or if there are none."""
    # A run folder may come from someone else, and a link in it could direct a write to any of the user's files.
    if links := [path for path in (*out.glob("*"), *out.glob(f"{folder.CHECKPOINT}/*")) if path.is_symlink()]:
        raise InputError(f"{links[0]} is a symbolic link. Replace it with a copy, or move it out of the run folder.")
    inner, made, lock = out / folder.CHECKPOINT, not out.exists(), _lock(out)
    fresh = not has_begun(out)
    try:
        if fresh:
            for name, content in (files := plan.task.files(plan.problem, plan.refit)).items():
                write_file(content, inner / name)
            source, layout = plan.task.record(plan.problem)
            config = folder.config_of(plan.options, source | {"files": fingerprints}, layout)
            write_json(config | {"inputs": inputs, "files": folder.checksums(inner, files)}, inner / "config.json")
        elif not resume:
            folder.check_free(out)
        yield Checkpoints(inner)
    except BaseException as error:
        if isinstance(error, KeyboardInterrupt) and any(inner.glob("[0-9]*")):
            _log.warning("Stopped. %s holds the best model so far, and --resume goes on with it.", out)
        raise
    finally:
        lock.release()
        if folder.is_finished(out):
            _remove_checkpoint(inner, plan.task)
            tidy(out)
        elif fresh and not any(inner.glob("[0-9]*")):
            _remove_checkpoint(inner, plan.task)
            if made:
                with suppress(OSError):
                    out.rmdir()


def tidy(out: Path) -> None:
    """Remove the checkpoint of a finished run, and what a kill left half written. Other files are the user's."""
    inner, task = out / folder.CHECKPOINT, folder.task_of(out)
    with suppress(InputError, KeyError):
        # Only a checkpoint's config has its inputs. A run that the user saved there has the same digest.
        config = folder.read_config(inner)
        if "inputs" in config and config["source"]["digest"] == folder.read_config(out)["source"]["digest"]:
            _remove_checkpoint(inner, task)
    for path in out.iterdir():
        if (name := final_name(path)) and (name == "report.html" or folder.is_run_file(name, out)):
            path.unlink()


def _remove_checkpoint(inner: Path, task: Task) -> None:
    """Remove the files that training wrote, and the folder if that empties it."""
    names = {path: final_name(path) or path.name for path in inner.glob("*")}
    written = "lock", "config.json", *task.input_files
    ours = [path for path, name in names.items() if name in written or _NETWORK_FILE.fullmatch(name)]
    with suppress(OSError):
        # The config goes last, as it is what shows the others to be ours.
        for path in sorted(ours, key=lambda path: path.name == "config.json"):
            path.unlink()
        inner.rmdir()


def load(out: Path) -> Results:
    """Read the best predictor so far of each split that has begun. Nothing has a test score."""
    config, task, inner = folder.read_config(out), folder.task_of(out), out / folder.CHECKPOINT
    if not (begun := Checkpoints(inner).trainings()):
        raise InputError(f"{out} was stopped before its first epoch ended. Pass --resume to train.")
    if any("members" in facts for facts, _ in begun):
        raise InputError(f"{out} was stopped before auto had weighed its models. Pass --resume to finish it.")
    _log.warning("%s is unfinished, and this is its best model so far. --resume goes on with it.", out)
    with opening(out):
        folder.verify(inner, config)
        options, source, layout = folder.input_of(config)
        files = {name: read_file(inner / name) for name in task.input_files}
        numbers = range(options.get("splits", 1))
        splits = [[(facts.get("member", {}), state) for facts, state in begun if facts["run"] == n] for n in numbers]
        fitted = [_best(own, config, files) for own in splits if own]
        scores = {"val": [split.best.val for split in fitted], "test": [math.nan] * len(fitted)}
        metrics, predictors = summary({options["metric"]: scores}, fitted, False), [split.predictor for split in fitted]
        found = predictors, metrics, pd.DataFrame(columns=task.columns), history_of(fitted), files
        return Results(options | {"refit": False}, source, layout, *found)


def _best(trainings: list[tuple[Values, State]], config: Values, files: Values) -> Fitted:
    """Of one split's checkpoints, restore the candidate that validates best, with any further networks of its own."""

    def restored(own: list[tuple[Values, State]]) -> Fitted:
        predictor = folder.restore(own[-1][0], config, files)
        for network, (_, state) in zip(predictor.networks, own, strict=True):
            network.load_state_dict(state.best)
        return Fitted(predictor, [state.history for _, state in own])

    # An ensemble is filled only once its first network has been chosen.
    if (last := trainings[-1][0]).get("networks", 1) > 1:
        return restored([pair for pair in trainings if pair[0]["chosen"] == last["chosen"]])
    firsts = (restored([pair]) for pair in trainings if pair[0].get("networks", 1) == 1)
    return max(firsts, key=lambda fitted: fitted.merit)
