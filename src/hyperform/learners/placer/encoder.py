"""An HKConv network that embeds a new term's text near the term that it belongs under."""

import numpy as np
import torch
from scipy import sparse, special
from torch import Tensor, nn

from hyperform.geometry import Lorentz, hyperboloid
from hyperform.learners.placer.similarity import TextFeatures
from hyperform.models import HKN

_DIMENSION, _STEPS, _LEARNING_RATE = 32, 60, 0.01
# Each step of training hides the links of this share of the training terms, and of at most so many.
_HIDDEN_SHARE, _MOST_HIDDEN = 0.25, 256


class TextEncoder(nn.Module):
    """A query's point comes from its text alone. A possible parent's point also depends on its neighbours' text."""

    def __init__(self, in_channels: int) -> None:
        super().__init__()
        self.network = HKN(in_channels, _DIMENSION, 1, dropout=0.1, feature_dropout=0.3)
        nn.init.normal_(self.network.input.weight, std=_DIMENSION**-0.5)
        # The logarithm of the factor from minus a distance to a logit.
        self.log_sharpness = nn.Parameter(torch.tensor(1.5))

    def query_points(self, features: TextFeatures) -> Tensor:
        return self.network.input_layer(as_tensor(features))

    def parent_points(self, x: Tensor, links: np.ndarray) -> Tensor:
        """The points of all the terms of a hierarchy, from their features and their `[2, E]` links."""
        return self.network.embed(x, torch.from_numpy(np.hstack([links, links[::-1]])))

    def parent_points_without(self, features: TextFeatures, links: np.ndarray, points: Tensor, term: int) -> Tensor:
        """Update the `points` that `parent_points` gave for `links`, as if `term` had no links to its parents.

        The network has one layer, which weights each link by the degrees of both ends. So only the ends of the hidden
        links and their neighbours move, and only the neighbourhood of those is computed again.
        """
        is_hidden = links[0] == term
        if not is_hidden.any():
            return points
        ends, links = np.unique(links[:, is_hidden]), links[:, ~is_hidden]
        moved = np.union1d(ends, _incident(links, ends))
        local_links = _incident(links, np.union1d(moved, _incident(links, moved)))
        nodes = np.union1d(moved, local_links)
        local_points = self.parent_points(as_tensor(features[nodes]), nodes.searchsorted(local_links))
        updated = points.clone()
        updated[moved] = local_points[nodes.searchsorted(moved)]
        return updated

    def log_probabilities(self, query: Tensor, candidates: Tensor) -> np.ndarray:
        """The log probability of each of `[K, d]` candidates' points as the parent of a query's `[d]` point."""
        space = Lorentz()
        dual = space.to_ambient(query[None])[0].numpy()
        dual[1:] *= -1
        distances = np.arccosh((space.to_ambient(candidates).numpy() @ dual).clip(1))
        return special.log_softmax(-self.log_sharpness.exp().item() * distances)

    @torch.enable_grad()
    def fit(self, features: TextFeatures, links: np.ndarray, training_terms: np.ndarray) -> None:
        """At each step, hide some training terms' links to their parents, and minimise those links' cross entropy."""
        self.train()
        optimiser = torch.optim.AdamW(self.parameters(), _LEARNING_RATE)
        x = as_tensor(features)
        count = min(_MOST_HIDDEN, 1 + int(_HIDDEN_SHARE * len(training_terms)))
        for _ in range(_STEPS):
            queries = np.sort(training_terms[torch.randperm(len(training_terms))[:count].numpy()])
            is_hidden = np.isin(links[0], queries)
            parents = self.parent_points(x, links[:, ~is_hidden])
            logits = (
                -hyperboloid.pairwise_dist(self.query_points(features[queries]), parents) * self.log_sharpness.exp()
            )
            is_itself = torch.from_numpy(queries[:, None] == np.arange(len(x)))
            log_probabilities = logits.masked_fill(is_itself, -torch.inf).log_softmax(1)
            children, true_parents = links[:, is_hidden]
            loss = -log_probabilities[queries.searchsorted(children), true_parents].mean()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        self.eval()


def _incident(links: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """The links that have an end among `nodes`."""
    return links[:, np.isin(links, nodes).any(0)]


def as_tensor(features: TextFeatures) -> Tensor:
    """A dense or a sparse matrix as a tensor of the same kind."""
    if isinstance(features, np.ndarray):
        return torch.from_numpy(features)
    entries = sparse.coo_array(features)
    index = torch.from_numpy(np.stack([entries.row, entries.col])).long()
    return torch.sparse_coo_tensor(index, entries.data, entries.shape, check_invariants=False).coalesce()
