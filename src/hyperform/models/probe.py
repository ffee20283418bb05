"""The structural probes of Hewitt and Manning (2019), in Euclidean or in hyperbolic space."""

import torch
from torch import Tensor, nn

from hyperform.geometry import hyperboloid
from hyperform.geometry.precision import widen


class Probe(nn.Module):
    """Two linear maps of word vectors, which are trained to recover a sentence's parse tree.

    After the first map, the squared distance between two words should be their distance in the tree. After the second,
    a word's squared norm should be its depth. If `hyperbolic`, the mapped vectors are tangent vectors at the origin,
    and distances are measured after `expmap0`.
    """

    def __init__(self, width: int, hyperbolic: bool) -> None:
        super().__init__()
        self.hyperbolic = hyperbolic
        self.maps = nn.Parameter(torch.randn(2, width, width) / width)

    def forward(self, words: Tensor) -> tuple[Tensor, Tensor]:
        """Map `[B, n, d]` word vectors to predicted `[B, n, n]` tree distances and `[B, n]` depths."""
        x = widen(words @ self.maps[0])
        depths = (words @ self.maps[1]).square().sum(2)
        if self.hyperbolic:
            # A point's distance from the origin is the norm of its tangent vector, so the depths need no change.
            x = hyperboloid.expmap0(x)
            return hyperboloid.pairwise_dist(x, x).square(), depths
        squares = hyperboloid.dot(x, x)
        return (squares + squares.mT - 2 * x @ x.mT).clamp_min(0), depths
