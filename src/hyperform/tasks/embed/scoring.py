"""How well points keep a graph's distances: their distortion, and the share of nearest neighbours that they keep."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.spatial import distance

from hyperform.options import JsonObject
from hyperform.tasks.embed.distances import ShortestPaths
from hyperform.tasks.embed.metrics import MAP_METRICS

# Before a metric's name, this asks for the score of the Euclidean baseline.
_OF_BASELINE = "euclidean "
STORED_METRICS = (*MAP_METRICS, *(_OF_BASELINE + name for name in MAP_METRICS))

_NEIGHBOURS = 10
# Each scored node costs a search of the graph. A part of a split has as many as visit about so many nodes in all.
_VISITS, _FEWEST_SCORED, _MOST_SCORED = 10**7, 50, 500
_MOST_PARTNERS = 2000
# Flat space counts as no worse while its distortion is within this factor of the hyperbolic one.
_AS_GOOD = 1.05


class MapPrediction(NamedTuple):
    """The points of some nodes."""

    coordinates: np.ndarray  # [items, dimension]: Lorentz coordinates without the time, or Euclidean ones
    curvature: float  # minus that of the space, so 0 for Euclidean space
    euclidean: np.ndarray | None = None  # the same nodes' points under a Euclidean baseline, if the learner has one

    def take(self, items: np.ndarray) -> "MapPrediction":
        return MapPrediction(
            self.coordinates[items], self.curvature, None if self.euclidean is None else self.euclidean[items]
        )


def most_scored(nodes: int) -> int:
    """How many of the validation nodes, and of the test nodes, are scored in a graph of this size."""
    return int(np.clip(_VISITS // nodes, _FEWEST_SCORED, _MOST_SCORED))


class _Ruler:
    """Measures from one point to all. A distance grows with its gap, which is cheaper, and precise far out."""

    def __init__(self, coordinates: np.ndarray, curvature: float) -> None:
        self.is_curved = bool(curvature)
        self.weights = 1 + np.sqrt(1 + curvature * np.square(coordinates).sum(1))
        self.positions = coordinates * (curvature or 1) ** 0.5 / self.weights[:, None]

    def gaps(self, node: int) -> np.ndarray:
        """2 (cosh d - 1) in hyperbolic space, by way of the Poincare ball, and d^2 in Euclidean space."""
        squares = distance.cdist(self.positions[[node]], self.positions, "sqeuclidean")[0]
        return squares * self.weights * self.weights[node]

    def distances(self, gaps: np.ndarray) -> np.ndarray:
        return 2 * np.arcsinh(np.sqrt(gaps) / 2) if self.is_curved else np.sqrt(gaps)


@dataclass(frozen=True)
class MapScores:
    """For each stored metric, a `[2, nodes]` array: each node's sum of scores, and how many it has."""

    sums: dict[str, np.ndarray]

    @classmethod
    def of(cls, graph: ShortestPaths, prediction: MapPrediction, sources: np.ndarray) -> Self:
        """Score the held-out pairs of each source, and its ten nearest nodes. `prediction` has every node's point.

        The distortion of a pair is |d / (s D) - 1|, where d is the distance of its points, D its distance in the graph,
        and s the one scale that makes the mean least. A node's neighbour in the map is kept if fewer than ten nodes are
        nearer to that node in the graph.
        """
        rulers = {"": _Ruler(prediction.coordinates, prediction.curvature)}
        if prediction.euclidean is not None:
            rulers[_OF_BASELINE] = _Ruler(prediction.euclidean, 0)
        sums = {name: np.zeros((2, len(graph))) for name in STORED_METRICS}
        ratios: dict[str, list[np.ndarray]] = {prefix: [] for prefix in rulers}
        nodes, random = np.arange(len(graph)), np.random.default_rng(0)
        for source in sources:
            lengths = graph.from_sources(np.array([source]))
            lengths[source] = np.inf
            is_reached = np.isfinite(lengths)
            partners = np.flatnonzero(graph.is_held_out(source, nodes) & is_reached & (lengths > graph.least_distance))
            partners = random.permutation(partners)[:_MOST_PARTNERS]
            count = min(_NEIGHBOURS, int(is_reached.sum()))
            reach = np.partition(lengths, count - 1)[count - 1] * (1 + 1e-9)
            for prefix, ruler in rulers.items():
                gaps = ruler.gaps(source)
                ratios[prefix].append(ruler.distances(gaps[partners]) / lengths[partners])
                gaps[source] = np.inf
                nearest = np.argpartition(gaps, count - 1)[:count]
                sums[prefix + "neighbours"][:, source] = (lengths[nearest] <= reach).sum(), count
        for prefix, of_sources in ratios.items():
            scale = best_scale(np.concatenate([np.empty(0), *of_sources]))
            for source, of_source in zip(sources, of_sources, strict=True):
                sums[prefix + "distortion"][:, source] = np.abs(of_source / scale - 1).sum(), len(of_source)
        return cls(sums)

    def __call__(self, metric: str, items: np.ndarray) -> float:
        """A metric over the scored ones of some nodes, or NaN if there is nothing to score."""
        total, count = self.sums[metric][:, items].sum(1)
        return float(total / count) if count else np.nan

    def of_each(self, metric: str) -> np.ndarray:
        """`[nodes]`: each node's own score, or NaN."""
        total, count = self.sums[metric]
        return total / np.where(count > 0, count, np.nan)


