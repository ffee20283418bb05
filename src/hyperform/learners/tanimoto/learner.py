"""Kernel ridge regression on the Tanimoto similarity of molecules' counts of substructures."""

from functools import partial

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from hyperform.data.dataset import Graph
from hyperform.data.kinds import fingerprints
from hyperform.data.preprocessing.preparation import Preparation
from hyperform.data.targets import Targets
from hyperform.learners import ridge
from hyperform.learners.fitted_arrays import FittedArrays
from hyperform.learners.ridge_head import Labels, fit_head
from hyperform.learners.tabular import TabularLearner
from hyperform.learners.tanimoto.options import TanimotoOptions
from hyperform.tasks.supervised import splitting

# Greater counts are taken as this one.
_MOST_COUNT = 16
# Standardised features are cut off here.
_MOST_DEVIATIONS = 5
# With more molecules than the closed form takes, the similarities to so many of them serve as features.
_LANDMARKS = 3072


class TanimotoKernel(FittedArrays):
    """A row is `counted` counts, and then any standardised features, whose Gaussian kernel has half the weight."""

    counts: Tensor  # of the training molecules
    features: Tensor
    weights: Tensor
    bias: Tensor

    def __init__(self, counted: int) -> None:
        super().__init__("counts", "features", "weights", "bias")
        self.counted = counted

    def kernel(self, x: Tensor) -> Tensor:
        """`[rows, training molecules]`: the similarities."""
        new, known = _unary(x[:, : self.counted]), _unary(self.counts)
        intersection = torch.from_numpy((new @ known.T).toarray())
        union = torch.from_numpy(new.sum(1)[:, None] + known.sum(1)) - intersection
        similarity = intersection / union.clamp_min(1)
        width = self.features.size(1)
        if not width:
            return similarity
        features = x[:, self.counted :].clamp(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
        # In float64, so that the other rows of a batch do not change a molecule's last digits.
        distances = torch.cdist(features.double(), self.features.double()).float()
        return (similarity + (distances.square() / (-2 * width)).exp()) / 2

    def fit(self, rows: sparse.csr_array, labels: Labels) -> None:
        is_small = rows.shape[0] <= ridge.MOST_ITEMS
        landmarks = rows if is_small else rows[torch.randperm(rows.shape[0])[:_LANDMARKS].numpy()]
        known = torch.from_numpy(landmarks.toarray())
        self.counts = known[:, : self.counted].clamp(max=_MOST_COUNT).byte()
        self.features = known[:, self.counted :].clamp(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
        if is_small:
            solve = partial(ridge.on_kernel, self.kernel(known).numpy())
        else:
            solve = partial(ridge.ridge, lambda items: self.kernel(torch.from_numpy(rows[items].toarray())).numpy())
        head = fit_head(solve, np.zeros(len(known), np.float32), labels)
        self.weights, self.bias = torch.from_numpy(head.weights), torch.from_numpy(head.bias)

    def forward(self, x: Tensor) -> Tensor:
        return self.kernel(x).double() @ self.weights.double() + self.bias

    def check(self) -> None:
        if not len(self.counts) == len(self.features) == len(self.weights):
            raise ValueError("the kernel's arrays do not fit each other")


def _unary(counts: Tensor) -> sparse.csr_array:
    """Counts as bits, so that the dot product of two rows sums the lesser of each two counts."""
    matrix = sparse.csr_array(counts.numpy())
    return sparse.hstack([matrix > level for level in range(_MOST_COUNT)], "csr", np.float32)


class TanimotoRidge(TabularLearner[TanimotoOptions]):
    """The learner of tanimoto. Its penalty is chosen by leaving out each group of training molecules in turn."""

    model: TanimotoKernel

    def __init__(self, options: TanimotoOptions, preparation: Preparation, targets: Targets) -> None:
        super().__init__(options, preparation, targets)
        self.model = TanimotoKernel(fingerprints.WIDTH)
        self.networks = [self.model]

    def _solve(self, data: Graph, labels: np.ndarray, train: np.ndarray, val: np.ndarray) -> None:
        groups = splitting.groups_of(data, by_scaffold=self.options.split == "scaffold")
        assert groups is not None
        classes = [len(names) for names in self.targets.classes]
        known = Labels(labels[train], classes, groups[train], balance=self.options.balance)
        self.model.fit(self._rows(data).matrix[train], known)

    @property
    def size(self) -> int:
        return self.model.weights.numel()
