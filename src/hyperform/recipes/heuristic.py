"""heuristic: a one-line rule for links, such as common neighbours. The link task computes and chooses it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from hyperform.recipes.base import Recipe, Shape

if TYPE_CHECKING:
    from torch import nn

    from hyperform.training.loop import Epoch, ShowBar, Store


@dataclass(frozen=True)
class HeuristicSettings:
    pass


class HeuristicRecipe(Recipe):
    tasks = ("link",)
    scope = "heuristic ranks links."
    settings_class = HeuristicSettings
    baseline = True
    embeds = distributed = reads_edge_features = False

    def build(self, settings: HeuristicSettings, shape: Shape) -> nn.Module:
        from torch import nn

        return nn.Identity()

    def fit(self, network: Any, objective: Any, settings: Any, store: Store | None, show: ShowBar) -> list[Epoch]:
        return []
