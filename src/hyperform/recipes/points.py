"""hyperbolic and euclidean: a free point for each term of a hierarchy."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from hyperform.errors import InputError
from hyperform.recipes.base import Recipe, Shape, Workload

if TYPE_CHECKING:
    from hyperform.models.points.free import FreePoints
    from hyperform.training.loop import Epoch, ShowBar, Store

_STEPS_AN_EPOCH, _WIDEST = 10, 1000


@dataclass(frozen=True)
class PointSettings:
    hidden: int = 10
    epochs: int = 10


class HyperbolicPoints(Recipe):
    """Its objective is a hierarchy's `Tree`."""

    tasks = ("hierarchy",)
    scope = "It gives each term of a --hierarchy a point."
    settings_class = PointSettings
    distributed = reads_edge_features = False

    def build(self, settings: PointSettings, shape: Shape) -> FreePoints:
        from hyperform.models.points.free import FreePoints

        return FreePoints(shape.in_channels, settings.hidden)

    def fit(self, network: Any, objective: Any, settings: Any, store: Store | None, show: ShowBar) -> list[Epoch]:
        import torch

        from hyperform.models.points.free import Descent
        from hyperform.training.loop import Epoch, State, copied

        descent, state = Descent(network, objective, int(torch.randint(2**31, ()))), store and store.earlier
        history, steps = state.history if state else [], settings.epochs * _STEPS_AN_EPOCH
        if state:
            network.load_state_dict(state.best)
            descent.state |= {name: tensor.numpy().copy() for name, tensor in (state.running or {}).items()}
        with show(settings.epochs) as report:
            for epoch in range(len(history), settings.epochs):
                for step in range(epoch * _STEPS_AN_EPOCH, (epoch + 1) * _STEPS_AN_EPOCH):
                    loss = descent.step(step + 1, rate := min(1, 2 * (1 - step / steps)))
                descent.finish()
                history = [*history, Epoch(epoch + 1, rate, loss, math.nan, math.nan)]
                if store:
                    running = copied(descent.state) if len(history) < settings.epochs else None
                    store.keep(State(history, copied(network.state_dict()), running))
                report(history[-1])
        return history

    def memory(self, settings: PointSettings, load: Workload) -> float:
        if not 2 <= settings.hidden <= _WIDEST:
            raise InputError(f"For a hierarchy, --hidden must be from 2 to {_WIDEST:,}, not {settings.hidden:,}.")
        return load.nodes * (2000 + 100 * max(16, settings.hidden))

    def weights(self, settings: PointSettings, features: int) -> float:
        return settings.hidden

    def size(self, network: FreePoints) -> int:
        return network.directions.numel()


class EuclideanPoints(HyperbolicPoints):
    baseline = True

    def build(self, settings: PointSettings, shape: Shape) -> FreePoints:
        from hyperform.models.points.free import FlatPoints

        return FlatPoints(shape.in_channels, settings.hidden)
