"""Heat-kernel signatures: vertex features that do not change when a surface is bent, moved or scaled."""

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import eigsh

# The diffusion times. On a surface of area 1 the n-th eigenvalue is about 4 pi n, so even at the earliest time each
# omitted eigenvector has less than 1% of the weight of the first.
TIMES = np.geomspace(0.004, 0.25, 7)
_EIGENVECTORS = 100
_MAX_VERTICES_FOR_DENSE_SOLVER = 800


def heat_kernel_signatures(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """`[V, len(TIMES)]`: the logarithm of each vertex's heat-kernel signature (Sun et al., 2009), at total area 1.

    A vertex that belongs only to triangles without area gets zeros.
    """
    corners = vertices[faces]
    to_next = np.roll(corners, -1, 1) - corners
    to_previous = np.roll(corners, 1, 1) - corners
    double_areas = np.linalg.norm(np.cross(to_next[:, 0], to_previous[:, 0]), axis=1)
    has_area = double_areas > 1e-10 * np.square(to_next).sum((1, 2))
    signatures = np.zeros((len(vertices), len(TIMES)))
    if not has_area.any():
        return signatures

    used_vertices, corner_indices = np.unique(faces[has_area].ravel(), return_inverse=True)
    faces = corner_indices.reshape(-1, 3)
    double_areas = double_areas[has_area]
    cotangents = (to_next * to_previous).sum(2)[has_area] / double_areas[:, None]
    # Each vertex gets a third of the area of each of its triangles.
    mass = np.bincount(faces.ravel(), np.repeat(double_areas, 3)) / (3 * double_areas.sum())
    eigenvalues, eigenvectors = _lowest_eigenpairs(_cotangent_laplacian(faces, cotangents, mass))
    heat = np.square(eigenvectors) @ np.exp(-np.outer(eigenvalues.clip(0), TIMES)) / mass[:, None]
    # The heat at a vertex decays towards the uniform value 1, and never falls below it.
    signatures[used_vertices] = np.log(heat.clip(1))
    return signatures


def _cotangent_laplacian(faces: np.ndarray, cotangents: np.ndarray, mass: np.ndarray) -> sparse.csr_array:
    """The symmetric Laplacian M^-1/2 (D - W) M^-1/2, from the `[F, 3]` cotangents of the faces' angles."""
    opposite_edges = np.roll(faces, -1, 1).ravel(), np.roll(faces, 1, 1).ravel()
    weights = sparse.coo_array((cotangents.ravel() / 2, opposite_edges), (len(mass), len(mass))).tocsr()
    weights = weights + weights.T
    scale = sparse.diags_array(mass**-0.5)
    return scale @ (sparse.diags_array(weights.sum(1)) - weights) @ scale


def _lowest_eigenpairs(laplacian: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    size = laplacian.shape[0]
    if size <= _MAX_VERTICES_FOR_DENSE_SOLVER:
        eigenvalues, eigenvectors = linalg.eigh(laplacian.toarray(), driver="evd")
        return eigenvalues[:_EIGENVECTORS], eigenvectors[:, :_EIGENVECTORS]
    start = np.random.RandomState(0).normal(size=size)
    return eigsh(laplacian.tocsc(), _EIGENVECTORS, sigma=-1, v0=start)
