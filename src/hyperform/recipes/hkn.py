"""hkn, the default model: a stack of `HKBlock`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from hyperform.data.dataset import Dataset
from hyperform.recipes.base import Shape
from hyperform.recipes.stack import STEPS, StackRecipe, StackSettings, smooth_and_wide, stack_sizes
from hyperform.schema import Values

if TYPE_CHECKING:
    from torch import nn


@dataclass(frozen=True, kw_only=True)
class ConvolutionSettings:
    """The settings of `HKConv` and of its space."""

    kernel_size: int = 4
    kernel: str = "optimal"
    correlation: str = "self"
    aggr: str = "mean"
    direct: bool = False
    curvature: float = 1.0
    learn_curvature: bool = False

    def arguments(self, shape: Shape) -> dict[str, Any]:
        """The keyword arguments of `HKConv`."""
        own = {name: getattr(self, name) for name in ("kernel_size", "kernel", "correlation", "aggr")}
        return own | {"edge_dim": shape.edge_dim, "relative": not self.direct}

    @property
    def matrices(self) -> int:
        return self.kernel_size + 2 * (self.aggr == "gin")

    def remarks(self, ensemble: str) -> list[str]:
        return ["direct" * self.direct, ensemble, f"{self.kernel} kernel points" * (self.kernel != "optimal")]


@dataclass(frozen=True, kw_only=True)
class HKNSettings(StackSettings, ConvolutionSettings):
    norm: str = "none"
    base: str = "centroid"
    propagate: int = 0


class HKNRecipe(StackRecipe):
    settings_class = HKNSettings
    choices = {**StackRecipe.choices, "direct": (False, True)}
    on_objects = {"norm": "batch", "readout": "forms"}

    def defaults(self, task: str, dataset: Dataset, train: np.ndarray) -> Values:
        defaults = super().defaults(task, dataset, train)
        del defaults["propagate"]
        if task != "node":
            return defaults
        direct = None if dataset.layout.edition > 1 else False
        return defaults | {"propagate": STEPS * smooth_and_wide(dataset, train), "direct": direct}

    def adjusted(self, defaults: Values, given: Values) -> Values:
        """Propagation replaces the neighbours' share, and one direct block suits it.

        Whoever gives the layers or the share, as a file from `tune` does, has a network of their own in mind. With
        the other correlation, trying the direct convolution would cost too much.
        """
        if "share" in given or given.get("correlation") == "point":
            defaults = defaults | {"direct": False}
        if not given.get("propagate", defaults.get("propagate")):
            return defaults
        if "layers" in given:
            return defaults | {"propagate": 0}
        consistency = 1.0 if defaults["objective"] == "classification" else None
        return defaults | {"layers": 1, "share": 0.0, "direct": True, "consistency": consistency}

    def build(self, settings: HKNSettings, shape: Shape) -> nn.Module:
        from hyperform.geometry import Lorentz
        from hyperform.models import HKN

        block: dict[str, Any] = settings.arguments(shape) | {"share": settings.share, "base": settings.base}
        space, norm = Lorentz(settings.curvature, settings.learn_curvature), {"batch": "batch_norm"}.get(settings.norm)
        network = HKN(*stack_sizes(settings, shape), "relu", space, settings.feature_dropout, norm, **block)
        network.steps = settings.propagate
        return network

    def matrices(self, settings: HKNSettings) -> float:
        return settings.layers * settings.matrices

    def remarks(self, settings: HKNSettings, ensemble: str) -> list[str]:
        return [*settings.remarks(ensemble), "propagated" * bool(settings.propagate)]
