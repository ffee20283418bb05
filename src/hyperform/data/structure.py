"""A graph's edges as a model takes them, and what they say of each node."""

import torch
from torch import Tensor


def simplified(
    edge_index: Tensor, nodes: int, directed: bool, edge_attr: Tensor | None, edge_weight: Tensor | None
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """Each edge once in each of its directions, sorted by target. Repeats get the mean of their values."""
    source, target = edge_index if directed else torch.cat([edge_index, edge_index.flip(0)], 1)
    keys, place, repeats = torch.unique(target * nodes + source, return_inverse=True, return_counts=True)

    def mean(values: Tensor | None) -> Tensor | None:
        if values is None:
            return None
        values = values if directed else torch.cat([values, values])
        sums = values.new_zeros(len(keys), *values.shape[1:]).index_add_(0, place, values)
        return sums / repeats.view(-1, *[1] * (values.dim() - 1))

    return torch.stack([keys % nodes, keys // nodes]), mean(edge_attr), mean(edge_weight)


def degree_profile(edge_index: Tensor, nodes: int) -> Tensor:
    """`[nodes, 5]`: log(1 + degree) in and out, and its mean, least and greatest over a node's neighbours."""
    source, target = edge_index
    incoming, outgoing = (ends.bincount(minlength=nodes).double().log1p() for ends in (target, source))
    around = [
        incoming.new_zeros(nodes).scatter_reduce(0, target, incoming[source], how, include_self=False)
        for how in ("mean", "amin", "amax")
    ]
    return torch.stack([incoming, outgoing, *around], 1)
