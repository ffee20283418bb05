"""A network of nodes, made to score pairs of them."""

from typing import Any

import torch
from torch import Tensor, nn

from hyperform.geometry import hyperboloid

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

    def squares(self, points: Tensor, pairs: Tensor) -> Tensor:
        """d^2 for `[2, P]` pairs."""
        space, parts = self.encoder.space, []
        for chunk in pairs.split(max(1, _PAIRS_A_CHUNK // points.size(1)), 1):
            first, second = (points.index_select(0, ends) for ends in chunk)
            parts.append((first - second).square().sum(1) if space is None else space.dist(first, second).square())
        return torch.cat(parts)

    def logits(self, squares: Tensor) -> Tensor:
        """`[P, 2]`, for no link and for a link."""
        return nn.functional.pad(((self.r - squares) / self.log_t.exp()).unsqueeze(1), (1, 0))

    def forward(self, *graph: Any, pairs: Tensor) -> Tensor:
        return self.logits(self.squares(self.embed(*graph), pairs))

    def logits_from(self, points: Tensor, nodes: Tensor) -> Tensor:
        """`[nodes, N]`: the logit of a link from each of these nodes to every node."""
        if (space := self.encoder.space) is None:
            squares = torch.cdist(points[nodes].double(), points.double()).square()
        else:
            lifted = space.lift(points)
            squares = hyperboloid.pairwise_dist(lifted[nodes], lifted).square() / space.c
        return (self.r - squares) / self.log_t.exp()
