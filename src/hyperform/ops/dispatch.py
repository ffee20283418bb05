"""The choice between the reference and the fused implementation of HKConv."""

import torch
from torch import Tensor

from hyperform.geometry.tracing import is_transformed
from hyperform.ops import direct, fused, per_edge, reference
from hyperform.ops.edges import WeightedEdges
from hyperform.ops.filter import Filter

BACKENDS = ("auto", "reference", "fused")


def hkconv(
    layer: Filter, source: Tensor, target: Tensor, graph: WeightedEdges, backend: str, accuracy: torch.dtype
) -> Tensor:
    """Compute HKConv on points of the hyperboloid, to the accuracy of the dtype `accuracy`.

    The backend "auto" uses the fused kernel where it supports the layer and the device, and the reference elsewhere.
    """
    if backend == "reference":
        return reference.hkconv(layer, source, target, graph)
    if layer.needs_product_per_edge:
        implementation = per_edge.hkconv
        unsupported = per_edge.unsupported(layer, source.device)
    else:
        implementation = fused.hkconv if layer.relative else direct.hkconv
        unsupported = fused.unsupported_device(source.device)
    if is_transformed():
        unsupported = "torch.func"
    if backend == "fused" and unsupported:
        raise ValueError(f'The fused kernel does not support {unsupported}. Use backend="auto".')
    if unsupported:
        return reference.hkconv(layer, source, target, graph)
    return implementation(layer, source, target, graph, accuracy)
