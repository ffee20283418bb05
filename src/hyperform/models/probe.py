"""The structural probes of Hewitt and Manning (2019), and their like in hyperbolic space."""

import torch
from torch import Tensor, nn

from hyperform.geometry import hyperboloid
from hyperform.geometry.precision import widen


class Probe(nn.Module):
    """Two linear maps of the words' vectors, under which squared distances and norms should be those of the tree.

    If `hyperbolic`, the vectors are tangents at the origin, and are measured after `expmap0`.
    """

    def __init__(self, width: int, hyperbolic: bool) -> None:
        super().__init__()
        self.hyperbolic, self.maps = hyperbolic, nn.Parameter(torch.randn(2, width, width) / width)

    def forward(self, words: Tensor) -> tuple[Tensor, Tensor]:
        """`[B, n, d]` -> `[B, n, n]` distances and `[B, n]` depths."""
        x, depths = widen(words @ self.maps[0]), (words @ self.maps[1]).square().sum(2)
        if self.hyperbolic:
            # The distance from the origin is the tangent's norm, so the depths stand as they are.
            x = hyperboloid.expmap0(x)
            return hyperboloid.pairwise_dist(x, x).square(), depths
        squares = hyperboloid.dot(x, x)
        return (squares + squares.mT - 2 * x @ x.mT).clamp_min(0), depths
