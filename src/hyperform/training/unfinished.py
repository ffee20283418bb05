"""A run folder while it is trained into: claiming it, going on with it, and using what it holds so far."""

import logging
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout

from hyperform.data.dataset import Layout
from hyperform.data.writing import whole_name, write_json, write_table
from hyperform.errors import InputError
from hyperform.options import FILES, Inputs, Options, flag
from hyperform.training import experiment, folder, metrics
from hyperform.training.checkpoints import Journal
from hyperform.training.fitting import NO_EPOCH, Trained
from hyperform.training.loop import State, best_of
from hyperform.training.member import Member
from hyperform.training.plan import Plan

_log = logging.getLogger("hyperform")

_CHECKPOINT_FILES = re.compile(r"config\.json|items\.csv|vocabulary\.model|\d+\.safetensors")
_RUN_FILES = re.compile(
    r"(config|metrics|sample)\.json|(predictions|history|items)\.csv|report\.html|vocabulary\.model"
    r"|weights-\d+\.safetensors"
)


def has_begun(out: Path) -> bool:
    return folder.is_finished(out) or (out / folder.CHECKPOINT / "config.json").is_file()


def was_only_claimed(out: Path) -> bool:
    """Whether the folder holds just what a run that was killed at its very start leaves behind."""
    inner = out / folder.CHECKPOINT
    if list(out.glob("*")) != [inner] or not inner.is_dir():
        return False
    names = {whole_name(path) or path.name for path in inner.iterdir()}
    return not names or ("lock" in names and names <= {"lock", "config.json", "items.csv", "vocabulary.model"})


def stored_inputs(data: Any, inputs: Inputs) -> dict[str, Any] | None:
    """The inputs as JSON that serves from any working directory, or None if they are objects in memory."""
    given = {name: value for name, value in vars(inputs).items() if value is not None}
    given |= {} if data is None else {"dataset": data}
    if not all(isinstance(given.get(name, ""), str | Path) for name in ("dataset", *FILES)):
        return None
    return given | {name: str(Path(given[name]).expanduser().absolute()) for name in FILES if name in given}


def earlier_options(out: Path, options: Options, given: Mapping[str, Any]) -> Options:
    """Those that the run began with, once none that is `given` now differs. The device may."""
    with folder.opening(out):
        earlier = Options(**folder.read_config(out)["options"])
    for name, value in asdict(earlier).items():
        if name in given and name != "device" and value != getattr(options, name):
            raise InputError(f"{out} began with {flag(name)} {value}, and --resume cannot change that.")
    return replace(earlier, device=options.device) if "device" in given else earlier


def check_data(out: Path, digest: str) -> None:
    if folder.read_config(out)["source"]["digest"] != digest:
        raise InputError(f"{out} began with other data, columns or splits. Give it those, or choose another --out.")


def begin(plan: Plan, checkpoint: Path) -> dict[str, Any]:
    """Write what an unfinished run needs beside its weights, and return its config."""
    write_table(experiment.items_of(plan), checkpoint / "items.csv")
    return folder.config_of(plan.options, plan.dataset.layout, experiment.source_of(plan))


@contextmanager
def claimed(
    out: Path, begin: Callable[[Path], dict[str, Any]], inputs: dict[str, Any] | None, resume: bool
) -> Iterator[Journal]:
    """The folder's journal, for this process alone. It is removed once the run is saved, or if it is still empty."""
    inner, made = out / folder.CHECKPOINT, not out.exists()
    try:
        inner.mkdir(parents=True, exist_ok=True)
        (lock := FileLock(inner / "lock")).acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another process is training into {out}.") from None
    except OSError as error:
        raise InputError(f"Cannot write to {out}: {error.strerror}.") from error
    fresh = not has_begun(out)
    try:
        if fresh:
            write_json(begin(inner) | {"inputs": inputs}, inner / "config.json")
        elif not resume:
            folder.check_free(out)
        yield Journal(inner)
    except BaseException as error:
        if isinstance(error, KeyboardInterrupt) and any(inner.glob("[0-9]*")):
            _log.warning("Stopped. %s holds the best model so far, and --resume goes on with it.", out)
        raise
    finally:
        lock.release()
        if folder.is_finished(out):
            tidy(out)
        elif fresh and not any(inner.glob("[0-9]*")):
            _remove_checkpoint(inner)
            if made:
                with suppress(OSError):
                    out.rmdir()


def tidy(out: Path) -> None:
    """Remove the checkpoint of a finished run, and what a kill left half written. Other files are the user's."""
    inner = out / folder.CHECKPOINT
    with suppress(InputError, KeyError):
        if folder.read_config(inner)["source"]["digest"] == folder.read_config(out)["source"]["digest"]:
            _remove_checkpoint(inner)
    for path in out.iterdir():
        if _RUN_FILES.fullmatch(whole_name(path)):
            path.unlink()


def _remove_checkpoint(inner: Path) -> None:
    """Remove the files that training wrote, and the folder if that empties it."""
    ours = [path for path in inner.iterdir() if _CHECKPOINT_FILES.fullmatch(whole_name(path) or path.name)]
    with suppress(OSError):
        # The config goes last, as it is what shows the others to be ours.
        for path in [inner / "lock", *sorted(ours, key=lambda path: path.name == "config.json")]:
            path.unlink(missing_ok=True)
        inner.rmdir()


def trainings(out: Path) -> list[tuple[dict[str, Any], State]]:
    """Those that have begun, for use before the run is finished."""
    if not (found := Journal(out / folder.CHECKPOINT).trainings()):
        raise InputError(f"{out} was stopped before its first epoch ended. Pass --resume to train.")
    _log.warning("%s is unfinished, and this is its best model so far. --resume goes on with it.", out)
    return found


def load(out: Path) -> experiment.Results:
    """For each split that has begun, its best model so far. Nothing has a test score."""
    config, inner, begun = folder.read_config(out), out / folder.CHECKPOINT, trainings(out)
    with folder.opening(out):
        options = Options(**config["options"])
        splits = [[pair for pair in begun if pair[0]["run"] == number] for number in range(options.splits or 1)]
        trained = [_best(options, own) for own in splits if own]
        scores = {"val": [split.best.val for split in trained], "test": [float("nan")] * len(trained)}
        summary = experiment.summary(options, {str(options.metric): scores}, trained) | {"finished": False}
        return experiment.Results(
            replace(options, refit=False),
            Layout.from_json(config["layout"]),
            config["source"],
            [split.member for split in trained],
            summary,
            pd.DataFrame(columns=["run", "id", "split", "target", "prediction"]),
            experiment.history_of(trained),
            folder.read_items(inner),
        )


def _best(options: Options, trainings: list[tuple[dict[str, Any], State]]) -> Trained:
    higher_is_better = metrics.METRICS[str(options.metric)].higher_is_better
    bests = [best_of(state.history or [NO_EPOCH], higher_is_better) for _, state in trainings]
    firsts = [place for place, (facts, _) in enumerate(trainings) if facts["member"]["networks"] == 1]
    first = max(firsts, key=lambda place: bests[place].merit(higher_is_better))
    # An ensemble is filled only once its first network has been chosen.
    own = [trainings[first], *trainings[len(firsts) :]]
    member = Member.from_json(options, own[-1][0]["member"])
    for network, (_, state) in zip(member.networks, own, strict=True):
        network.load_state_dict(state.best)
    return Trained(member, [state.history for _, state in own], bests[first])
