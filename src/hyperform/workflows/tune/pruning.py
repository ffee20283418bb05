"""When `tune` stops an unpromising trial early.

Optuna's median pruner is not used, because it forgets the trials that early stopping ended before the current epoch.
"""

import statistics
from collections.abc import Mapping, Sequence

from optuna import Trial, TrialPruned
from optuna.trial import FrozenTrial, TrialState
from scipy import special

from hyperform.runs.plan import Plan
from hyperform.training.loop import Epoch

_EPOCHS_PER_REPORT = 5
_MIN_TRIALS_FOR_MEDIAN = 4
# Users ask for many splits where one split says little. So from this many on, trials are pruned by whole splits
# instead of by epochs.
_MANY_SPLITS = 5
_MIN_SPLITS_FOR_TEST = 3
_SIGNIFICANCE_LEVEL = 0.05


class Pruner:
    """Reports one trial's validation scores to its study, and raises `TrialPruned` when they lag behind."""

    def __init__(self, trial: Trial, plan: Plan) -> None:
        self._trial = trial
        self._split_count = len(plan.problem.splits)
        # Scores are multiplied by this sign, so that higher is better.
        self._sign = 1 if plan.task.metrics[plan.options.metric] else -1
        # A trial with strong regularisation starts slowly, and must not be pruned for that.
        self._warmup_epochs = max(4 * _EPOCHS_PER_REPORT, plan.options.to_json().get("epochs", 0) // 10)
        self._epoch_scores: list[float] = []

    def after_epoch(self, epoch: Epoch) -> None:
        """Prune the trial if its best score so far is below the median of the completed trials at this epoch.

        This is called during the first split. Only the first network that is trained on it is judged.
        """
        self._epoch_scores.append(self._sign * epoch.val)
        is_first_network = epoch.epoch == len(self._epoch_scores)
        if self._split_count >= _MANY_SPLITS or not is_first_network or epoch.epoch % _EPOCHS_PER_REPORT:
            return
        best_score = max(self._epoch_scores)
        self._trial.report(self._sign * best_score, epoch.epoch)
        completed = [self._reported_scores(trial) for trial in self._completed_trials()]
        if epoch.epoch >= self._warmup_epochs and is_below_median(best_score, epoch.epoch, completed):
            raise TrialPruned("pruned")

    def after_split(self, scores: Sequence[float]) -> None:
        """With many splits, prune the trial if its scores on the splits so far are worse than the best trial's."""
        if self._split_count < _MANY_SPLITS:
            return
        self._trial.report(scores[-1], len(scores) - 1)
        if len(scores) < self._split_count and self._completed_trials():
            best_scores = self._reported_scores(self._trial.study.best_trial)
            gains = [self._sign * score - best_scores[split] for split, score in enumerate(scores)]
            if is_significantly_worse(gains):
                raise TrialPruned("pruned")

    def _completed_trials(self) -> list[FrozenTrial]:
        return self._trial.study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])

    def _reported_scores(self, trial: FrozenTrial) -> dict[int, float]:
        """Return a trial's scores by epoch or by split, with the sign that makes higher better."""
        return {step: self._sign * value for step, value in trial.intermediate_values.items()}


def is_below_median(score: float, epoch: int, other_trials: Sequence[Mapping[int, float]]) -> bool:
    """Whether a score is below the median of other trials' best scores up to this epoch.

    Each of `other_trials` maps epochs to scores. A trial that stopped before this epoch still counts.
    """
    best_scores = []
    for scores_by_epoch in other_trials:
        scores_so_far = [value for step, value in scores_by_epoch.items() if step <= epoch]
        if scores_so_far:
            best_scores.append(max(scores_so_far))
    return len(best_scores) >= _MIN_TRIALS_FOR_MEDIAN and score < statistics.median(best_scores)


def is_significantly_worse(gains: Sequence[float]) -> bool:
    """Whether the gains over the best trial, one for each split so far, are negative by a one-sided t-test."""
    if len(gains) < _MIN_SPLITS_FOR_TEST:
        return False
    standard_error = statistics.stdev(gains) / len(gains) ** 0.5
    critical_t = float(special.stdtrit(len(gains) - 1, _SIGNIFICANCE_LEVEL))
    return statistics.fmean(gains) < critical_t * standard_error
