"""Points of many dimensions, brought down to a plane. Hyperbolic ones are in Lorentz coordinates at curvature -1."""

import numpy as np
import torch
from scipy.spatial import distance
from torch import Tensor

from hyperform.geometry import Lorentz, PoincareBall, convert, hyperboloid
from hyperform.learners.drawing import principal_plane

_NEIGHBOURS, _NEGATIVES, _STEPS = 15, 5, 150
# Past this distance from the centre, a picture of the disk shows only its rim.
_UMAP_RADIUS = 3.5
# UMAP's curve 1 / (1 + a d^2b) has a = 1.58 and b = 0.9. Here a is greater, so that clusters fit within that radius.
_A, _B = 25.0, 0.9


def flattened(points: np.ndarray) -> np.ndarray:
    centre, axes = principal_plane(points)
    return (points - centre) @ axes.T


def in_disk(points: np.ndarray, centred: bool = True) -> np.ndarray:
    """Principal components in the tangent space at the points' centroid, or else the origin, mapped to the disk."""
    space, x = Lorentz(), torch.from_numpy(points)
    tangents = space.logmap0(space.relative(x, space.centroid(x)) if centred else x).numpy()
    return _to_disk(torch.from_numpy(tangents @ principal_plane(tangents)[1].T))


def _to_disk(tangents: Tensor) -> np.ndarray:
    return convert(Lorentz().expmap0(tangents), Lorentz(), PoincareBall()).detach().numpy()


def distances(points: np.ndarray, hyperbolic: bool) -> np.ndarray:
    if not hyperbolic:
        return distance.cdist(points, points)
    x = torch.from_numpy(points)
    return hyperboloid.pairwise_dist(x, x).fill_diagonal_(0).numpy()


def geodesics(ends: np.ndarray, steps: int = 12) -> np.ndarray:
    """`[E, 2, 2]` pairs of points of the disk -> `[E, steps, 2]` points along the arcs between them."""
    ball, (start, end) = PoincareBall(), torch.from_numpy(ends).unsqueeze(2).unbind(1)
    return ball.expmap(start, ball.logmap(start, end) * torch.linspace(0, 1, steps).double()[:, None]).detach().numpy()


def tsne(apart: np.ndarray) -> np.ndarray:
    from sklearn.manifold import TSNE

    perplexity = min(30, (len(apart) - 1) / 3)
    return TSNE(
        perplexity=perplexity, max_iter=400, angle=0.8, metric="precomputed", init="random", random_state=0
    ).fit_transform(apart)


def hyperbolic_umap(apart: np.ndarray, start: np.ndarray) -> np.ndarray:
    """UMAP (McInnes et al., 2018) into the Poincare disk, from distances and a `[N, 2]` first layout."""
    weights, generator = torch.from_numpy(_memberships(apart)), torch.Generator().manual_seed(0)
    near = weights.nonzero().T
    tangents = torch.from_numpy(start / (np.abs(start).max() or 1.0))
    tangents = (tangents + 0.01 * torch.randn(tangents.shape, generator=generator)).requires_grad_()
    optimizer, strength = torch.optim.Adam([tangents]), weights[*near]

    def odds(points: Tensor, pairs: Tensor) -> Tensor:
        """Against a pair's being neighbours."""
        first, second = (points.index_select(0, ends) for ends in pairs)
        cosh = first[:, 0] * second[:, 0] - (first[:, 1:] * second[:, 1:]).sum(1)
        return _A * cosh.clamp_min(1 + 1e-6).acosh() ** (2 * _B)

    with torch.enable_grad():
        for step in range(_STEPS):
            optimizer.param_groups[0]["lr"] = 0.15 * (1 - step / _STEPS)
            points = Lorentz().to_ambient(Lorentz().expmap0(hyperboloid.bound(tangents, _UMAP_RADIUS)))
            far = torch.stack([near[0], torch.randint(len(apart), near[0].shape, generator=generator)])
            losses = odds(points, near).log1p() + _NEGATIVES * (1 / (odds(points, far) + 1e-2)).log1p()
            optimizer.zero_grad()
            (strength * losses).sum().backward()
            optimizer.step()
    return _to_disk(hyperboloid.bound(tangents.detach(), _UMAP_RADIUS))


def _memberships(apart: np.ndarray) -> np.ndarray:
    """UMAP's fuzzy graph: each point's weights on its nearest start at 1, and sum to the logarithm of their number."""
    count = min(_NEIGHBOURS, len(apart) - 1)
    nearest = (apart + np.diag(np.full(len(apart), np.inf))).argsort(1)[:, :count]
    gaps = np.take_along_axis(apart, nearest, 1)
    gaps, log_scale = gaps - gaps[:, :1], np.zeros((len(apart), 1))
    for stride in 16 * 0.5 ** np.arange(20):
        weights = np.exp(-gaps / np.exp(log_scale))
        log_scale += stride * np.sign(np.log2(count) - weights.sum(1, keepdims=True))
    directed = np.zeros_like(apart)
    np.put_along_axis(directed, nearest, weights, 1)
    return directed + directed.T - directed * directed.T
