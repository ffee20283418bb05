"""The features of a pair of nodes that the ranker reads. Stored rankers depend on their order and their scales."""

import torch
from torch import Tensor

from hyperform.learners.links.content import inner_products
from hyperform.learners.links.graph import Candidates, LinkGraph

# Is added before a logarithm is taken.
_FLOOR = 1e-4
# EASE's scores are on a logarithmic scale beyond about this size, with their signs.
_EASE_UNIT = 0.01


def pair_features(graph: LinkGraph, candidates: Candidates, ease_penalty: float) -> Tensor:
    """`[A, K, features]`: the walks, both ends' degrees, the similarity of any content, and with a penalty EASE.

    Where links have no direction, a pair has the same features from either end.
    """
    sources, targets, walk_sums = candidates
    of_nodes = torch.from_numpy(graph.node_features)
    first, second = torch.broadcast_tensors(of_nodes[sources, None], of_nodes[torch.from_numpy(targets)])
    if not graph.space.ordered:
        first, second = torch.minimum(first, second), torch.maximum(first, second)
    features = [torch.from_numpy(walk_sums).add(_FLOOR).log_(), first, second]
    if graph.content is not None:
        features.append(_content_similarities(graph, graph.content, candidates))
    if ease_penalty:
        scores = torch.from_numpy(graph.ease(ease_penalty)(sources, targets))
        features.append(torch.stack([scores, (scores / _EASE_UNIT).asinh()], 2))
    return torch.cat(features, 2)


def _content_similarities(graph: LinkGraph, content: Tensor, candidates: Candidates) -> Tensor:
    """The cosine of the two nodes' content after each round of smoothing, and the logarithm of its squared distance."""
    sources, targets, _ = candidates
    cosines = [inner_products(vectors, sources, targets) for vectors in graph.smoothed_content]
    lengths = content.norm(dim=1)
    of_source, of_target = lengths[sources, None], lengths[torch.from_numpy(targets)]
    squared_distance = (of_source - of_target).square() + 2 * of_source * of_target * (1 - cosines[0]).clamp(min=0)
    return torch.stack([*cosines, (squared_distance + _FLOOR).log()], 2)
