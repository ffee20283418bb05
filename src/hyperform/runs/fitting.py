"""Fitting one predictor, which is given no test item; and fitting and scoring one on each split of a plan."""

import logging
import math
import statistics
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any, Self

import numpy as np
import pandas as pd

from hyperform.data.dataset import Dataset
from hyperform.recipes.base import Settings, with_values
from hyperform.runs import auto
from hyperform.runs.plan import Plan
from hyperform.runs.results import Fitted, Results, Scores, history_of, summary
from hyperform.schema import Values
from hyperform.tasks.base import find_task, zero_filled
from hyperform.training.checkpoints import Checkpoint, Checkpoints
from hyperform.training.loop import Report
from hyperform.training.processes import find_device, seeded
from hyperform.training.progress import Progress

# Between the seeds of an ensemble's networks, so that they are not the seeds of other splits.
_SEED_STRIDE = 1_000_003
# With fewer validation items, an early lead says too little. The last two candidates are judged at this epoch.
_RACED_FROM, _LAST_HEAT = 500, 40
_log = logging.getLogger("hyperform")


def spelled(chosen: Values) -> str:
    return "".join(f", {name} {value}" for name, value in chosen.items())


@dataclass(frozen=True)
class Monitor:
    """Who follows a fit: the progress bars, the checkpoints, and a function that sees each candidate's epochs."""

    progress: Progress
    title: str = "Training"
    checkpoints: Checkpoints | None = None
    number: int = 0  # the predictor's place in its run
    watch: Report | None = None


class _Training:
    """The training of one more network of a predictor, which can pause."""

    def __init__(self, fitted: Fitted, objective: object, monitor: Monitor) -> None:
        self.fitted, self.objective, self.monitor, self.place = fitted, objective, monitor, len(fitted.histories)

    def train(self, until: float = math.inf) -> Self:
        (predictor, histories), monitor, first = self.fitted, self.monitor, not self.place
        settings, device = predictor.settings, find_device(predictor.settings.device)
        title = monitor.title + spelled(settings.chosen) + ("" if first else f", network {self.place + 1}")
        show = partial(monitor.progress.epochs, title, watch=monitor.watch if first else None)
        with seeded(settings.seed + self.place * _SEED_STRIDE, device):
            if len(histories) == self.place:
                self.network = predictor.add_network().to(device)
                facts = {"run": monitor.number, "member": predictor.to_json()}
                self.store = monitor.checkpoints.find(facts) if monitor.checkpoints else Checkpoint()
            with self.store.open_until(until) as store:
                history = settings.recipe.fit(self.network, self.objective, settings.of_model, store, show)
        histories[self.place :] = [history]
        return self

    def loss_by(self, epoch: int) -> float:
        """The least validation loss. A resumed training may be further on, and must be judged as it was then."""
        return min((early.val_loss for early in self.fitted.histories[self.place][:epoch]), default=math.inf)


def fit_predictor(
    dataset: Dataset,
    train: np.ndarray,
    val: np.ndarray,
    settings: Settings,
    monitor: Monitor | None = None,
    held_out: np.ndarray | None = None,
) -> Fitted:
    """Settle the open choices on validation, and then fill the ensemble of what is best.

    If `val` is only a part of the `held_out` items, the predictor still gets an output for each of their classes.
    """
    held_out = val if held_out is None else held_out
    task, device, monitor = find_task(settings.task), find_device(settings.device), monitor or Monitor(Progress(False))
    if settings.recipe.variant == "blend":
        return auto.fit_blend(dataset, train, val, settings, monitor, fit_predictor)
    objectives: dict[str, object] = {}

    def candidate(chosen: Values) -> _Training:
        with_choices = settings.choose(settings.chosen | chosen)
        predictor = task.predictor(settings).prepare(dataset, train, held_out, with_choices)
        # Candidates that differ only in the model share their data, which may be large.
        if (data := repr((predictor.settings.data, predictor.settings.of_task))) not in objectives:
            objectives[data] = predictor.objective(dataset, train, val, device)
        return _Training(Fitted(predictor, []), objectives[data], monitor)

    raced = len(val) >= _RACED_FROM and not settings.data.fanout
    best: Any = (_race if raced else _one_at_a_time)(candidate, settings.choices)
    while len(best.fitted.histories) < settings.ensemble:
        _Training(best.fitted, best.objective, monitor).train()
    # The loaders may be large.
    objectives.clear()
    fitted, best = best.fitted, None
    fitted.predictor.finish(dataset, train, val, device)
    return fitted


