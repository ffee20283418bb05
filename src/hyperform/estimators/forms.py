"""Random k-forms as scikit-learn estimators, for paths and time series."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from numbers import Integral
from typing import Self, cast

import numpy as np
import pandas as pd
from joblib import effective_n_jobs
from numpy.typing import ArrayLike
from scipy import sparse, special
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    RegressorMixin,
    TransformerMixin,
)
from sklearn.utils import Tags, check_array, check_consistent_length, check_random_state, check_scalar, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data
from threadpoolctl import ThreadpoolController

from hyperform.data.features import Encoding, Features, magnitude
from hyperform.data.outliers import OutlierLimits
from hyperform.io.series import filled_along_paths, from_arrays
from hyperform.learners.ridge_head import Labels
from hyperform.learners.rkf import complexes, model
from hyperform.learners.rkf.options import forms_for_paths


class _Cases:
    """Standardised time series: the `[points, channels]` of all cases, concatenated, and the length of each case."""

    def __init__(self, points: np.ndarray, sizes: np.ndarray) -> None:
        self.points = points
        self.sizes = sizes
        self.starts = sizes.cumsum() - sizes
        self.indices = np.arange(len(sizes))

    def load(self, items: np.ndarray) -> Iterator[complexes.Complexes]:
        """Yield the cases with these indices in batches, as `model.Load` requires."""
        for batch in complexes.batches(items, self.sizes[items], self.points.shape[1]):
            paths = [self.points[self.starts[item] : self.starts[item] + self.sizes[item]] for item in batch]
            yield complexes.of_paths(np.vstack(paths), self.sizes[batch])


class _FormEstimator(BaseEstimator):
    """The parameters and the preprocessing that all three estimators share."""

    _outliers: OutlierLimits | None = None

    def __init__(
        self,
        n_forms: int | None = None,
        random_state: int | np.random.RandomState | None = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_forms = n_forms
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.input_tags.allow_nan = True
        return tags

    def _check_parameters(self) -> np.random.Generator:
        """Validate the parameters, and return the generator that `random_state` seeds."""
        if self.n_forms is not None:
            check_scalar(self.n_forms, "n_forms", Integral, min_val=1, max_val=2**16)
        return np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))

    @property
    def _form_count(self) -> int:
        return self.n_forms or forms_for_paths(self.n_channels_)

    @contextmanager
    def _threads(self) -> Iterator[int]:
        """Limit the linear algebra to `n_jobs` threads while the block runs, and yield their number."""
        if self.n_jobs is None:
            yield max((library["num_threads"] for library in _blas().info()), default=effective_n_jobs(-1))
            return
        threads = effective_n_jobs(check_scalar(self.n_jobs, "n_jobs", Integral))
        with _blas().limit(limits=threads):
            yield threads

    def _preprocess(self, X: ArrayLike, fitting: bool = False) -> _Cases:
        """Validate the series, fill their missing values, treat their outliers, and standardise their channels.

        If `fitting`, the limits of outliers and the scales are first learned from them.
        """
        if not fitting:
            check_is_fitted(self)
        if _is_table(X):
            # scikit-learn expects a table to keep its number of columns. Other series may have any length.
            X = validate_data(self, X, reset=fitting, ensure_all_finite="allow-nan")
        elif fitting:
            # Forget the columns of an earlier fit to a table.
            for name in {"n_features_in_", "feature_names_in_"} & vars(self).keys():
                delattr(self, name)
        series = from_arrays(X, "X", None if fitting else self.n_channels_)
        case_of_point = np.arange(len(series.sizes)).repeat(series.sizes)
        values = filled_along_paths(series.points, case_of_point)
        channel_count = values.shape[1]
        if fitting:
            self.n_channels_: int = channel_count
            self._outliers = OutlierLimits.fit(values, case_of_point)
        if channel_count != self.n_channels_:
            name = type(self).__name__
            raise ValueError(f"X has {channel_count} channels, but {name} was fitted on {self.n_channels_}.")
        if self._outliers:
            values = self._outliers.in_paths(values, case_of_point)
        if fitting:
            self._encoding = Encoding.fit(Features.from_matrix(values), np.arange(len(values)))
        return _Cases(self._encoding.scaled(values), series.sizes)


@cache
def _blas() -> ThreadpoolController:
    """The linear algebra libraries of this process. Finding them takes as long as a small fit."""
    return ThreadpoolController().select(user_api="blas")


def _is_table(X: ArrayLike) -> bool:
    """Whether `X` is to be validated as a table: it is neither 3-D, nor a list of 2-D cases or of unequal lengths."""
    if isinstance(X, pd.DataFrame) and len(X) and (X.index.nlevels > 1 or np.ndim(X.iloc[0, 0])):
        # These are sktime's frames, which have a row for each point, or a series in each cell.
        return False
    is_object_vector = getattr(X, "ndim", 0) == 1 and getattr(X, "dtype", None) == np.dtype(object)
    if isinstance(X, list | tuple) or is_object_vector:
        shapes = {np.shape(case) for case in cast(Iterable[ArrayLike], X)}
        return len(shapes) < 2 and all(len(shape) < 2 for shape in shapes)
    return sparse.issparse(X) or np.asarray(X).ndim != 3


class _FormPredictor(_FormEstimator):
    """What the classifier and the regressor share: random forms with a ridge head."""

    def _fit_model(self, X: ArrayLike, labels: np.ndarray, classes: list[int], groups: ArrayLike | None) -> Self:
        """Fit `model_`. `labels` and `classes` are the `values` and `classes` of `Labels`."""
        random = self._check_parameters()
        cases = self._preprocess(X, fitting=True)
        check_consistent_length(cases.indices, labels, groups)
        group_names = None if groups is None else np.asarray(groups, str)
        with self._threads() as threads:
            self.model_, _ = model.RKF.fit(
                cases.load,
                cases.indices,
                Labels(labels, classes, group_names),
                self._form_count,
                random,
                threads,
                embeds=False,
            )
        return self

    def _outputs(self, X: ArrayLike) -> np.ndarray:
        """Return the model's `[cases, outputs]` logits or standardised regression targets."""
        cases = self._preprocess(X)
        with self._threads() as threads:
            return np.concatenate([self.model_.outputs(batch, threads) for batch in cases.load(cases.indices)])

    def _check_targets(self, y: ArrayLike | None) -> np.ndarray:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        return check_array(y, ensure_2d=False, dtype=None, input_name="y")


