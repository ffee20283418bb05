"""The model of random k-forms: a bank of forms that computes features, and a ridge head on those features."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from hyperform.learners import ridge
from hyperform.learners.ridge_head import Labels, fit_head
from hyperform.learners.rkf import views
from hyperform.learners.rkf.bank import Bank
from hyperform.learners.rkf.complexes import Complexes

# Yields the objects with these indices, in order and in batches of bounded size.
Load = Callable[[np.ndarray], Iterable[Complexes]]

# With many items, the ridge solves the primal problem, whose time and memory grow with the number of features.
MAX_FORMS_FOR_MANY_ITEMS = 2048
# The number of training items from which the bank's thresholds and the principal components are estimated.
_SAMPLE_SIZE = 128
_PRINCIPAL_COMPONENTS = 16


@dataclass(frozen=True)
class RKF:
    """Fitted random k-forms.

    Attributes:
        mean: `[features]`, which is subtracted from the features.
        weights: `[features, outputs]` of the head.
        bias: `[outputs]` of the head.
        axes: `[features, at most 16]`, the principal axes of the training items' features.
    """

    bank: Bank
    mean: np.ndarray
    weights: np.ndarray
    bias: np.ndarray
    axes: np.ndarray

    @classmethod
    def fit(
        cls,
        load: Load,
        items: np.ndarray,
        labels: Labels,
        forms: int,
        random: np.random.Generator,
        threads: int,
        embeds: bool = True,
    ) -> tuple[Self, np.ndarray]:
        """Draw a bank of `forms` and fit the head to all `items`. Only a model that `embeds` gets principal axes.

        Returns:
            The model, and the validation items' outputs from a fit without them.
        """
        # The features of a few items are computed once and kept. Those of many are computed in chunks, when needed.
        keeps_features = len(items) <= ridge.MOST_ITEMS
        examples = sample_of(load, items, random)
        bank = draw(examples, forms if keeps_features else min(forms, MAX_FORMS_FOR_MANY_ITEMS), random)
        computed = transform(bank, load, items if keeps_features else random.choice(items, _SAMPLE_SIZE), threads)
        sample = computed[random.permutation(len(computed))[:_SAMPLE_SIZE]]
        mean = sample.mean(0)
        axes = _principal_axes(sample - mean) if embeds else np.empty((len(mean), 0), np.float32)

        def features_of_rows(rows: np.ndarray) -> np.ndarray:
            return computed[rows] if keeps_features else transform(bank, load, items[rows], threads)

        scaling = views.weighted_scaling if examples.are_paths else ridge.standard_scaling
        head = fit_head(partial(ridge.ridge, features_of_rows, scaling=scaling), mean, labels)
        return cls(bank, mean, head.weights, head.bias, axes), head.validation

    def outputs(self, objects: Complexes, threads: int) -> np.ndarray:
        """Return `[objects, outputs]` logits, or standardised regression targets."""
        return project(features(self.bank, objects, threads), self.mean, self.weights) + self.bias

    def components(self, objects: Complexes, threads: int) -> np.ndarray:
        """Return the principal components of the objects' features."""
        return project(features(self.bank, objects, threads), self.mean, self.axes)

    def to_arrays(self) -> dict[str, np.ndarray]:
        head = {"mean": self.mean, "weights": self.weights, "bias": self.bias, "axes": self.axes}
        return self.bank.to_arrays() | head

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        model = cls(Bank.from_arrays(arrays), arrays["mean"], arrays["weights"], arrays["bias"], arrays["axes"])
        if not len(model.weights) == len(model.axes) == len(model.mean) == model.bank.feature_count:
            raise ValueError("the head does not fit the random forms")
        return model


def sample_of(load: Load, items: np.ndarray, random: np.random.Generator) -> Complexes:
    """Return the first batch of a random sample of these items."""
    return next(iter(load(random.permutation(items)[:_SAMPLE_SIZE])))


def draw(examples: Complexes, forms: int, random: np.random.Generator) -> Bank:
    """Draw a bank for all the views of some objects, with its thresholds among these examples."""
    return Bank.draw(views.with_views(examples), forms, random, views.count_for(examples))


def features(bank: Bank, objects: Complexes, threads: int) -> np.ndarray:
    """Return the `[objects, features]` of one batch, under a bank from `draw`."""
    return bank(views.with_views(objects), threads)


def transform(bank: Bank, load: Load, items: np.ndarray, threads: int) -> np.ndarray:
    """Return the `[items, features]` of any number of items."""
    batches = [features(bank, objects, threads) for objects in load(items)]
    return batches[0] if len(batches) == 1 else np.concatenate(batches)


def project(x: np.ndarray, mean: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Multiply centred features by a matrix."""
    # In float32, the other rows of the batch would change the last digits of a row's result.
    return np.subtract(x, mean, dtype=float) @ matrix.astype(float)


def _principal_axes(centred: np.ndarray) -> np.ndarray:
    """Return the matrix that maps centred `[items, features]` to the principal components of the standardised ones."""
    factor = ridge.standard_scaling(centred)
    x = centred * factor
    eigenvalues, eigenvectors = np.linalg.eigh((x @ x.T).astype(float))
    largest_first = (eigenvectors / np.sqrt(eigenvalues.clip(1e-6)))[:, ::-1]
    item_coefficients = largest_first[:, :_PRINCIPAL_COMPONENTS].astype(np.float32)
    return np.ascontiguousarray(((item_coefficients.T @ x) * factor).T)
