"""The task of telling links from other pairs, and the search for new links."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional

from hyperform import limits
from hyperform.data import links
from hyperform.data.dataset import Dataset
from hyperform.models.links import Linked
from hyperform.training.feeds import WholeGraph
from hyperform.training.member import Member
from hyperform.training.supervised import Supervised

_MARGIN = 2.0
_PAIRS_A_CHUNK = 2**22


@dataclass
class Links(Supervised):
    """Each step sets links of the feed's graph against fresh random pairs. It knows nothing of held-out links."""

    feed: WholeGraph
    decoder: str = "fermi-dirac"
    hide: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        edge_index = self.feed.graph.edge_index.cpu().numpy()
        self._links = links.link_numbers(edge_index)
        self._link_of_edge = np.where(
            np.equal(*edge_index), -1, self._links.searchsorted(links.pair_numbers(edge_index))
        )

    def batches(self) -> Sequence[np.ndarray]:
        """The links to predict, as places among all of them."""
        order = torch.randperm(len(self._links)).numpy()
        return np.array_split(order, min(len(order), round(1 / self.hide))) if self.hide else [order]

    def loss(self, network: nn.Module, batch: np.ndarray) -> Tensor:
        assert isinstance(network, Linked)
        x, *edges = self.feed.graph
        if self.hide:
            kept = torch.from_numpy(~np.isin(self._link_of_edge, batch)).to(x.device)
            edges = [edges[0][:, kept], *(None if values is None else values[kept] for values in edges[1:])]  # type: ignore[index]
        ranks = torch.randint(math.comb(len(x), 2) - len(self._links), (len(batch),)).numpy()
        pairs = np.hstack([links.numbered_pairs(self._links[batch]), links.unlinked(ranks, self._links)])
        squares = network.squares(network.embed(x, *edges), torch.from_numpy(pairs).to(x.device))
        labels = (torch.arange(len(squares), device=x.device) < len(batch)).long()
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
        graph = member.preparation(dataset).to(device)
        networks: Any = member.networks.to(device).eval()
        embedded += [(network, network.embed(*graph)) for network in networks]
    linked = sparse.csr_array(
        (np.ones(graph.edge_index.size(1), bool), tuple(graph.edge_index.cpu().numpy())), (nodes,) * 2
    )
    found = []
    for rows in torch.arange(nodes).split(max(1, _PAIRS_A_CHUNK // nodes)):
        # The logarithm of the networks' summed probability, which keeps its order where that rounds to 0.
        logits = torch.stack([network.logits_from(points, rows) for network, points in embedded])
        scores = (logits[0] if len(logits) == 1 else functional.logsigmoid(logits).logsumexp(0)).cpu()
        scores[linked[rows.numpy()].nonzero()] = scores[rows - rows[0], rows] = -torch.inf
        best, others = scores.topk(count)
        found.append(torch.stack([rows[:, None].expand_as(others), others])[:, best > -torch.inf])
    return torch.cat(found, 1).numpy()
