"""The predictor of links: its loss, and the search for each node's likeliest new links."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hyperform import limits
from hyperform.data.dataset import Dataset
from hyperform.data.structure import adjacency, numbered_pairs, pair_numbers, unlinked
from hyperform.models.links import Linked
from hyperform.tasks.supervised.objective import Supervised
from hyperform.tasks.supervised.predictor import NodePredictor
from hyperform.training import inference, processes
from hyperform.training.loaders.graphs import SampledGraph, WholeGraph

_MARGIN = 2.0
_PAIRS_A_CHUNK = 2**22


@dataclass(frozen=True)
class PairLoader:
    """Pairs of nodes, with the loader of their graph."""

    graph: WholeGraph | SampledGraph
    ends: np.ndarray  # [2, items]

    def batches(self, items: np.ndarray, training: bool) -> Sequence[np.ndarray]:
        return [items]


def _squares(graph: Any, network: Linked, pairs: np.ndarray, hidden: np.ndarray | None = None) -> Tensor:
    """The squared distances of `[2, P]` pairs, in the graph without the links at the places `hidden`."""
    nodes, places = np.unique(pairs, return_inverse=True)
    points = inference.points(graph, network.encoder, nodes, hidden)
    return network.squares(points, torch.from_numpy(places.reshape(2, -1)).to(points.device))


@inference.outputs.register
def _(loader: PairLoader, network: Linked, items: np.ndarray) -> Tensor:
    return network.logits(_squares(loader.graph, network, loader.ends[:, items]))


@dataclass
class Links(Supervised):
    """Each step sets links of the loader's graph against fresh random pairs. It knows nothing of held-out links."""

    loader: PairLoader
    decoder: str = "fermi-dirac"
    hide: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        ends = self.loader.graph.ends()
        # A link is two edges. The one from its lesser node stands for it.
        self._places = np.flatnonzero(np.less(*ends))
        self._links = pair_numbers(ends[:, self._places])
        self._unlinked = unlinked(self._links)

    def batches(self) -> Sequence[np.ndarray]:
        """`[links, 2]`: each link's place among all, and the rank of a pair without a link to set it against."""
        count, others = len(self._links), math.comb(self.loader.graph.nodes, 2) - len(self._links)
        steps = max(round(1 / self.hide) if self.hide else 1, math.ceil(count / self.loader.graph.batch_size))
        drawn = torch.stack([torch.randperm(count), torch.randint(others, (count,))], 1)
        return np.array_split(drawn.numpy(), min(count, steps))

    def loss(self, network: Any, batch: np.ndarray) -> Tensor:
        if not len(own := processes.current().own(batch)):
            return torch.zeros(())
        pairs = np.hstack([numbered_pairs(self._links[own[:, 0]]), self._unlinked(own[:, 1])])
        squares = _squares(self.loader.graph, network, pairs, self._places[batch[:, 0]] if self.hide else None)
        return self._decoded_loss(network, squares) * (len(own) / len(batch))

    def _decoded_loss(self, network: Linked, squares: Tensor) -> Tensor:
        """The loss on squared distances, of which the first half are links' and the rest non-links'."""
        labels = (torch.arange(len(squares), device=squares.device) < len(squares) // 2).long()
        if self.decoder == "fermi-dirac":
            return functional.cross_entropy(network.logits(squares), labels)
        # The margin only ranks. r and t are fitted beside it, to turn a distance into a probability.
        near, far = squares.chunk(2)
        return (_MARGIN + near - far).relu().mean() + functional.cross_entropy(network.logits(squares.detach()), labels)


class LinkPredictor(NodePredictor):
    def build(self) -> nn.Module:
        return Linked(self.settings.recipe.build(self.settings.of_model, self.shape._replace(out_channels=None)))

    def loader(self, dataset: Any, device: torch.device, training: bool = False) -> PairLoader:
        return PairLoader(self.graph_loader(dataset, device, training), dataset.pairs.ends)

    def objective(self, dataset: Any, train: np.ndarray, val: np.ndarray, device: torch.device) -> Links:
        labels, own = (self.targets, self.targets.encode(dataset.targets), train, val), self.settings.of_task
        return Links(self.loader(dataset, device, True), *labels, self.settings.metric, False, own.decoder, own.hide)

    @torch.no_grad()
    def points(self, loader: Any, items: np.ndarray, device: torch.device) -> Tensor:
        return inference.points(loader, self.networks[0].to(device).eval().encoder, items)


@torch.no_grad()
def likeliest(predictors: Sequence[LinkPredictor], dataset: Dataset, count: int, device: torch.device) -> np.ndarray:
    """`[2, P]`: each node with the `count` others that it has no link to and most likely should, best first."""
    nodes, count = len(dataset.ids), min(count, len(dataset.ids))
    limits.check(f"--top {count} on {nodes:,} nodes", nodes * count, "pairs", limits.PAIRS)
    embedded = []
    for predictor in predictors:
        networks: Any = predictor.networks.to(device).eval()
        loader = predictor.graph_loader(dataset, device)
        for network in networks:
            points = inference.points(loader, network.encoder, np.arange(nodes))
            embedded.append((network, inference.finite(points, dataset.name)))
    linked, found = adjacency(dataset.edge_index, nodes), []
    for rows in torch.arange(nodes).split(max(1, _PAIRS_A_CHUNK // nodes)):
        # The logarithm of the networks' summed probability, which keeps its order where that rounds to 0.
        logits = torch.stack([network.logits_from(points, rows) for network, points in embedded])
        scores = (logits[0] if len(logits) == 1 else functional.logsigmoid(logits).logsumexp(0)).cpu()
        scores[linked[rows.numpy()].nonzero()] = scores[rows - rows[0], rows] = -torch.inf
        best, others = scores.topk(count)
        found.append(torch.stack([rows[:, None].expand_as(others), others])[:, best > -torch.inf])
    return torch.cat(found, 1).numpy()
