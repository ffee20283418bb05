"""The task of telling links from other pairs, and the search for new links."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hyperform import limits
from hyperform.data import links
from hyperform.data.dataset import Dataset
from hyperform.data.structure import adjacency
from hyperform.models.links import Linked
from hyperform.training import teams
from hyperform.training.feeds import WholeGraph
from hyperform.training.member import Member
from hyperform.training.sampled import SampledGraph
from hyperform.training.supervised import Supervised

_MARGIN = 2.0
_PAIRS_A_CHUNK = 2**22


@dataclass
class Links(Supervised):
    """Each step sets links of the feed's graph against fresh random pairs. It knows nothing of held-out links."""

    feed: WholeGraph | SampledGraph
    decoder: str = "fermi-dirac"
    hide: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._places, ends = self.feed.links()
        self._links = links.pair_numbers(ends)
        self._unlinked = links.unlinked(self._links)

    def batches(self) -> Sequence[np.ndarray]:
        """`[links, 2]`: each link's place among all, and the rank of a pair without a link to set it against."""
        count, others = len(self._links), math.comb(self.feed.nodes, 2) - len(self._links)
        steps = round(1 / self.hide) if self.hide else 1
        if isinstance(self.feed, SampledGraph):
            steps = max(steps, math.ceil(count / self.feed.batch_size))
        drawn = torch.stack([torch.randperm(count), torch.randint(others, (count,))], 1)
        return np.array_split(drawn.numpy(), min(count, steps))

    def loss(self, network: nn.Module, batch: np.ndarray) -> Tensor:
        assert isinstance(network, Linked)
        if not len(own := teams.current().own(batch)):
            return torch.zeros(())
        pairs = np.hstack([links.numbered_pairs(self._links[own[:, 0]]), self._unlinked(own[:, 1])])
        squares = self.feed.squares(network, pairs, self._places[batch[:, 0]] if self.hide else None)
        return self._decoded_loss(network, squares) * (len(own) / len(batch))

    def _decoded_loss(self, network: Linked, squares: Tensor) -> Tensor:
        """The first half are links."""
        labels = (torch.arange(len(squares), device=squares.device) < len(squares) // 2).long()
        if self.decoder == "fermi-dirac":
            return functional.cross_entropy(network.logits(squares), labels)
        # The margin only ranks. r and t are fitted beside it, to turn a distance into a probability.
        near, far = squares.chunk(2)
        return (_MARGIN + near - far).relu().mean() + functional.cross_entropy(network.logits(squares.detach()), labels)


@torch.no_grad()
def likeliest(members: Sequence[Member], dataset: Dataset, count: int, device: torch.device) -> np.ndarray:
    """`[2, P]`: each node with the `count` others that it has no link to and most likely should, best first."""
    nodes, count = len(dataset.ids), min(count, len(dataset.ids))
    limits.check(f"--top {count} on {nodes:,} nodes", nodes * count, "pairs", limits.PAIRS)
    embedded = []
    for member in members:
        feed: Any = member.feed(dataset, device)
        networks: Any = member.networks.eval()
        embedded += [(network, feed.points(network.encoder, np.arange(nodes))) for network in networks]
    linked, found = adjacency(dataset.edge_index, nodes), []
    for rows in torch.arange(nodes).split(max(1, _PAIRS_A_CHUNK // nodes)):
        # The logarithm of the networks' summed probability, which keeps its order where that rounds to 0.
        logits = torch.stack([network.logits_from(points, rows) for network, points in embedded])
        scores = (logits[0] if len(logits) == 1 else functional.logsigmoid(logits).logsumexp(0)).cpu()
        scores[linked[rows.numpy()].nonzero()] = scores[rows - rows[0], rows] = -torch.inf
        best, others = scores.topk(count)
        found.append(torch.stack([rows[:, None].expand_as(others), others])[:, best > -torch.inf])
    return torch.cat(found, 1).numpy()
