"""The search for settings. It is given no test score."""

import json
import logging
import statistics
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from hyperform.data.writing import write_bytes
from hyperform.errors import InputError, require
from hyperform.training import folder, memory, metrics
from hyperform.training.console import Progress
from hyperform.training.fitting import best_member
from hyperform.training.loop import Diverged
from hyperform.training.member import find_device
from hyperform.training.plan import Plan
from hyperform.training.pruning import Pruner
from hyperform.training.search_space import neighbour, search_space, starts

_log = logging.getLogger("hyperform")

FORMAT_VERSION = 1
# Among a dozen settings, a free draw is seldom as good as the defaults. So only one trial in this many is free.
_FREE_EVERY = 4
_LOCKS = ".locks"
_BY_MEMORY = {"fanout", "batch_size", "epochs", "patience"}


def search(plan: Plan, given: set[str], trials: int, out: Path, progress: Progress) -> dict[str, Any]:
    """Bring the study in `out` to so many trials. Returns the best options, which best.toml holds after each trial."""
    optuna, space = require("optuna", "tune"), search_space(plan, given)
    if not space:
        raise InputError(f"Every setting that tune searches for {plan.options.model} is given. Leave some out.")
    states, before = optuna.trial.TrialState, optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with (turn := _turn(out)):
            study, plan = _study(optuna, plan, given, space, out)
        first = starts(plan, space)
        while True:
            with turn:
                running = _still_running(study, out, states)
                done = len(study.get_trials(False, (states.COMPLETE, states.PRUNED))) + len(running)
                if done < trials:
                    # Seeded by the count, so that a resumed study draws what an unbroken one would.
                    seed = plan.options.seed + done
                    study.sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=6, constant_liar=True)
                    settings = _next_start(study, first, states)
                    if not settings and (done + 1) % _FREE_EVERY:
                        settings = _near_best(study, space, seed, states)
                    if settings and not study.get_trials(False, (states.WAITING,)):
                        study.enqueue_trial(settings)
                    trial = study.ask()
                    (alive := _sign_of_life(out, trial.number)).acquire()
            if done >= trials:
                if not running:
                    break
                # Wait for another worker's trial, and take its place if that worker dies.
                with _sign_of_life(out, running[0].number):
                    continue
            try:
                outcome = f"validation {study.tell(trial, _objective(optuna, trial, plan, space, progress)).value:.4f}"
                with turn:
                    _write_best(study, plan, out)
            except (optuna.TrialPruned, Diverged) as reason:
                study.tell(trial, state=states.PRUNED)
                outcome = "diverged" if isinstance(reason, Diverged) else str(reason)
            finally:
                alive.release()
            _log.info("Trial %d of %d: %s (%s)", done + 1, trials, outcome, _spelled(trial.params))
        if not study.get_trials(False, (states.COMPLETE,)):
            raise InputError("Every trial diverged. Give a lower --lr, or more --trials.")
        _log.info("Best validation %s: %.4f", plan.options.metric, study.best_value)
        with turn:
            return _write_best(study, plan, out)
    finally:
        optuna.logging.set_verbosity(before)


def _turn(out: Path) -> FileLock:
    """The lock under which the workers of one study take turns."""
    try:
        folder.check_free(out)
    except InputError:
        if not (out / _LOCKS).is_dir() and not (out / "study.jsonl").exists():
            raise
    (out / _LOCKS).mkdir(parents=True, exist_ok=True)
    return FileLock(out / _LOCKS / "study")


def _sign_of_life(out: Path, number: int) -> FileLock:
    """Held while that trial runs. The system frees it if the worker is killed."""
    return FileLock(out / _LOCKS / str(number))


def _still_running(study: Any, out: Path, states: Any) -> list[Any]:
    """The trials that other workers are at. One whose worker has gone fails, and does not count."""
    for trial in study.get_trials(False, (states.RUNNING,)):
        with suppress(Timeout), _sign_of_life(out, trial.number).acquire(timeout=0):
            study.tell(trial.number, state=states.FAIL, skip_if_finished=True)
    return study.get_trials(False, (states.RUNNING,))


