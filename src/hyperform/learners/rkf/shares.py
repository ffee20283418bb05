"""Attribution for random forms: how much each vertex of an object, or each step of a path, adds to a prediction.

The quantity that is explained is linear in the model's outputs, and `slopes` are its coefficients.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from hyperform.forms import basis, integrate
from hyperform.learners.rkf import complexes
from hyperform.learners.rkf.bank import Bank
from hyperform.learners.rkf.complexes import Complexes
from hyperform.learners.rkf.kernel import LANES, READOUTS
from hyperform.learners.rkf.model import RKF
from hyperform.learners.rkf.views import with_views

# A path is explained in at most this many segments.
_SEGMENTS = 16
# A mesh or graph is explained from only as many lifts as give about this many terms in each lane.
_MAX_TERMS = 100_000


def of_vertices(model: RKF, single_object: Complexes, slopes: np.ndarray) -> np.ndarray:
    """Return what each vertex adds to the prediction, relative to an average object.

    Each feature's contribution is divided among the terms of its integral, in proportion to their absolute values.
    """
    bank = model.bank
    single_object = with_views(single_object)
    vertex_count = len(single_object.points)
    feature_contributions = torch.from_numpy((bank(single_object)[0] - model.mean) * (model.weights @ slopes))
    # The first lifts are a random sample of all, and are scaled up to stand for them.
    lift_count = min(len(bank.channels), 1 + _MAX_TERMS // max(len(single_object.simplices), vertex_count))
    sampled = feature_contributions.view(-1, READOUTS, LANES)[:lift_count] * len(bank.channels) / lift_count
    over_vertices, signed, unsigned = sampled.unbind(1)
    vertex_terms, simplex_terms = _terms(bank.first(lift_count), single_object)
    vertex_shares = _divide_among(vertex_terms, over_vertices)
    simplex_shares = _divide_among(simplex_terms, signed + unsigned)

    # A simplex passes its share on to its corners in equal parts.
    corner_count = single_object.simplices.shape[1]
    corner_shares = simplex_shares.repeat(corner_count) / corner_count
    shares = vertex_shares + np.bincount(single_object.simplices.ravel(), corner_shares, vertex_count)
    # A feature that is 0 on this object has no terms to attribute it to, so the remainder is spread by mass.
    remainder = float(feature_contributions.sum()) - shares.sum()
    return shares + remainder * single_object.masses / (single_object.masses.sum() or 1)


def _terms(bank: Bank, single_object: Complexes) -> tuple[Tensor, Tensor]:
    """Return the terms that one object's integrals are the sums of.

    They are `[V, lifts, LANES]` for the integral over the vertices, and `[S, lifts, LANES]` for the signed integral
    over the simplices.
    """
    lift_count = len(bank.channels)
    corner_count = single_object.simplices.shape[1]
    all_vertices = np.tile(np.arange(len(single_object.points)), (lift_count, 1, 1))
    heights = bank.heights(single_object, np.zeros((lift_count, 1), int), all_vertices)[:, 0]
    cube = torch.from_numpy(heights).clamp(0, 1).transpose(0, 1)
    # A k-form reads only k + 1 consecutive coordinates of the cube, and in those all forms are the same form.
    points = torch.stack([cube.roll(-shift, 2) for shift in range(corner_count)], 3)  # [V, lifts, LANES, k + 1]
    corners = points[torch.from_numpy(single_object.simplices).long()].permute(0, 2, 3, 1, 4).flatten(0, 2)
    integrals = integrate(_common_form, corners, degree=1).view(-1, lift_count, LANES)
    masses = torch.from_numpy(single_object.masses).view(-1, 1, 1)
    simplex_weights = torch.from_numpy(single_object.weights).view(-1, 1, 1)
    return points[..., 0] * points[..., 1] * masses, integrals * simplex_weights


def _common_form(points: Tensor) -> Tensor:
    """Return the components of the form y dx in the plane, or of z dx ^ dy in space, as `integrate` expects them."""
    dimension = points.size(1)
    component_count = len(basis(dimension, dimension - 1))
    return torch.nn.functional.pad(points[:, -1:], (0, component_count - 1)).unsqueeze(1)


def _divide_among(terms: Tensor, contributions: Tensor) -> np.ndarray:
    """Divide `[lifts, LANES]` contributions among `[N, lifts, LANES]` terms by magnitude, and return `[N]` totals."""
    magnitudes = terms.abs()
    return (magnitudes / magnitudes.sum(0).clamp_min(1e-30) * contributions).sum((1, 2)).numpy()


def of_steps(model: RKF, path: Complexes, references: Sequence[Complexes], slopes: np.ndarray) -> np.ndarray:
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
            gain_by_cut += sign * (model.outputs(blends, torch.get_num_threads()) @ slopes) / (2 * len(references))
    return np.diff(np.interp(progress, np.linspace(0, 1, cut_count), gain_by_cut))
