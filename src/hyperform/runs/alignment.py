"""Moving one run's points, as a rigid whole, onto those of another run."""

import logging

import numpy as np
import pandas as pd
import torch
from scipy.linalg import orthogonal_procrustes

from hyperform.errors import InputError
from hyperform.geometry import Euclidean, Lorentz
from hyperform.runs.points import Points

_log = logging.getLogger("hyperform")


def aligned(points: Points, reference: Points) -> Points:
    """The points under the isometry that brings the items that both have nearest to their points in the reference.

    The isometry takes the centroid of those items to the reference's, and turns about it. All distances are kept.
    """
    dimension, reference_dimension = points.coordinates.shape[1], reference.coordinates.shape[1]
    if dimension != reference_dimension:
        raise InputError(f"--align-to needs points of {dimension} dimensions, and that run has {reference_dimension}.")
    if not np.isclose(points.curvature, reference.curvature):
        raise InputError("--align-to needs points in a space of the same curvature.")
    in_reference = _keys(reference).get_indexer(_keys(points))
    shared = np.flatnonzero(in_reference >= 0)
    if len(shared) <= dimension:
        raise InputError(
            f"--align-to needs more than {dimension} ids that both runs have, and they have {len(shared)}."
        )

    space = Lorentz(points.curvature) if points.curvature else Euclidean()
    own = torch.from_numpy(points.coordinates)
    targets = torch.from_numpy(reference.coordinates[in_reference[shared]])
    centred, target_centroid = space.relative(own, space.centroid(own[shared])), space.centroid(targets)
    tangents = space.logmap0(centred[shared]), space.logmap0(space.relative(targets, target_centroid))
    rotation, _ = orthogonal_procrustes(*(vectors.numpy() for vectors in tangents))
    moved = space.translate(target_centroid, centred @ torch.from_numpy(rotation))
    _log.info("Aligned the points by the %s items that both runs have", f"{len(shared):,}")
    return points._replace(coordinates=moved.numpy())


def _keys(points: Points) -> pd.Index:
    """What identifies each item across runs. The two sides of a bipartite graph may share ids."""
    sides = points.groups if points.is_bipartite else [""] * len(points.ids)
    return pd.MultiIndex.from_arrays([sides, points.ids])
