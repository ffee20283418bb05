"""The loop of `tune`, which chooses and runs the trials of an Optuna study. It never sees a test score.

The first trials are the model's defaults and other likely settings. After them, most trials change two settings of the
best trial so far, and the others are drawn by Optuna's TPE sampler.

Several processes may work on one study. Each holds the study's lock while it chooses a trial, and the trial's lock
while it runs it. The system releases a lock when its process dies, by which the others detect an abandoned trial.
"""

import logging
import statistics
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout
from optuna import Study, Trial, TrialPruned
from optuna.samplers import TPESampler
from optuna.trial import FrozenTrial, TrialState

from hyperform.data.dataset import Dataset
from hyperform.errors import InputError
from hyperform.learners import workload
from hyperform.options import OptionValues
from hyperform.runs.plan import Plan, describe
from hyperform.runs.train import fit_split
from hyperform.training.loop import Diverged
from hyperform.training.monitor import Monitor
from hyperform.training.processes import find_device
from hyperform.training.progress import Progress, log_level
from hyperform.workflows.tune.pruning import Pruner
from hyperform.workflows.tune.settings import write_settings
from hyperform.workflows.tune.space import SearchSpace, perturbed, starts
from hyperform.workflows.tune.study import LOCKS, open_study, study_lock

_log = logging.getLogger("hyperform")

# With a dozen settings, what the sampler draws is seldom as good as the defaults. So it draws one trial in this many.
_SAMPLED_EVERY = 4


def search(dataset: Dataset, given: OptionValues, trials: int, out: Path, progress: Progress) -> OptionValues:
    """Run trials until the study in `out` has `trials` of them, and return the best options.

    The file best.toml holds the best options so far after each trial.
    """
    with log_level(logging.getLogger("optuna"), logging.ERROR):
        study, plan, space = open_study(dataset, given, out)
        describe(plan)
        return _Search(study, plan, space, out, progress).run(trials)


