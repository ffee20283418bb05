"""The predictor of `auto`: a weighted mean of other predictors, with sets or intervals of a stated coverage."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import nn

from hyperform.data.dataset import Dataset, Split
from hyperform.data.splits import Problem
from hyperform.data.targets import Targets
from hyperform.errors import InputError
from hyperform.recipes.base import Settings
from hyperform.runs import folder
from hyperform.schema import Values
from hyperform.tasks.supervised.objective import of_labels
from hyperform.tasks.supervised.predictor import SupervisedPredictor
from hyperform.data.preprocessing.preparation import Preparation

_GREEDY_STEPS = 25
_WEIGHT_FOLDS = 5


class Blend(SupervisedPredictor):
    """Its `networks` are those of all its members. The member with the most weight among those that embed, embeds."""

    def __init__(self, settings: Settings, preparation: Preparation, targets: Targets) -> None:
        super().__init__(settings, preparation, targets)
        self.members: list[tuple[float, Any]] = []  # weights and predictors, the weightiest model's first
        self.leaderboard: list[Values] = []
        self.margins: list[float | None] = []  # for each target: the widest error, or 1 - p, that is still covered

    def take(self, members: Sequence[tuple[float, Any]]) -> None:
        self.members = list(members)
        self.networks = nn.ModuleList(network for _, member in members for network in member.networks)

    def to_json(self) -> dict[str, Any]:
        members = [{"weight": weight, **described(member)} for weight, member in self.members]
        own = {"networks": 0, "blended": members, "leaderboard": self.leaderboard, "margins": self.margins}
        return super().to_json() | own

    @classmethod
    def from_json(cls, stored: Values, settings: Settings, source: Values, files: Values) -> Self:
        blend = super().from_json(stored, settings, source, files)
        blend.take([(member["weight"], restored(member)) for member in stored["blended"]])
        blend.leaderboard, blend.margins = stored["leaderboard"], stored["margins"]
        return blend

    def stored_module(self) -> nn.Module:
        return nn.ModuleList(member.stored_module() for _, member in self.members)

    def size(self) -> int:
        return sum(member.size() for _, member in self.members)

    def predict_each(self, dataset: Dataset, items: np.ndarray, device: torch.device) -> Any:
        return sum(
            weight * member.predict_each(dataset, items, device).mean(0, keepdims=True)
            for weight, member in self.members
        )

    def losses(self, predicted: np.ndarray, labels: np.ndarray) -> float:
        """The mean log loss, or squared error of standardised amounts."""
        known = self.targets.known(labels)
        if self.targets.classes:
            return -np.log(of_labels(predicted, labels)[known].clip(1e-6)).mean()
        errors = ((predicted - labels) / self.targets.scale)[known]
        return np.abs(errors).mean() if self.settings.metric == "mae" else np.square(errors).mean()

    def weigh(self, held_out: Sequence[np.ndarray], labels: np.ndarray) -> np.ndarray:
        """Add, again and again, the model that helps the mean most (Caruana et al., 2004), and keep the best mean."""
        counts, total, best = np.zeros(len(held_out)), 0.0, (np.inf, np.ones(1))
        for size in range(1, _GREEDY_STEPS + 1):
            losses = [self.losses((total + own) / size, labels) for own in held_out]
            counts[chosen := int(np.argmin(losses))] += 1
            total, best = total + held_out[chosen], min(best, (min(losses), counts / size), key=lambda pair: pair[0])
        return best[1]

    def cross_fitted(self, held_out: Sequence[np.ndarray], labels: np.ndarray) -> np.ndarray:
        """The weighted mean of the models' predictions, with each item's weights chosen without that item."""
        folds = np.arange(len(labels)) % _WEIGHT_FOLDS
        mean = np.empty_like(held_out[0])
        for inside in (folds == fold for fold in np.unique(folds)):
            weights = self.weigh([predicted[~inside] for predicted in held_out], labels[~inside])
            mean[inside] = np.tensordot(weights, [predicted[inside] for predicted in held_out], 1)
        return mean

    def calibrate(self, held_out: np.ndarray, labels: np.ndarray) -> None:
        """Split conformal prediction, for each target. Too few items for the coverage give None: everything."""
        misses = 1 - of_labels(held_out, labels) if self.targets.classes else np.abs(held_out - labels)
        self.margins = []
        for own, known in zip(misses.T, self.targets.known(labels).T, strict=True):
            place = int(np.ceil((known.sum() + 1) * self.settings.of_model.coverage - 1e-9))
            self.margins.append(float(np.sort(own[known])[place - 1]) if place <= known.sum() else None)

    def bounded(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The rows with `low` and `high`, or with a `set` of classes, which always has the likeliest."""
        count, margins = len(self.margins), np.nan_to_num(np.array(self.margins, float), nan=np.inf)
        if not self.targets.classes:
            reach = np.resize(margins, len(rows))
            return rows.assign(low=rows.prediction - reach, high=rows.prediction + reach)
        sets = np.full(len(rows), np.nan, object)
        for target, (classes, margin) in enumerate(zip(self.targets.classes, margins, strict=True)):
            chances = rows[[f"p_{name}" for name in classes]].to_numpy()[target::count]
            inside = (1 - chances <= margin) | (chances == chances.max(1, keepdims=True))
            sets[target::count] = [_joined(np.array(classes)[own]) or np.nan for own in inside]
        return rows.assign(set=sets)

    def table(self, dataset: Dataset, split: Split, predicted: np.ndarray) -> pd.DataFrame:
        return self.bounded(super().table(dataset, split, predicted))

    def findings(self, rows: pd.DataFrame) -> dict[str, Any]:
        test = rows[rows.split == "test"].dropna(subset="target")
        if self.targets.classes:
            covered = [label in _separated(own) for label, own in zip(test.target, test.set, strict=True)]
        else:
            covered = test.target.between(test.low, test.high)
        coverage = {"promised": self.settings.of_model.coverage, "test": float(np.mean(covered))}
        return {"leaderboard": self.leaderboard, "coverage": coverage}

    @property
    def embedder(self) -> Any:
        return next((member for _, member in self.members if member.settings.recipe.embeds), None)

    @property
    def embeds(self) -> bool:
        return self.embedder is not None

    def embed(self, dataset: Dataset, manifold: str | None, device: torch.device) -> pd.DataFrame:
        if self.embedder is None:
            raise InputError("None of the models that auto has kept has an embedding.")
        return self.embedder.embed(dataset, manifold, device)

    def report_files(self, problem: Problem, seen: Dataset, device: torch.device) -> dict[str, Any]:
        """The embedding is drawn, but not that member's account of its predictions, which are not the blend's."""
        files = self.embedder.report_files(problem, seen, device) if self.embedder else {"sample.json": {}}
        return files | {
            "sample.json": {key: own for key, own in files["sample.json"].items() if key not in ("objects", "fields")}
        }

    def build(self) -> nn.Module:
        raise NotImplementedError

    graph_loader = _sample = build  # type: ignore[assignment]


def _joined(classes: Iterable[str]) -> str:
    """Class names separated by |. A name that has that character or a quotation mark is quoted as in a CSV file."""
    csv.writer(text := io.StringIO(), delimiter="|").writerow(classes)
    return text.getvalue().removesuffix("\r\n")


def _separated(text: str) -> list[str]:
    return next(csv.reader([text], delimiter="|"))


def described(member: Any) -> Values:
    return member.to_json() | {"options": folder.options_to_json(member.settings.options)}


def restored(stored: Values) -> Any:
    """The inverse of `described`, without the weights."""
    return folder.restore(stored, {"options": None, "source": {}}, {})
