"""Projecting points of many dimensions into a plane: PCA, t-SNE and a hyperbolic UMAP.

Hyperbolic input is in Lorentz coordinates without the time, at curvature -1.
"""

import numpy as np
import torch
from scipy.spatial import distance
from torch import Tensor

from hyperform.geometry import Lorentz, PoincareBall, convert, hyperboloid
from hyperform.learners.drawing import principal_plane

_UMAP_NEIGHBOURS = 15
_UMAP_NEGATIVE_WEIGHT = 5
_UMAP_STEPS = 150
# The layout stays within this distance of the centre, because farther points would all be drawn on the rim.
_UMAP_RADIUS = 3.5
# UMAP's curve 1 / (1 + a d^2b) has a = 1.58 and b = 0.9. Here a is greater, so that the clusters fit in that radius.
_UMAP_A = 25.0
_UMAP_B = 0.9


def flattened(points: np.ndarray) -> np.ndarray:
    """Return the first two principal components of Euclidean points."""
    centre, axes = principal_plane(points)
    return (points - centre) @ axes.T


def in_disk(points: np.ndarray, centred: bool = True) -> np.ndarray:
    """Project hyperbolic points into the Poincare disk by PCA in a tangent space.

    The tangent space is that at the points' centroid if `centred`, and otherwise that at the origin.
    """
    space = Lorentz()
    x = torch.from_numpy(points)
    if centred:
        x = space.relative(x, space.centroid(x))
    tangents = space.logmap0(x).numpy()
    _, axes = principal_plane(tangents)
    return _tangents_to_disk(torch.from_numpy(tangents @ axes.T))


def _tangents_to_disk(tangents: Tensor) -> np.ndarray:
    return convert(Lorentz().expmap0(tangents), Lorentz(), PoincareBall()).detach().numpy()


def distances(points: np.ndarray, hyperbolic: bool) -> np.ndarray:
    """Return the `[N, N]` distances between all points."""
    if not hyperbolic:
        return distance.cdist(points, points)
    x = torch.from_numpy(points)
    return hyperboloid.pairwise_dist(x, x).fill_diagonal_(0).numpy()


def geodesics(ends: np.ndarray, steps: int = 12) -> np.ndarray:
    """Sample the geodesics between `[E, 2, 2]` pairs of points of the disk, as `[E, steps, 2]` points."""
    ball = PoincareBall()
    start, end = torch.from_numpy(ends).unsqueeze(2).unbind(1)
    fractions = torch.linspace(0, 1, steps).double()[:, None]
    return ball.expmap(start, ball.logmap(start, end) * fractions).detach().numpy()


def tsne(distance_matrix: np.ndarray) -> np.ndarray:
    """Lay out points in the plane by t-SNE."""
    from sklearn.manifold import TSNE

    perplexity = min(30, (len(distance_matrix) - 1) / 3)
    model = TSNE(perplexity=perplexity, max_iter=400, angle=0.8, metric="precomputed", init="random", random_state=0)
    return model.fit_transform(distance_matrix)


def hyperbolic_umap(distance_matrix: np.ndarray, initial_layout: np.ndarray) -> np.ndarray:
    """Lay out points in the Poincare disk by UMAP (McInnes et al., 2018), starting from an `[N, 2]` layout."""
    generator = torch.Generator().manual_seed(0)
    memberships = torch.from_numpy(_fuzzy_neighbour_graph(distance_matrix))
    edges = memberships.nonzero().T
    sources, targets = edges
    edge_weights = memberships[sources, targets]

    # The parameters are tangent vectors at the origin.
    tangents = torch.from_numpy(initial_layout / (np.abs(initial_layout).max() or 1.0))
    tangents = (tangents + 0.01 * torch.randn(tangents.shape, generator=generator)).requires_grad_()
    optimizer = torch.optim.Adam([tangents])
    with torch.enable_grad():
        for step in range(_UMAP_STEPS):
            optimizer.param_groups[0]["lr"] = 0.15 * (1 - step / _UMAP_STEPS)
            points = Lorentz().to_ambient(Lorentz().expmap0(hyperboloid.bound(tangents, _UMAP_RADIUS)))
            negatives = torch.randint(len(distance_matrix), sources.shape, generator=generator)
            attraction = _odds_against_edge(points, sources, targets).log1p()
            repulsion = (1 / (_odds_against_edge(points, sources, negatives) + 1e-2)).log1p()
            loss = (edge_weights * (attraction + _UMAP_NEGATIVE_WEIGHT * repulsion)).sum()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    return _tangents_to_disk(hyperboloid.bound(tangents.detach(), _UMAP_RADIUS))


def _odds_against_edge(points: Tensor, sources: Tensor, targets: Tensor) -> Tensor:
    """Return a d^2b for pairs of points on the hyperboloid, which is UMAP's odds that they are not neighbours."""
    first = points.index_select(0, sources)
    second = points.index_select(0, targets)
    cosh_distance = first[:, 0] * second[:, 0] - (first[:, 1:] * second[:, 1:]).sum(1)
    return _UMAP_A * cosh_distance.clamp_min(1 + 1e-6).acosh() ** (2 * _UMAP_B)


def _fuzzy_neighbour_graph(distance_matrix: np.ndarray) -> np.ndarray:
    """Return the symmetric `[N, N]` weights of UMAP's graph of k nearest neighbours.

    Before they are symmetrised, a point's weights are 1 for its nearest neighbour, decay exponentially with the
    distance, and sum to log2(k).
    """
    point_count = len(distance_matrix)
    k = min(_UMAP_NEIGHBOURS, point_count - 1)
    without_self = distance_matrix + np.diag(np.full(point_count, np.inf))
    neighbours = without_self.argsort(1)[:, :k]
    neighbour_distances = np.take_along_axis(distance_matrix, neighbours, 1)
    excess_distances = neighbour_distances - neighbour_distances[:, :1]
    # Find each point's bandwidth by bisection.
    log_bandwidth = np.zeros((point_count, 1))
    for step_size in 16 * 0.5 ** np.arange(20):
        weights = np.exp(-excess_distances / np.exp(log_bandwidth))
        log_bandwidth += step_size * np.sign(np.log2(k) - weights.sum(1, keepdims=True))
    directed = np.zeros_like(distance_matrix)
    np.put_along_axis(directed, neighbours, weights, 1)
    return directed + directed.T - directed * directed.T