class _Search:
    """One process's work on a study."""

    def __init__(self, study: Study, plan: Plan, space: SearchSpace, out: Path, progress: Progress) -> None:
        self.study = study
        self.plan = plan
        self.space = space
        self.out = out
        self.progress = progress
        self.starts = starts(plan, space)
        self.study_lock = study_lock(out)

    def run(self, total: int) -> OptionValues:
        """Run trials until the study has `total` finished ones, and return the best options."""
        while True:
            trial = None
            with self.study_lock:
                self._fail_abandoned_trials()
                running = self._trials(TrialState.RUNNING)
                count = len(self._trials(TrialState.COMPLETE, TrialState.PRUNED)) + len(running)
                if count < total:
                    trial = self._start_trial(count)
                    trial_lock = self._trial_lock(trial.number)
                    trial_lock.acquire()
            if trial is not None:
                try:
                    outcome = self._run_trial(trial)
                finally:
                    trial_lock.release()
                _log.info("Trial %d of %d: %s (%s)", count + 1, total, outcome, _format_settings(trial.params))
            elif running:
                # Wait until another process ends its trial. If that process dies, the next round replaces the trial.
                with self._trial_lock(running[0].number):
                    pass
            else:
                break
        if not self._trials(TrialState.COMPLETE):
            raise InputError("Every trial diverged. Give a lower --lr, or more --trials.")
        _log.info("Best validation %s: %.4f", self.plan.options.metric, self.study.best_value)
        return self._write_best()

    def _trials(self, *states: TrialState) -> list[FrozenTrial]:
        return self.study.get_trials(deepcopy=False, states=states)

    def _trial_lock(self, number: int) -> FileLock:
        return FileLock(self.out / LOCKS / str(number))

    def _fail_abandoned_trials(self) -> None:
        """Mark each running trial whose lock is free as failed, because its process is gone. It does not count."""
        for trial in self._trials(TrialState.RUNNING):
            with suppress(Timeout), self._trial_lock(trial.number).acquire(timeout=0):
                self.study.tell(trial.number, state=TrialState.FAIL, skip_if_finished=True)

    def _start_trial(self, count: int) -> Trial:
        """Choose the settings of the trial that follows `count` others, and register it as running."""
        # The seed depends on the count, so that a resumed study draws what an uninterrupted one would.
        seed = self.plan.options.seed + count
        self.study.sampler = TPESampler(seed=seed, n_startup_trials=6, constant_liar=True)
        # A trial that was interrupted has failed, and its settings may be tried again.
        earlier = [trial for trial in self.study.trials if trial.state != TrialState.FAIL]
        settings = self._untried_start(earlier)
        if not settings and (count + 1) % _SAMPLED_EVERY:
            settings = self._untried_neighbour_of_best(earlier, seed)
        if settings and not self._trials(TrialState.WAITING):
            self.study.enqueue_trial(settings)
        return self.study.ask()

    def _untried_start(self, earlier: list[FrozenTrial]) -> OptionValues | None:
        enqueued = [trial.system_attrs.get("fixed_params") for trial in earlier]
        return next((settings for settings in self.starts if settings not in enqueued), None)

    def _untried_neighbour_of_best(self, earlier: list[FrozenTrial], seed: int) -> OptionValues | None:
        """Perturb the best settings so far. Return None if there are none, or if 100 attempts give nothing new."""
        if not self._trials(TrialState.COMPLETE):
            return None
        random = np.random.default_rng(seed)
        tried = [trial.params for trial in earlier]
        candidates = (perturbed(self.study.best_params, self.space, random) for _ in range(100))
        return next((settings for settings in candidates if settings not in tried), None)

    def _run_trial(self, trial: Trial) -> str:
        """Run a trial, record its result in the study, and return its outcome for the log."""
        try:
            score = self._validation_score(trial)
        except (TrialPruned, Diverged) as reason:
            self.study.tell(trial, state=TrialState.PRUNED)
            return "diverged" if isinstance(reason, Diverged) else str(reason)
        finished = self.study.tell(trial, score)
        self._write_best()
        return f"validation {finished.value:.4f}"

    def _validation_score(self, trial: Trial) -> float:
        """Train with the trial's settings on each split, and return the mean validation score."""
        plan = replace(self.plan, options=self.plan.options.updated(_suggest(trial, self.space)))
        # A trial may always use as much memory as the study's initial options need.
        available = workload.room(plan.options.device)
        memory_limit = max(available, workload.total_memory(plan.problem, self.plan.options))
        if workload.total_memory(plan.problem, plan.options) > memory_limit:
            raise TrialPruned("too large for the memory")

        pruner = Pruner(trial, plan)
        metric = plan.options.metric
        # A trial must not be pruned by a metric other than the study's.
        can_prune_by_epoch = plan.task.epoch_metric(metric) == metric
        scores = []
        for number, split in enumerate(plan.problem.splits):
            watch = pruner.after_epoch if can_prune_by_epoch and number == 0 else None
            learner = fit_split(plan, Monitor(self.progress, f"Split {number}", run=number, watch=watch))
            predict = partial(learner.predict, device=find_device(plan.options.device))
            scores.append(plan.task.validation_score(plan.problem, split, predict, learner.validation, metric))
            pruner.after_split(scores)
        return statistics.fmean(scores)

    def _write_best(self) -> OptionValues:
        """Write the options of the best trial to best.toml, without the device, and return them."""
        with self.study_lock:
            best = self.plan.options.updated(self.study.best_params).to_json() | {"device": None}
            comment = f"Validation {self.plan.options.metric}: {self.study.best_value:.4f}"
            return write_settings(best, comment, self.out / "best.toml")


def _suggest(trial: Trial, space: SearchSpace) -> OptionValues:
    """Ask Optuna for the trial's value of each option. If settings were enqueued for the trial, it returns those."""
    settings: OptionValues = {}
    for name, values in space.items():
        if isinstance(values, tuple):
            low, high = values
            settings[name] = trial.suggest_float(name, low, high, log=True)
        else:
            settings[name] = trial.suggest_categorical(name, values)
    return settings


def _format_settings(settings: OptionValues) -> str:
    return ", ".join(
        f"{name} {value:.3g}" if isinstance(value, float) else f"{name} {value}" for name, value in settings.items()
    )
