"""What hkn and its baselines share. Each is a stack of graph layers, with the same sizes and the same readouts."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hyperform.data.dataset import Dataset
from hyperform.data.features import Encoding
from hyperform.data.structure import adjacency, label_smoothness
from hyperform.data.targets import labelled
from hyperform.recipes.base import Shape, Workload
from hyperform.recipes.network import NetworkRecipe, NetworkSettings
from hyperform.recipes.nkf import FormSettings
from hyperform.schema import Values

if TYPE_CHECKING:
    from torch import nn

# Many features for few labels, as with bags of words, need strong regularisation. A few columns need little.
_WIDE: Values = {"hidden": 64, "dropout": 0.6, "feature_dropout": 0.6, "weight_decay": 5e-3}
_NARROW: Values = {"hidden": 32, "dropout": 0.1, "feature_dropout": 0.0, "weight_decay": 1e-5}
_NARROW_UP_TO, _LABELS_A_FEATURE = 32, 10
_SMOOTH, _MOST_EDGES, _MOST_CLASSES = 0.35, 5_000_000, 100
STEPS = 10
_POOLED: Values = {
    **{"hidden": 32, "layers": 3, "dropout": 0.1, "feature_dropout": 0.0, "share": 0.5, "virtual_node": False},
    **{"k": ["0", "1"], "norms": ["l1"], "forms": 32, "form_kind": "low-rank", "rank": 1, "degree": 3},
}


@dataclass(frozen=True)
class Pooling:
    """How the embeddings of an object's nodes become one vector."""

    form: FormSettings
    readout: str = "sum"
    virtual_node: bool = False

    @property
    def integrated(self) -> FormSettings:
        """The forms that the readout takes, if it takes any."""
        return self.form if self.readout in ("forms", "chords") else FormSettings()


@dataclass(frozen=True, kw_only=True)
class StackSettings(NetworkSettings):
    feature_dropout: float
    share: float
    pooling: Pooling


class StackRecipe(NetworkRecipe):
    # The neighbours' share moves little in training, and bins help as often as they harm.
    choices = {"share": (0.0, 0.95), "bins": (0, 16)}
    on_objects: Values  # the model's own defaults for whole objects

    def defaults(self, task: str, dataset: Dataset, train: np.ndarray) -> Values:
        by_task = {"link": {"feature_dropout": 0.0, "share": None}, "graph": _POOLED | self.on_objects}
        return super().defaults(task, dataset, train) | (by_task.get(task) or _on_nodes(dataset, train))

    @abstractmethod
    def build(self, settings: Any, shape: Shape) -> Any:
        """Make the stack, an `Encoder` or a network that is called as one."""

    def build_pooled(self, settings: StackSettings, shape: Shape) -> nn.Module:
        from hyperform.models.head import Head
        from hyperform.models.pooled import Pooled
        from hyperform.nn import FormPool

        encoder, pooling = self.build(settings, shape._replace(out_channels=None)), settings.pooling
        pool: Any = pooling.readout
        width = settings.hidden
        if pool in ("forms", "chords"):
            # 0-forms are always taken, because an edge between equal points integrates to 0.
            readouts, space = pooling.form.readouts(width, shape.oriented, [0]), encoder.space
            forms = pooling.form.arguments() | {"hidden_channels": width, "num_layers": 1}
            pool = FormPool(width, readouts, manifold=space if pool == "forms" else None, **forms)
            width = pool.out_channels
        head = Head(width, settings.hidden, shape.out_channels or 0, settings.dropout, shape.graph_dim)
        return Pooled(encoder, pool, head, pooling.virtual_node)

    def memory(self, settings: StackSettings, load: Workload) -> float:
        width, pooling = settings.hidden, settings.pooling
        forms = pooling.integrated.memory(width, width, 1, load, geodesic=pooling.readout == "forms")
        return super().memory(settings, load) + forms

    def weights(self, settings: StackSettings, features: int) -> float:
        forms = settings.pooling.integrated.weights(settings.hidden, settings.hidden, 1)
        return super().weights(settings, features) + forms


def stack_sizes(settings: NetworkSettings, shape: Shape) -> tuple[int, int, int, int | None, float]:
    """The first arguments of every stack, which are those of PyG's GCN."""
    return shape.in_channels, settings.hidden, settings.layers, shape.out_channels, settings.dropout


def _on_nodes(dataset: Dataset, train: np.ndarray) -> Values:
    if is_wide(dataset, train):
        return _WIDE | {"share": None}
    few = len(dataset.nodes.columns.numeric) <= _NARROW_UP_TO
    return _NARROW | {
        "share": None,
        "bins": None if few and any(Encoding.fit(dataset.nodes, train, bins=16).knots) else 0,
    }


def smooth_and_wide(dataset: Dataset, train: np.ndarray) -> bool:
    """Whether nodes have many features, and their training labels spread along the edges, as in citation graphs."""
    if dataset.layout.edition == 1 or not 0 < dataset.edge_index.shape[1] <= _MOST_EDGES:
        return False
    if not is_wide(dataset, train) or dataset.targets is None:
        return False
    labels = dataset.targets.take(train)
    known, name = labelled(labels)[:, 0], labels.header[0]
    if len(np.unique(labels[name][known])) <= _MOST_CLASSES:
        y = labels[name][known, None] == np.unique(labels[name][known])
    else:
        y = pd.to_numeric(pd.Series(labels[name][known]), errors="coerce").rank().fillna(0).to_numpy()[:, None]
    graph = adjacency(dataset.edge_index, len(dataset.nodes))
    return known.sum() > 1 and label_smoothness(graph, train[known], y.astype(float)) > _SMOOTH


def is_wide(dataset: Dataset, train: np.ndarray) -> bool:
    return Encoding.fit(dataset.nodes, train).width > max(_NARROW_UP_TO, len(train) / _LABELS_A_FEATURE)
