"""Estimators for scikit-learn: random k-forms for paths and time series, and hyperbolic maps of vectors.

For the forms, `X` is `[cases, channels, time]` as in aeon and sktime, or `[cases, time]`, or a list of
`[channels, time]` of any lengths. NaN is a missing value, and at the end of a case it is padding. Gross outliers in
training, such as the fill value -9999, do not set the scale of their channel.

>>> import numpy as np
>>> time = np.linspace(0, 6, 50)
>>> X = np.sin(np.outer([1, 1.1, 1.2, 3, 3.1, 3.2], time))
>>> FormClassifier().fit(X, ["slow"] * 3 + ["fast"] * 3).predict([np.sin(2.9 * time)]).tolist()
['fast']
"""

from typing import TYPE_CHECKING

from hyperform.estimators.forms import FormClassifier, FormRegressor, FormTransformer

if TYPE_CHECKING:
    from hyperform.estimators.mds import HyperbolicMDS

__all__ = ["FormClassifier", "FormRegressor", "FormTransformer", "HyperbolicMDS"]


def __getattr__(name: str) -> object:
    # Only the maps need torch, which takes seconds to import.
    if name == "HyperbolicMDS":
        from hyperform.estimators.mds import HyperbolicMDS

        return HyperbolicMDS
    raise AttributeError(f"module 'hyperform.estimators' has no attribute {name!r}")
