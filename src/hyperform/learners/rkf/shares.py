"""Which parts of an object decide what random forms make of it. `slopes` say how much each output counts."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from hyperform.learners.rkf import complexes
from hyperform.learners.rkf.bank import READOUTS
from hyperform.learners.rkf.complexes import Complexes
from hyperform.learners.rkf.kernel import LANES
from hyperform.learners.rkf.model import RKF

_STRETCHES = 16
# A mesh or graph is explained by as many lifts as give about this many terms in each lane.
_TERMS = 100_000


def of_vertices(model: RKF, one: Complexes, slopes: Tensor) -> np.ndarray:
    """What each vertex adds beyond what an average object has. A feature is divided by the sizes of its terms."""
    bank = model.bank
    count = min(len(bank.channels), 1 + _TERMS // max(len(one.simplices), len(one.points)))
    departures = (bank(one)[0] - model.mean) * (model.weights.double() @ slopes)
    own = departures.view(-1, READOUTS, LANES)[:count] * len(bank.channels) / count
    at_vertices, of_simplices = (
        (terms.abs() / terms.abs().sum(0).clamp_min(1e-30) * part).sum((1, 2)).numpy()
        for terms, part in zip(bank.first(count).terms(one), (own[:, 0], own[:, 1] + own[:, 2]), strict=True)
    )
    corners = one.simplices.shape[1]
    found = at_vertices + np.bincount(one.simplices.ravel(), of_simplices.repeat(corners) / corners, len(one.points))
    # What the object lacks altogether has no place.
    return found + (float(departures.sum()) - found.sum()) * one.masses / (one.masses.sum() or 1)


def of_steps(model: RKF, path: Complexes, others: Sequence[Complexes], slopes: Tensor) -> np.ndarray:
    """What each step of a path adds, as other paths are turned into it a stretch at a time, from either end.

    The terms of the integrals would not do: through its lags, a form at one step sees others that are far away.
    """
    size = len(path.points)
    along, count = np.linspace(0, 1, size), min(_STRETCHES, size - 1)
    # For each cut, how much of each point is the path's own. The change is gradual, so as to leave no jump.
    before = (np.linspace(0, count + 1, count + 1)[:, None] - count * along).clip(0, 1)[:, :, None]
    gains = np.zeros(count + 1)
    for other in others:
        theirs = np.stack([np.interp(along, np.linspace(0, 1, len(own)), own) for own in other.points.T], 1)
        for sign, share in ((1, before), (-1, 1 - before)):
            points = (theirs + share * (path.points - theirs)).reshape(-1, theirs.shape[1])
            blends = complexes.of_paths(points, np.full(count + 1, size))._replace(rates=path.rates.repeat(count + 1))
            gains += sign * (model(blends) @ slopes).numpy() / (2 * len(others))
    return np.diff(np.interp(along, np.linspace(0, 1, count + 1), gains))
