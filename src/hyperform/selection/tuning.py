"""The search for settings. It is given no test score."""

import json
import logging
import statistics
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from hyperform.data.dataset import Dataset
from hyperform.io.writing import write_bytes
from hyperform.diagnostics import memory
from hyperform.errors import InputError, require
from hyperform.runs import folder
from hyperform.runs.fitting import Monitor, fit_split
from hyperform.runs.plan import Plan, describe
from hyperform.schema import Values
from hyperform.selection.pruning import Pruner
from hyperform.selection.study import LOCKS, neighbour, open_study, starts, study_lock
from hyperform.tasks.links.task import LinkTask
from hyperform.training.loop import Diverged
from hyperform.training.processes import find_device
from hyperform.training.progress import Progress, log_level

_log = logging.getLogger("hyperform")

# Among a dozen settings, a free draw is seldom as good as the defaults. So only one trial in this many is free.
_FREE_EVERY = 4


def search(dataset: Dataset, given: Values, trials: int, out: Path, progress: Progress) -> Values:
    """Bring the study in `out` to so many trials. Returns the best options, which best.toml holds after each trial."""
    optuna = require("optuna", "tune")
    states = optuna.trial.TrialState
    with log_level(logging.getLogger("optuna"), logging.ERROR):
        (study, plan, space), turn = open_study(optuna, dataset, given, out), study_lock(out)
        describe(plan)
        first = starts(plan, space)
        while True:
            with turn:
                running = _still_running(study, out, states)
                done = len(study.get_trials(False, (states.COMPLETE, states.PRUNED))) + len(running)
                if done < trials:
                    # Seeded by the count, so that a resumed study draws what an unbroken one would.
                    seed = plan.settings.seed + done
                    study.sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=6, constant_liar=True)
                    settings = _next_start(study, first, states)
                    if not settings and (done + 1) % _FREE_EVERY:
                        settings = _near_best(study, space, seed, states)
                    if settings and not study.get_trials(False, (states.WAITING,)):
                        study.enqueue_trial(settings)
                    trial = study.ask()
                    (alive := _trial_lock(out, trial.number)).acquire()
            if done >= trials:
                if not running:
                    break
                # Wait for another worker's trial, and take its place if that worker dies.
                with _trial_lock(out, running[0].number):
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
        _log.info("Best validation %s: %.4f", plan.settings.metric, study.best_value)
        with turn:
            return _write_best(study, plan, out)


def _trial_lock(out: Path, number: int) -> FileLock:
    """The lock that a worker holds while a trial runs. The system frees it if the worker is killed."""
    return FileLock(out / LOCKS / str(number))


def _still_running(study: Any, out: Path, states: Any) -> list[Any]:
    """The trials that other workers are at. One whose worker has gone fails, and does not count."""
    for trial in study.get_trials(False, (states.RUNNING,)):
        with suppress(Timeout), _trial_lock(out, trial.number).acquire(timeout=0):
            study.tell(trial.number, state=states.FAIL, skip_if_finished=True)
    return study.get_trials(False, (states.RUNNING,))


def _next_start(study: Any, first: list[Values], states: Any) -> Values | None:
    # What has been tried stands, unless its worker was stopped.
    tried = [trial.system_attrs.get("fixed_params") for trial in study.trials if trial.state != states.FAIL]
    return next((settings for settings in first if settings not in tried), None)


def _near_best(study: Any, space: Values, seed: int, states: Any) -> Values | None:
    if not study.get_trials(False, (states.COMPLETE,)):
        return None
    random, tried = np.random.default_rng(seed), [t.params for t in study.trials if t.state != states.FAIL]
    drawn = (neighbour(study.best_params, space, random) for _ in range(100))
    return next((settings for settings in drawn if settings not in tried), None)


def _objective(optuna: Any, trial: Any, plan: Plan, space: Values, progress: Progress) -> float:
    """Draw a trial's settings, train on each split, and return the mean validation score."""
    drawn = {
        name: trial.suggest_float(name, *values, log=True)
        if isinstance(values, tuple)
        else trial.suggest_categorical(name, values)
        for name, values in space.items()
    }
    room = max(memory.room(plan.settings.device), memory.needed(plan.problem, plan.settings))
    plan = plan.with_options(drawn)
    if memory.needed(plan.problem, plan.settings) > room:
        raise optuna.TrialPruned("too large for the memory")
    pruner, scores = Pruner(optuna, trial, plan), []
    # A trial must not be pruned by a metric other than the study's.
    metric = plan.settings.metric
    prunes_epochs = not isinstance(plan.task, LinkTask) or plan.task.epoch_metric(metric) == metric
    for number, split in enumerate(plan.problem.splits):
        watch = pruner.after_epoch if prunes_epochs and not number else None
        monitor = Monitor(progress, f"Split {number}", None, number, watch)
        predictor = fit_split(plan, monitor).predictor
        predicted = predictor.predict(plan.visible(number), split.val, find_device(plan.settings.device))
        scores.append(predictor.scorer(plan.problem.dataset, predicted)(metric, split.val))
        pruner.after_split(scores)
    return statistics.fmean(scores)


def _write_best(study: Any, plan: Plan, out: Path) -> Values:
    options = folder.options_to_json(own := plan.options | study.best_params)
    kept = {name: value for name, value in options.items() if name != "device" and (name in own or value is not False)}
    return write_settings(kept, f"Validation {plan.settings.metric}: {study.best_value:.4f}", out / "best.toml")


def write_settings(values: Values, comment: str, path: Path) -> Values:
    """Write the values that are set to a TOML file, and return them."""
    settings = {name: value for name, value in values.items() if value is not None}
    # For these numbers, names and lists, JSON is TOML.
    lines = [f"# {comment}", *(f"{name} = {json.dumps(value)}" for name, value in settings.items())]
    write_bytes("\n".join([*lines, ""]).encode(), path)
    return settings


def _spelled(values: Values) -> str:
    return ", ".join(f"{name} {value:{'.3g' * isinstance(value, float)}}" for name, value in values.items())
