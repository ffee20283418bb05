"""Training on each split of a plan, and scoring once the choices are made."""

import logging
import statistics
import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from hyperform.data.dataset import Layout
from hyperform.data.identity import item_keys
from hyperform.options import Options
from hyperform.training import metrics, networks, predictions
from hyperform.training.checkpoints import Journal
from hyperform.training.console import Progress
from hyperform.training.fitting import Trained, best_member, refitted
from hyperform.training.loop import Epoch
from hyperform.training.member import Member, find_device
from hyperform.training.plan import Plan

_log = logging.getLogger("hyperform")


@dataclass
class Results:
    """All that a run folder holds."""

    options: Options
    layout: Layout
    source: dict[str, Any]  # the input's name and digest, and the notes on how it was read
    members: list[Member]  # one for each split, and last any that was refitted
    metrics: dict[str, Any]
    predictions: pd.DataFrame
    history: pd.DataFrame
    items: pd.DataFrame  # each labelled item's `key`, and under each member's number its part
    sample: dict[str, Any] = field(default_factory=dict)  # what the report draws of the data
    # For each split, and not stored: `predictions` as an array, and the time of training.
    decoded: list[np.ndarray] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)

    def keys(self, numbers: list[int], *parts: str) -> np.ndarray:
        """Those of the items that any of these members had in one of these parts."""
        return self.items["key"][self.items[list(map(str, numbers))].isin(parts).any(axis=1)].to_numpy(object)


def conduct(plan: Plan, progress: Progress, journal: Journal | None = None) -> Results:
    options, dataset, device = plan.options, plan.dataset, find_device(plan.options.device)
    trained, tables, seconds, arrays = [], [], [], []
    scores: dict[str, dict[str, list[float]]] = {
        name: {"val": [], "test": []} for name in metrics.of(options.objective)
    }
    _log.info("Model: %s", networks.label(options))
    for number, split in enumerate(plan.splits):
        start = time.perf_counter()
        trained.append(best_member(plan, number, progress, journal=journal))
        seconds.append(time.perf_counter() - start)
        member, _, best = trained[-1]
        decoded, encoded = member.predict(plan.seen(number), device).mean(0), member.targets.encode(plan.labels)
        for name, parts in scores.items():
            for part, values in parts.items():
                items = getattr(split, part)
                values.append(metrics.score(name, encoded[items], decoded[items], member.targets.classes))
        arrays.append(decoded)
        tables.append(predictions.of_split(number, dataset, split, plan.labels, member.targets, decoded))
        val, test = (values[-1] for values in scores[str(options.metric)].values())
        how = f" (epoch {best.epoch}{member.choices()})" if options.epochs else ""
        _log.info("Split %d: validation %.4f, test %.4f%s", number, val, test, how)
    scored = summary(options, scores, trained)
    if options.refit:
        trained.append(refitted(plan, trained, progress, journal))
        _log.info("Trained again on all %s labelled items, for prediction", f"{len(plan.items):,}")
    members, rows = [split.member for split in trained], predictions.joined(tables)
    stored = options, dataset.layout, source_of(plan), members, scored, rows, history_of(trained), items_of(plan)
    return Results(*stored, decoded=arrays, seconds=seconds)


def source_of(plan: Plan) -> dict[str, Any]:
    return {"name": plan.dataset.name, "notes": plan.dataset.notes, "digest": plan.digest()}


def history_of(trained: list[Trained]) -> pd.DataFrame:
    rows = [
        (number, network, *epoch)
        for number, split in enumerate(trained)
        for network, history in enumerate(split.histories)
        for epoch in history
    ]
    return pd.DataFrame(rows, columns=["run", "network", *Epoch._fields])


def items_of(plan: Plan) -> pd.DataFrame:
    columns = {"key": item_keys(plan.dataset)}
    for number, parts in enumerate([s._asdict() for s in plan.splits] + [{"train": plan.items}] * plan.options.refit):
        columns[str(number)] = np.full(len(plan.dataset.ids), "", dtype=object)
        for part, items in parts.items():
            columns[str(number)][items] = part
    return pd.DataFrame(columns).iloc[plan.items]


def summary(options: Options, scores: dict[str, dict[str, list[float]]], trained: list[Trained]) -> dict[str, Any]:
    """The content of metrics.json, where a score that is undefined is null."""
    stored = {
        name: {part: [None if np.isnan(value) else value for value in values] for part, values in parts.items()}
        for name, parts in scores.items()
    }
    main = stored[str(options.metric)]
    test = [value for value in main["test"] if value is not None]
    return {
        "task": options.task,
        "model": options.model,
        "label": networks.label(options),
        "objective": options.objective,
        "metric": options.metric,
        "higher_is_better": metrics.METRICS[str(options.metric)].higher_is_better,
        **main,
        "test_mean": statistics.fmean(test) if test else None,
        "test_std": statistics.stdev(test) if len(test) > 1 else None,
        "scores": stored,
        "best_epoch": [split.best.epoch if options.epochs else None for split in trained],
        "parameters": trained[0].member.size(),
        "finished": True,
    }
