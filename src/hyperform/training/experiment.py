"""Training on each split of a plan, and scoring once the choices are made."""

import logging
import statistics
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from hyperform.data.dataset import Dataset, Layout
from hyperform.options import Options
from hyperform.training import defaults, metrics, networks, predictions
from hyperform.training.console import Progress
from hyperform.training.loop import Epoch, Schedule, train
from hyperform.training.member import Member, find_device
from hyperform.training.plan import Plan
from hyperform.training.preparation import Preparation
from hyperform.training.supervised import Supervised

_log = logging.getLogger("hyperform")


@dataclass
class Results:
    """All that a run folder holds."""

    options: Options
    layout: Layout
    source: dict[str, Any]  # the input's name, and the notes on how it was read
    members: list[Member]
    metrics: dict[str, Any]
    predictions: pd.DataFrame
    history: pd.DataFrame


def conduct(dataset: Dataset, plan: Plan, progress: Progress) -> Results:
    options, device = plan.options, find_device(plan.options.device)
    members, tables, histories, epochs = [], [], [], []
    scores: dict[str, dict[str, list[float]]] = {
        name: {"val": [], "test": []}
        for name, metric in metrics.METRICS.items()
        if metric.objective == options.objective
    }
    for number, split in enumerate(plan.splits):
        member, best, history = _best_member(dataset, plan, number, device, progress)
        decoded, encoded = member.predict(dataset, device), member.targets.encode(plan.labels)
        for name, parts in scores.items():
            for part, values in parts.items():
                items = getattr(split, part)
                values.append(metrics.score(name, encoded[items], decoded[items], member.targets.classes))
        members.append(member)
        epochs.append(best.epoch)
        tables.append(predictions.of_split(number, dataset, split, plan.labels, member.targets, decoded))
        histories.append(pd.DataFrame(history).assign(run=number)[["run", *Epoch._fields]])
        val, test = (values[-1] for values in scores[str(options.metric)].values())
        _log.info(
            "Split %d: validation %.4f, test %.4f (epoch %d%s)", number, val, test, best.epoch, _spelled(member.chosen)
        )
    summary = _summary(options, scores) | {"best_epoch": epochs, "parameters": _size(members[0])}
    source = {"name": dataset.name, "notes": dataset.notes}
    history_table = pd.concat(histories, ignore_index=True)
    return Results(options, dataset.layout, source, members, summary, predictions.joined(tables), history_table)


def _best_member(
    dataset: Dataset, plan: Plan, number: int, device: torch.device, progress: Progress
) -> tuple[Member, Epoch, list[Epoch]]:
    """Train on one split, once for each value of each open choice, and keep what validates best."""
    options, split, targets = plan.options, plan.splits[number], plan.targets(number)
    schedule = Schedule(**{setting.name: getattr(options, setting.name) for setting in fields(Schedule)})
    encoded, metric = targets.encode(plan.labels), str(options.metric)

    def trained(chosen: dict[str, Any]) -> tuple[Member, Epoch, list[Epoch]]:
        with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
            torch.manual_seed(options.seed + number)
            member = Member(options, chosen, Preparation.fit(dataset, split.train, replace(options, **chosen)), targets)
            task = Supervised(
                member.feed(dataset, device), targets, encoded, split.train, split.val, metric, options.balance
            )
            with progress.epochs(f"Split {number}{_spelled(chosen)}", schedule.epochs) as report:
                return member, *train(member.network, task, schedule, report)

    choices = defaults.choices(options)
    best = trained({name: values[0] for name, values in choices.items()})
    for name, values in choices.items():
        rivals = [trained(best[0].chosen | {name: value}) for value in values[1:]]
        best = max(best, *rivals, key=lambda result: result[1].merit(metrics.METRICS[metric].higher_is_better))
    return best


def _spelled(chosen: dict[str, Any]) -> str:
    return "".join(f", {name} {value}" for name, value in chosen.items())


def _size(member: Member) -> int:
    return sum(parameter.numel() for parameter in member.network.parameters())


def _summary(options: Options, scores: dict[str, dict[str, list[float]]]) -> dict[str, Any]:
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
    }
