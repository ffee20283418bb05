"""The predictors of random forms: alone, and beside trained ones."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import nn

from hyperform.data.dataset import Dataset
from hyperform.data.targets import Targets
from hyperform.models.rkf import shares
from hyperform.models.rkf.complexes import even_places
from hyperform.recipes.base import Settings, find_recipe
from hyperform.tasks.supervised import sample, splitting
from hyperform.tasks.supervised.objective import decode, of_labels
from hyperform.tasks.supervised.predictor import GraphPredictor
from hyperform.training.loaders.complexes import ComplexBatches
from hyperform.data.preprocessing.preparation import Preparation

_SHARES = (0.0, 0.25, 0.5, 0.75, 1.0)
# The log likelihood that trained forms must gain on validation to take over. A handful of items cannot show as much.
_EVIDENCE = 8.0
# The paths against which one is explained.
_OTHERS = 3


class FrozenPredictor(GraphPredictor):
    """Validation items that were taken out of the data's own training part are learned from after all.

    Their own predictions are then those of a head that has seen none of them.
    """

    def graph_loader(self, dataset: Dataset, device: torch.device, training: bool = False) -> ComplexBatches:
        return ComplexBatches(dataset, self.preparation)

    def objective(self, dataset: Any, train: np.ndarray, val: np.ndarray, device: torch.device) -> Any:
        return None

    def finish(self, dataset: Any, train: np.ndarray, val: np.ndarray, device: torch.device) -> None:
        targets, settings = self.targets, self.settings
        borrowed = splitting.is_borrowed(dataset, settings.options.get("split"))
        items = np.concatenate([train, val]) if borrowed else train
        labels = targets.standard(targets.encode(dataset.targets))[items]
        groups = splitting.groups_of(dataset, by_scaffold=settings.options.get("split") == "scaffold")
        known = self.graph_loader(dataset, device).load, items, labels, list(map(len, targets.classes))
        rest = None if groups is None else groups[items], np.arange(len(items)) >= len(train), settings.of_task.balance
        network: Any
        each = []
        for place, network in enumerate(self.networks):
            each.append(network.fit(*known, np.random.default_rng([settings.seed, place]), *rest))
        if borrowed:
            self.validated = val, np.mean([decode(targets, outputs) for outputs in each], 0)

    def explainer(self, dataset: Dataset, device: torch.device, loader: Any) -> sample.Explainer:
        network: Any = self.networks[0]

        drawn = np.random.default_rng(0).permutation(np.flatnonzero(dataset.readable()))[: 8 * _OTHERS]
        pool = [next(loader.load(item)) for item in drawn[:, None]] if loader.ordered else []
        of_pool = [network(other)[0] for other in pool]

        def explain(item: int, place: int) -> sample.Shares:
            one, size = next(loader.load(np.array([item]))), np.diff(loader.nodes)[item]
            slopes = torch.func.grad(sample.claim)(network(one)[0], self.targets.classes, place)
            if not loader.ordered or size == 1:
                return {0: (torch.arange(size)[None], torch.from_numpy(shares.of_vertices(network, one, slopes)))}
            # A class is explained against paths that are least like it, and an amount against any.
            order = np.argsort([outputs @ slopes * bool(self.targets.classes) for outputs in of_pool], kind="stable")
            steps = shares.of_steps(network, one, [pool[other] for other in order[:_OTHERS]], slopes)
            # The path may have been resampled. What it has gathered by each of its own points is the same.
            times = np.arange(size) if loader.measure is None else loader.of_item(loader.measure, item)
            gathered = np.interp(np.arange(size), even_places(times, np.array([size]))[0], np.r_[0, steps.cumsum()])
            return {1: (torch.arange(size).unfold(0, 2, 1).T, torch.from_numpy(np.diff(gathered)))}

        return explain


class MixedPredictor(GraphPredictor):
    """A weighted mean of the trained networks' predictions and as many banks'. The embedding is the networks'."""

    def __init__(self, settings: Settings, preparation: Preparation, targets: Targets) -> None:
        super().__init__(settings, preparation, targets)
        self.frozen = FrozenPredictor(replace(settings, recipe=find_recipe("rkf", settings.task)), preparation, targets)

    def add_network(self) -> nn.Module:
        self.frozen.add_network()
        return super().add_network()

    @property
    def share(self) -> float:
        """That of the trained networks. Until the bank is fitted, they have all."""
        return self.settings.of_model.trained_share if len(self.frozen.networks[0].get_buffer("bias")) else 1.0

    def stored_module(self) -> nn.Module:
        return nn.ModuleDict({"trained": self.networks, "frozen": self.frozen.networks})

    def size(self) -> int:
        return super().size() + self.frozen.size()

    def finish(self, dataset: Any, train: np.ndarray, val: np.ndarray, device: torch.device) -> None:
        # The bank would not bear the turns that the networks have learned to.
        share = 1.0 if (given := self.settings.of_model.trained_share) is None and self.settings.data.rotate else given
        if share != 1:
            self.frozen.finish(dataset, train, val, device)
        if share is None:
            trained = super().predict_each(dataset, val, device).mean(0)[val]
            frozen, labels = self.frozen.predict(dataset, val, device)[val], self.targets.encode(dataset.targets)[val]
            share = min(_SHARES, key=lambda s: self._surprise(s * trained + (1 - s) * frozen, labels) + _EVIDENCE * s)
        if given is None:
            self.settings = self.settings.choose(self.settings.chosen | {"trained_share": share})

    def _surprise(self, predicted: np.ndarray, labels: np.ndarray) -> float:
        """Minus the log likelihood of labels. Amounts are taken to be normal about their predictions."""
        known = self.targets.known(labels)
        if self.targets.classes:
            return -np.log(of_labels(predicted, labels)[known].clip(1e-12)).sum()
        errors = np.nansum(np.square((predicted - labels) / self.targets.scale), 0)
        return known.sum(0) @ np.log(errors.clip(1e-30)) / 2

    def _mixed(self, trained: Any, frozen: Any, *arguments: Any) -> Any:
        parts = zip((self.share, 1 - self.share), (trained, frozen), strict=True)
        return sum(share * predict(*arguments) for share, predict in parts if share)

    def predict_each(self, dataset: Dataset, items: np.ndarray, device: torch.device) -> np.ndarray:
        return self._mixed(super().predict_each, self.frozen.predict_each, dataset, items, device)

    def predict(self, dataset: Dataset, items: np.ndarray, device: torch.device) -> np.ndarray:
        each = super().predict_each
        return self._mixed(lambda *given: each(*given).mean(0), self.frozen.predict, dataset, items, device)

    def explainer(self, dataset: Dataset, device: torch.device, loader: Any) -> sample.Explainer:
        parts = [(self.share, super().explainer(dataset, device, loader))]
        if self.share < 1:
            loader = self.frozen.graph_loader(dataset, device)
            parts += [(1 - self.share, self.frozen.explainer(dataset, device, loader))]

        def explain(item: int, place: int) -> sample.Shares:
            total: sample.Shares = {}
            for share, part in parts:
                for k, (index, values) in part(item, place).items() if share and part else ():
                    total[k] = index.cpu(), share * values.cpu() + total.get(k, (index, 0))[1]
            return total

        return explain
