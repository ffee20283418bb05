"""A network of nodes, made to score pairs of them."""

from typing import Any

import torch
from torch import Tensor, nn

from hyperform.geometry import hyperboloid
from hyperform.geometry.precision import widen

_PAIRS_A_CHUNK = 2**22


class Linked(nn.Module):
    """An encoder and the Fermi-Dirac decoder: a link's logit is (r - d^2) / t, with r and t learned.

    d is the geodesic distance, or for a Euclidean encoder the distance of its vectors as they are.
    """

    undecayed_parameters = ("r", "log_t")

    def __init__(self, encoder: Any) -> None:
        super().__init__()
        self.encoder, self.r, self.log_t = encoder, nn.Parameter(torch.tensor(2.0)), nn.Parameter(torch.zeros(()))

    def embed(self, *graph: Any) -> Tensor:
        return self.encoder.embed(*graph)

    def forward(self, *graph: Any, pairs: Tensor) -> Tensor:
        return self.logits(self.squares(self.embed(*graph), pairs))

    def logits_from(self, points: Tensor, nodes: Tensor) -> Tensor:
        """`[nodes, N]`: the logit of a link from each of these nodes to every node."""
        return self.logit(self.squares_from(points, nodes))

    def squares(self, points: Tensor, pairs: Tensor) -> Tensor:
        """d^2 for `[2, P]` pairs."""
        space, parts = self.encoder.space, []
        for chunk in pairs.split(max(1, _PAIRS_A_CHUNK // points.size(1)), 1):
            first, second = (points.index_select(0, ends) for ends in chunk)
            parts.append((first - second).square().sum(1) if space is None else space.dist(first, second).square())
        return torch.cat(parts)

    def logit(self, squares: Tensor) -> Tensor:
        return (self.r - squares) / self.log_t.exp()

    def logits(self, squares: Tensor) -> Tensor:
        """`[P, 2]`, for no link and for a link."""
        return nn.functional.pad(self.logit(squares).unsqueeze(1), (1, 0))

    def squares_from(self, points: Tensor, nodes: Tensor) -> Tensor:
        """`[nodes, N]`: d^2 from each of these nodes to every node."""
        if (space := self.encoder.space) is None:
            return torch.cdist(widen(points[nodes]), widen(points)).square()
        lifted = space.lift(points)
        return space._scale(hyperboloid.pairwise_dist(lifted[nodes], lifted), -1).square()

    @torch.no_grad()
    def flattened(self, points: Tensor) -> Tensor:
        """Euclidean vectors among which near points are near."""
        return points if self.encoder.space is None else self.encoder.space.logmap0(points)
