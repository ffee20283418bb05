"""Fitted decision trees as plain arrays, which are saved without a pickle and evaluated by one compiled loop."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from hyperform.learners.fitted_arrays import FittedArrays
from hyperform.ops.cpu.jit import kernel

_ARRAYS = ("roots", "branches", "feature", "threshold", "starts", "outputs", "values")


class Tree(NamedTuple):
    """One decision tree. Node 0 is its root, and a node's children come after it."""

    children: np.ndarray  # [nodes, 2]: where a feature at most the threshold leads, and where a greater one; or -1
    feature: np.ndarray  # [nodes]
    threshold: np.ndarray  # [nodes]
    values: np.ndarray  # [nodes, len(outputs)]: what a leaf adds
    outputs: np.ndarray  # the outputs that it adds to

    @classmethod
    def constant(cls, value: float, outputs: np.ndarray) -> "Tree":
        """A single leaf, which adds the same value to each of these outputs."""
        return cls(np.full((1, 2), -1), np.zeros(1, int), np.zeros(1), np.full((1, len(outputs)), value), outputs)


class TreeSum(FittedArrays):
    """The sum of some trees, whose nodes are numbered through. What the leaves add to the outputs is a CSR matrix.

    Args:
        out_channels: The number of outputs.
        logarithm: The sums are probabilities, and the outputs are to be logits.
    """

    threshold: Tensor

    def __init__(self, out_channels: int, logarithm: bool) -> None:
        super().__init__(*_ARRAYS)
        self.out_channels = out_channels
        self.logarithm = logarithm

    def set_trees(self, trees: Sequence[Tree]) -> None:
        roots = np.cumsum([0, *(len(tree.feature) for tree in trees)])[:-1]
        branches, leaves = [], []
        for root, tree in zip(roots, trees, strict=True):
            is_inner = tree.children[:, :1] >= 0
            branches.append(is_inner * (tree.children + root))
            values = sparse.csr_array(tree.values * ~is_inner)
            shape = len(is_inner), self.out_channels
            leaves.append(sparse.csr_array((values.data, tree.outputs[values.indices], values.indptr), shape))
        table = sparse.vstack(leaves, "csr")
        features = np.concatenate([tree.feature.clip(0) for tree in trees])
        thresholds = np.concatenate([tree.threshold for tree in trees])
        arrays = roots, np.vstack(branches), features, thresholds, table.indptr, table.indices, table.data
        for name, array in zip(_ARRAYS, arrays, strict=True):
            setattr(self, name, torch.from_numpy(array if array.dtype.kind == "f" else array.astype(np.int32)))

    def check(self) -> None:
        """The compiled loop checks no index, so stored arrays are checked here."""
        roots, branches, feature, threshold, starts, outputs, values = self._arrays().values()
        count = len(threshold)
        shapes = [array.shape for array in (branches, feature, threshold, starts, outputs)]
        if not (
            shapes == [(count, 2), (count,), (count,), (count + 1,), values.shape]
            and ((branches == 0).all(1) | (branches > np.arange(count)[:, None]).all(1)).all()
            and min(array.min(initial=0) for array in (roots, feature, starts, outputs)) >= 0
            and max(roots.max(), branches.max()) < count
            and (starts <= len(values)).all()
            and (outputs < self.out_channels).all()
        ):
            raise ValueError("the forest's arrays are not trees")

    def _arrays(self) -> Mapping[str, np.ndarray]:
        return {name: self.get_buffer(name).numpy() for name in _ARRAYS}

    def forward(self, x: Tensor) -> Tensor:
        arrays = self._arrays()
        if arrays["feature"].max() >= x.size(1):
            raise ValueError(f"The forest reads more than {x.size(1)} features.")
        sums = torch.zeros(len(x), self.out_channels, dtype=torch.float64)
        _add_leaves(x.float().contiguous().numpy(), *arrays.values(), sums.numpy())
        return sums.log() if self.logarithm else sums


@kernel
def _add_leaves(
    x: np.ndarray,
    roots: np.ndarray,
    branches: np.ndarray,
    feature: np.ndarray,
    threshold: np.ndarray,
    starts: np.ndarray,
    outputs: np.ndarray,
    values: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Send each row of `x` down each tree, and add the values of the leaf that it reaches to that row of `sums`."""
    for tree in range(len(roots)):
        for row in range(len(x)):
            node = roots[tree]
            while branches[node, 0]:
                node = branches[node, int(x[row, feature[node]] > threshold[node])]
            for entry in range(starts[node], starts[node + 1]):
                sums[row, outputs[entry]] += values[entry]
