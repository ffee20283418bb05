"""How `auto` tries its portfolio in the time that it has. It is given no test item."""

import logging
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from hyperform.data.dataset import Dataset, Split
from hyperform.data.kinds.base import find_kind
from hyperform.data.splits import Problem, Scoring
from hyperform.errors import InputError
from hyperform.recipes.base import Settings
from hyperform.runs.blend import Blend, described, restored
from hyperform.runs.plan import defaults_for, plan_model
from hyperform.runs.results import Fitted
from hyperform.schema import Values
from hyperform.tasks.base import find_task
from hyperform.tasks.supervised import metrics, splitting
from hyperform.training import checkpoints
from hyperform.training.loop import State, copied
from hyperform.training.processes import find_device

_log = logging.getLogger("hyperform")

# With so many validation items, they suffice to weigh the models, and there are no folds.
_ENOUGH, _FOLDS = 500, 5
# The user's options that each member takes, where they apply to it.
_SHARED = [
    "task",
    "objective",
    "metric",
    "seed",
    "device",
    "balance",
    "neighbours",
    "degree_features",
    "lift",
    "descriptors",
]


class _OutOfTime(Exception):
    pass


class _Tried(NamedTuple):
    members: list[Any]  # whose mean is this model's prediction
    held_out: np.ndarray  # for the pool and then the validation items, each from a member that has not trained on it


class _Search:
    """`pool` is what may be trained on, and `val` what may not."""

    def __init__(
        self,
        dataset: Dataset,
        train: np.ndarray,
        val: np.ndarray,
        settings: Settings,
        monitor: Any,
        fit: Callable[..., Fitted],
    ) -> None:
        self.dataset, self.settings, self.monitor, self.fit = dataset, settings, monitor, fit
        self.by_scaffold, self.device = settings.options.get("split") == "scaffold", find_device(settings.device)
        self.pool, self.val, self.folds = train, val, [val[:0]]
        if splitting.is_borrowed(dataset, settings.options.get("split")):
            self.pool, self.val, self.folds = np.concatenate([train, val]), val[:0], [val]
        if len(val) < _ENOUGH:
            self.folds = splitting.folds(
                dataset, self.pool, _FOLDS, settings.objective, self.by_scaffold, settings.seed
            )
        self.judged = np.concatenate([*self.folds, self.val])
        # A model's errors on the items that stopped its training are optimistic. So each held-out part is halved:
        # one half stops the training, and the other calibrates the sets and intervals.
        parts = [part for part in (*self.folds, self.val) if len(part)]
        halves = [
            splitting.folds(dataset, part, 2, settings.objective, self.by_scaffold, settings.seed) for part in parts
        ]
        self.stopping = np.concatenate([halves_of_part[0] for halves_of_part in halves])

    def settings_of(self, entry: Values) -> Settings:
        options, task = self.settings.options, find_task(self.settings.task)
        # A member must not take its validation items for borrowed ones.
        scoring = Scoring(self.settings.objective, self.settings.metric, "scaffold" if self.by_scaffold else "group", 1)
        problem = Problem(self.dataset, self.judged, [Split(self.pool, self.val, self.val[:0])], scoring)
        applies = defaults_for(task, problem, entry["model"])
        given = entry | {name: options[name] for name in _SHARED if name in applies and name in options}
        return replace(plan_model(task, problem, given).settings, seed=self.settings.seed)

    def attempt(self, name: str, entry: Values, deadline: float) -> _Tried:
        """Each training gets an equal part of the time that is left. One that overruns it ends the attempt."""
        settings, members, parts = self.settings_of(entry), [], []
        # A model that validation does not stop is fitted once more, to the whole pool.
        again = len(self.folds[0]) > 0 and not settings.recipe.stops_early
        for number, fold in enumerate([*self.folds, *[self.val[:0]] * again]):
            left, start = len(self.folds) + again - number, time.monotonic()

            def watch(_: object, until: float = start + (deadline - start) / left * (1.5 if left > 1 else 1)) -> None:
                if time.monotonic() > until:
                    raise _OutOfTime

            monitor = replace(
                self.monitor, title=f"{name}, {number + 1} of {number + left}", checkpoints=None, watch=watch
            )
            held = np.concatenate([fold, self.val])
            train, stopping = np.setdiff1d(self.pool, fold), held[np.isin(held, self.stopping)]
            members.append(self.fit(self.dataset, train, stopping, settings, monitor, held).predictor)
            parts.append(members[-1].predict(self.dataset, held, self.device)[held])
            if (now := time.monotonic()) + (now - start) * (left - 1) > deadline and left > 1:
                raise _OutOfTime
        on_val = [part[len(part) - len(self.val) :] for part in parts]
        out_of_fold = [part[: len(fold)] for part, fold in zip(parts, self.folds, strict=False)]
        kept = slice(-1 if again else 0, None)
        return _Tried(members[kept], np.concatenate([*out_of_fold, np.mean(on_val[kept], 0)]))

    def recalled(self, name: str, entry: Values, left: float) -> tuple[_Tried | str, float]:
        """An attempt or why it failed, and its seconds: from its checkpoint, if a stopped run has left one."""
        facts, kept = {"run": self.monitor.number, "member": {"chosen": {"model": name}}}, self.monitor.checkpoints
        store = kept.find(facts) if kept else checkpoints.Checkpoint()
        if store.path and store.earlier:
            facts, tensors = checkpoints.read(store.path)[0], dict(store.earlier.best)
            members, held_out = list(map(restored, facts["members"])), tensors.pop("held_out").numpy()
            _together(members).load_state_dict(tensors)
            return facts["failure"] or _Tried(members, held_out), facts["seconds"]
        start, failure, tried = time.monotonic(), "", _Tried([], np.empty(0))
        try:
            tried = self.attempt(name, entry, start + left)
        except _OutOfTime:
            failure = "it would not finish in time"
        except InputError as error:
            failure = str(error).rstrip(".")
        seconds = time.monotonic() - start
        store.facts = facts | {"members": list(map(described, tried.members)), "failure": failure, "seconds": seconds}
        if store.path:
            store.keep(
                State(
                    [], copied({**_together(tried.members).state_dict(), "held_out": torch.from_numpy(tried.held_out)})
                )
            )
        return failure or tried, seconds


