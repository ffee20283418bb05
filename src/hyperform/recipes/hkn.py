"""hkn, the default model: a stack of `HKBlock`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from hyperform.recipes.base import Shape
from hyperform.recipes.stack import StackRecipe, StackSettings, stack_sizes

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


class HKNRecipe(StackRecipe):
    settings_class = HKNSettings
    on_objects = {"norm": "batch", "readout": "forms"}

    def build(self, settings: HKNSettings, shape: Shape) -> nn.Module:
        from hyperform.geometry import Lorentz
        from hyperform.models import HKN

        block: dict[str, Any] = settings.arguments(shape) | {"share": settings.share, "base": settings.base}
        space, norm = Lorentz(settings.curvature, settings.learn_curvature), {"batch": "batch_norm"}.get(settings.norm)
        return HKN(*stack_sizes(settings, shape), "relu", space, settings.feature_dropout, norm, **block)

    def matrices(self, settings: HKNSettings) -> float:
        return settings.layers * settings.matrices

    def remarks(self, settings: HKNSettings, ensemble: str) -> list[str]:
        return settings.remarks(ensemble)
