"""Coordinates for a surface that bending, moving and scaling it leave alone."""

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import eigsh

# On a surface of area 1 the n-th eigenvalue is about 4 pi n, so at the earliest time the modes that are left
# out weigh under 1% of the first.
TIMES = np.geomspace(0.004, 0.25, 7)
_MODES = 100
_DENSE_UP_TO = 800


def heat_kernel_signatures(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """`[V, len(TIMES)]`: the logarithm of the heat that is left at each vertex (Sun et al., 2009), at area 1.

    A vertex that touches only triangles without area gets zeros.
    """
    corners = vertices[faces]
    forward, back = np.roll(corners, -1, 1) - corners, np.roll(corners, 1, 1) - corners
    doubled = np.linalg.norm(np.cross(forward[:, 0], back[:, 0]), axis=1)
    proper = doubled > 1e-10 * np.square(forward).sum((1, 2))
    signatures = np.zeros((len(vertices), len(TIMES)))
    if not proper.any():
        return signatures
    used, faces = np.unique(faces[proper].ravel(), return_inverse=True)
    faces, doubled, count = faces.reshape(-1, 3), doubled[proper], len(used)

    cotangents = (forward * back).sum(2)[proper] / doubled[:, None]
    opposite = np.roll(faces, -1, 1).ravel(), np.roll(faces, 1, 1).ravel()
    weights = sparse.coo_array((cotangents.ravel() / 2, opposite), (count, count)).tocsr()
    weights = weights + weights.T
    mass = np.bincount(faces.ravel(), np.repeat(doubled, 3)) / (3 * doubled.sum())
    scale = sparse.diags_array(mass**-0.5)
    laplacian = scale @ (sparse.diags_array(weights.sum(1)) - weights) @ scale
    if count <= _DENSE_UP_TO:
        values, vectors = (part[..., :_MODES] for part in linalg.eigh(laplacian.toarray(), driver="evd"))
    else:
        values, vectors = eigsh(laplacian.tocsc(), _MODES, sigma=-1, v0=np.random.RandomState(0).normal(size=count))
    heat = np.square(vectors) @ np.exp(-np.outer(values.clip(0), TIMES)) / mass[:, None]
    # Heat spreads towards the uniform 1, and never falls below it.
    signatures[used] = np.log(heat.clip(1))
    return signatures
