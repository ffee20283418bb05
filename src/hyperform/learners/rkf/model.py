"""The model of random k-forms: a bank of forms that computes features, and a ridge head on those features."""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from hyperform.learners import ridge
from hyperform.learners.fitted_arrays import FittedArrays
from hyperform.learners.rkf.bank import READOUTS, Bank
from hyperform.learners.rkf.complexes import Complexes
from hyperform.learners.rkf.kernel import LANES

# Yields the objects with these indices, in order and in batches of bounded size.
Load = Callable[[np.ndarray], Iterable[Complexes]]

# With many items, the ridge solves the primal problem, whose time and memory grow with the number of features.
_MAX_FORMS_FOR_MANY_ITEMS = 2048
# The number of training items from which the bank's thresholds and the principal components are estimated.
_SAMPLE_SIZE = 128
_PRINCIPAL_COMPONENTS = 16


class RKF(FittedArrays):
    """Random k-forms. The module has only buffers, which are empty until `fit` or `load_state_dict`.

    Attributes:
        forms: The number of forms that `fit` draws.
        mean: `[features]`, which is subtracted from the features.
        weights: `[features, outputs]` of the head.
        bias: `[outputs]` of the head.
        axes: `[features, at most 16]`, the principal axes of the training items' features.
    """

    lift_channels: Tensor
    lift_counts: Tensor
    lift_spans: Tensor
    lift_weights: Tensor
    mean: Tensor
    weights: Tensor
    bias: Tensor
    axes: Tensor

    def __init__(self, forms: int) -> None:
        super().__init__(
            "lift_channels", "lift_counts", "lift_spans", "lift_weights", "weights", "mean", "bias", "axes"
        )
        self.forms = forms

    @property
    def bank(self) -> Bank:
        """The buffers that hold the bank, in the types for which the kernel is compiled."""
        return Bank(
            channels=np.ascontiguousarray(self.lift_channels.numpy(), np.int32),
            counts=np.ascontiguousarray(self.lift_counts.numpy(), np.int32),
            spans=np.ascontiguousarray(self.lift_spans.numpy(), np.float32),
            weights=np.ascontiguousarray(self.lift_weights.numpy(), np.float32),
        )

    def fit(
        self,
        load: Load,
        items: np.ndarray,
        labels: np.ndarray,
        classes: list[int],
        random: np.random.Generator,
        groups: np.ndarray | None = None,
        is_validation: np.ndarray | None = None,
        balance: bool = False,
    ) -> Tensor:
        """Draw the bank and fit the head to all `items`. Return the validation items' outputs from a fit without them.

        `random` draws the bank and the samples. The arguments from `labels` on are those of `ridge.head`. By default
        each item is its own group, and there are no validation items.
        """
        groups = items if groups is None else groups
        is_validation = np.zeros(len(items), bool) if is_validation is None else is_validation
        # The features of a few items are computed once and kept. Those of many are computed in chunks, when needed.
        keeps_features = len(items) <= ridge.MOST_ITEMS
        bank = draw(load, items, self.forms if keeps_features else min(self.forms, _MAX_FORMS_FOR_MANY_ITEMS), random)
        for name, array in bank._asdict().items():
            setattr(self, f"lift_{name}", torch.from_numpy(array))
        computed = transform(bank, load, items if keeps_features else random.choice(items, _SAMPLE_SIZE))
        sample = computed[random.permutation(len(computed))[:_SAMPLE_SIZE]]
        self.mean, self.axes = _principal_axes(sample)

        def features(rows: np.ndarray) -> Tensor:
            return computed[rows] if keeps_features else transform(bank, load, items[rows])

        self.weights, self.bias, validation_outputs = ridge.head(
            partial(ridge.ridge, features), self.mean, labels, classes, groups, is_validation, balance
        )
        return validation_outputs

    def forward(self, objects: Complexes) -> Tensor:
        """Return `[objects, outputs]` logits, or standardised regression targets."""
        return self._project(objects, self.weights) + self.bias

    def represent(self, objects: Complexes) -> Tensor:
        """Return the principal components of the objects' features."""
        return self._project(objects, self.axes)

    def _project(self, objects: Complexes, matrix: Tensor) -> Tensor:
        """Multiply the objects' centred features by a matrix."""
        # In float32, the other objects of the batch would change the last digits of an object's result.
        return self.bank(objects).sub_(self.mean).double() @ matrix.double()

    def check(self) -> None:
        """Check the loaded arrays, because the kernel checks no index. A model that was never fitted passes."""
        if len(self.mean):
            self.bank.check()
            feature_count = len(self.bank.channels) * READOUTS * LANES
            if not len(self.weights) == len(self.axes) == len(self.mean) == feature_count:
                raise ValueError("the head does not fit the random forms")


def draw(load: Load, items: np.ndarray, forms: int, random: np.random.Generator) -> Bank:
    """Draw a bank whose thresholds come from the first batch of a random sample of these items."""
    sample = random.permutation(items)[:_SAMPLE_SIZE]
    return Bank.draw(next(iter(load(sample))), forms, random)


def transform(bank: Bank, load: Load, items: np.ndarray) -> Tensor:
    """Return the `[items, features]` that the bank computes."""
    batches = [bank(objects) for objects in load(items)]
    return batches[0] if len(batches) == 1 else torch.cat(batches)


def _principal_axes(x: Tensor) -> tuple[Tensor, Tensor]:
    """Return the mean of `[items, features]`, and the matrix that maps centred features to principal components.

    The components are those of the standardised features, and are found from their Gram matrix. `x` is overwritten.
    """
    mean, factor = ridge.standardise(x)
    eigenvalues, eigenvectors = torch.linalg.eigh((x @ x.T).double())
    largest_first = (eigenvectors / eigenvalues.clamp_min(1e-6).sqrt()).flip(1)
    item_coefficients = largest_first[:, :_PRINCIPAL_COMPONENTS].float()
    return mean, ((item_coefficients.T @ x) * factor).T.contiguous()
