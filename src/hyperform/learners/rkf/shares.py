"""Attribution for random forms: how much each vertex of an object, or each step of a path, adds to a prediction.

The quantity that is explained is linear in the model's outputs, and `slopes` are its coefficients.
"""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from hyperform.learners.rkf import complexes
from hyperform.learners.rkf.bank import READOUTS
from hyperform.learners.rkf.complexes import Complexes
from hyperform.learners.rkf.kernel import LANES
from hyperform.learners.rkf.model import RKF

# A path is explained in at most this many segments.
_SEGMENTS = 16
# A mesh or graph is explained from only as many lifts as give about this many terms in each lane.
_MAX_TERMS = 100_000


def of_vertices(model: RKF, single_object: Complexes, slopes: Tensor) -> np.ndarray:
    """Return what each vertex adds to the prediction, relative to an average object.

    Each feature's contribution is divided among the terms of its integral, in proportion to their absolute values.
    """
    bank = model.bank
    vertex_count = len(single_object.points)
    feature_contributions = (bank(single_object)[0] - model.mean) * (model.weights.double() @ slopes)
    # The first lifts are a random sample of all, and are scaled up to stand for them.
    lift_count = min(len(bank.channels), 1 + _MAX_TERMS // max(len(single_object.simplices), vertex_count))
    sampled = feature_contributions.view(-1, READOUTS, LANES)[:lift_count] * len(bank.channels) / lift_count
    over_vertices, signed, unsigned = sampled.unbind(1)
    vertex_terms, simplex_terms = bank.first(lift_count).terms(single_object)
    vertex_shares = _divide_among(vertex_terms, over_vertices)
    simplex_shares = _divide_among(simplex_terms, signed + unsigned)

    # A simplex passes its share on to its corners in equal parts.
    corner_count = single_object.simplices.shape[1]
    corner_shares = simplex_shares.repeat(corner_count) / corner_count
    shares = vertex_shares + np.bincount(single_object.simplices.ravel(), corner_shares, vertex_count)
    # A feature that is 0 on this object has no terms to attribute it to, so the remainder is spread by mass.
    remainder = float(feature_contributions.sum()) - shares.sum()
    return shares + remainder * single_object.masses / (single_object.masses.sum() or 1)


def _divide_among(terms: Tensor, contributions: Tensor) -> np.ndarray:
    """Divide `[lifts, LANES]` contributions among `[N, lifts, LANES]` terms by magnitude, and return `[N]` totals."""
    magnitudes = terms.abs()
    return (magnitudes / magnitudes.sum(0).clamp_min(1e-30) * contributions).sum((1, 2)).numpy()


def of_steps(model: RKF, path: Complexes, references: Sequence[Complexes], slopes: Tensor) -> np.ndarray:
    """Return what each step of a path adds to the prediction, relative to some reference paths.

    Each reference is turned into the path one segment at a time, once from each end. Every change of the prediction is
    credited to the segment that was swapped. The terms of the integrals cannot be used as in `of_vertices`, because
    through its lags a form at one step depends on steps that are far away.
    """
    size = len(path.points)
    progress = np.linspace(0, 1, size)
    segment_count = min(_SEGMENTS, size - 1)
    cut_count = segment_count + 1
    # [cuts, points, 1]: 1 for the points before each cut, and 0 after it. The change is gradual, to leave no jump.
    before_cut = (np.linspace(0, cut_count, cut_count)[:, None] - segment_count * progress).clip(0, 1)[:, :, None]
    gain_by_cut = np.zeros(cut_count)
    for reference in references:
        reference_progress = np.linspace(0, 1, len(reference.points))
        resampled = np.stack([np.interp(progress, reference_progress, channel) for channel in reference.points.T], 1)
        for sign, path_weight in ((1, before_cut), (-1, 1 - before_cut)):
            points = (resampled + path_weight * (path.points - resampled)).reshape(-1, resampled.shape[1])
            blends = complexes.of_paths(points, np.full(cut_count, size))._replace(rates=path.rates.repeat(cut_count))
            gain_by_cut += sign * (model(blends) @ slopes).numpy() / (2 * len(references))
    return np.diff(np.interp(progress, np.linspace(0, 1, cut_count), gain_by_cut))