def _study(optuna: Any, plan: Plan, given: set[str], space: dict[str, Any], out: Path) -> tuple[Any, Plan]:
    """A new study, or the one in `out` if it is of the same data and options; and the plan to follow in it."""
    journal, files = out / "study.jsonl", optuna.storages.journal
    backend = files.JournalFileBackend(str(journal), files.JournalFileOpenLock(str(journal)))
    try:
        study = optuna.create_study(
            storage=optuna.storages.JournalStorage(backend),
            study_name="hyperform",
            direction="maximize" if metrics.METRICS[str(plan.options.metric)].higher_is_better else "minimize",
            load_if_exists=True,
        )
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{journal} is damaged: {error}") from error
    # Whether to sample was settled by the memory of the study's first machine.
    settled = study.user_attrs.get("facts", {}).items()
    plan = replace(plan, options=replace(plan.options, **{k: v for k, v in settled if k in _BY_MEMORY - given}))
    fixed = {name: value for name, value in asdict(plan.options).items() if name not in {*space, "device"}}
    facts = {"format_version": FORMAT_VERSION, "data": plan.digest(), "searched": list(space), **fixed}
    stored = study.user_attrs.get("facts", facts)
    if stored["format_version"] > FORMAT_VERSION:
        raise InputError(f"{out} is from a later hyperform. Upgrade hyperform.")
    for name in [name for name in stored if stored[name] != facts.get(name)]:
        what = "other data or splits" if name == "data" else f"{name} = {stored[name]}"
        raise InputError(f"{out} holds a study with {what}. Repeat its command, or choose another --out.")
    if "facts" not in study.user_attrs:
        study.set_user_attr("facts", facts)
    return study, plan


def _next_start(study: Any, first: list[dict[str, Any]], states: Any) -> dict[str, Any] | None:
    # What has been tried stands, unless its worker was stopped.
    tried = [trial.system_attrs.get("fixed_params") for trial in study.trials if trial.state != states.FAIL]
    return next((settings for settings in first if settings not in tried), None)


def _near_best(study: Any, space: dict[str, Any], seed: int, states: Any) -> dict[str, Any] | None:
    if not study.get_trials(False, (states.COMPLETE,)):
        return None
    random, tried = np.random.default_rng(seed), [t.params for t in study.trials if t.state != states.FAIL]
    drawn = (neighbour(study.best_params, space, random) for _ in range(100))
    return next((settings for settings in drawn if settings not in tried), None)


def _objective(optuna: Any, trial: Any, plan: Plan, space: dict[str, Any], progress: Progress) -> float:
    """The mean validation score."""
    drawn = {
        name: trial.suggest_float(name, *values, log=True)
        if isinstance(values, tuple)
        else trial.suggest_categorical(name, values)
        for name, values in space.items()
    }
    room = max(memory.room(plan.options.device), memory.needed(plan.dataset, plan.options, plan.splits))
    plan, metric = replace(plan, options=replace(plan.options, **drawn)), str(plan.options.metric)
    if memory.needed(plan.dataset, plan.options, plan.splits) > room:
        raise optuna.TrialPruned("too large for the memory")
    pruner, scores = Pruner(optuna, trial, plan), []
    for number, split in enumerate(plan.splits):
        member = best_member(plan, number, progress, None if number else pruner.after_epoch).member
        decoded = member.predict(plan.seen(number), find_device(plan.options.device), split.val).mean(0)[split.val]
        scores.append(
            metrics.score(metric, member.targets.encode(plan.labels)[split.val], decoded, member.targets.classes)
        )
        pruner.after_split(scores)
    return statistics.fmean(scores)


def _write_best(study: Any, plan: Plan, out: Path) -> dict[str, Any]:
    options = replace(plan.options, **study.best_params)
    comment = f"Validation {options.metric}: {study.best_value:.4f}"
    return write_settings(asdict(options) | {"device": None}, comment, out / "best.toml")


def write_settings(values: dict[str, Any], comment: str, path: Path) -> dict[str, Any]:
    """Write those that are set as a TOML file, and return them."""
    settings = {name: value for name, value in values.items() if value is not None and value is not False}
    # For these numbers, names and lists, JSON is TOML.
    lines = [f"# {comment}", *(f"{name} = {json.dumps(value)}" for name, value in settings.items())]
    write_bytes("\n".join([*lines, ""]).encode(), path)
    return settings


def _spelled(values: dict[str, Any]) -> str:
    return ", ".join(
        f"{name} {f'{value:.3g}' if isinstance(value, float) else value}" for name, value in values.items()
    )
