"""rkf: random k-forms. And nkf+rkf, which sets trained forms beside them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from hyperform.recipes.base import Recipe, Shape, Workload
from hyperform.recipes.nkf import NKFRecipe, NKFSettings
from hyperform.schema import Values

if TYPE_CHECKING:
    from hyperform.models.rkf.model import RKF
    from hyperform.training.loop import Epoch, ShowBar, Store


@dataclass(frozen=True)
class RKFSettings:
    random_forms: int = 4096


class RKFRecipe(Recipe):
    tasks = ("graph",)
    scope = "rkf reads whole paths, meshes, graphs or molecules."
    settings_class = RKFSettings
    variant = "frozen"
    distributed = reads_edge_features = False

    def search_space(self, defaults: Values) -> Values:
        return {"random_forms": [1024, 2048, 4096, 8192, 16384]}

    def build(self, settings: RKFSettings, shape: Shape) -> RKF:
        from hyperform.models.rkf.model import RKF

        return RKF(settings.random_forms)

    def fit(self, network: Any, objective: Any, settings: Any, store: Store | None, show: ShowBar) -> list[Epoch]:
        """There is no epoch. The predictor solves for the head when it is finished."""
        return []

    def memory(self, settings: Any, load: Workload) -> float:
        items = min(load.trained, 5000)
        return 24 * items * settings.random_forms + 40 * items**2

    def size(self, network: RKF) -> int:
        """The weights of the head."""
        return network.weights.numel() + network.bias.numel()


@dataclass(frozen=True, kw_only=True)
class MixedSettings(NKFSettings):
    random_forms: int = RKFSettings.random_forms
    trained_share: float | None = None


class MixedRecipe(NKFRecipe):
    scope = "nkf+rkf reads whole paths, meshes, graphs or molecules."
    settings_class = MixedSettings
    variant = "mixed"

    def memory(self, settings: Any, load: Workload) -> float:
        return max(super().memory(settings, load), RKFRecipe("rkf").memory(settings, load))
