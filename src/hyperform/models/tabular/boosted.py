"""Boosted trees, as a forest whose leaves add up; and the neighbours' training labels as their further input."""

from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hyperform.models.tabular.forest import Forest


class Boosted(Forest):
    """`keys` are those of the training nodes, in order, and `labels` what each tells its neighbours."""

    keys: Tensor
    labels: Tensor

    def __init__(self, out_channels: int) -> None:
        super().__init__(out_channels, logarithm=False)
        self.register_buffer("keys", torch.empty(0, dtype=torch.long))
        self.register_buffer("labels", torch.empty(0, 0))

    def labelled(self, x: Tensor, keys: Tensor | None = None, owner: Tensor | None = None) -> Tensor:
        """The rows, with the mean label and the number of the training nodes among those that have these keys."""
        if keys is None or owner is None or not len(known := self.keys):
            return x
        places = torch.searchsorted(known, keys).clamp(max=len(known) - 1)
        found = known[places] == keys
        sums = x.new_zeros(len(x), self.labels.size(1)).index_add(0, owner[found], self.labels[places[found]].to(x))
        counts = owner[found].bincount(minlength=len(x))[:, None]
        return torch.cat([x, sums / counts.clamp_min(1), counts], 1)

    def forward(self, x: Tensor, keys: Tensor | None = None, owner: Tensor | None = None) -> Tensor:
        return super().forward(self.labelled(x, keys, owner))


def _tree(nodes: Any, columns: np.ndarray) -> list[Any]:
    """A forest of one tree, with what `Forest.plant` reads of scikit-learn's."""
    left, right = (np.where(nodes["is_leaf"], -1, nodes[side].astype(int)) for side in ("left", "right"))
    splits = {"feature": columns[nodes["feature_idx"]], "threshold": nodes["num_threshold"].astype(float)}
    shape = {"node_count": len(left), "children_left": left, "children_right": right}
    return [SimpleNamespace(tree_=SimpleNamespace(**splits, **shape, value=nodes["value"][:, None, None]))]


def constant(value: float) -> list[Any]:
    leaf = dict.fromkeys(("left", "right", "feature_idx", "num_threshold"), np.zeros(1, int))
    return _tree(leaf | {"is_leaf": np.ones(1, bool), "value": np.full(1, float(value))}, np.zeros(1, int))


def trees_of(model: Any, rounds: int, columns: np.ndarray, outputs: np.ndarray) -> Iterator[tuple[Any, np.ndarray]]:
    """The first rounds of a `HistGradientBoosting` model that saw these columns, each tree with its output.

    scikit-learn has no public way to its trees. A test holds these to its predictions.
    """
    for place, start in enumerate(model._baseline_prediction.ravel()):
        yield constant(start), outputs[[place]]
        yield from ((_tree(trees[place].nodes, columns), outputs[[place]]) for trees in model._predictors[:rounds])
