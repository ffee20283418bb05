"""HKConv with its default options on the CPU, as a single autograd node from the parameters to the output.

On a small graph, such as a batch of molecules, `layout.pack_weights` and the dispatch of a custom operator would take
longer than the kernel itself. This module therefore repeats the packing in NumPy, with a hand-written gradient. It
supports only the spatial map (Eq. 4) with the correlation of Eq. 10 and the mean of Eq. 11.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from hyperform.ops import centroids, fused
from hyperform.ops.context import Context
from hyperform.ops.edges import WeightedEdges
from hyperform.ops.layout import ALIGNMENT, NUM_DIFFERENTIABLE, FusedInputs

# The nodes' products are kept for the backward pass if they have at most this many elements, and else recomputed.
_MAX_KEPT_ELEMENTS = 2**24


class Parameters(NamedTuple):
    """The parameters of `nn.maps.LinearMaps`. The last of the n + 1 rows of each belongs to the gate."""

    weight: Tensor  # [K, n + 1, 1 + m]
    bias: Tensor  # [K, n + 1]
    log_scale: Tensor  # [K, 1]
    attr_weight: Tensor | None  # [K, n + 1, D], which multiplies the edge features


class _Settings(NamedTuple):
    """The arguments of `_Convolution` that have no gradient."""

    kernel_points: Tensor
    edge_index: Tensor
    num_targets: int
    largest_degree: int
    relative: bool
    use_float64: bool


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
    use_float64 = accuracy == torch.float64
    if relative or graph.attr is not None or graph.weight is not None:
        settings = _Settings(
            kernel_points, edges.index, edges.counts[1], int(edges.largest_degree), relative, use_float64
        )
        return _Convolution.apply(settings, x, graph.weight, graph.attr, *parameters)

    # A node now sends the same message along all its edges. Compute it once, on a self loop, and then average.
    self_loops = torch.arange(len(x), dtype=torch.int32).repeat(2, 1)
    settings = _Settings(kernel_points, self_loops, len(x), largest_degree=1, relative=False, use_float64=use_float64)
    messages = _Convolution.apply(settings, x, None, None, *parameters)
    return centroids.centroid(messages, None, centroids.uniform(x, edges), 1.0)


def _to_numpy(tensor: Tensor) -> np.ndarray:
    return tensor.double().numpy(force=True)


def _pack(
    kernel_points: np.ndarray, weight: np.ndarray, bias: np.ndarray, attr_weight: np.ndarray | None
) -> np.ndarray:
    """Return the transpose of `FusedInputs.projection` stacked on `FusedInputs.table`: `[m + 2 + D, length of y]`."""
    kernel_size, n = kernel_points.shape
    # The coefficients of the relative point, of h, of the constant 1 and of the edge features.
    columns = [weight[..., 1:], weight[..., :1], weight[..., :1] + bias[..., None]]
    if attr_weight is not None:
        columns.append(attr_weight)
    coefficients = np.concatenate(columns, 2)

    packed = np.zeros((kernel_size * _padded(n) + _padded(2 * kernel_size), coefficients.shape[2]))
    vectors, gates, products = _sections(packed, kernel_size, n)
    vectors[:] = coefficients[:, :-1]
    gates[:] = coefficients[:, -1]
    products[:] = np.einsum("kn,knm->km", kernel_points, coefficients[:, :-1])
    return np.ascontiguousarray(packed.T)


def _pack_backward(
    kernel_points: np.ndarray, d_packed: np.ndarray, m: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the gradients of `weight`, `bias` and `attr_weight`, from that of the transposed result of `_pack`."""
    kernel_size, n = kernel_points.shape
    d_vectors, d_gates, d_products = _sections(d_packed, kernel_size, n)
    d_coefficients = np.concatenate([d_vectors + kernel_points[..., None] * d_products[:, None], d_gates[:, None]], 1)
    d_time_column = d_coefficients[..., m : m + 1] + d_coefficients[..., m + 1 : m + 2]
    d_weight = np.concatenate([d_time_column, d_coefficients[..., :m]], 2)
    return d_weight, d_coefficients[..., m + 1], d_coefficients[..., m + 2 :]


def _padded(size: int) -> int:
    """Round `size` up to a multiple of `ALIGNMENT`."""
    return size + -size % ALIGNMENT


