"""An HKConv network that puts a new term's text near the term that it belongs under."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from scipy import sparse, special
from torch import Tensor, nn

from hyperform.geometry import Lorentz, hyperboloid
from hyperform.models import HKN

_DIMENSION, _STEPS, _RATE, _HIDDEN_AT_ONCE = 32, 60, 0.01, 0.25


class TextEncoder(nn.Module):
    """A new term's point comes from its text. That of a term in the hierarchy is also moved by its relatives' text."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.network = HKN(features, _DIMENSION, 1, dropout=0.1, feature_dropout=0.3)
        nn.init.normal_(self.network.input.weight, std=_DIMENSION**-0.5)
        self.log_sharpness = nn.Parameter(torch.tensor(1.5))

    def parents(self, x: Tensor, links: np.ndarray) -> Tensor:
        """The points of all terms, as parents."""
        return self.network.embed(x, torch.from_numpy(np.hstack([links, links[::-1]])))

    def parents_without(
        self, features: np.ndarray | sparse.csr_array, links: np.ndarray, points: Tensor, term: int
    ) -> Tensor:
        """Update the `points` that `parents` gave for `links`, as if `term` had no links to its parents.

        The network has one layer, which weighs each link by the degrees of both ends. So only the ends of the hidden
        links and their neighbours move, and only the neighbourhood of those is computed again.
        """
        hidden = links[0] == term
        if not hidden.any():
            return points
        ends, links = np.unique(links[:, hidden]), links[:, ~hidden]
        moved = np.union1d(ends, _incident(links, ends))
        local_links = _incident(links, np.union1d(moved, _incident(links, moved)))
        nodes = np.union1d(moved, local_links)
        local_points = self.parents(as_tensor(features[nodes]), nodes.searchsorted(local_links))
        updated = points.clone()
        updated[moved] = local_points[nodes.searchsorted(moved)]
        return updated

    def logits(self, x: Tensor, parents: Tensor) -> Tensor:
        """`[new terms, parents]`: minus the distance, at the scale that training has found."""
        return -hyperboloid.pairwise_dist(self.network.enter(x), parents) * self.log_sharpness.exp()

    def nearness(self, x: Tensor, parents: Tensor) -> Callable[[int, np.ndarray], np.ndarray]:
        """A function from a row of `x` and some candidates to the `logits`, as log probabilities among those."""
        space, scale = Lorentz(), self.log_sharpness.exp().item()
        new, old = (space.to_ambient(points).numpy() for points in (self.network.enter(x), parents))
        new[:, 1:] *= -1
        return lambda row, candidates: special.log_softmax(-scale * np.arccosh((old[candidates] @ new[row]).clip(1)))

    @torch.enable_grad()
    def fit(self, features: Any, links: np.ndarray, taught: np.ndarray) -> None:
        """At each step some of the `taught` terms lose their links upwards, and must find their parents again."""
        optimiser, x = torch.optim.AdamW(self.train().parameters(), _RATE), as_tensor(features)
        for _ in range(_STEPS):
            hidden = np.sort(
                taught[torch.randperm(len(taught))[: min(256, 1 + int(_HIDDEN_AT_ONCE * len(taught)))].numpy()]
            )
            asked = np.isin(links[0], hidden)
            logits = self.logits(as_tensor(features[hidden]), self.parents(x, links[:, ~asked]))
            itself = torch.from_numpy(hidden[:, None] == np.arange(len(x)))
            chances = logits.masked_fill(itself, -torch.inf).log_softmax(1)
            optimiser.zero_grad()
            (-chances[hidden.searchsorted(links[0, asked]), links[1, asked]].mean()).backward()
            optimiser.step()
        self.eval()


def _incident(links: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """The links that have an end among `nodes`."""
    return links[:, np.isin(links, nodes).any(0)]


def as_tensor(features: Any) -> Tensor:
    if not sparse.issparse(features):
        return torch.from_numpy(features)
    entries = features.tocoo()
    index = torch.from_numpy(np.stack([entries.row, entries.col])).long()
    return torch.sparse_coo_tensor(index, entries.data, entries.shape, check_invariants=False).coalesce()
