"""The choice of a back end."""

import torch
from torch import Tensor

from hyperform.ops import direct, fused, reference
from hyperform.ops.edges import Edges
from hyperform.ops.filter import Filter

BACKENDS = ("auto", "reference", "fused")


def hkconv(
    layer: Filter,
    x_source: Tensor,
    x_target: Tensor,
    edges: Edges,
    edge_attr: Tensor | None,
    edge_weight: Tensor | None,
    backend: str,
    accuracy: torch.dtype,
) -> Tensor:
    """HKConv on lifted points, with edge values in the order of `edges`, right to the type `accuracy`."""
    obstacle = layer.obstacle() or fused.obstacle(x_source.device)
    if backend == "fused" and obstacle:
        raise ValueError(f'The fused kernel cannot serve {obstacle}. Use backend="auto".')
    if backend == "reference" or obstacle:
        return reference.hkconv(layer, x_source, x_target, edges, edge_attr, edge_weight)
    serve = fused.hkconv if layer.relative else direct.hkconv
    return serve(layer, x_source, x_target, edges, edge_attr, edge_weight, accuracy)