def _together(members: list[Any]) -> nn.Module:
    return nn.ModuleList(member.stored_module() for member in members)


def fit_blend(
    dataset: Any, train: np.ndarray, val: np.ndarray, settings: Settings, monitor: Any, fit: Callable[..., Fitted]
) -> Fitted:
    """Try the models in turn, by `fit`, and weigh them by their held-out predictions. The first always finishes."""
    began, blend = time.monotonic(), Blend.prepare(dataset, train, val, settings)
    search, found = _Search(dataset, train, val, settings, monitor, fit), dict[str, _Tried]()
    labels, last = blend.targets.encode(dataset.targets)[search.judged], 0.0
    left = 60 * settings.of_model.minutes - (time.monotonic() - began)

    def score(predicted: np.ndarray) -> float | None:
        value = metrics.score(settings.metric, labels, predicted, blend.targets.classes)
        return None if np.isnan(value) else value

    for name, entry in find_kind(dataset.layout.kind).portfolio.items():
        tried: _Tried | str
        # The models come cheapest first, so one is not begun with less time than the one before it took.
        tried, seconds = (
            ("no time was left", 0.0)
            if found and left < last
            else search.recalled(name, entry, left if found else np.inf)
        )
        left, row = left - seconds, {"model": name, "score": None, "weight": 0.0, "seconds": round(seconds, 1)}
        if isinstance(tried, str):
            blend.leaderboard.append(row | {"skipped": tried})
            _log.info("%s: skipped, as %s", name, tried)
            continue
        found[name], last = tried, seconds
        blend.leaderboard.append(row | {"score": (own := score(tried.held_out)), "skipped": ""})
        _log.info(
            "%s: held-out %s %.4f, in %.0f s; %.0f s left", name, settings.metric, own or 0, seconds, max(0, left)
        )
    if not found:
        raise InputError(
            f"auto could fit no model. {blend.leaderboard[0]['model']}: {blend.leaderboard[0]['skipped']}."
        )

    weights = dict(zip(found, blend.weigh([tried.held_out for tried in found.values()], labels).tolist(), strict=True))
    kept = sorted(filter(weights.__getitem__, found), key=lambda name: -weights[name])
    blend.take([(weights[name] / len(found[name].members), member) for name in kept for member in found[name].members])
    blend.leaderboard = [row | {"weight": weights.get(row["model"], 0.0)} for row in blend.leaderboard]
    calibrating = ~np.isin(search.judged, search.stopping)
    held_out = blend.cross_fitted([tried.held_out for tried in found.values()], labels)
    blend.calibrate(held_out[calibrating], labels[calibrating])
    if len(learned := np.flatnonzero(np.isin(search.judged, np.setdiff1d(val, search.val)))):
        blend.validated = search.judged[learned], held_out[learned]
    _log.info("Weights: %s", ", ".join(f"{name} {weights[name]:.2f}" for name in kept))
    return Fitted(blend, [[]])
