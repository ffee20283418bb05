"""The heuristics' scores for pairs of nodes, and the choice among the heuristics."""

from functools import cached_property
from typing import TypeVar, get_args

import numpy as np

from hyperform.learners.links.degrees import DegreeBaseline
from hyperform.learners.links.graph import COUNT, LOG_DEGREE, RANDOM_WALK, ROOT_DEGREE, Candidates, LinkGraph
from hyperform.learners.links.options import Heuristic, LinkOptions
from hyperform.learners.links.walks import STEPS
from hyperform.tasks.links import ranking

LinkOptionsT = TypeVar("LinkOptionsT", bound=LinkOptions)

_DAMPING = 0.85
# The heuristics that are sums over walks. Each term has its factor, its number of steps and its channel.
_WALK_TERMS: dict[str, list[tuple[float, int, int]]] = {
    "resource-allocation": [(1, 2, RANDOM_WALK)],
    "adamic-adar": [(1, 2, LOG_DEGREE)],
    "common-neighbours": [(1, 2, COUNT)],
    "paths": [(1, 3, ROOT_DEGREE)],
    "pagerank": [(_DAMPING**steps, steps, RANDOM_WALK) for steps in range(1, STEPS + 1)],
}


class Heuristics:
    """All the heuristics on one graph. docs/links.md defines each."""

    def __init__(self, graph: LinkGraph, ease_penalty: float) -> None:
        self._graph = graph
        self._ease_penalty = ease_penalty

    @cached_property
    def degree_baseline(self) -> DegreeBaseline:
        return DegreeBaseline(self._graph.linked, self._graph.space.sources, self._graph.space.targets)

    def scores(self, name: str, candidates: Candidates) -> np.ndarray:
        """The `[A, K]` scores by one heuristic."""
        graph, (sources, targets, walk_sums) = self._graph, candidates
        if name == "degrees":
            return self.degree_baseline(sources, targets)
        if name == "popularity":
            return np.multiply(1 + graph.degrees[sources, None], 1 + graph.in_degrees[targets], dtype=float)
        if name == "ease":
            return graph.ease(self._ease_penalty)(sources, targets).astype(float)
        terms = [
            factor * walk_sums[..., graph.walks.column(steps, channel)].astype(float)
            for factor, steps, channel in _WALK_TERMS[name]
        ]
        # Rounding to 16 bits lets sums tie that differ only by the order of their terms.
        fraction, exponent = np.frexp(np.sum(terms, 0))
        return np.ldexp(np.round(fraction * 2**16), exponent - 16)


def with_best_heuristic(options: LinkOptionsT, graph: LinkGraph, val_links: np.ndarray) -> LinkOptionsT:
    """The options with the heuristic that ranks these `[2, L]` held-out links best, unless they name one."""
    if options.heuristic:
        return options
    heuristics = Heuristics(graph, options.ease_penalty)
    names = [name for name in get_args(Heuristic) if name != "ease" or options.ease_penalty]

    def score_all_targets(sources: np.ndarray) -> dict[str, np.ndarray]:
        candidates = graph.all_targets(sources)
        return {name: heuristics.scores(name, candidates) for name in names}

    terms = ranking.rank_links(graph.data, val_links, score_all_targets)
    return options.updated({"heuristic": ranking.best_by(options.metric, terms)})
