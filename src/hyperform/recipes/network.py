"""What the neural networks share: the training loop, its defaults for each task, and the space that `tune` searches.

All defaults were developed on validation scores.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from hyperform.data.dataset import Dataset
from hyperform.data.kinds.base import find_kind
from hyperform.recipes.base import Recipe, Workload
from hyperform.schema import Values
from hyperform.training.settings import Schedule

if TYPE_CHECKING:
    from hyperform.training.loop import Epoch, ShowBar, Store

_SUPERVISED: Values = {"halve_every": None, "average": 0.0, "bins": 0}
_ONE_GRAPH: Values = _SUPERVISED | {"fanout": 0, "batch_size": None, "lr": 0.01, "layers": 2}
_BY_TASK: dict[str, Values] = {
    "node": _ONE_GRAPH | {"epochs": 500, "patience": 50, "normalise": False, "total": None, "consistency": None},
    "link": _ONE_GRAPH | {"epochs": 300, "patience": 30, "weight_decay": 0.0, "hidden": 32, "dropout": 0.0},
    "graph": _SUPERVISED | {"epochs": 200, "patience": 30, "lr": 3e-3, "weight_decay": 1e-5, "average": 3.0},
}
_LARGE_BATCHES_FROM = 4000

# Each network takes those that apply to it. The HKConv paper's come first. The order decides a study's draws.
SPACE: Values = {
    "lr": (3e-4, 3e-2),
    "weight_decay": [0.0, 1e-5, 1e-4, 1e-3, 5e-3, 1e-2, 3e-2],
    "dropout": [0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7],
    "layers": [1, 2, 3, 4, 5, 8],
    "hidden": [16, 32, 64, 128],
    "kernel_size": [2, 3, 4, 5, 6, 7, 8, 9],
    "correlation": ["self", "point"],
    "feature_dropout": [0.0, 0.2, 0.4, 0.6],
    "share": [0.0, 0.5, 0.95],
    "direct": [False, True],
    "base": ["centroid", "sum"],
    "bins": [0, 16],
    "norm": ["none", "batch"],
    "learn_curvature": [False, True],
    "virtual_node": [False, True],
    "readout": ["forms", "centroid", "sum"],
    "forms": [16, 32, 64],
    "neighbours": [3, 5, 10, 20],
}
# Three kinds of node task that the defaults do not suit. Each needs several changes at once, which small steps miss.
NODE_STARTS: list[Values] = [
    # A node's own features say most.
    {"share": 0.0, "direct": True, "feature_dropout": 0.0, "weight_decay": 1e-2},
    # What its neighbours are, and how many, says most.
    {"share": 0.95, "direct": True, "base": "sum", "hidden": 32},
    # The answer takes many steps over the graph.
    {"share": 0.0, "direct": True, "layers": 8, "hidden": 16, "norm": "batch", "kernel_size": 2},
]


@dataclass(frozen=True, kw_only=True)
class NetworkSettings:
    schedule: Schedule
    hidden: int
    layers: int
    dropout: float


class NetworkRecipe(Recipe):
    """A model that the training loop fits by gradient descent."""

    tasks: tuple[str, ...] = ("node", "link", "graph")
    starts = {"node": NODE_STARTS}
    stops_early = True
    # Bytes for each coordinate of a node, and of an edge, in each layer. The fused kernel keeps no vector for an edge.
    state = (90, 0)

    def defaults(self, task: str, dataset: Dataset, train: np.ndarray) -> Values:
        defaults, kind = super().defaults(task, dataset, train) | _BY_TASK[task], find_kind(dataset.layout.kind)
        if kind.objects:
            defaults["batch_size"] = 32 if len(train) < _LARGE_BATCHES_FROM else 128
        return defaults | ({"rotate": False} if kind.can_rotate(dataset.layout) else {})

    def search_space(self, defaults: Values) -> Values:
        """Bins are searched only where validation would otherwise choose them."""
        return {name: values for name, values in SPACE.items() if name != "bins" or defaults.get(name) is None}

    def fit(self, network: Any, objective: Any, settings: Any, store: Store | None, show: ShowBar) -> list[Epoch]:
        from hyperform.training.loop import train

        with show(settings.schedule.epochs) as report:
            return train(network, objective, settings.schedule, report, store)

    def memory(self, settings: Any, load: Workload) -> float:
        return settings.hidden * settings.layers * (self.state[0] * load.nodes + self.state[1] * load.edges)

    def weights(self, settings: Any, features: int) -> float:
        return settings.hidden * (features + settings.hidden * self.matrices(settings))

    def matrices(self, settings: Any) -> float:
        """How many square matrices of the network's width it has."""
        return settings.layers