def _one_at_a_time(candidate: Callable[[Values], _Training], choices: Mapping[str, Sequence[Any]]) -> _Training:
    """Train to the end with each value of each choice in turn, and keep the value that scores best."""
    best = candidate({name: values[0] for name, values in choices.items()}).train()
    for name, values in choices.items():
        rivals = [candidate(best.fitted.predictor.settings.chosen | {name: value}).train() for value in values[1:]]
        best = max(best, *rivals, key=lambda training: training.fitted.merit)
    return best


def _race(candidate: Callable[[Values], _Training], choices: Mapping[str, Sequence[Any]]) -> _Training:
    """Successive halving over all combinations, by the validation loss, which tells sooner than the score."""
    field = [candidate(dict(zip(choices, values, strict=True))) for values in product(*choices.values())]
    while len(field) > 1:
        epoch = math.ceil(2 * _LAST_HEAT / len(field))
        field = sorted(field, key=lambda training: training.train(epoch).loss_by(epoch))[: len(field) // 2]
    return field[0].train()


def fit_split(plan: Plan, monitor: Monitor) -> Fitted:
    """Fit the predictor of the split that has the monitor's number."""
    (train, val, _), seed = plan.problem.splits[monitor.number], plan.settings.seed + monitor.number
    return fit_predictor(plan.visible(monitor.number), train, val, replace(plan.settings, seed=seed), monitor)


def train_splits(plan: Plan, progress: Progress, checkpoints: Checkpoints | None = None) -> Results:
    """Fit and score a predictor on each split, and refit if asked. Every process of the group must call this."""
    task, problem, settings = plan.task, plan.problem, plan.settings
    fitted, tables, seconds, arrays = [], [], [], []
    scores: Scores = {name: {"val": [], "test": []} for name in task.metrics_of(settings.objective)}
    _log.info("Model: %s", settings.label)
    for number, split in enumerate(problem.splits):
        start = time.perf_counter()
        fitted.append(fit_split(plan, Monitor(progress, f"Split {number}", checkpoints, number)))
        seconds.append(time.perf_counter() - start)
        predictor, histories = fitted[-1]
        arrays.append(predictor.predict_split(plan.visible(number), split, find_device(settings.device)))
        score = predictor.scorer(problem.dataset, arrays[-1])
        for name, parts in scores.items():
            for part, values in parts.items():
                values.append(score(name, getattr(split, part)))
        tables.append(predictor.table(problem.dataset, split, arrays[-1]))
        tables[-1].insert(0, "run", number)
        val, test = (values[-1] for values in scores[settings.metric].values())
        how = f", epoch {fitted[-1].best.epoch}" * bool(histories[0]) + spelled(predictor.settings.chosen)
        how = how and f" ({how[2:]})"
        if settings.metric in task.reconstruction_metrics:
            _log.info("Split %d: reconstruction %.4f%s", number, test, how)
        else:
            _log.info("Split %d: validation %.4f, test %.4f%s", number, val, test, how)
    metrics = summary(scores, fitted, finished=True)
    found = [split.predictor.findings(rows) for split, rows in zip(fitted, tables, strict=True)]
    metrics |= {key: [own[key] for own in found] for key in found[0]}
    if plan.refit:
        fitted.append(_refitted(plan, fitted, Monitor(progress, "All items", checkpoints, len(fitted))))
        _log.info("Trained again on all %s labelled items, for prediction", f"{len(problem.items):,}")
    predictions = zero_filled(pd.concat(tables, ignore_index=True)) if tables[1:] else tables[0]
    outcome = [split.predictor for split in fitted], metrics, predictions, history_of(fitted)
    return Results(plan.options, *task.record(problem), *outcome, task.files(problem, plan.refit), arrays, seconds)


def _refitted(plan: Plan, earlier: list[Fitted], monitor: Monitor) -> Fitted:
    """Train on every labelled item, with the splits' commonest choices and for the median of their best epochs."""
    chosen = Counter(tuple(split.predictor.settings.chosen.items()) for split in earlier).most_common(1)[0][0]
    schedule = {"epochs": statistics.median_high(split.best.epoch for split in earlier), "patience": 0}
    settings, items = with_values(plan.settings.choose(dict(chosen)), schedule | {"choices": {}}), plan.problem.items
    return fit_predictor(plan.problem.dataset, items, items[:0], settings, monitor)
