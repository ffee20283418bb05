"""auto: a weighted mean of several models. `runs.auto` fits it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from hyperform.errors import InputError
from hyperform.recipes.base import Recipe, Shape
from hyperform.schema import Values

if TYPE_CHECKING:
    from hyperform.training.loop import Epoch, ShowBar, Store


@dataclass(frozen=True)
class AutoSettings:
    minutes: float = 5.0
    coverage: float = 0.9


class AutoRecipe(Recipe):
    tasks = ("node", "graph")
    scope = "auto predicts classes and amounts."
    settings_class = AutoSettings
    variant = "blend"
    distributed = False

    def adjusted(self, defaults: Values, given: Values) -> Values:
        if given.get("ensemble", 1) > 1:
            raise InputError("--ensemble does not apply to auto, which averages models of its own.")
        if given.get("refit"):
            raise InputError("--refit does not apply to auto, whose weights and intervals need held-out items.")
        return defaults

    def build(self, settings: AutoSettings, shape: Shape) -> Any:
        raise NotImplementedError("Its members build their own networks.")

    def fit(self, network: Any, objective: Any, settings: Any, store: Store | None, show: ShowBar) -> list[Epoch]:
        raise NotImplementedError("Its members fit their own networks.")
