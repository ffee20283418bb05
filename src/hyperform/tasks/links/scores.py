"""A predictor's scores for pairs of one graph's nodes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hyperform.data.dataset import Dataset
from hyperform.tasks.links import ranking
from hyperform.tasks.links.evidence import Evidence
from hyperform.training import inference

if TYPE_CHECKING:
    from hyperform.tasks.links.predictor import LinkPredictor

# From `[A]` sources, their `[A, K]` targets and the walks' sums to `[A, K]` scores, under some names.
Judge = Callable[[np.ndarray, np.ndarray, np.ndarray], Mapping[Any, np.ndarray]]
PAIRS_A_CHUNK = 2**17


def averaged(logits: Tensor) -> Tensor:
    """The logit of the mean probability along the first axis, which keeps its order where that rounds to 0 or 1."""
    if len(logits) == 1:
        return logits[0]
    return functional.logsigmoid(logits).logsumexp(0) - functional.logsigmoid(-logits).logsumexp(0)


class Scores:
    """Called with sources, their targets and the walks' sums, it gives `[A, K]` scores."""

    @torch.no_grad()
    def __init__(self, predictor: LinkPredictor, graph: Dataset, evidence: Evidence, device: torch.device) -> None:
        self.predictor, self.evidence, self.embedded = predictor, evidence, list[tuple[Any, Tensor]]()
        if predictor.settings.recipe.embeds:
            loader, nodes = predictor.graph_loader(graph, device), np.arange(len(graph.nodes))
            for network in predictor.networks.to(device).eval():
                points = inference.points(loader, network.encoder, nodes)
                self.embedded.append((network, inference.finite(points, graph.name)))

    @torch.no_grad()
    def squares(self, sources: np.ndarray, targets: np.ndarray) -> list[Tensor]:
        """Each network's squared distances."""
        first, second = (torch.from_numpy(part).long().to(self.embedded[0][1].device) for part in (sources, targets))
        if 8 * targets.shape[1] > self.evidence.space.nodes:
            return [network.squares_from(points, first).gather(1, second) for network, points in self.embedded]
        pairs = torch.stack([first[:, None].expand_as(second), second]).flatten(1)
        return [network.squares(points, pairs).view(second.shape) for network, points in self.embedded]

    def distances(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return torch.stack(self.squares(sources, targets)).sqrt().mean(0).cpu().double().numpy()

    @torch.no_grad()
    def of_ranker(self, sources: np.ndarray, targets: np.ndarray, sums: np.ndarray) -> np.ndarray:
        return self.predictor.ranker(self.evidence.inputs(sources, targets, sums)).double().numpy()

    @torch.no_grad()
    def __call__(self, sources: np.ndarray, targets: np.ndarray, sums: np.ndarray) -> np.ndarray:
        own = self.predictor.settings.of_task
        if not self.embedded:
            return self.evidence.heuristic(own.heuristic, sources, targets, sums)
        if self.predictor.ranks:
            pull = own.distance_weight and own.distance_weight * self.distances(sources, targets)
            return self.of_ranker(sources, targets, sums) - pull
        each = zip(self.embedded, self.squares(sources, targets), strict=True)
        return averaged(torch.stack([network.logit(squares) for (network, _), squares in each]).cpu().double()).numpy()


def on_pairs(evidence: Evidence, pairs: np.ndarray, judge: Judge) -> dict[Any, np.ndarray]:
    """Judge `[2, P]` pairs. Where links have no order, neither have they."""
    pairs = pairs if evidence.space.ordered else np.sort(pairs, 0)
    order, found = pairs[0].argsort(kind="stable"), dict[Any, np.ndarray]()
    for part in np.array_split(order, 1 + len(order) // PAIRS_A_CHUNK):
        own = pairs[:, part]
        for name, values in judge(own[0], own[1, :, None], evidence.between(own)[:, None]).items():
            found.setdefault(name, np.empty(len(order), values.dtype))[part] = values[:, 0]
    return found


def against_all(evidence: Evidence, sources: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """A judge's arguments for these sources and every target, a few sources at a time."""
    targets = evidence.space.targets
    for part in np.array_split(sources, min(len(sources), 1 + len(sources) * len(targets) // PAIRS_A_CHUNK)):
        every = np.tile(targets, (len(part), 1))
        yield part, every, evidence.among(part, every)


def ranked(evidence: Evidence, links: np.ndarray, known: np.ndarray, judge: Judge) -> dict[Any, np.ndarray]:
    """Each link's `ranking.terms` under each of a judge's scores. `known` links, and the graph's, are no rivals."""
    space, number = evidence.space, np.arange(links.shape[1])
    if not space.ordered:
        links, number = np.hstack([links, links[::-1]]), np.tile(number, 2)
    excluded, found = evidence.linked + space.matrix(known), dict[Any, np.ndarray]()
    for sources, targets, sums in against_all(evidence, ranking.sampled(np.unique(links[0]), len(space.targets))):
        own = np.flatnonzero(np.isin(links[0], sources))
        rows, columns = sources.searchsorted(links[0, own]), space.places[links[1, own]]
        taken = excluded[sources].toarray()[:, space.targets] | (targets == sources[:, None])
        taken[rows, columns] = False
        taken |= evidence.absent[space.targets]
        for name, scores in judge(sources, targets, sums).items():
            terms = ranking.terms(np.where(taken, -np.inf, scores), rows, columns)
            terms[evidence.absent[links[1, own]], 0] = 0
            np.add.at(found.setdefault(name, np.zeros((number.max() + 1, *ranking.TERMS))), number[own], terms)
    return found
