"""The choice of a back end."""

import torch
from torch import Tensor

from hyperform.ops import direct, fused, reference
from hyperform.ops.edges import Weighted
from hyperform.ops.filter import Filter

BACKENDS = ("auto", "reference", "fused")


def hkconv(
    layer: Filter, source: Tensor, target: Tensor, graph: Weighted, backend: str, accuracy: torch.dtype
) -> Tensor:
    """HKConv on lifted points, right to the type `accuracy`."""
    obstacle = layer.obstacle() or fused.obstacle(source.device)
    if backend == "fused" and obstacle:
        raise ValueError(f'The fused kernel cannot serve {obstacle}. Use backend="auto".')
    if backend == "reference" or obstacle:
        return reference.hkconv(layer, source, target, graph)
    serve = fused.hkconv if layer.relative else direct.hkconv
    return serve(layer, source, target, graph, accuracy)