class FormClassifier(ClassifierMixin, _FormPredictor):
    """Classify paths by a ridge regression on the integrals of random forms, with its penalty chosen by leave-one-out.

    Args:
        n_forms: The number of forms, each of which gives three features. It is rounded up to a multiple of 16. The
            default is 4,096 for one channel, and 8,192 for several.
        random_state: The seed of the forms.
        n_jobs: The number of threads, or -1 for one on each core. The default is as many as NumPy uses, which
            OMP_NUM_THREADS and scikit-learn's parallel searches limit.
    """

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit to the classes `y`. Cases with equal `groups`, such as one person's, are left out together."""
        labels = column_or_1d(self._check_targets(y), warn=True)
        check_classification_targets(labels)
        self.classes_, class_indices = np.unique(labels, return_inverse=True)
        return self._fit_model(X, class_indices[:, None].astype(float), [len(self.classes_)], groups)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return `[cases, classes]` probabilities, which were calibrated on the leave-one-out predictions."""
        return special.softmax(self._outputs(X), axis=1)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the most likely class of each case."""
        class_indices = self._outputs(X).argmax(1)
        return self.classes_[class_indices]


class FormRegressor(RegressorMixin, _FormPredictor):
    """Predict one or several regression targets for each path. The arguments are those of `FormClassifier`."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit to `[cases]` or `[cases, targets]`. Cases with the same value in `groups` are left out together."""
        targets = check_array(self._check_targets(y), ensure_2d=False, dtype=float, input_name="y")
        self._mean = targets.mean(0)
        self._scale = magnitude(np.abs(targets - self._mean).mean(0))
        standardised = (targets - self._mean) / self._scale
        return self._fit_model(X, standardised.reshape(len(targets), -1), [], groups)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return `[cases]` or `[cases, targets]`, as in `fit`."""
        return self._outputs(X).reshape(-1, *self._mean.shape) * self._scale + self._mean


class FormTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _FormEstimator):
    """Turn each path into three float32 features for each form. The arguments are those of `FormClassifier`."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Draw forms whose thresholds lie among the points of these paths. `y` is ignored."""
        random = self._check_parameters()
        cases = self._preprocess(X, fitting=True)
        self.bank_ = model.draw(model.sample_of(cases.load, cases.indices, random), self._form_count, random)
        self._n_features_out = self.bank_.feature_count
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Return the `[cases, features]` signed square roots of the forms' integrals."""
        cases = self._preprocess(X)
        with self._threads() as threads:
            return model.transform(self.bank_, cases.load, cases.indices, threads)
