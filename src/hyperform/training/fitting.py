"""Training the model of one split. Nothing here is given a test item."""

import statistics
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

from hyperform.models.forest import Forest
from hyperform.training import defaults, forest, metrics
from hyperform.training.checkpoints import Journal
from hyperform.training.console import Progress
from hyperform.training.links import Links
from hyperform.training.loop import Epoch, Keeper, Schedule, State, copied, train
from hyperform.training.member import Member, find_device
from hyperform.training.plan import Plan
from hyperform.training.preparation import Preparation
from hyperform.training.supervised import Supervised
from hyperform.training.targets import Targets

# Between the seeds of an ensemble's networks, so that they are not those of other splits.
_SEED_STRIDE = 1_000_003
# What stands for the best epoch of a forest.
NO_EPOCH = Epoch(1, np.nan, np.nan, np.nan, np.nan)


class Trained(NamedTuple):
    member: Member
    histories: list[list[Epoch]]  # for each of its networks
    best: Epoch  # of the first


class _Job:
    """A member, and the task that its networks are trained on. The number after the splits' is the refitted one's."""

    def __init__(
        self, plan: Plan, number: int, chosen: dict[str, Any], progress: Progress, journal: Journal | None
    ) -> None:
        self.number, self.progress, self.journal = number, progress, journal
        self.options = options = replace(plan.options, **chosen)
        if number < len(plan.splits):
            dataset, (train, val, _) = plan.seen(number), plan.splits[number]
            self.title, self.seed = f"Split {number}", options.seed + number
        else:
            dataset, train, val = plan.dataset, plan.items, plan.items[:0]
            self.title, self.seed = "All items", options.seed
        targets = Targets.fit(plan.labels, str(options.objective), np.concatenate([train, val]))
        self.device = find_device(options.device)
        self.member = Member(plan.options, chosen, Preparation.fit(dataset, train, options), targets)
        feed: Any = self.member.feed(dataset, self.device, training=True)
        given = feed, targets, targets.encode(plan.labels), train, val, str(options.metric), options.balance
        self.task = Links(*given, str(options.decoder), options.hide or 0) if options.decoder else Supervised(*given)
        self.histories: list[list[Epoch]] = []
        self.bests: list[Epoch] = []

    def add_network(self, watch: Callable[[Epoch], None] | None = None, **schedule: Any) -> None:
        count, best, history = len(self.histories), NO_EPOCH, list[Epoch]()
        with torch.random.fork_rng(devices=[self.device] if self.device.type == "cuda" else []):
            torch.manual_seed(self.seed + count * _SEED_STRIDE)
            network = self.member.add_network().to(self.device)
            facts = {"run": self.number, "member": self.member.to_json()}
            with self.journal.next(facts) if self.journal else nullcontext() as keeper:
                if isinstance(network, Forest):
                    self._grow(network, keeper)
                else:
                    own = Schedule.of(self.options, **schedule)
                    title = self.title + self.member.choices() + (f", network {count + 1}" if count else "")
                    with self.progress.epochs(title, own.epochs, watch) as report:
                        best, history = train(network, self.task, own, report, keeper)
        self.histories.append(history)
        self.bests.append(best)

    def _grow(self, network: Forest, keeper: Keeper | None) -> None:
        if keeper and keeper.earlier:
            network.load_state_dict(keeper.earlier.best)
            return
        task: Any = self.task
        forest.grow(network, task.feed, task.targets, task.encoded, task.train, self.options)
        if keeper:
            keeper.keep(State([], copied(network.state_dict())))

    def filled(self, **schedule: Any) -> Trained:
        while len(self.histories) < self.options.ensemble:
            self.add_network(**schedule)
        return Trained(self.member, self.histories, self.bests[0])


def best_member(
    plan: Plan,
    number: int,
    progress: Progress,
    watch: Callable[[Epoch], None] | None = None,
    journal: Journal | None = None,
) -> Trained:
    """Train once for each value of each open choice, keep what validates best, and then fill its ensemble."""

    def trained(chosen: dict[str, Any]) -> _Job:
        job = _Job(plan, number, chosen, progress, journal)
        job.add_network(watch)
        return job

    choices, metric = defaults.choices(plan.options), metrics.METRICS[str(plan.options.metric)]
    best = trained({name: values[0] for name, values in choices.items()})
    for name, values in choices.items():
        rivals = [trained(best.member.chosen | {name: value}) for value in values[1:]]
        best = max(best, *rivals, key=lambda job: job.bests[0].merit(metric.higher_is_better))
    return best.filled()


def refitted(plan: Plan, earlier: Sequence[Trained], progress: Progress, journal: Journal | None) -> Trained:
    """Train on every labelled item, with the splits' commonest choices and for the median of their best epochs."""
    chosen = dict(Counter(tuple(split.member.chosen.items()) for split in earlier).most_common(1)[0][0])
    epochs = statistics.median_high(split.best.epoch for split in earlier)
    return _Job(plan, len(plan.splits), chosen, progress, journal).filled(epochs=epochs, patience=None)
