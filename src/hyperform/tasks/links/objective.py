"""The loss by which an encoder learns that linked nodes lie near."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hyperform.models.links import Linked
from hyperform.tasks.links.space import PairSpace
from hyperform.tasks.supervised.objective import Supervised
from hyperform.training import inference, processes
from hyperform.training.loaders.graphs import SampledGraph, WholeGraph

_MARGIN = 2.0


@dataclass(frozen=True)
class PairLoader:
    """Pairs of nodes, with the loader of their graph."""

    graph: WholeGraph | SampledGraph
    ends: np.ndarray  # [2, items]
    sides: np.ndarray | None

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
    margin: bool = False
    hide: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        ends = self.loader.graph.ends()
        self._space = PairSpace(self.loader.graph.nodes, sides=(sides := self.loader.sides))
        # A link is two edges. The one from its lesser node, or from its source, stands for it.
        self._places = np.flatnonzero(np.less(*(ends if sides is None else sides[ends])))
        self._links = self._space.numbers(ends[:, self._places])
        self._unlinked = self._space.unlinked(np.sort(self._links))

    def batches(self) -> Sequence[np.ndarray]:
        """`[links, 2]`: each link's place among all, and the rank of a pair without a link to set it against."""
        count, others = len(self._links), max(1, self._space.count - len(self._links))
        steps = max(round(1 / self.hide) if self.hide else 1, math.ceil(count / self.loader.graph.batch_size))
        drawn = torch.stack([torch.randperm(count), torch.randint(others, (count,))], 1)
        return np.array_split(drawn.numpy(), min(count, steps))

    def loss(self, network: Any, batch: np.ndarray) -> Tensor:
        if not len(own := processes.current().own(batch)):
            return torch.zeros(())
        pairs = np.hstack(
            [self._space.pairs(self._links[own[:, 0]]), self._unlinked(own[:, 1]).clip(max=self._space.nodes - 1)]
        )
        squares = _squares(self.loader.graph, network, pairs, self._places[batch[:, 0]] if self.hide else None)
        return self._decoded_loss(network, squares) * (len(own) / len(batch))

    def _decoded_loss(self, network: Linked, squares: Tensor) -> Tensor:
        """The loss on squared distances, of which the first half are links' and the rest non-links'."""
        labels = (torch.arange(len(squares), device=squares.device) < len(squares) // 2).long()
        if not self.margin:
            return functional.cross_entropy(network.logits(squares), labels)
        # The margin only ranks. r and t are fitted beside it, to turn a distance into a probability.
        near, far = squares.chunk(2)
        return (_MARGIN + near - far).relu().mean() + functional.cross_entropy(network.logits(squares.detach()), labels)
