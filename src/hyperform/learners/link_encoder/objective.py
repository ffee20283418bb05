"""The loss by which an encoder learns to place linked nodes near each other."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hyperform.data.dataset import Links
from hyperform.learners.link_encoder.options import EncoderOptions
from hyperform.learners.outputs import decode
from hyperform.models.links import Linked
from hyperform.tasks.links import pairs, ranking
from hyperform.tasks.links.prediction import TARGETS
from hyperform.tasks.links.space import NonLinks, PairSpace
from hyperform.tasks.supervised import metrics
from hyperform.training import inference, processes
from hyperform.training.loaders.graphs import SampledGraph, WholeGraph

_MARGIN = 2.0


class LinkObjective:
    """Each step hides some links of the loader's graph, and sets them against as many fresh random negatives."""

    higher_is_better = True

    def __init__(
        self, options: EncoderOptions, loader: WholeGraph | SampledGraph, data: Links, val: np.ndarray
    ) -> None:
        self._options = options
        self._loader = loader
        self._val_ends = data.pairs.ends[:, val]
        self._val_labels = pairs.are_links(data, val).astype(np.int64)
        self._space = PairSpace(loader.nodes, sides=data.sides)
        # The loader has two edges for each link. The one from its lesser node, or from its source, stands for it.
        edges = loader.ends()
        first, second = edges if data.sides is None else data.sides[edges]
        self._edge_of_link = np.flatnonzero(first < second)
        self._links = self._space.numbers(edges[:, self._edge_of_link])
        self._non_links = NonLinks(self._space, np.sort(self._links))

    def batches(self) -> Sequence[np.ndarray]:
        """Each batch is `[links, 2]`: a link's position among all links, and its negative's among the non-links."""
        count, hide = len(self._links), self._options.hide
        steps = max(round(1 / hide) if hide else 1, math.ceil(count / self._loader.batch_size))
        drawn = torch.stack([torch.randperm(count), torch.randint(max(1, self._non_links.count), (count,))], 1)
        return np.array_split(drawn.numpy(), min(count, steps))

    def loss(self, network: nn.Module, batch: np.ndarray) -> Tensor:
        assert isinstance(network, Linked)
        shard = processes.current().shard(batch)
        if not len(shard):
            return torch.zeros(())
        positives = self._space.pairs(self._links[shard[:, 0]])
        # A complete graph has no negatives, and the pair that is drawn in their place lies past the last node.
        negatives = self._non_links.take(shard[:, 1]).clip(max=self._space.nodes - 1)
        hidden_edges = self._edge_of_link[batch[:, 0]] if self._options.hide else None
        squares = self._squared_distances(network, np.hstack([positives, negatives]), hidden_edges)
        labels = (torch.arange(len(squares), device=squares.device) < len(shard)).long()
        if self._options.decoder == "margin":
            # The margin only ranks. The decoder is fitted beside it, to turn a distance into a probability.
            of_positives, of_negatives = squares.chunk(2)
            ranking_loss = (_MARGIN + of_positives - of_negatives).relu().mean()
            loss = ranking_loss + functional.cross_entropy(network.class_logits(squares.detach()), labels)
        else:
            loss = functional.cross_entropy(network.class_logits(squares), labels)
        return loss * (len(shard) / len(batch))

    def validate(self, network: nn.Module) -> tuple[float, float]:
        assert isinstance(network, Linked)
        logits = network.class_logits(self._squared_distances(network, self._val_ends)).cpu()
        if not logits.isfinite().all():
            return np.nan, np.nan
        metric = ranking.epoch_metric(self._options.metric)
        score = metrics.score(metric, self._val_labels[:, None], decode(TARGETS, logits), TARGETS.classes)
        return score, functional.cross_entropy(logits, torch.from_numpy(self._val_labels)).item()

    def _squared_distances(self, network: Linked, ends: np.ndarray, hidden_edges: np.ndarray | None = None) -> Tensor:
        """The squared distances of `[2, P]` pairs, in the graph without some edges and their reverses."""
        nodes, positions = np.unique(ends, return_inverse=True)
        points = inference.points(self._loader, network.encoder, nodes, hidden_edges)
        return network.squared_distances(points, torch.from_numpy(positions.reshape(2, -1)).to(points.device))
