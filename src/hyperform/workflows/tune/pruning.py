"""When `tune` gives up a trial. Optuna's median pruner would forget the trials that stopped early."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from scipy import special

from hyperform.runs.plan import Plan
from hyperform.training.loop import Epoch

_EPOCHS_A_REPORT = 5
_RIVALS_NEEDED = 4
# Users ask for many splits where one says little, so from this many on, whole splits are compared and not epochs.
_MANY_SPLITS = 5
_SPLITS_NEEDED, _LEVEL = 3, 0.05


class Pruner:
    """Keeps a trial's validation scores in its study, and raises Optuna's `TrialPruned` once they lag."""

    def __init__(self, optuna: Any, trial: Any, plan: Plan) -> None:
        self.optuna, self.trial, self.splits = optuna, trial, len(plan.problem.splits)
        self.sign = 1 if plan.task.metrics[plan.options.metric] else -1
        # Strong regularisation starts slowly, and must not be pruned for that.
        self.spared = max(4 * _EPOCHS_A_REPORT, plan.options.to_json().get("epochs", 0) // 10)
        self.epochs: list[float] = []

    def after_epoch(self, epoch: Epoch) -> None:
        """Only the first network of the first split is judged."""
        self.epochs.append(self.sign * epoch.val)
        if self.splits >= _MANY_SPLITS or epoch.epoch != len(self.epochs) or epoch.epoch % _EPOCHS_A_REPORT:
            return
        self.trial.report(self.sign * max(self.epochs), epoch.epoch)
        rivals = [self._signed(trial) for trial in self._complete()]
        if epoch.epoch >= self.spared and under_median(max(self.epochs), epoch.epoch, rivals):
            raise self.optuna.TrialPruned("pruned")

    def after_split(self, scores: Sequence[float]) -> None:
        if self.splits < _MANY_SPLITS:
            return
        self.trial.report(scores[-1], len(scores) - 1)
        if len(scores) < self.splits and self._complete():
            best = self._signed(self.trial.study.best_trial)
            if behind([self.sign * score - best[number] for number, score in enumerate(scores)]):
                raise self.optuna.TrialPruned("pruned")

    def _complete(self) -> list[Any]:
        return self.trial.study.get_trials(False, (self.optuna.trial.TrialState.COMPLETE,))

    def _signed(self, trial: Any) -> dict[int, float]:
        return {step: self.sign * value for step, value in trial.intermediate_values.items()}


def under_median(score: float, epoch: int, rivals: Sequence[Mapping[int, float]]) -> bool:
    """Whether a score is under the rivals' median at an epoch. A rival that stopped earlier keeps its last score."""
    reached = [[best for step, best in rival.items() if step <= epoch] for rival in rivals]
    scores = [max(bests) for bests in reached if bests]
    return len(scores) >= _RIVALS_NEEDED and score < statistics.median(scores)


def behind(gains: Sequence[float]) -> bool:
    """Whether the gains over the best trial, one for each split so far, are negative by Student's one-sided test."""
    if len(gains) < _SPLITS_NEEDED:
        return False
    error = statistics.stdev(gains) / len(gains) ** 0.5
    return statistics.fmean(gains) < float(special.stdtrit(len(gains) - 1, _LEVEL)) * error
