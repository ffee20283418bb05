"""Random k-forms as scikit-learn estimators, for paths and time series.

`X` is `[cases, channels, time]` as in aeon and sktime, or `[cases, time]`, or a list of `[channels, time]` of any
lengths. NaN is a missing value, and at the end of a case it is padding. Gross outliers in training, such as the fill
value -9999, do not set the scale of their channel: see `hyperform.data.outliers`.

>>> import numpy as np
>>> time = np.linspace(0, 6, 50)
>>> X = np.sin(np.outer([1, 1.1, 1.2, 3, 3.1, 3.2], time))
>>> FormClassifier().fit(X, ["slow"] * 3 + ["fast"] * 3).predict([np.sin(2.9 * time)]).tolist()
['fast']
"""

from collections.abc import Iterator
from numbers import Integral
from typing import Any, Self

import numpy as np
import torch
from scipy import sparse
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    RegressorMixin,
    TransformerMixin,
)
from sklearn.utils import check_array, check_consistent_length, check_random_state, check_scalar, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from hyperform.data.features import Encoding, Features, magnitude
from hyperform.data.outliers import OutlierLimits
from hyperform.io.series import from_arrays, held
from hyperform.learners.rkf import complexes, model
from hyperform.learners.rkf.bank import READOUTS
from hyperform.learners.rkf.kernel import LANES
from hyperform.learners.rkf.options import RANDOM_FORMS

__all__ = ["FormClassifier", "FormRegressor", "FormTransformer"]


class _Forms(BaseEstimator):
    _outliers: OutlierLimits | None = None

    def __init__(self, n_forms: int = RANDOM_FORMS, random_state: Any = 0) -> None:
        self.n_forms, self.random_state = n_forms, random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = tags.input_tags.allow_nan = True
        return tags

    def _random(self) -> np.random.Generator:
        check_scalar(self.n_forms, "n_forms", Integral, min_val=1, max_val=2**16)
        return np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))

    def _loaded(self, X: Any, fitting: bool = False) -> tuple[model.Load, np.ndarray]:
        """What gives the standardised cases, and their numbers."""
        if not fitting:
            check_is_fitted(self)
        if _is_table(X):
            # Only here must the length stay, as scikit-learn expects of a table.
            X = validate_data(self, X, reset=fitting, ensure_all_finite="allow-nan")
        elif fitting:
            for name in {"n_features_in_", "feature_names_in_"} & vars(self).keys():
                delattr(self, name)
        values, sizes, *_ = from_arrays(X, "X")
        items, starts = np.arange(len(sizes)), sizes.cumsum() - sizes
        values = held(values, owner := items.repeat(sizes))
        if fitting:
            self.n_channels_, self._outliers = values.shape[1], OutlierLimits.fit(values, owner)
        if values.shape[1] != self.n_channels_:
            raise ValueError(
                f"X has {values.shape[1]} channels, but {type(self).__name__} was fitted on {self.n_channels_}."
            )
        features = Features.from_matrix(self._outliers.in_paths(values, owner) if self._outliers else values)
        if fitting:
            self._encoding = Encoding.fit(features, np.arange(len(values)))
        points = self._encoding(features).to_dense().numpy()

        def load(items: np.ndarray) -> Iterator[complexes.Complexes]:
            for batch in complexes.batches(items, sizes[items], points.shape[1]):
                own = [points[starts[item] : starts[item] + sizes[item]] for item in batch]
                yield complexes.of_paths(np.vstack(own), sizes[batch])

        return load, items


def _is_table(X: Any) -> bool:
    """Whether `X` has a single channel of one length, or is nothing that could hold other series."""
    if isinstance(X, list | tuple) or (getattr(X, "ndim", 0) == 1 and X.dtype == object):
        shapes = set(map(np.shape, X))
        return len(shapes) < 2 and all(len(shape) < 2 for shape in shapes)
    return sparse.issparse(X) or np.asarray(X).ndim != 3


class _Ridge(_Forms):
    def _fit(self, X: Any, labels: np.ndarray, classes: list[int], groups: Any) -> Self:
        random, (load, items) = self._random(), self._loaded(X, fitting=True)
        check_consistent_length(items, labels, groups)
        self.model_ = model.RKF(self.n_forms)
        self.model_.fit(load, items, labels, classes, random, None if groups is None else np.asarray(groups, str))
        return self

    def _outputs(self, X: Any) -> torch.Tensor:
        load, items = self._loaded(X)
        return torch.cat(list(map(self.model_, load(items)))).double()

    def _given(self, y: Any) -> Any:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        return check_array(y, ensure_2d=False, dtype=None, input_name="y")


class FormClassifier(ClassifierMixin, _Ridge):
    """Classify paths by a ridge regression on the integrals of random forms, with its penalty chosen by leave-one-out.

    Args:
        n_forms: The number of forms, of which each gives three features. It is rounded up to a multiple of 16.
        random_state: The seed of the forms.
    """

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Learn the classes `y`. The cases of one of the `groups`, such as a person's, are left out together."""
        check_classification_targets(y := column_or_1d(self._given(y), warn=True))
        self.classes_, codes = np.unique(y, return_inverse=True)
        return self._fit(X, codes[:, None].astype(float), [len(self.classes_)], groups)

    def predict_proba(self, X: Any) -> np.ndarray:
        """`[cases, classes]`, calibrated on the cases that were left out."""
        return self._outputs(X).softmax(1).numpy()

    def predict(self, X: Any) -> np.ndarray:
        places = self._outputs(X).argmax(1).numpy()
        return self.classes_[places]


class FormRegressor(RegressorMixin, _Ridge):
    """Predict one amount or several for each path. The arguments are those of `FormClassifier`."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Learn `[cases]` or `[cases, targets]`. The cases of one of the `groups` are left out together."""
        y = check_array(self._given(y), ensure_2d=False, dtype=float, input_name="y")
        self._mean = y.mean(0)
        self._scale = magnitude(np.abs(y - self._mean).mean(0))
        return self._fit(X, ((y - self._mean) / self._scale).reshape(len(y), -1), [], groups)

    def predict(self, X: Any) -> np.ndarray:
        return self._outputs(X).numpy().reshape(-1, *self._mean.shape) * self._scale + self._mean


class FormTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Forms):
    """Turn each path into three float32 features for each form. The arguments are those of `FormClassifier`."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Draw forms whose thresholds lie among these paths' points."""
        random = self._random()
        self.bank_ = model.draw(*self._loaded(X, fitting=True), self.n_forms, random)
        self._n_features_out = len(self.bank_.channels) * READOUTS * LANES
        return self

    def transform(self, X: Any) -> np.ndarray:
        loaded = self._loaded(X)
        return model.transform(self.bank_, *loaded).numpy()
