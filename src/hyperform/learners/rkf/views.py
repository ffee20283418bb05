"""The three views of a path that its forms are divided among, and the weights that leave-one-out gives them.

The views are the path as it is, the path with each channel scaled to the mean 0 and the variance 1, and the signed
square root of its velocity. The first keeps levels and amplitudes, which tell the classes of some data sets and hide
those of others.
"""

import numpy as np

from hyperform.learners import ridge
from hyperform.learners.rkf.complexes import Complexes
from hyperform.learners.rkf.kernel import FEATURES_PER_LIFT

VIEWS = 3

# A view's weight is proportional to this power of its signal-to-noise ratio on left-out items.
_WEIGHT_EXPONENT = 4
_MIN_SIGNAL_TO_NOISE = 1e-3
# That ratio is measured on at most this many items.
_MAX_ITEMS = 400


def count_for(objects: Complexes) -> int:
    """The number of views that these objects have. Only paths have more than one."""
    return VIEWS if objects.are_paths else 1


def with_views(objects: Complexes) -> Complexes:
    """Append the channels of the second and the third view to those of paths. Other objects are returned unchanged."""
    if not objects.are_paths:
        return objects
    points, sizes, firsts = objects.points.astype(float), objects.sizes, objects.starts[:-1, 0]

    def path_means(values: np.ndarray) -> np.ndarray:
        return (
            np.add.reduceat(values * objects.masses[:, None], firsts) / np.add.reduceat(objects.masses, firsts)[:, None]
        )

    means = path_means(points)
    centred = points - means.repeat(sizes, 0)
    # The floor keeps the rounding errors of a constant channel from being magnified.
    scales = np.sqrt(path_means(np.square(centred))) + 1e-4 * np.abs(means) + 1e-12

    velocities = np.diff(points, axis=0, append=points[-1:]) * objects.rates.repeat(sizes)[:, None]
    lasts = firsts + sizes - 1
    velocities[lasts] = velocities[lasts - 1] * (sizes > 1)[:, None]
    views = [points, centred / scales.repeat(sizes, 0), np.sign(velocities) * np.sqrt(np.abs(velocities))]
    return objects._replace(points=np.hstack(views, dtype=np.float32))


def standard_scaling(centred: np.ndarray) -> np.ndarray:
    """Return factors for the centred features of paths, with which each view has the same total variance."""
    deviations = ridge.deviations(centred)
    factors = np.empty_like(deviations)
    for columns in _columns_of_views(len(deviations)):
        own = deviations[columns]
        factors[columns] = ridge.damped_factors(own)
        # A view in which all paths are equal is not magnified.
        factors[columns] /= max(np.linalg.norm(own * factors[columns]), 1e-2 * len(own) ** 0.5)
    return factors


def weighted_scaling(centred: np.ndarray, y: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The `ridge.Scaling` of paths, which weights each view by how well it predicts left-out items on its own."""
    factors = standard_scaling(centred)
    rows = np.random.default_rng(0).permutation(len(y))[:_MAX_ITEMS]
    views = _columns_of_views(len(factors))
    sample = centred[rows]
    ratios = np.array(
        [ridge.signal_to_noise(sample.take(view, 1) * factors[view], y[rows], groups[rows]) for view in views]
    )
    weights = ratios.clip(_MIN_SIGNAL_TO_NOISE) ** _WEIGHT_EXPONENT
    for view, weight in zip(views, weights / weights.sum(), strict=True):
        factors[view] *= weight**0.5
    return factors


def _columns_of_views(feature_count: int) -> list[np.ndarray]:
    """The indices of each view's features. The lifts take the views in turn, so a very small bank lacks some."""
    view_of_feature = np.arange(feature_count) // FEATURES_PER_LIFT % VIEWS
    return [np.flatnonzero(view_of_feature == view) for view in range(view_of_feature.max() + 1)]
