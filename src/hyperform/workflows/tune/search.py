"""The search for settings. It is given no test score."""

import logging
import statistics
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w
from filelock import FileLock, Timeout

from hyperform.data.dataset import Dataset
from hyperform.errors import InputError, require
from hyperform.io.writing import write_bytes
from hyperform.learners import workload
from hyperform.options import OptionValues
from hyperform.runs.migrate.options import CONFIG_FILE_MARK
from hyperform.runs.plan import Plan, describe
from hyperform.runs.train import fit_split
from hyperform.training.loop import Diverged
from hyperform.training.monitor import Monitor
from hyperform.training.processes import find_device
from hyperform.training.progress import Progress, log_level
from hyperform.workflows.tune.pruning import Pruner
from hyperform.workflows.tune.study import LOCKS, neighbour, open_study, starts, study_lock

_log = logging.getLogger("hyperform")

# Among a dozen settings, a free draw is seldom as good as the defaults. So only one trial in this many is free.
_FREE_EVERY = 4


def search(dataset: Dataset, given: OptionValues, trials: int, out: Path, progress: Progress) -> OptionValues:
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
                    seed = plan.options.seed + done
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
        _log.info("Best validation %s: %.4f", plan.options.metric, study.best_value)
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


def _next_start(study: Any, first: list[OptionValues], states: Any) -> OptionValues | None:
    # What has been tried stands, unless its worker was stopped.
    tried = [trial.system_attrs.get("fixed_params") for trial in study.trials if trial.state != states.FAIL]
    return next((settings for settings in first if settings not in tried), None)


def _near_best(study: Any, space: OptionValues, seed: int, states: Any) -> OptionValues | None:
    if not study.get_trials(False, (states.COMPLETE,)):
        return None
    random, tried = np.random.default_rng(seed), [t.params for t in study.trials if t.state != states.FAIL]
    drawn = (neighbour(study.best_params, space, random) for _ in range(100))
    return next((settings for settings in drawn if settings not in tried), None)


def _objective(optuna: Any, trial: Any, plan: Plan, space: OptionValues, progress: Progress) -> float:
    """Draw a trial's settings, train on each split, and return the mean validation score."""
    drawn = {
        name: trial.suggest_float(name, *values, log=True)
        if isinstance(values, tuple)
        else trial.suggest_categorical(name, values)
        for name, values in space.items()
    }
    room = max(workload.room(plan.options.device), workload.total_memory(plan.problem, plan.options))
    plan = replace(plan, options=plan.options.updated(drawn))
    if workload.total_memory(plan.problem, plan.options) > room:
        raise optuna.TrialPruned("too large for the memory")
    pruner, scores = Pruner(optuna, trial, plan), []
    # A trial must not be pruned by a metric other than the study's.
    metric = plan.options.metric
    prunes_epochs = plan.task.epoch_metric(metric) == metric
    for number, split in enumerate(plan.problem.splits):
        watch = pruner.after_epoch if prunes_epochs and not number else None
        learner = fit_split(plan, Monitor(progress, f"Split {number}", run=number, watch=watch))
        predict = partial(learner.predict, device=find_device(plan.options.device))
        scores.append(plan.task.validation_score(plan.problem, split, predict, learner.validation, metric))
        pruner.after_split(scores)
    return statistics.fmean(scores)


def _write_best(study: Any, plan: Plan, out: Path) -> OptionValues:
    best = plan.options.updated(study.best_params).to_json() | {"device": None}
    return write_settings(best, f"Validation {plan.options.metric}: {study.best_value:.4f}", out / "best.toml")


def write_settings(values: OptionValues, comment: str, path: Path) -> OptionValues:
    """Write the values that are set to a TOML file, and return them."""
    settings = {name: value for name, value in values.items() if value is not None}
    write_bytes(f"{CONFIG_FILE_MARK}\n# {comment}\n{tomli_w.dumps(settings)}".encode(), path)
    return settings


def _spelled(values: OptionValues) -> str:
    return ", ".join(f"{name} {value:{'.3g' * isinstance(value, float)}}" for name, value in values.items())
