"""Choosing auto's members by their estimated work, and fitting one of them on every fold."""

import time
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch

from hyperform.data.dataset import Graph, Split
from hyperform.data.splits import Problem, Scoring
from hyperform.errors import InputError
from hyperform.learners import planning, storage
from hyperform.learners.auto.folds import Folds
from hyperform.learners.auto.options import AutoOptions
from hyperform.learners.base import Learner
from hyperform.learners.defaults import defaults_for
from hyperform.learners.options import Options
from hyperform.learners.profile import Profile
from hyperform.learners.workload import workload
from hyperform.tasks.registry import find_task
from hyperform.training import loop
from hyperform.training.monitor import Monitor
from hyperform.training.processes import find_device

# Under --minutes, a fit may take this multiple of its equal part of the time that is left, unless it is the last.
_LENIENCE = 1.5


class Candidate(NamedTuple):
    """A model that auto may try."""

    name: str
    options: Options | None  # None if it cannot be fitted to this problem
    work: float = 0.0  # the estimated seconds of all its fits
    refusal: str = ""  # why it cannot


class Attempt(NamedTuple):
    """What came of trying a candidate."""

    learners: list[Learner]  # whose mean is its prediction
    held_out: np.ndarray  # its predictions for `Folds.held_out`
    seconds: float = 0.0
    skipped: str = ""  # why there are no learners

    @classmethod
    def failed(cls, cause: str, seconds: float = 0.0) -> "Attempt":
        return cls([], np.empty(0), seconds, cause)


class _OutOfTime(Exception):
    pass


def candidates(options: AutoOptions, data: Graph, folds: Folds) -> list[Candidate]:
    """The members that `defaults` lists for this input, cheapest first, with the user's options where they apply."""
    # A member must not take its validation items for borrowed ones, as it would under the split "published".
    scoring = Scoring(options.objective, options.metric, "scaffold" if options.split == "scaffold" else "group", 1)
    train = folds.pool if len(folds.val) else np.setdiff1d(folds.pool, folds.folds[0])
    split = Split(train, folds.val if len(folds.val) else folds.folds[0], folds.val[:0])
    profile = Profile(find_task(options.task), Problem(data, folds.held_out, [split], scoring))
    members = []
    for name, member in defaults_for(profile.kind, profile.task).members.items():
        applicable = member.options_class.applicable(profile)
        given = {key: value for key, value in (member.values | options.for_members()).items() if key in applicable}
        try:
            planned = planning.plan_options(member.options_class, member.model, profile, given).options
        except InputError as error:
            members.append(Candidate(name, None, refusal=str(error).rstrip(".")))
            continue
        fits = len(folds.of_member(planned.stops_early))
        members.append(Candidate(name, planned, fits * planned.work(workload(profile.problem, planned))))
    return sorted(members, key=lambda candidate: candidate.work)


@dataclass(frozen=True)
class MemberFitter:
    """Fits candidates to the folds of one data set."""

    data: Graph
    folds: Folds
    monitor: Monitor

    def load_or_fit(self, name: str, options: Options, seconds_left: float) -> Attempt:
        """Fit a candidate, unless a run that was stopped has left the outcome in a checkpoint."""
        checkpoint = replace(self.monitor, chosen={"candidate": name}).checkpoint()
        if checkpoint.earlier:
            outcome, tensors = checkpoint.facts["attempt"], checkpoint.earlier.best
            learners = [
                storage.restore(storage.Stored(record, storage.under(f"{index}.", tensors)))
                for index, record in enumerate(outcome["records"])
            ]
            return Attempt(learners, tensors["held_out"].numpy(), outcome["seconds"], outcome["skipped"])
        attempt = self._attempt(name, options, seconds_left)
        if checkpoint.path:
            stored = [storage.store(learner) for learner in attempt.learners]
            records = [one.record for one in stored]
            checkpoint.facts["attempt"] = {"records": records, "seconds": attempt.seconds, "skipped": attempt.skipped}
            arrays = {f"{index}.{key}": value for index, one in enumerate(stored) for key, value in one.tensors.items()}
            checkpoint.keep(loop.State([], arrays | {"held_out": torch.tensor(attempt.held_out).contiguous()}))
        return attempt

    def _attempt(self, name: str, options: Options, seconds_left: float) -> Attempt:
        start = time.monotonic()
        try:
            attempt = self._fit(name, options, start + seconds_left)
        except _OutOfTime:
            attempt = Attempt.failed("it would not finish in time")
        except InputError as error:
            attempt = Attempt.failed(str(error).rstrip("."))
        return attempt._replace(seconds=time.monotonic() - start)

    def _fit(self, name: str, options: Options, deadline: float) -> Attempt:
        """Fit a learner for each fold. One that overruns its part of the time until the deadline ends the attempt."""
        folds, device = self.folds, find_device(options.device)
        left_out = folds.of_member(options.stops_early)
        learners, of_folds, of_val = [], [], []
        for index, fold in enumerate(left_out):
            start, fits_left = time.monotonic(), len(left_out) - index
            limit = deadline if fits_left == 1 else start + _LENIENCE * (deadline - start) / fits_left

            def watch(_: loop.Epoch, limit: float = limit) -> None:
                if time.monotonic() > limit:
                    raise _OutOfTime

            monitor = Monitor(self.monitor.progress, f"{name}, {index + 1} of {len(left_out)}", watch=watch)
            held_out = np.concatenate([fold, folds.val])
            train, stopping = np.setdiff1d(folds.pool, fold), held_out[np.isin(held_out, folds.stopping)]
            learners.append(options.learner_class().fit(options, self.data, train, stopping, monitor))
            values = learners[-1].predict(self.data, held_out, device).values
            of_folds.append(values[: len(fold)])
            of_val.append(values[len(fold) :])
            now = time.monotonic()
            if fits_left > 1 and now + (now - start) * (fits_left - 1) > deadline:
                raise _OutOfTime
        # A last fit to the whole pool replaces those of the folds.
        kept = slice(-1, None) if len(left_out) > len(folds.folds) else slice(None)
        return Attempt(learners[kept], np.concatenate([*of_folds, np.mean(of_val[kept], 0)]))