def best_scale(ratios: np.ndarray) -> float:
    """The s that makes the mean of |ratio / s - 1| least, which is the median of the ratios weighted by themselves."""
    if not ratios.any():
        return 1.0
    ordered = np.sort(ratios)
    return float(ordered[ordered.cumsum().searchsorted(ordered.sum() / 2)])


def with_baseline_apart(metrics: JsonObject) -> JsonObject:
    """The content of metrics.json with the baseline's scores under `euclidean`, if the learner had a baseline."""
    scores = dict(metrics["scores"])
    baseline = {name: scores.pop(_OF_BASELINE + name) for name in MAP_METRICS if _OF_BASELINE + name in scores}
    has_baseline = bool(baseline) and _mean(baseline["neighbours"]["test"]) is not None
    return metrics | {"scores": scores} | ({"euclidean": baseline} if has_baseline else {})


def has_map_scores(metrics: JsonObject) -> bool:
    """Whether a run's points were scored as a map. Those that keep a hierarchy's ancestors are not."""
    return _mean(metrics.get("scores", {}).get("neighbours", {}).get("test", [])) is not None


def headline(metrics: JsonObject) -> list[str]:
    """The map's test scores in words, with the baseline's. A run may have neither."""

    def in_words(scores: JsonObject) -> str:
        distortion, kept = (_mean(scores[name]["test"]) for name in MAP_METRICS)
        figure = "undefined, as too few pairs are held out" if distortion is None else f"{distortion:.4f}"
        return f"distortion {figure}; {kept or 0:.0%} of the ten nearest neighbours kept"

    if not metrics["finished"] or not has_map_scores(metrics):
        return []
    lines = [f"The map, on held-out pairs: {in_words(metrics['scores'])}"]
    if "euclidean" in metrics:
        lines += [f"In Euclidean space: {in_words(metrics['euclidean'])}", *filter(None, [verdict(metrics)])]
    return lines


def verdict(metrics: JsonObject) -> str:
    """A sentence on whether hyperbolic space keeps the distances better than flat space, if that is known."""
    if "euclidean" not in metrics:
        return ""
    ours, flat = (_mean(metrics[key]["distortion"]["test"]) for key in ("scores", "euclidean"))
    if ours is None or flat is None:
        return ""
    if flat <= _AS_GOOD * ours:
        return "Flat space keeps these distances as well as hyperbolic space, or better."
    return f"Hyperbolic space has {1 - ours / flat:.0%} less distortion than flat space of the same dimension."


def _mean(scores: Sequence[float | None]) -> float | None:
    defined = [score for score in scores if score is not None]
    return statistics.fmean(defined) if defined else None
