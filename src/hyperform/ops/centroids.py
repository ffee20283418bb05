"""Centroids over neighbours: a formula, and on the CPU one kernel each way in its place."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hyperform.geometry import hyperboloid
from hyperform.geometry.precision import widen
from hyperform.ops.cpu import centroids as cpu
from hyperform.ops.cpu import threads
from hyperform.ops.cpu.forward import fill_times
from hyperform.ops.cpu.memory import aligned, empty
from hyperform.ops.edges import Edges
from hyperform.ops.hops import Cut
from hyperform.ops.neighbours import neighbour_sum

# So many edges, or nodes, cost about what one edge of the convolution does.
_LIKE_AN_EDGE = 10


class Neighbourhoods(NamedTuple):
    """The weight of each neighbour, and of each target's loop to itself."""

    ends: Tensor  # [2, E]
    weight: Tensor  # [E]
    loop: Tensor  # [targets]


def as_in_gcn(like: Tensor, edges: Edges, edge_weight: Tensor | None, cut: Cut | None) -> Neighbourhoods:
    """1 / sqrt(out_degree_j in_degree_i) on each edge and 1 / in_degree_i on the loop, which the degrees count."""

    def find() -> Neighbourhoods:
        (j, i), (sources, targets), one = edges.index, edges.counts, widen(like.new_ones(1))
        weight = one.expand(j.size(0)) if edge_weight is None else widen(edge_weight)
        if cut is None:
            in_degree = one.repeat(targets).index_add(0, i, weight)
            out_degree = one.repeat(sources).index_add(0, j, weight)
        else:
            in_degree, out_degree = 1 + widen(cut.incoming[:targets]), 1 + widen(cut.outgoing)
            weight = weight * cut.scale[i]
        scale = out_degree.rsqrt().index_select(0, j) * in_degree.rsqrt().index_select(0, i)
        return Neighbourhoods(edges.index, weight * scale, 1 / in_degree)

    return edges.once("gcn", find) if edge_weight is None and cut is None else find()


def equally(like: Tensor, edges: Edges) -> Neighbourhoods:
    """The same weight on each edge, and no loops."""

    def find() -> Neighbourhoods:
        zero = widen(like.new_zeros(1))
        return Neighbourhoods(edges.index, (zero + 1).repeat(edges.index.size(1)), zero.repeat(edges.counts[1]))

    return edges.once("equal", find)


def weighted_sum(source: Tensor, target: Tensor, around: Neighbourhoods, share: Tensor | float) -> Tensor:
    """Each target's vector, with `share` of it given over to its neighbourhood."""
    (j, i), own = around.ends, (1 - share + share * around.loop).unsqueeze(1)
    return own * widen(target) + share * neighbour_sum(widen(source), around.weight, j, i, len(own))


def centroid(source: Tensor, target: Tensor | None, around: Neighbourhoods, share: Tensor | float) -> Tensor:
    """The centroid under the weights of `weighted_sum`. Without `target`, the targets are the first sources."""
    plain = target is None and source.is_cpu and not around.weight.requires_grad
    if plain and not torch.compiler.is_compiling():
        return _Centroid.apply(around, source, torch.as_tensor(share, dtype=torch.float64))
    return by_formula(around, source, share, target)


def by_formula(around: Neighbourhoods, source: Tensor, share: Tensor | float, target: Tensor | None = None) -> Tensor:
    points = hyperboloid.ambient(widen(source))
    centres = points[: len(around.loop)] if target is None else hyperboloid.ambient(widen(target))
    total, own = weighted_sum(points, centres, around, share), (1 - share + share * around.loop).unsqueeze(1)
    return hyperboloid.normalize(total[:, 1:], total[:, :1], own).to(source.dtype)


class _Centroid(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, around: Neighbourhoods, source: Tensor, share: Tensor) -> Tensor:
        x, targets, part = aligned(source), len(around.loop), share.item()
        ctx.save_for_backward(source, share)
        ctx.around, ctx.threads = around, threads.count_for((len(around.weight) + len(x)) // _LIKE_AN_EDGE, 0)
        ends, own = around.ends.contiguous().numpy().view(np.uint32), 1 - part + part * around.loop.numpy()
        filled = np.empty((len(x), 3)), empty(torch.float64, targets, x.shape[1]), np.empty(targets), np.empty(targets)
        ctx.terms = terms = cpu.Terms(ends, around.weight.numpy(), own, part, x, *filled)
        fill_times(x, terms.time)
        out = empty(source.dtype, targets, x.shape[1])
        threads.run(lambda _, *rows: cpu.find_centroids(terms, out, *rows), targets, ctx.threads)
        return torch.from_numpy(np.ascontiguousarray(out[:, : source.size(1)]))

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        (source, share), terms = ctx.saved_tensors, ctx.terms
        if torch.is_grad_enabled():
            return None, *torch.func.vjp(partial(by_formula, ctx.around), source, share)[1](d_out)
        given, d_sums, d_x = aligned(d_out), empty(torch.float64, *terms.around.shape), np.empty_like(terms.x)
        d_time, d_own, d_share = d_numbers = np.empty((3, len(d_out)))
        threads.run(lambda _, *rows: cpu.through_norms(terms, given, d_sums, d_numbers, *rows), len(given), ctx.threads)
        threads.run(lambda _, *rows: cpu.through_sums(terms, d_sums, d_time, d_x, *rows), len(d_x), ctx.threads)
        d_share = (d_share + d_own * (ctx.around.loop.numpy() - 1)).sum()
        return None, torch.from_numpy(d_x[:, : source.size(1)]), share.new_tensor(d_share)
