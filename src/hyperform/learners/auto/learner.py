"""The learner of auto."""

import logging
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Self

import numpy as np
import torch

from hyperform.data.dataset import Graph
from hyperform.data.targets import Targets
from hyperform.errors import InputError
from hyperform.learners.auto.folds import Folds
from hyperform.learners.auto.members import Attempt, MemberFitter, candidates
from hyperform.learners.auto.options import AutoOptions
from hyperform.learners.auto.weights import HeldOutLabels
from hyperform.learners.base import Learner, State, SupervisedLearner
from hyperform.learners.defaults import defaults_for
from hyperform.learners.ensemble import Ensemble
from hyperform.options import JsonObject
from hyperform.tasks.supervised import metrics
from hyperform.tasks.supervised.prediction import Calibration, Prediction
from hyperform.training.loop import Epoch
from hyperform.training.monitor import Monitor

_log = logging.getLogger("hyperform")


class Auto(SupervisedLearner[AutoOptions]):
    """An ensemble of different models, with the largest weights first, and its conformal calibration."""

    def __init__(
        self,
        options: AutoOptions,
        targets: Targets,
        members: Sequence[Learner],
        weights: Sequence[float],
        calibration: Calibration,
    ) -> None:
        assert isinstance(members[0], SupervisedLearner)
        super().__init__(options, members[0].preparation, targets)
        self.ensemble: Ensemble[Prediction] = Ensemble(options, members, weights)
        self.members = self.ensemble.members
        self.calibration = calibration

    @classmethod
    def fit(cls, options: AutoOptions, data: Graph, train: np.ndarray, val: np.ndarray, monitor: Monitor) -> Self:
        """Fit the members that the budget allows, weigh them by their held-out predictions, and calibrate the mean."""
        assert data.targets is not None
        assert options.objective is not None
        targets = Targets.fit(data.targets, options.objective, np.concatenate([train, val]))
        folds = Folds.of(options, data, train, val)
        truth = HeldOutLabels(targets, targets.encode(data.targets)[folds.held_out], options.metric)
        # A fold may hold all the items of a class or a target. A fit that leaves it out must still know them.
        data = replace(data, target_encoding=targets)

        leaderboard: list[JsonObject] = []
        fitted: dict[str, Attempt] = {}
        for name, attempt in _attempts(options, MemberFitter(data, folds, monitor)):
            leaderboard.append(_reported(name, attempt, truth))
            if attempt.learners:
                fitted[name] = attempt
        if not fitted:
            raise InputError(f"auto could fit no model. {leaderboard[0]['model']}: {leaderboard[0]['skipped']}.")

        predictions = [attempt.held_out for attempt in fitted.values()]
        weights = dict(zip(fitted, truth.weights(predictions).tolist(), strict=True))
        kept = sorted((name for name in fitted if weights[name]), key=lambda name: -weights[name])
        _log.info("Weights: %s", "; ".join(f"{name} {weights[name]:.2f}" for name in kept))
        mean = truth.cross_fitted_mean(predictions)
        calibrating = ~np.isin(folds.held_out, folds.stopping)
        learner = cls(
            options,
            targets,
            [member for name in kept for member in fitted[name].learners],
            [weights[name] / len(fitted[name].learners) for name in kept for _ in fitted[name].learners],
            truth.take(calibrating).calibration(mean[calibrating], options.coverage),
        )
        learner.details = {"leaderboard": [row | {"weight": weights.get(row["model"], 0.0)} for row in leaderboard]}
        if len(val) and not len(folds.val):
            row_of = dict(zip(folds.held_out.tolist(), range(len(mean)), strict=True))
            learner.validation = Prediction(targets, mean[[row_of[item] for item in val.tolist()]])
        return learner

    def predict(self, data: Graph, items: np.ndarray, device: torch.device) -> Prediction:
        mean = self.ensemble.predict(data, items, device)
        return replace(mean, calibration=self.calibration)

    def state(self) -> State:
        margins = [margin if math.isfinite(margin) else None for margin in self.calibration.margins.tolist()]
        config = {"targets": self.targets.to_json(), "weights": self.ensemble.weights, "margins": margins}
        return State(config, members=self.members)

    @classmethod
    def from_state(cls, options: AutoOptions, state: State) -> Self:
        margins = np.array([math.inf if margin is None else margin for margin in state.config["margins"]])
        targets = Targets.from_json(state.config["targets"])
        return cls(options, targets, state.members, state.config["weights"], Calibration(options.coverage, margins))

    @property
    def histories(self) -> list[Sequence[Epoch]]:
        """None is listed, as the members' epochs are not those of one model."""
        return []


def _attempts(options: AutoOptions, fitter: MemberFitter) -> Iterator[tuple[str, Attempt]]:
    """Try each candidate, cheapest first, while the budget lasts. The first that can be fitted always is.

    The budget is of estimated work, and so the same on every machine, unless the user has given --minutes.
    """
    start = time.monotonic()
    planned = candidates(options, fitter.data, fitter.folds)
    work_left = defaults_for(fitter.data.layout.kind, options.task).budget(len(fitter.data.ids))
    seconds_left = math.inf if options.minutes is None else 60 * options.minutes - (time.monotonic() - start)
    last_seconds: float | None = None
    for candidate in planned:
        if candidate.options is None:
            attempt = Attempt.failed(candidate.refusal)
        elif last_seconds is None:
            attempt = fitter.load_or_fit(candidate.name, candidate.options, math.inf)
        elif options.minutes is None and candidate.work > work_left:
            attempt = Attempt.failed(f"it would take about {candidate.work:,.0f} s more, which --minutes can allow")
        elif seconds_left < last_seconds:
            attempt = Attempt.failed("no time was left")
        else:
            attempt = fitter.load_or_fit(candidate.name, candidate.options, seconds_left)
        seconds_left -= attempt.seconds
        if attempt.learners:
            work_left -= candidate.work
            last_seconds = attempt.seconds
        yield candidate.name, attempt


def _reported(name: str, attempt: Attempt, truth: HeldOutLabels) -> JsonObject:
    """Log an attempt, and give its row of the leaderboard, whose weight is still to be found."""
    score = math.nan
    if attempt.skipped:
        _log.info("%s: skipped, as %s", name, attempt.skipped)
    else:
        score = metrics.score(truth.metric, truth.labels, attempt.held_out, truth.targets.classes)
        _log.info("%s: held-out %s %.4f, in %.0f s", name, truth.metric, score, attempt.seconds)
    return {
        "model": name,
        "score": None if math.isnan(score) else score,
        "weight": 0.0,
        "seconds": round(attempt.seconds, 1),
        "skipped": attempt.skipped,
    }
