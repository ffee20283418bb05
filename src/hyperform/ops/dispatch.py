"""The choice between the reference and the fused implementation of HKConv."""

import torch
from torch import Tensor

from hyperform.ops import direct, fused, reference
from hyperform.ops.edges import WeightedEdges
from hyperform.ops.filter import Filter

BACKENDS = ("auto", "reference", "fused")


def hkconv(
    layer: Filter, source: Tensor, target: Tensor, graph: WeightedEdges, backend: str, accuracy: torch.dtype
) -> Tensor:
    """Compute HKConv on points of the hyperboloid, to the accuracy of the dtype `accuracy`.

    The backend "auto" uses the fused kernel where it supports the layer and the device, and the reference elsewhere.
    """
    unsupported = layer.unfusable_option() or fused.unsupported_device(source.device)
    if backend == "fused" and unsupported:
        raise ValueError(f'The fused kernel does not support {unsupported}. Use backend="auto".')
    if backend == "reference" or unsupported:
        return reference.hkconv(layer, source, target, graph)
    implementation = fused.hkconv if layer.relative else direct.hkconv
    return implementation(layer, source, target, graph, accuracy)
