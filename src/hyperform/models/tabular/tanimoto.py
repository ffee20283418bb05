"""Kernel ridge regression on the Tanimoto similarity of molecules' counts of substructures."""

from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from hyperform.models import ridge
from hyperform.models.host import FittedArrays

# Greater counts are taken as this one.
_MOST = 16
# With more molecules than the closed form takes, the similarities to so many of them serve as features.
_LANDMARKS = 3072


def _unary(counts: Tensor) -> sparse.csr_array:
    """Bits whose products count the lesser of two counts."""
    found = sparse.csr_array(counts.numpy())
    return sparse.hstack([found > level for level in range(_MOST)], "csr", np.float32)


class Tanimoto(FittedArrays):
    """A row is `counted` counts, and then any standardised features, whose Gaussian kernel has half the weight."""

    counts: Tensor
    features: Tensor
    weights: Tensor
    bias: Tensor

    def __init__(self, counted: int) -> None:
        super().__init__()
        self.counted = counted
        for name in ("counts", "features", "weights", "bias"):
            self.register_buffer(name, torch.empty(0))

    def kernel(self, x: Tensor) -> Tensor:
        """`[rows, known molecules]`."""
        new, known = _unary(x[:, : self.counted]), _unary(self.counts)
        common = torch.from_numpy((new @ known.T).toarray())
        either = torch.from_numpy(new.sum(1)[:, None] + known.sum(1)) - common
        similarity = common / either.clamp_min(1)
        if not (width := self.features.size(1)):
            return similarity
        apart = torch.cdist(x[:, self.counted :].clamp(-5, 5), self.features.float())
        return (similarity + (apart.square() / (-2 * width)).exp()) / 2

    def fit(self, rows: Any, labels: np.ndarray, classes: list[int], groups: np.ndarray, balance: bool) -> None:
        """`rows` is a sparse matrix. The others are as for `ridge.head`."""
        few = len(labels) <= ridge.MOST_ITEMS
        known = torch.from_numpy((rows if few else rows[torch.randperm(len(labels))[:_LANDMARKS].numpy()]).toarray())
        self.counts, self.features = (
            known[:, : self.counted].clamp(max=_MOST).byte(),
            known[:, self.counted :].clamp(-5, 5),
        )
        kernel = self.kernel(known) if few else None

        def solve(items: np.ndarray, *rest: Any) -> ridge.Ridge:
            if kernel is not None:
                return ridge.on_kernel(kernel, items, *rest)
            return ridge.ridge(lambda some: self.kernel(torch.from_numpy(rows[some].toarray())), items, *rest)

        centre, apart = torch.zeros(len(known)), np.zeros(len(labels), bool)
        self.weights, self.bias, _ = ridge.head(solve, centre, labels, classes, groups, apart, balance)

    def forward(self, x: Tensor) -> Tensor:
        return self.kernel(x).double() @ self.weights.double() + self.bias

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        super()._load_from_state_dict(state, prefix, *rest)
        if not len(self.counts) == len(self.features) == len(self.weights):
            raise ValueError("the kernel's arrays do not fit each other")
