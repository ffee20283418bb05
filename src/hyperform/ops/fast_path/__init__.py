"""HKConv with its default options, as a single autograd node from the parameters to the output.

On a small graph, such as a batch of molecules, `layout.pack_weights` and the dispatch of a custom operator would take
longer than the kernel itself, and on a GPU each of their operations is a launch. Here one kernel packs the weights, and
another differentiates that step. Only the spatial map (Eq. 4) with the correlation of Eq. 10 and the mean of Eq. 11 is
supported.
"""

import torch
from torch import Tensor

from hyperform.ops import centroids
from hyperform.ops.edges import WeightedEdges
from hyperform.ops.fast_path import on_cpu
from hyperform.ops.fast_path.arguments import Parameters, Settings

__all__ = ["Parameters", "hkconv"]


def _convolution(x: Tensor) -> type[torch.autograd.Function]:
    """Return the autograd function for the device of `x`."""
    if x.is_cuda:
        from hyperform.ops.fast_path import on_gpu  # Triton is optional, and slow to import.

        return on_gpu.Convolution
    return on_cpu.Convolution


def hkconv(
    parameters: Parameters,
    kernel_points: Tensor,
    x: Tensor,
    graph: WeightedEdges,
    relative: bool,
    accuracy: torch.dtype,
) -> Tensor:
    """Compute the same result as `reference.hkconv`, where the targets are the first rows of the sources `x`."""
    edges = graph.edges
    settings = Settings(
        kernel_points=kernel_points,
        edge_index=edges.index,
        num_targets=edges.counts[1],
        largest_degree=int(edges.largest_degree),
        relative=relative,
        use_float64=accuracy == torch.float64,
        is_bounded=graph.has_bounded_points,
    )
    if relative or graph.attr is not None or graph.weight is not None:
        return _convolution(x).apply(settings, x, graph.weight, graph.attr, *parameters)

    # A node now sends the same message along all its edges. Compute it once, on a self loop, and then average.
    self_loops = edges.memoized("loops", lambda: torch.arange(len(x), dtype=torch.int32, device=x.device).repeat(2, 1))
    settings = settings._replace(edge_index=self_loops, num_targets=len(x), largest_degree=1)
    messages = _convolution(x).apply(settings, x, None, None, *parameters)
    return centroids.centroid(messages, None, centroids.uniform(x, edges), 1.0)