def _sections(packed: np.ndarray, kernel_size: int, n: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return views of the rows of a `[length of y, columns]` array: the K vectors, the K gates and the K products."""
    first_gate = kernel_size * _padded(n)
    first_product = first_gate + kernel_size
    vectors = packed[:first_gate].reshape(kernel_size, -1, packed.shape[1])[:, :n]
    return vectors, packed[first_gate:first_product], packed[first_product : first_product + kernel_size]


class _ConvolutionContext(Context):
    inputs: FusedInputs
    nodes: fused.ProjectedNodes | None
    saved: Tensor
    used_float64: bool
    one_centre: bool
    kernel_points: np.ndarray
    scale: np.ndarray


class _Convolution(torch.autograd.Function):
    """Packs the parameters and runs the fused CPU kernel."""

    @staticmethod
    def forward(
        ctx: _ConvolutionContext,
        settings: _Settings,
        x: Tensor,
        edge_weight: Tensor | None,
        edge_attr: Tensor | None,
        weight: Tensor,
        bias: Tensor,
        log_scale: Tensor,
        attr_weight: Tensor | None,
    ) -> Tensor:
        """Return the `[targets, n]` output. The last four arguments are the fields of `Parameters`."""
        kernel_points = _to_numpy(settings.kernel_points)
        kernel_size, n = kernel_points.shape
        m = x.size(1)
        used_attr_weight = None if edge_attr is None or attr_weight is None else _to_numpy(attr_weight)
        packed = torch.from_numpy(_pack(kernel_points, _to_numpy(weight), _to_numpy(bias), used_attr_weight))
        square = (kernel_points * kernel_points).sum(1)
        kernel_time = np.sqrt(1 + square)
        scale = np.exp(_to_numpy(log_scale)[:, 0])

        # With `relative=False`, every target is one extra point at the origin, after the last row of `x`.
        one_centre = not settings.relative
        inputs = FusedInputs(
            x=pad(x, (0, 0, 0, 1)) if one_centre else x.detach(),
            edge_weight=edge_weight,
            edge_attr=edge_attr,
            projection=packed[:m].T,
            table=packed[m:],
            shift=torch.zeros(kernel_size, _padded(n)),
            constants=torch.from_numpy(np.stack([kernel_time, square / (1 + kernel_time), scale])),
            attention=None,
            edge_index=settings.edge_index,
            first_target=len(x) if one_centre else 0,
            out_channels=n,
            tangent_map=False,
            point_correlation=False,
        )
        result = fused.run_forward(
            inputs,
            settings.largest_degree,
            settings.use_float64,
            num_targets=settings.num_targets,
            one_centre=one_centre,
        )

        # `inputs` already holds the edges' values. Saving them too lets autograd notice changes in place.
        edge_values = [values for values in (edge_weight, edge_attr) if values is not None]
        ctx.save_for_backward(result.out, x, *edge_values)
        ctx.inputs = inputs
        ctx.nodes = result.nodes if result.nodes.projected.numel() <= _MAX_KEPT_ELEMENTS else None
        ctx.saved = result.saved
        ctx.used_float64 = result.used_float64
        ctx.one_centre = one_centre
        ctx.kernel_points = kernel_points
        ctx.scale = scale
        return result.out

    @staticmethod
    def backward(ctx: _ConvolutionContext, d_out: Tensor) -> tuple[Tensor | None, ...]:
        """Run the backward kernel, and convert the gradients of the packed weights to those of the parameters."""
        out, x = ctx.saved_tensors[:2]
        # The points and the edges' values get a gradient on request, and the packed weights always.
        needs_grad = list(ctx.needs_input_grad[1:4]) + [True] * (NUM_DIFFERENTIABLE - 3)
        with torch.no_grad():
            nodes = ctx.nodes or fused.project_nodes(ctx.inputs, ctx.used_float64)
            d_x, d_edge_weight, d_edge_attr, d_projection, d_table, _, d_constants, _ = fused.run_backward(
                ctx.inputs, nodes, d_out, out, ctx.saved, needs_grad, one_centre=ctx.one_centre
            )
        d_packed = np.hstack([d_projection.numpy(), d_table.numpy().T])
        d_weight, d_bias, d_attr_weight = _pack_backward(ctx.kernel_points, d_packed, x.size(1))
        d_log_scale = (d_constants.numpy()[2] * ctx.scale)[:, None]

        gradients = [
            None,
            d_x[: len(x)],
            d_edge_weight,
            d_edge_attr,
            torch.from_numpy(d_weight),
            torch.from_numpy(d_bias),
            torch.from_numpy(d_log_scale),
            None if ctx.inputs.edge_attr is None else torch.from_numpy(d_attr_weight),
        ]
        gradients = [
            gradient if needed else None for gradient, needed in zip(gradients, ctx.needs_input_grad, strict=True)
        ]
        if torch.is_grad_enabled():
            return _RefuseSecondDerivative.apply(out, d_out, *gradients)
        return tuple(gradients)


class _RefuseSecondDerivative(torch.autograd.Function):
    """Returns gradients unchanged, but raises if they are differentiated. They would otherwise count as constants."""

    @staticmethod
    def forward(ctx: Context, out: Tensor, d_out: Tensor, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        return gradients

    backward = staticmethod(fused.refuse_second_derivative)
