"""A fitted random forest as plain arrays, which are saved without a pickle."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from hyperform.models.host import FittedArrays
from hyperform.ops.cpu.jit import kernel

_ARRAYS = ("roots", "branches", "feature", "threshold", "starts", "outputs", "values")


class Forest(FittedArrays):
    """Trees whose nodes are numbered through. What the leaves add to the outputs is a CSR matrix.

    Args:
        out_channels: The number of outputs.
        logarithm: The leaves hold probabilities, and the outputs are to be logits.
    """

    threshold: Tensor

    def __init__(self, out_channels: int, logarithm: bool) -> None:
        super().__init__()
        self.out_channels, self.logarithm = out_channels, logarithm
        for name in _ARRAYS:
            self.register_buffer(name, torch.empty(0))

    def plant(self, forests: Sequence[tuple[Any, np.ndarray]]) -> None:
        """Take the trees of scikit-learn's forests. Each comes with the outputs that its values stand for."""
        trees = [(tree.tree_, places, len(forest)) for forest, places in forests for tree in forest]
        roots, branches, leaves = np.cumsum([0, *(tree.node_count for tree, _, _ in trees)])[:-1], [], []
        for root, (tree, places, count) in zip(roots, trees, strict=True):
            inner = (tree.children_left >= 0)[:, None]
            branches.append(inner * (np.c_[tree.children_left, tree.children_right] + root))
            own = sparse.csr_array(tree.value[:, 0] * ~inner / count)
            leaves.append(
                sparse.csr_array((own.data, places[own.indices], own.indptr), (len(inner), self.out_channels))
            )
        features = np.concatenate([tree.feature.clip(0) for tree, _, _ in trees])
        thresholds, table = np.concatenate([tree.threshold for tree, _, _ in trees]), sparse.vstack(leaves, "csr")
        arrays = roots, np.vstack(branches), features, thresholds, table.indptr, table.indices, table.data
        for name, array in zip(_ARRAYS, arrays, strict=True):
            setattr(self, name, torch.from_numpy(array if array.dtype.kind == "f" else array.astype(np.int32)))

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        """The arrays are checked, as the compiled walk checks nothing."""
        super()._load_from_state_dict(state, prefix, *rest)
        roots, branches, feature, threshold, starts, outputs, values = self._arrays()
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

    def _arrays(self) -> list[np.ndarray]:
        return [getattr(self, name).numpy() for name in _ARRAYS]

    def forward(self, x: Tensor) -> Tensor:
        arrays, out = self._arrays(), torch.zeros(len(x), self.out_channels, dtype=torch.float64)
        if arrays[2].max() >= x.size(1):
            raise ValueError(f"The forest reads more than {x.size(1)} features.")
        _walk(x.float().contiguous().numpy(), *arrays, out.numpy())
        return out.log() if self.logarithm else out


@kernel
def _walk(
    x: np.ndarray,
    roots: np.ndarray,
    branches: np.ndarray,
    feature: np.ndarray,
    threshold: np.ndarray,
    starts: np.ndarray,
    outputs: np.ndarray,
    values: np.ndarray,
    out: np.ndarray,
) -> None:
    for tree in range(len(roots)):
        for row in range(len(x)):
            node = roots[tree]
            while branches[node, 0]:
                node = branches[node, int(x[row, feature[node]] > threshold[node])]
            for entry in range(starts[node], starts[node + 1]):
                out[row, outputs[entry]] += values[entry]
