"""A network of nodes, made to score pairs of them."""

import torch
from torch import Tensor, nn

from hyperform.geometry import Space
from hyperform.geometry.precision import widen

_COORDINATES_PER_CHUNK = 2**22


class Linked(nn.Module):
    """An encoder and the Fermi-Dirac decoder: a link's logit is (r - d^2) / t, with r and t learned.

    d is the geodesic distance between the two nodes' points, or the Euclidean one if the encoder has no `space`.
    """

    undecayed_parameters = ("r", "log_t")

    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder
        self.r = nn.Parameter(torch.tensor(2.0))
        self.log_t = nn.Parameter(torch.zeros(()))

    @property
    def _space(self) -> Space | None:
        return getattr(self.encoder, "space", None)

    def squared_distances(self, points: Tensor, pairs: Tensor) -> Tensor:
        """d^2 for `[2, P]` pairs of rows of `points`."""
        space, chunks = self._space, []
        for chunk in pairs.split(max(1, _COORDINATES_PER_CHUNK // points.size(1)), 1):
            first, second = points.index_select(0, chunk[0]), points.index_select(0, chunk[1])
            chunks.append((first - second).square().sum(1) if space is None else space.dist(first, second).square())
        return torch.cat(chunks)

    def squared_distances_to_all(self, points: Tensor, nodes: Tensor) -> Tensor:
        """`[nodes, N]`: d^2 from each of these nodes to every node."""
        space = self._space
        if space is None:
            return torch.cdist(widen(points[nodes]), widen(points)).square()
        lifted = space.lift(points)
        return space._scale(space.formulas.pairwise_dist(lifted[nodes], lifted), -1).square()

    def logit(self, squared_distances: Tensor) -> Tensor:
        return (self.r - squared_distances) / self.log_t.exp()

    def class_logits(self, squared_distances: Tensor) -> Tensor:
        """`[P, 2]`: the logits of no link, which is 0, and of a link."""
        return nn.functional.pad(self.logit(squared_distances).unsqueeze(1), (1, 0))

    @torch.no_grad()
    def tangent_vectors(self, points: Tensor) -> Tensor:
        """The points as Euclidean vectors, among which near points stay near."""
        return points if self._space is None else self._space.logmap0(points)
