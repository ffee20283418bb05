"""Fitting and scoring a learner on each split of a plan. A learner is told which items to train and validate on."""

import logging
import math
import statistics
import time
from collections import Counter
from collections.abc import Sequence
from functools import partial

from hyperform.learners.base import Learner
from hyperform.learners.ensemble import learner_class
from hyperform.runs.commands.registry import find_commands
from hyperform.runs.plan import Plan
from hyperform.runs.results import Results, Scores, best_epoch, chosen_by_validation, history_of, summary
from hyperform.tasks.base import Evaluation
from hyperform.tasks.supervised.tables import concatenated
from hyperform.training.checkpoints import Checkpoints
from hyperform.training.monitor import Monitor
from hyperform.training.processes import find_device
from hyperform.training.progress import Progress

_log = logging.getLogger("hyperform")


def train_splits(plan: Plan, progress: Progress, checkpoints: Checkpoints | None = None) -> Results:
    """Fit and score a learner on each split, and refit if asked. Every process of the group must call this."""
    task, problem, options = plan.task, plan.problem, plan.options
    learners, evaluations, seconds = [], [], []
    scores: Scores = {name: {"val": [], "test": []} for name in task.metrics_of(options.objective)}
    _log.info("Model: %s", options.label)
    for number, split in enumerate(problem.splits):
        start = time.perf_counter()
        learners.append(fit_split(plan, Monitor(progress, f"Split {number}", checkpoints, number)))
        seconds.append(time.perf_counter() - start)
        evaluations.append(evaluate_split(plan, number, learners[-1]))
        evaluations[-1].table.insert(0, "run", number)
        for name, parts in scores.items():
            parts["val"].append(math.nan if name in task.unsplit_metrics else evaluations[-1].score(name, split.val))
            parts["test"].append(evaluations[-1].score(name, split.test))
        _log_split(plan, number, learners[-1], scores)
    details = [{**learner.details, **of_task.details} for learner, of_task in zip(learners, evaluations, strict=True)]
    metrics = summary(options.metric, scores, learners, details, finished=True)
    if options.refit:
        learners.append(_refitted(plan, learners, Monitor(progress, "All items", checkpoints, len(learners))))
        _log.info("Trained again on all %s labelled items, for prediction", f"{sum(task.split_sizes(problem)):,}")
    commands = find_commands(task.name)
    return Results(
        options,
        *commands.record_input(plan),
        learners,
        metrics,
        concatenated([evaluation.table for evaluation in evaluations]),
        history_of(learners),
        commands.input_files(plan),
        [evaluation.score for evaluation in evaluations],
        seconds,
    )


def fit_split(plan: Plan, monitor: Monitor) -> Learner:
    """Fit the learner of the split that has the monitor's number."""
    split = plan.problem.splits[monitor.run]
    options = plan.options.with_seed_offset(monitor.run)
    return learner_class(options).fit(options, plan.visible(monitor.run), split.train, split.val, monitor)


def evaluate_split(plan: Plan, number: int, learner: Learner) -> Evaluation:
    predict = partial(learner.predict, device=find_device(plan.options.device))
    return plan.task.evaluate(plan.problem, plan.problem.splits[number], predict, learner.validation)


def _log_split(plan: Plan, number: int, learner: Learner, scores: Scores) -> None:
    metric, epoch = plan.options.metric, best_epoch(learner)
    facts = [f"epoch {epoch.epoch}"] if epoch else []
    facts += [f"{name} {value}" for name, value in chosen_by_validation(plan.options, learner).items()]
    how = f" ({', '.join(facts)})" if facts else ""
    val, test = scores[metric]["val"][-1], scores[metric]["test"][-1]
    if metric in plan.task.reconstruction_metrics:
        _log.info("Split %d: reconstruction %.4f%s", number, test, how)
    elif not len(plan.problem.splits[number].test):
        _log.info("Split %d: %s %.4f%s", number, metric, test, how)
    elif metric in plan.task.unsplit_metrics:
        _log.info("Split %d: test %.4f%s", number, test, how)
    else:
        _log.info("Split %d: validation %.4f, test %.4f%s", number, val, test, how)


def _refitted(plan: Plan, earlier: Sequence[Learner], monitor: Monitor) -> Learner:
    """Train on every labelled item, with the splits' commonest choices and for the median of their best epochs."""
    choices = Counter(tuple(chosen_by_validation(plan.options, learner).items()) for learner in earlier)
    options = plan.options.updated(dict(choices.most_common(1)[0][0]))
    if epochs := [epoch.epoch for epoch in map(best_epoch, earlier) if epoch]:
        options = options.updated({"epochs": statistics.median_high(epochs)})
    items = plan.problem.items
    return learner_class(options).fit(options, plan.problem.dataset, items, items[:0], monitor)
