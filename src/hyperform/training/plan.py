"""What a run will do, settled and checked before any training."""

import hashlib
import json
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from hyperform.data import links
from hyperform.data.dataset import Dataset, Split
from hyperform.data.table import Table
from hyperform.errors import InputError
from hyperform.options import Options
from hyperform.training import defaults, memory, metrics, splitting
from hyperform.training.targets import Targets, labelled

_HASHED_AT_ONCE = 2**20


@dataclass(frozen=True)
class Plan:
    dataset: Dataset
    options: Options  # with nothing left to infer
    labels: Table
    items: np.ndarray  # those with a label
    splits: list[Split]
    why: str  # a graph is sampled, or is not

    def seen(self, number: int) -> Dataset:
        """The data set as a split's model may see it: without its held-out links."""
        return links.without(self.dataset, np.concatenate(self.splits[number][1:]))

    def targets(self, number: int) -> Targets:
        """A split's classes or scales, which owe nothing to its test labels."""
        return Targets.fit(self.labels, str(self.options.objective), np.concatenate(self.splits[number][:2]))

    def digest(self) -> str:
        """Differs if anything that training sees does: the data, their columns or the splits. Runs store it."""
        dataset, known = self.dataset, np.concatenate([part for split in self.splits for part in split[:2]])
        arrays = [dataset.ids, self.labels.cells[known], dataset.edge_index, dataset.edge_weight, dataset.owner]
        arrays += [dataset.faces, *(part for split in self.splits for part in split)]
        for features in (dataset.nodes, dataset.edges, dataset.items):
            # Signatures come from an eigensolver, whose last digits differ between machines.
            numbers = None if features is None else features.numbers if dataset.positions is None else dataset.positions
            arrays += sparse.find(numbers) if sparse.issparse(numbers) else [numbers]
            arrays += [] if features is None else features.categories
        digest = hashlib.sha256(json.dumps([dataset.layout.directed, dataset.layout.nodes.to_json()]).encode())
        for array in (array for array in arrays if array is not None):
            for start in range(0, array.size, _HASHED_AT_ONCE):
                part = array.flat[start : start + _HASHED_AT_ONCE]
                digest.update(json.dumps(part.tolist()).encode() if part.dtype == object else part.astype("<f8").data)
        return digest.hexdigest()


def make_plan(dataset: Dataset, options: Options, processes: int = 1) -> Plan:
    tasks = ("node", "link") if dataset.owner is None else ("graph",)
    if (task := options.task or dataset.defaults.get("task", tasks[0])) not in tasks:
        raise InputError(
            f"--task {options.task} does not apply: the items of {dataset.name} are {dataset.layout.kind}."
        )
    if task == "link":
        if options.objective == "regression":
            raise InputError("--objective regression does not apply to links.")
        dataset = links.with_links(dataset, options.seed)
    if (labels := dataset.targets) is None:
        raise InputError(f"{dataset.name} has no target: it needs y, with a row for each {task}.")
    items = np.flatnonzero(labelled(labels).any(1) & dataset.readable())
    if not len(items):
        raise InputError(f"{dataset.name}: no item that could be read has a value of {labels.header[0]!r}.")

    own = {"split": "published"} if dataset.splits else {} if dataset.groups is None else {"split": "group"}
    known = {"split": "random", **dataset.defaults, **own, "task": task}
    options = replace(options, **{name: value for name, value in known.items() if getattr(options, name) is None})
    objective, parts = splitting.make_splits(dataset, labels, items, options)
    given = replace(options, objective=objective, splits=len(parts))
    options, why = defaults.filled(given, dataset, parts[0]), "as asked"
    if options.model == "forest" and processes > 1:
        raise InputError("forest runs in one process, on all its threads.")
    if options.fanout == 0 and given.fanout is None:
        need, room = memory.needed(dataset, options, parts), memory.room(options.device)
        why = f"as the whole needs about {need / 1e9:.1f} GB, and a run may take {room / 1e9:.1f}"
        why = f"so that {processes} processes can divide it" if processes > 1 else why
        if need > room or processes > 1:
            options = defaults.filled(replace(given, fanout=defaults.FANOUT), dataset, parts[0])
    plan = Plan(dataset, options, labels, items, parts, why)
    return replace(plan, options=replace(options, metric=_metric(plan, ranks=dataset.layout.kind == "molecules")))


def _metric(plan: Plan, ranks: bool) -> str:
    """The metric, once it is known to be defined on every validation set."""
    encoded = [(targets.encode(plan.labels), targets.classes) for targets in map(plan.targets, range(len(plan.splits)))]

    def undefined_on(name: str) -> list[int]:
        parts = zip(encoded, plan.splits, strict=True)
        return [
            n
            for n, ((labels, classes), split) in enumerate(parts)
            if not metrics.defined(name, labels[split.val], classes)
        ]

    name = plan.options.metric
    if name is None:
        name = metrics.default_metric(encoded[0][0][np.concatenate(plan.splits[0][:2])], encoded[0][1], ranks)
        name = "accuracy" if name == "auroc" and undefined_on(name) else name
    if name not in metrics.of(plan.options.objective):
        raise InputError(f"--metric {name} does not apply to {plan.options.objective}.")
    for number in undefined_on(name):
        raise InputError(f"The validation items of split {number} have one class only, so {name} is undefined.")
    return name
