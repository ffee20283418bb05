"""The graph networks that hkn is measured against. They get its width, depth, schedule and choices."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from hyperform.recipes.base import Shape
from hyperform.recipes.stack import StackRecipe, StackSettings, stack_sizes

if TYPE_CHECKING:
    from torch import nn

# Each model's `NetworkRecipe.state`.
_STATE = {"mlp": (20, 0), "gcn": (25, 6), "sage": (25, 4), "gin": (35, 4), "gat": (30, 12)}


@dataclass(frozen=True, kw_only=True)
class EuclideanSettings(StackSettings):
    norm: str = "none"


class EuclideanRecipe(StackRecipe):
    """mlp, gcn, gat, sage and gin, of PyG's layers."""

    settings_class = EuclideanSettings
    baseline = True
    on_objects = {"norm": "batch", "readout": "sum", "share": 0.0}

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.state = _STATE[name]

    def build(self, settings: EuclideanSettings, shape: Shape) -> nn.Module:
        from hyperform.models.baselines import Euclidean

        rest = settings.feature_dropout, settings.norm == "batch", shape.edge_dim, settings.share
        return Euclidean(self.name, *stack_sizes(settings, shape), *rest)

    def matrices(self, settings: EuclideanSettings) -> float:
        return settings.layers * (2 if self.name in ("sage", "gin") else 1)


@dataclass(frozen=True, kw_only=True)
class HyperbolicSettings(StackSettings):
    curvature: float = 1.0
    learn_curvature: bool = False


class HyperbolicRecipe(StackRecipe):
    """hgcn and hybonet, of our layers."""

    settings_class = HyperbolicSettings
    baseline = True
    on_objects = {"readout": "sum"}

    def build(self, settings: HyperbolicSettings, shape: Shape) -> nn.Module:
        from hyperform.geometry import Lorentz
        from hyperform.models.baselines import HyperbolicGCN

        space = Lorentz(settings.curvature, settings.learn_curvature)
        return HyperbolicGCN(self.name, *stack_sizes(settings, shape), settings.feature_dropout, space, settings.share)
