"""The graph networks that hkn is measured against. Most get its width, depth, schedule and choices."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from hyperform.data.dataset import Dataset
from hyperform.errors import InputError
from hyperform.recipes.base import Shape
from hyperform.recipes.stack import STEPS, StackRecipe, StackSettings, is_wide, smooth_and_wide, stack_sizes
from hyperform.schema import Values

if TYPE_CHECKING:
    from torch import nn

# Each model's `NetworkRecipe.state`.
_STATE = {"mlp": (20, 0), "gcn": (25, 6), "sage": (25, 4), "gin": (35, 4), "gat": (30, 12), "appnp": (20, 0)}
# Features are a bag of words if fewer than this share of them are not 0.
_BAG = 0.15
# The regularisation of Kipf and Welling. Their rows sum to 1, which suits only bags of words.
_PUBLISHED: Values = {"dropout": 0.5, "feature_dropout": 0.5, "weight_decay": 5e-4, "normalise": True, "total": 1.0}


@dataclass(frozen=True, kw_only=True)
class EuclideanSettings(StackSettings):
    norm: str = "none"


class EuclideanRecipe(StackRecipe):
    """A stack of PyG's layers, with residuals."""

    settings_class: type = EuclideanSettings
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
class TextbookSettings(EuclideanSettings):
    textbook: bool = False
    propagate: int = 0


def _is_bag(dataset: Dataset) -> bool:
    numbers = dataset.nodes.numbers
    return (numbers.nnz if sparse.issparse(numbers) else np.count_nonzero(numbers)) < _BAG * np.prod(numbers.shape)


class TextbookRecipe(EuclideanRecipe):
    """mlp, gcn and gat: the textbook's network where that suits the graph, and otherwise one with residuals."""

    settings_class = TextbookSettings

    def defaults(self, task: str, dataset: Dataset, train: np.ndarray) -> Values:
        defaults = super().defaults(task, dataset, train)
        if task != "node":
            return {name: value for name, value in defaults.items() if name not in ("textbook", "propagate")}
        return defaults | {
            "textbook": smooth_and_wide(dataset, train),
            "total": 1.0 if _is_bag(dataset) else None,
        }

    def adjusted(self, defaults: Values, given: Values) -> Values:
        if "textbook" not in defaults:
            return defaults
        own_design = "layers" in given or given.get("share") or given.get("norm") == "batch"
        if not given.get("textbook", defaults["textbook"] and not own_design):
            return defaults | {"textbook": False, "total": None}
        return defaults | {"share": 0.0} | (_PUBLISHED if defaults["total"] else {})

    def search_space(self, defaults: Values) -> Values:
        idle = ("share", "norm") if defaults.get("textbook") else ()
        return {name: values for name, values in super().search_space(defaults).items() if name not in idle}

    def build(self, settings: Any, shape: Shape) -> nn.Module:
        from hyperform.models.baselines import Textbook

        plain = (*stack_sizes(settings, shape), settings.feature_dropout, self.name, shape.edge_dim)
        network: Any = Textbook(*plain) if settings.textbook else super().build(settings, shape)
        network.steps = settings.propagate
        return network


class APPNPRecipe(EuclideanRecipe):
    tasks = ("node",)
    scope = "appnp predicts for the nodes of one graph."
    settings_class = TextbookSettings

    def defaults(self, task: str, dataset: Dataset, train: np.ndarray) -> Values:
        defaults = super().defaults(task, dataset, train) | {"share": 0.0, "propagate": STEPS}
        defaults |= _PUBLISHED if is_wide(dataset, train) and _is_bag(dataset) else {}
        return {name: value for name, value in defaults.items() if name not in ("textbook", "norm")}

    def adjusted(self, defaults: Values, given: Values) -> Values:
        if given.get("share"):
            raise InputError("--share does not apply to appnp. --propagate says how far it looks.")
        return defaults

    def search_space(self, defaults: Values) -> Values:
        return {name: values for name, values in super().search_space(defaults).items() if name != "share"}

    def build(self, settings: Any, shape: Shape) -> nn.Module:
        from hyperform.models.baselines import Textbook

        network = Textbook(*stack_sizes(settings, shape), settings.feature_dropout, "mlp")
        network.steps = settings.propagate
        return network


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
