"""Boosted trees, as a forest whose leaves add up; and the neighbours' training labels as their further input."""

from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hyperform.models.tabular.forest import Forest
from hyperform.models.tabular.neighbour_labels import NodeIdentities, recognise


class Boosted(Forest):
    """On a graph, `keys`, `labels` and `sketches` are what `neighbour_labels.remember` keeps of the training nodes."""

    keys: Tensor
    labels: Tensor
    sketches: Tensor

    def __init__(self, out_channels: int) -> None:
        super().__init__(out_channels, logarithm=False)
        self.register_buffer("keys", torch.empty(0, dtype=torch.long))
        self.register_buffer("labels", torch.empty(0, 0))
        self.register_buffer("sketches", torch.empty(0))

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        super()._load_from_state_dict({f"{prefix}sketches": torch.empty(0)} | state, prefix, *rest)

    def labelled(self, x: Tensor, graph: NodeIdentities | None = None, nodes: np.ndarray | None = None) -> Tensor:
        """The rows of these nodes, with the mean label and the number of their neighbours that are training nodes."""
        if graph is None or not len(self.keys):
            return x
        rows, neighbours = graph.neighbours[nodes].nonzero()
        positions = recognise(graph, self.keys.numpy(), self.sketches.numpy())[neighbours]
        owner, labels = torch.from_numpy(rows[positions >= 0]).long(), self.labels[positions[positions >= 0]]
        sums = x.new_zeros(len(x), self.labels.size(1)).index_add(0, owner, labels.to(x))
        counts = owner.bincount(minlength=len(x))[:, None]
        return torch.cat([x, sums / counts.clamp_min(1), counts], 1)

    def forward(self, x: Tensor, graph: NodeIdentities | None = None, nodes: np.ndarray | None = None) -> Tensor:
        return super().forward(self.labelled(x, graph, nodes))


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
