"""What a run will do, settled and checked before any training."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from hyperform.data import splits
from hyperform.data.dataset import Dataset, Split
from hyperform.data.table import Table
from hyperform.errors import InputError
from hyperform.options import Options
from hyperform.training import defaults, metrics
from hyperform.training.targets import Targets, infer_objective, labelled


@dataclass(frozen=True)
class Plan:
    options: Options  # with nothing left to infer
    labels: Table
    splits: list[Split]

    def targets(self, number: int) -> Targets:
        """A split's classes or scales, which owe nothing to its test labels."""
        return Targets.fit(self.labels, str(self.options.objective), np.concatenate(self.splits[number][:2]))


def make_plan(dataset: Dataset, options: Options) -> Plan:
    if (labels := dataset.targets) is None:
        raise InputError(f"{dataset.name} has no target: it needs y, with a row for each node.")
    known = {name: value for name, value in dataset.defaults.items() if getattr(options, name) is None}
    options = replace(options, task="node", **known)
    options = replace(options, split=options.split or ("published" if dataset.splits else "random"))
    items = np.flatnonzero(labelled(labels).any(1))
    if not len(items):
        raise InputError(f"{dataset.name}: no item has a value of {labels.header[0]!r}.")

    if options.split == "published":
        parts = _published(dataset, items, options)
        objective = options.objective or infer_objective(labels, np.concatenate(parts[0][:2]))
    else:
        objective = options.objective or infer_objective(labels, items)
        strata = _strata(labels, objective)
        parts = [splits.random_split(items, strata, options.seed + number) for number in range(options.splits or 1)]
    parts = [splits.check(split, dataset.ids, dataset.name) for split in parts]
    plan = Plan(
        defaults.filled(replace(options, objective=objective, splits=len(parts)), dataset, parts[0]), labels, parts
    )
    return replace(plan, options=replace(plan.options, metric=_metric(plan)))


def _published(dataset: Dataset, items: np.ndarray, options: Options) -> list[Split]:
    """The data's own splits, without unlabelled items. A single one is repeated for several seeds."""
    given, count = dataset.splits, options.splits or len(dataset.splits)
    if not given:
        raise InputError(f"{dataset.name} comes with no split. Use --split random, or --split-column.")
    if count > len(given) > 1:
        raise InputError(f"--splits is {count}, but {dataset.name} has {len(given)} published splits.")
    chosen = (Split(*(part[np.isin(part, items)] for part in given[n % len(given)])) for n in range(count))
    return [splits.completed(split, options.seed) for split in chosen]


def _strata(labels: Table, objective: str) -> np.ndarray:
    """The classes, or for amounts ten bands of the first target."""
    if objective == "classification":
        return pd.factorize(np.array(["\0".join(row) for row in labels.cells], dtype=object), sort=True)[0]
    return labels.numbers(labels.header[0]).argsort(kind="stable").argsort() * 10 // len(labels)


def _metric(plan: Plan) -> str:
    """The metric, once it is known to be defined on every validation set."""
    name = plan.options.metric
    for number, split in enumerate(plan.splits):
        targets = plan.targets(number)
        encoded = targets.encode(plan.labels)
        name = name or metrics.default_metric(encoded[np.concatenate(split[:2])], encoded[split.val], targets.classes)
        if metrics.METRICS[name].objective != plan.options.objective:
            raise InputError(f"--metric {name} does not apply to {plan.options.objective}.")
        if not metrics.defined(name, encoded[split.val], targets.classes):
            raise InputError(f"The validation items of split {number} have one class only, so {name} is undefined.")
    return str(name)
