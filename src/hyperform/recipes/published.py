"""skn, lkn, bkn and bkn-iso: the networks of the HKConv paper, as published."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from hyperform.data.dataset import Dataset
from hyperform.errors import InputError
from hyperform.recipes.base import Shape
from hyperform.recipes.hkn import ConvolutionSettings
from hyperform.recipes.network import NetworkRecipe, NetworkSettings
from hyperform.recipes.stack import stack_sizes
from hyperform.schema import Values

if TYPE_CHECKING:
    from torch import nn

_USUAL: Values = {"hidden": 32, "dropout": 0.1, "lr": 5e-3, "weight_decay": 1e-4}
_BY_TASK: dict[str, Values] = {"node": _USUAL | {"patience": 100}, "link": {}, "graph": _USUAL | {"layers": 3}}


@dataclass(frozen=True, kw_only=True)
class PublishedSettings(NetworkSettings, ConvolutionSettings):
    placement: str = "edge"


class PublishedRecipe(NetworkRecipe):
    settings_class = PublishedSettings

    def defaults(self, task: str, dataset: Dataset, train: np.ndarray) -> Values:
        from hyperform.models.published import VARIANTS

        if dataset.layout.items:
            cause = "is as published, and has no place for --features of a whole molecule"
            raise InputError(f"{self.name} {cause}. Use hkn.")
        return super().defaults(task, dataset, train) | _BY_TASK[task] | {"aggr": VARIANTS[self.name][2]}

    def search_space(self, defaults: Values) -> Values:
        """These networks count their linear layer, so they need two layers at least."""
        space = super().search_space(defaults)
        return {name: values[1:] if name == "layers" else values for name, values in space.items()}

    def build(self, settings: PublishedSettings, shape: Shape) -> nn.Module:
        # The usual output, a negated distance, cannot take every value.
        from hyperform.models.published import PublishedHKN

        output = "tangent" if shape.regression else None
        rest = settings.placement, output, settings.curvature, settings.learn_curvature
        return PublishedHKN(self.name, *stack_sizes(settings, shape), *rest, **settings.arguments(shape))

    def build_pooled(self, settings: PublishedSettings, shape: Shape) -> nn.Module:
        from hyperform.models.pooled import Pooled

        return Pooled(self.build(settings, shape), "centroid", None)

    def matrices(self, settings: PublishedSettings) -> float:
        return (settings.layers - 1) * settings.matrices

    def remarks(self, settings: PublishedSettings, ensemble: str) -> list[str]:
        return ["activation on nodes" * (settings.placement == "node"), *settings.remarks(ensemble)]
