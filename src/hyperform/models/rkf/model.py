"""The model of random k-forms: a bank, and a head that is fitted in closed form."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from scipy import optimize
from torch import Tensor, nn

from hyperform.models.rkf import ridge
from hyperform.models.rkf.bank import READOUTS, Bank
from hyperform.models.rkf.complexes import Complexes
from hyperform.models.rkf.kernel import LANES

# From the numbers of some items to those objects, in batches of a bounded size.
Load = Callable[[np.ndarray], Iterable[Complexes]]

# Many items are fitted among the features, whose number then bounds the time and the memory.
_FORMS_FOR_MANY = 2048
_EXAMPLES, _AXES = 128, 16
_TYPES = np.int32, np.int32, np.float32, np.float32


class RKF(nn.Module):
    """It has no parameters, and is empty until `fit` or `load_state_dict`. It computes on the CPU, wherever it is."""

    weights: Tensor  # of the head, `[features, outputs]`
    mean: Tensor
    bias: Tensor
    axes: Tensor  # `[features, at most _AXES]`: the directions in which training's features vary most

    def __init__(self, forms: int) -> None:
        super().__init__()
        self.forms = forms
        for name in (*(f"lift_{field}" for field in Bank._fields), "weights", "mean", "bias", "axes"):
            self.register_buffer(name, torch.empty(0))

    @property
    def bank(self) -> Bank:
        arrays = (getattr(self, f"lift_{field}").cpu().numpy() for field in Bank._fields)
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

        Args:
            load: Gives the objects.
            items: Their numbers. The other arrays have a row for each.
            labels: `[items, targets]`: classes from 0, or standardised amounts. NaN is missing.
            classes: How many each target has, or nothing for amounts. Each gets as many outputs as the widest.
            random: The source of the bank.
            groups: Items that are left out together when the penalty is chosen and the logits are scaled.
            apart: A mask of the items to validate on.
            balance: Take each class to be as likely as the others beforehand.
        """
        groups = items if groups is None else groups
        apart = np.zeros(len(items), bool) if apart is None else apart
        few, width = len(items) <= ridge.MOST_ITEMS, max(classes, default=1)
        bank = draw(load, items, self.forms if few else min(self.forms, _FORMS_FOR_MANY), random)
        for name, array in bank._asdict().items():
            setattr(self, f"lift_{name}", torch.from_numpy(array))
        kept = transform(bank, load, items if few else random.choice(items, _EXAMPLES))
        self.mean, self.axes = _principal_axes(kept[random.permutation(len(kept))[:_EXAMPLES]])
        self.bias = torch.zeros(labels.shape[1] * width)
        self.weights, validated = (torch.zeros(rows, len(self.bias)) for rows in (len(self.mean), len(items)))

        def features(rows: np.ndarray) -> Tensor:
            return kept[rows] if few else transform(bank, load, items[rows])

        # Targets that have labels for the same items are solved together.
        patterns, pattern_of = np.unique(~np.isnan(labels.T), axis=0, return_inverse=True)
        for number, known in enumerate(patterns):
            own = np.flatnonzero(pattern_of.ravel() == number)
            y, columns = torch.from_numpy(labels[known][:, own]), (own[:, None] * width + np.arange(width)).ravel()
            wide = nn.functional.one_hot(y.long(), width).flatten(1).double() if classes else y
            found = ridge.ridge(features, np.flatnonzero(known), wide, groups[known], apart[known])
            scale, shift = torch.ones(len(own), width), torch.zeros(len(own), width)
            for place, target in enumerate(own if classes else ()):
                scores = found.left_out.view(len(y), -1, width)[:, place, : classes[target]]
                scale[place] = _temperature(scores.numpy(), y[:, place].long().numpy())
                shift[place] = -y[:, place].long().bincount(minlength=width).clamp_min(1).log() * balance
            scale, shift = scale.flatten(), shift.flatten()
            self.weights[:, columns] = found.weights * scale
            self.bias[columns] = (found.bias.float() + (self.mean - found.mean) @ found.weights) * scale + shift
            validated[np.ix_(apart & known, columns)] = found.apart.float().nan_to_num() * scale + shift
        return validated[apart]

    def forward(self, objects: Complexes) -> Tensor:
        """`[objects, outputs]`: logits, or standardised amounts."""
        return self._read(objects, self.weights) + self.bias.cpu()

    def represent(self, objects: Complexes) -> Tensor:
        """The objects' principal components."""
        return self._read(objects, self.axes)

    def _read(self, objects: Complexes, matrix: Tensor) -> Tensor:
        # In float64, so that the rest of a batch does not change an object's last digits.
        return self.bank(objects).sub_(self.mean.cpu()).double() @ matrix.cpu().double()

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        """The arrays take the stored sizes. They are checked, as the kernel checks nothing."""
        for name in self._buffers:
            setattr(self, name, state[prefix + name].clone())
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


def _temperature(scores: np.ndarray, labels: np.ndarray) -> float:
    """The factor that makes logits of left-out scores. As in Platt's scaling, no label is taken as quite certain."""
    known = np.isfinite(scores[:, 0])
    scores, labels, doubt = scores[known], labels[known], 1 / (known.sum() + 2)
    if not len(labels):
        return 1.0
    scores = scores - scores.max(1, keepdims=True)
    wanted = (1 - doubt) * scores[np.arange(len(labels)), labels].mean() + doubt * scores.mean()

    def loss(logarithm: float) -> float:
        return np.log(np.exp(np.exp(logarithm) * scores).sum(1)).mean() - np.exp(logarithm) * wanted

    return float(np.exp(optimize.minimize_scalar(loss, bounds=(-3, 6), options={"xatol": 1e-4}).x))
