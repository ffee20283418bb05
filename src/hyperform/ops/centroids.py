"""The centroid of each node and its neighbours, which is the base point of `HKBlock`.

`centroid_formula` is the definition in plain torch. On the CPU and on CUDA, `centroid` uses kernels instead.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hyperform.geometry import hyperboloid
from hyperform.geometry.precision import widen
from hyperform.ops import fused
from hyperform.ops.context import Context
from hyperform.ops.cpu import centroids as cpu
from hyperform.ops.cpu import threads
from hyperform.ops.cpu.forward import fill_times
from hyperform.ops.cpu.memory import empty, padded_array
from hyperform.ops.edges import Edges
from hyperform.ops.hops import Cut
from hyperform.ops.neighbours import neighbour_sum

# So many edges or nodes take about as long here as one edge of HKConv, in which `threads.count_for` measures work.
_ITEMS_PER_HKCONV_EDGE = 10


class Neighbourhoods(NamedTuple):
    """The weight of each edge, and of each target's self loop."""

    edge_index: Tensor  # [2, E]
    weight: Tensor  # [E]
    loop_weight: Tensor  # [targets]


def as_in_gcn(like: Tensor, edges: Edges, edge_weight: Tensor | None, cut: Cut | None) -> Neighbourhoods:
    """Return the weights of a GCN with self loops, on the device of `like`.

    An edge j -> i has its weight divided by sqrt(out_degree_j in_degree_i), and the self loop has the weight
    1 / in_degree_i. The degrees include the self loop. With a `cut`, they are the degrees in the whole graph.
    """

    def compute() -> Neighbourhoods:
        source, target = edges.index
        num_sources, num_targets = edges.counts
        one = widen(like.new_ones(1))
        weight = one.expand(source.size(0)) if edge_weight is None else widen(edge_weight)
        if cut is None:
            in_degree = one.repeat(num_targets).index_add(0, target, weight)
            out_degree = one.repeat(num_sources).index_add(0, source, weight)
        else:
            in_degree = 1 + widen(cut.incoming[:num_targets])
            out_degree = 1 + widen(cut.outgoing)
            weight = weight * cut.scale[target]
        normalisation = out_degree.rsqrt().index_select(0, source) * in_degree.rsqrt().index_select(0, target)
        return Neighbourhoods(edges.index, weight * normalisation, 1 / in_degree)

    if edge_weight is None and cut is None:
        return edges.memoized("gcn", compute)
    return compute()


def uniform(like: Tensor, edges: Edges) -> Neighbourhoods:
    """Return the weight 1 for each edge and 0 for each self loop, on the device of `like`."""

    def compute() -> Neighbourhoods:
        one = widen(like.new_ones(1))
        return Neighbourhoods(edges.index, one.repeat(edges.index.size(1)), one.new_zeros(edges.counts[1]))

    return edges.memoized("uniform", compute)


def _self_weight(neighbourhoods: Neighbourhoods, share: Tensor | float) -> Tensor:
    """Return the `[targets, 1]` total weight of each target itself: 1 - share, plus the share of its self loop."""
    return (1 - share + share * neighbourhoods.loop_weight).unsqueeze(1)


def weighted_sum(source: Tensor, target: Tensor, neighbourhoods: Neighbourhoods, share: Tensor | float) -> Tensor:
    """Return (1 - share) times each target's vector, plus `share` times the weighted sum over its neighbourhood."""
    source_index, target_index = neighbourhoods.edge_index
    self_weight = _self_weight(neighbourhoods, share)
    self_term = self_weight * widen(target)
    neighbours = neighbour_sum(widen(source), neighbourhoods.weight, source_index, target_index, self_weight.size(0))
    return self_term + share * neighbours


def centroid(source: Tensor, target: Tensor | None, neighbourhoods: Neighbourhoods, share: Tensor | float) -> Tensor:
    """Return each target's centroid under the weights of `weighted_sum`: `[targets, n]`.

    If `target` is None, the targets are the first rows of `source`.
    """
    if target is not None or neighbourhoods.weight.requires_grad or not fused.kernels_apply(source):
        return centroid_formula(neighbourhoods, source, share, target)
    if not isinstance(share, Tensor):
        share = source.new_full((), share, dtype=torch.float64)
    return (_GpuCentroid if source.is_cuda else _Centroid).apply(neighbourhoods, source, share)


def centroid_formula(
    neighbourhoods: Neighbourhoods, source: Tensor, share: Tensor | float, target: Tensor | None = None
) -> Tensor:
    """Compute `centroid` in plain torch, which supports every device and order of derivative."""
    sources = hyperboloid.ambient(widen(source))
    num_targets = neighbourhoods.loop_weight.size(0)
    targets = sources[:num_targets] if target is None else hyperboloid.ambient(widen(target))
    total = weighted_sum(sources, targets, neighbourhoods, share)
    return hyperboloid.normalize(total[:, 1:], total[:, :1], _self_weight(neighbourhoods, share)).to(source.dtype)


