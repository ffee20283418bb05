"""Fitting one predictor, which is given no test item; and fitting and scoring one on each split of a plan."""

import logging
import statistics
import time
from collections import Counter
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from hyperform.data.dataset import Dataset
from hyperform.recipes.base import Settings, with_values
from hyperform.runs.plan import Plan
from hyperform.runs.results import Fitted, Results, Scores, history_of, summary
from hyperform.schema import Values
from hyperform.tasks.base import find_task, zero_filled
from hyperform.training.checkpoints import Checkpoints
from hyperform.training.loop import Report
from hyperform.training.processes import find_device, seeded
from hyperform.training.progress import Progress

# Between the seeds of an ensemble's networks, so that they are not the seeds of other splits.
_SEED_STRIDE = 1_000_003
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


def fit_predictor(
    dataset: Dataset, train: np.ndarray, val: np.ndarray, settings: Settings, monitor: Monitor | None = None
) -> Fitted:
    """Train once for each value of each open choice, keep what validates best, and then fill its ensemble."""
    task, device, monitor = find_task(settings.task), find_device(settings.device), monitor or Monitor(Progress(False))

    def add_network(fitted: Fitted, objective: object, watch: Report | None) -> None:
        predictor, count = fitted.predictor, len(fitted.histories)
        title = monitor.title + spelled(predictor.settings.chosen) + (f", network {count + 1}" if count else "")
        show = partial(monitor.progress.epochs, title, watch=watch)
        with seeded(settings.seed + count * _SEED_STRIDE, device):
            network = predictor.add_network().to(device)
            facts, own = {"run": monitor.number, "member": predictor.to_json()}, predictor.settings.of_model
            with monitor.checkpoints.next(facts) if monitor.checkpoints else nullcontext() as store:
                fitted.histories.append(settings.recipe.fit(network, objective, own, store, show))

    def candidate(chosen: Values) -> tuple[Fitted, object]:
        fitted = Fitted(task.predictor.prepare(dataset, train, val, settings.choose(settings.chosen | chosen)), [])
        add_network(fitted, objective := fitted.predictor.objective(dataset, train, val, device), monitor.watch)
        return fitted, objective

    best = candidate({name: values[0] for name, values in settings.choices.items()})
    for name, values in settings.choices.items():
        rivals = [candidate(best[0].predictor.settings.chosen | {name: value}) for value in values[1:]]
        best = max(best, *rivals, key=lambda pair: pair[0].merit)
    while len(best[0].histories) < settings.ensemble:
        add_network(*best, None)
    return best[0]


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
        how = f" (epoch {fitted[-1].best.epoch}{spelled(predictor.settings.chosen)})" if histories[0] else ""
        _log.info("Split %d: validation %.4f, test %.4f%s", number, val, test, how)
    metrics = summary(scores, fitted, finished=True)
    if plan.refit:
        fitted.append(_refitted(plan, fitted, Monitor(progress, "All items", checkpoints, len(fitted))))
        _log.info("Trained again on all %s labelled items, for prediction", f"{len(problem.items):,}")
    predictions = zero_filled(pd.concat(tables, ignore_index=True))
    found = [split.predictor for split in fitted], metrics, predictions, history_of(fitted)
    return Results(plan.options, *task.record(problem), *found, task.files(problem, plan.refit), arrays, seconds)


def _refitted(plan: Plan, earlier: list[Fitted], monitor: Monitor) -> Fitted:
    """Train on every labelled item, with the splits' commonest choices and for the median of their best epochs."""
    chosen = Counter(tuple(split.predictor.settings.chosen.items()) for split in earlier).most_common(1)[0][0]
    schedule = {"epochs": statistics.median_high(split.best.epoch for split in earlier), "patience": 0}
    settings, items = with_values(plan.settings.choose(dict(chosen)), schedule | {"choices": {}}), plan.problem.items
    return fit_predictor(plan.problem.dataset, items, items[:0], settings, monitor)
