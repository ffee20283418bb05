"""The model of random k-forms: a bank, and a head that is fitted in closed form."""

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

# From the numbers of some items to those objects, in batches of a bounded size.
Load = Callable[[np.ndarray], Iterable[Complexes]]

# Many items are fitted among the features, whose number then bounds the time and the memory.
_FORMS_FOR_MANY = 2048
_EXAMPLES, _AXES = 128, 16
_TYPES = np.int32, np.int32, np.float32, np.float32


class RKF(FittedArrays):
    """It has no parameters, and is empty until `fit` or `load_state_dict`."""

    weights: Tensor  # of the head, `[features, outputs]`
    mean: Tensor
    bias: Tensor
    axes: Tensor  # `[features, at most _AXES]`: the directions in which training's features vary most

    def __init__(self, forms: int) -> None:
        super().__init__(*(f"lift_{field}" for field in Bank._fields), "weights", "mean", "bias", "axes")
        self.forms = forms

    @property
    def bank(self) -> Bank:
        arrays = (getattr(self, f"lift_{field}").numpy() for field in Bank._fields)
        return Bank(*map(np.ascontiguousarray, arrays, _TYPES))

    def fit(
        self,
        load: Load,
        items: np.ndarray,
        labels: np.ndarray,
        classes: list[int],
        random: np.random.Generator,
        groups: np.ndarray | None = None,
        apart: np.ndarray | None = None,
        balance: bool = False,
    ) -> Tensor:
        """Draw the bank and fit the head, on all these items. Returns the outputs for those `apart`, as if unseen.

        `random` is the source of the bank. The other arguments have a row for each item, and are those of `ridge.head`.
        """
        groups = items if groups is None else groups
        apart = np.zeros(len(items), bool) if apart is None else apart
        few = len(items) <= ridge.MOST_ITEMS
        bank = draw(load, items, self.forms if few else min(self.forms, _FORMS_FOR_MANY), random)
        for name, array in bank._asdict().items():
            setattr(self, f"lift_{name}", torch.from_numpy(array))
        kept = transform(bank, load, items if few else random.choice(items, _EXAMPLES))
        self.mean, self.axes = _principal_axes(kept[random.permutation(len(kept))[:_EXAMPLES]])

        def features(rows: np.ndarray) -> Tensor:
            return kept[rows] if few else transform(bank, load, items[rows])

        solve = partial(ridge.ridge, features)
        self.weights, self.bias, validated = ridge.head(solve, self.mean, labels, classes, groups, apart, balance)
        return validated

    def forward(self, objects: Complexes) -> Tensor:
        """`[objects, outputs]`: logits, or standardised amounts."""
        return self._read(objects, self.weights) + self.bias

    def represent(self, objects: Complexes) -> Tensor:
        """The objects' principal components."""
        return self._read(objects, self.axes)

    def _read(self, objects: Complexes, matrix: Tensor) -> Tensor:
        # In float64, so that the rest of a batch does not change an object's last digits.
        return self.bank(objects).sub_(self.mean).double() @ matrix.double()

    def check(self) -> None:
        """The kernel checks no index, so stored arrays are checked here."""
        if len(self.mean):
            self.bank.check()
            if not len(self.weights) == len(self.axes) == len(self.mean) == len(self.bank.channels) * READOUTS * LANES:
                raise ValueError("the head does not fit the random forms")


def draw(load: Load, items: np.ndarray, forms: int, random: np.random.Generator) -> Bank:
    """A bank whose thresholds come from a sample of these items."""
    return Bank.draw(next(iter(load(random.permutation(items)[:_EXAMPLES]))), forms, random)


def transform(bank: Bank, load: Load, items: np.ndarray) -> Tensor:
    """`[items, features]`."""
    parts = [bank(objects) for objects in load(items)]
    return parts[0] if len(parts) == 1 else torch.cat(parts)


def _principal_axes(x: Tensor) -> tuple[Tensor, Tensor]:
    """The mean of some items' features, and the directions of their greatest variance once standardised."""
    mean, factor = ridge.standardise(x)
    values, vectors = torch.linalg.eigh((x @ x.T).double())
    dual = (vectors / values.clamp_min(1e-6).sqrt()).flip(1)[:, :_AXES].float()
    return mean, ((dual.T @ x) * factor).T.contiguous()