def _differentiable_backward(
    neighbourhoods: Neighbourhoods, source: Tensor, share: Tensor, d_out: Tensor
) -> tuple[Tensor | None, ...]:
    """Return the gradients of a kernel's arguments by `centroid_formula`, so that they have derivatives themselves."""
    # `torch.func.vjp` cannot differentiate `neighbour_sum`. The views stop each gradient at its argument.
    source, share = (tensor.view_as(tensor).requires_grad_() for tensor in (source, share))
    out = centroid_formula(neighbourhoods, source, share)
    return None, *torch.autograd.grad(out, (source, share), d_out, create_graph=True)


class _CentroidContext(Context):
    neighbourhoods: Neighbourhoods
    terms: cpu.Terms
    num_threads: int


class _Centroid(torch.autograd.Function):
    """`centroid` by the CPU kernels. Higher derivatives fall back to `centroid_formula`."""

    @staticmethod
    def forward(ctx: _CentroidContext, neighbourhoods: Neighbourhoods, source: Tensor, share: Tensor) -> Tensor:
        x = padded_array(source.numpy(force=True))
        num_targets = len(neighbourhoods.loop_weight)
        share_value = share.item()
        terms = cpu.Terms(
            edge_index=neighbourhoods.edge_index.contiguous().numpy().view(np.uint32),
            weight=neighbourhoods.weight.numpy(),
            self_weight=1 - share_value + share_value * neighbourhoods.loop_weight.numpy(),
            share=share_value,
            x=x,
            time=np.empty((len(x), 1)),
            neighbour_sum=empty(np.float64, num_targets, x.shape[1]),
            neighbour_time=np.empty(num_targets),
            inverse_norm=np.empty(num_targets),
        )
        num_threads = threads.count_for((len(neighbourhoods.weight) + len(x)) // _ITEMS_PER_HKCONV_EDGE, 0)
        fill_times(x, terms.time)
        out = empty(x.dtype, num_targets, x.shape[1])
        threads.run(lambda _, start, stop: cpu.centroids(terms, out, start, stop), num_targets, num_threads)

        ctx.save_for_backward(source, share)
        ctx.neighbourhoods = neighbourhoods
        ctx.terms = terms
        ctx.num_threads = num_threads
        return torch.from_numpy(np.ascontiguousarray(out[:, : source.size(1)]))

    @staticmethod
    def backward(ctx: _CentroidContext, d_out: Tensor) -> tuple[Tensor | None, ...]:
        source, share = ctx.saved_tensors
        if torch.is_grad_enabled():
            return _differentiable_backward(ctx.neighbourhoods, source, share, d_out)

        terms = ctx.terms
        d_out_array = padded_array(d_out.numpy(force=True))
        d_sums = empty(np.float64, *terms.neighbour_sum.shape)
        d_x = empty(terms.x.dtype, *terms.x.shape)
        d_scalars = np.empty((3, len(d_out)))
        d_time, d_self_weight, d_share = d_scalars
        threads.run(
            lambda _, start, stop: cpu.normalize_backward(terms, d_out_array, d_sums, d_scalars, start, stop),
            len(d_out_array),
            ctx.num_threads,
        )
        threads.run(
            lambda _, start, stop: cpu.sum_backward(terms, d_sums, d_time, d_x, start, stop), len(d_x), ctx.num_threads
        )
        d_share = (d_share + d_self_weight * (ctx.neighbourhoods.loop_weight.numpy() - 1)).sum()
        return None, torch.from_numpy(d_x[:, : source.size(1)]), torch.from_numpy(np.asarray(d_share))


class _GpuCentroidContext(Context):
    neighbourhoods: Neighbourhoods
    sums: Tensor


class _GpuCentroid(torch.autograd.Function):
    """`centroid` by the Triton kernels. Higher derivatives fall back to `centroid_formula`."""

    @staticmethod
    def forward(ctx: _GpuCentroidContext, neighbourhoods: Neighbourhoods, source: Tensor, share: Tensor) -> Tensor:
        from hyperform.ops.gpu import centroids as gpu  # Triton is optional, and slow to import.

        ctx.save_for_backward(source, share)
        ctx.neighbourhoods = Neighbourhoods._make(tensor.contiguous() for tensor in neighbourhoods)
        out, ctx.sums = gpu.forward(source.contiguous(), *ctx.neighbourhoods, share)
        return out

    @staticmethod
    def backward(ctx: _GpuCentroidContext, d_out: Tensor) -> tuple[Tensor | None, ...]:
        from hyperform.ops.gpu import centroids as gpu

        source, share = ctx.saved_tensors
        if torch.is_grad_enabled():
            return _differentiable_backward(ctx.neighbourhoods, source, share, d_out)
        return None, *gpu.backward(source.contiguous(), *ctx.neighbourhoods, share, ctx.sums, d_out.contiguous())
