"""Training the model of one split. Nothing here is given a test item."""

import statistics
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from typing import Any, NamedTuple

import numpy as np
import torch

from hyperform.data.dataset import Dataset
from hyperform.models.forest import Forest
from hyperform.training import defaults, forest, metrics
from hyperform.training.console import Progress
from hyperform.training.links import Links
from hyperform.training.loop import Epoch, Schedule, train
from hyperform.training.member import Member, find_device
from hyperform.training.plan import Plan
from hyperform.training.preparation import Preparation
from hyperform.training.supervised import Supervised
from hyperform.training.targets import Targets

# Between the seeds of an ensemble's networks, so that they are not those of other splits.
_SEED_STRIDE = 1_000_003


class Trained(NamedTuple):
    member: Member
    histories: list[list[Epoch]]  # for each of its networks
    best: Epoch  # of the first


class _Job:
    """A member, and the task that its networks are trained on."""

    def __init__(
        self, plan: Plan, dataset: Dataset, parts: Sequence[np.ndarray], chosen: dict[str, Any], seed: int
    ) -> None:
        options, (train, val) = replace(plan.options, **chosen), parts
        targets = Targets.fit(plan.labels, str(options.objective), np.concatenate(parts))
        self.options, self.seed, self.device = options, seed, find_device(options.device)
        self.member = Member(plan.options, chosen, Preparation.fit(dataset, train, options), targets)
        feed: Any = self.member.feed(dataset, self.device)
        given = feed, targets, targets.encode(plan.labels), train, val, str(options.metric), options.balance
        self.task = Links(*given, str(options.decoder), options.hide or 0) if options.decoder else Supervised(*given)
        self.histories: list[list[Epoch]] = []
        self.bests: list[Epoch] = []

    def add_network(
        self, progress: Progress, title: str, watch: Callable[[Epoch], None] | None = None, **schedule: Any
    ) -> None:
        task, count = self.task, len(self.histories)
        best, history = Epoch(1, np.nan, np.nan, np.nan, np.nan), list[Epoch]()
        with torch.random.fork_rng(devices=[self.device] if self.device.type == "cuda" else []):
            torch.manual_seed(self.seed + count * _SEED_STRIDE)
            network = self.member.add_network().to(self.device)
            if isinstance(network, Forest) and isinstance(task.feed, forest.Rows):
                forest.grow(network, task.feed, task.targets, task.encoded, task.train, self.options)
            else:
                own = {setting.name: getattr(self.options, setting.name) for setting in fields(Schedule)} | schedule
                title += self.member.choices() + (f", network {count + 1}" if count else "")
                with progress.epochs(title, own["epochs"], watch) as report:
                    best, history = train(network, task, Schedule(**own), report)
        self.histories.append(history)
        self.bests.append(best)

    def filled(self, progress: Progress, title: str, **schedule: Any) -> Trained:
        while len(self.histories) < self.options.ensemble:
            self.add_network(progress, title, **schedule)
        return Trained(self.member, self.histories, self.bests[0])


def best_member(plan: Plan, number: int, progress: Progress, watch: Callable[[Epoch], None] | None = None) -> Trained:
    """Train once for each value of each open choice, keep what validates best, and then fill its ensemble."""
    options, dataset, title = plan.options, plan.seen(number), f"Split {number}"

    def trained(chosen: dict[str, Any]) -> _Job:
        job = _Job(plan, dataset, plan.splits[number][:2], chosen, options.seed + number)
        job.add_network(progress, title, watch)
        return job

    choices, higher_is_better = defaults.choices(options), metrics.METRICS[str(options.metric)].higher_is_better
    best = trained({name: values[0] for name, values in choices.items()})
    for name, values in choices.items():
        rivals = [trained(best.member.chosen | {name: value}) for value in values[1:]]
        best = max(best, *rivals, key=lambda job: job.bests[0].merit(higher_is_better))
    return best.filled(progress, title)


def refitted(plan: Plan, earlier: Sequence[Trained], progress: Progress) -> Trained:
    """Train on every labelled item, with the splits' commonest choices and for the median of their best epochs."""
    chosen = dict(Counter(tuple(split.member.chosen.items()) for split in earlier).most_common(1)[0][0])
    epochs = statistics.median_high(split.best.epoch for split in earlier)
    job = _Job(plan, plan.dataset, (plan.items, plan.items[:0]), chosen, plan.options.seed)
    return job.filled(progress, "All items", epochs=epochs, patience=None)
