"""The usual HKConv on the CPU, from its parameters to its output in one node of autograd.

On a batch of molecules, `fused.lay_out` and the dispatch of a custom operation would take longer than the kernel.
So here is that layout again, in NumPy and with its gradient, for the spatial map and Eq. 10 alone.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hyperform.ops import centroids, fused
from hyperform.ops.edges import Weighted
from hyperform.ops.problem import ALIGNMENT, DIFFERENTIABLE, Problem

# Up to this many numbers, the nodes' products are kept for the backward pass. More are computed again.
_KEPT = 2**24


def hkconv(
    parameters: Sequence[Any], points: Tensor, x: Tensor, graph: Weighted, relative: bool, accuracy: torch.dtype
) -> Tensor:
    """The same as `reference.hkconv`. `parameters` are those of `LinearMaps`, and the targets are the first of `x`."""
    edges, precise = graph.edges, accuracy == torch.float64
    if relative or graph.attr is not None or graph.weight is not None:
        facts = points, edges.index, edges.counts[1], int(edges.largest_degree), relative, precise
        return _Convolution.apply(facts, x, graph.weight, graph.attr, *parameters)
    # A node then sends one message along all its edges.
    loops = torch.arange(len(x), dtype=torch.int32).repeat(2, 1)
    message = _Convolution.apply((points, loops, len(x), 1, False, precise), x, None, None, *parameters)
    return centroids.centroid(message, None, centroids.equally(x, edges), 1.0)


def _lay_out(points: np.ndarray, weight: np.ndarray, bias: np.ndarray, edge_weight: np.ndarray | None) -> np.ndarray:
    """`[m + 2 + D, row]`: the transpose of `Problem.projection`, and under it the table."""
    (count, n), width = points.shape, points.shape[1] + -points.shape[1] % ALIGNMENT
    columns = [weight[..., 1:], weight[..., :1], weight[..., :1] + bias[..., None].astype(float)]
    maps = np.concatenate(columns if edge_weight is None else [*columns, edge_weight], 2)
    rows = np.zeros((count * width + 2 * count + -2 * count % ALIGNMENT, maps.shape[2]))
    vectors, gates, products = _parts(rows, count, n)
    vectors[:], gates[:], products[:] = maps[:, :-1], maps[:, -1], np.einsum("kn,knm->km", points, maps[:, :-1])
    return np.ascontiguousarray(rows.T)


def _through_layout(points: np.ndarray, d_rows: np.ndarray, m: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The gradients in the weight, the bias and the edges' weight, from that in `[row, m + 2 + D]`."""
    vectors, gates, products = _parts(d_rows, *points.shape)
    d_maps = np.concatenate([vectors + points[..., None] * products[:, None], gates[:, None]], 1)
    d_weight = np.concatenate([d_maps[..., m : m + 1] + d_maps[..., m + 1 : m + 2], d_maps[..., :m]], 2)
    return d_weight, d_maps[..., m + 1], d_maps[..., m + 2 :]


def _parts(rows: np.ndarray, count: int, n: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Views of the K vectors, the K gates and the K products."""
    end = count * (n + -n % ALIGNMENT)
    return rows[:end].reshape(count, -1, rows.shape[1])[:, :n], rows[end:][:count], rows[end + count :][:count]


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, facts: Any, x: Tensor, edge_weight: Tensor | None, attr: Tensor | None, *given: Any
    ) -> Tensor:
        points, ends, targets, degree, relative, precise = facts
        arrays: list[Any] = [part if part is None else part.double().numpy(force=True) for part in (points, *given)]
        points, weight, bias, log_scale, on_attr = arrays
        (count, n), m = points.shape, x.size(1)
        rows = torch.from_numpy(_lay_out(points, weight, bias, None if attr is None else on_attr))
        square, size = (points * points).sum(1), np.exp(log_scale[:, 0])
        constants = torch.from_numpy(np.stack([np.sqrt(1 + square), square / (1 + np.sqrt(1 + square)), size]))
        problem = Problem(
            x.detach() if relative else torch.nn.functional.pad(x, (0, 0, 0, 1)),
            *(edge_weight, attr, rows[:m].T, rows[m:], torch.zeros(count, n + -n % ALIGNMENT), constants, None, ends),
            first_target=0 if relative else len(x),
            width=n,
            tangent=False,
            point=False,
        )
        ctx.options = {"one_centre": not relative}
        out, ctx.saved, ctx.precise, projection = fused.solve(problem, degree, precise, targets=targets, **ctx.options)
        ctx.save_for_backward(out, x, edge_weight, attr)
        ctx.problem, ctx.points, ctx.size = problem, points, size
        ctx.projection = projection if projection[1].numel() <= _KEPT else None
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        (out, x, _, attr), problem = ctx.saved_tensors, ctx.problem
        wanted = [*ctx.needs_input_grad[1:4], *[True] * (DIFFERENTIABLE - 3)]
        with torch.no_grad():
            projection = ctx.projection or fused.project(problem, ctx.precise)
            d = fused.differentiate(problem, projection, d_out, out, ctx.saved, wanted, **ctx.options)
        d_weight, d_bias, d_on_attr = _through_layout(ctx.points, np.hstack([d[3].numpy(), d[4].numpy().T]), x.size(1))
        d_maps = map(torch.from_numpy, (d_weight, d_bias, (d[6].numpy()[2] * ctx.size)[:, None], d_on_attr))
        gradients = [None, d[0][: len(x)], d[1], d[2], *d_maps]
        needed = [*ctx.needs_input_grad[:-1], ctx.needs_input_grad[-1] and attr is not None]
        gradients = [gradient if keep else None for gradient, keep in zip(gradients, needed, strict=True)]
        return _Final.apply(out, d_out, *gradients) if torch.is_grad_enabled() else tuple(gradients)


class _Final(torch.autograd.Function):
    """Gradients that refuse to be differentiated, where they would otherwise count as constants."""

    @staticmethod
    def forward(ctx: Any, out: Tensor, d_out: Tensor, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        return gradients

    backward = staticmethod(fused.refuse_second_derivative)
