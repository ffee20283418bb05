"""The fast path by the Numba kernels."""

import numpy as np
import torch
from torch import Tensor

from hyperform.ops.context import Context, without_second_derivative
from hyperform.ops.cpu import hkconv as cpu
from hyperform.ops.cpu.memory import round_up
from hyperform.ops.cpu.packing import ParameterArrays, pack, pack_backward
from hyperform.ops.fast_path import arguments
from hyperform.ops.fast_path.arguments import Settings
from hyperform.ops.layout import ALIGNMENT, FusedInputs


def _float64_array(tensor: Tensor) -> np.ndarray:
    return np.ascontiguousarray(cpu.to_array(tensor), np.float64)


class _ConvolutionContext(Context):
    inputs: FusedInputs[np.ndarray]
    operands: cpu.Operands | None
    saved: np.ndarray
    used_float64: bool
    shared_centre: bool
    kernel_points: np.ndarray
    parameters: ParameterArrays


class Convolution(torch.autograd.Function):
    """Packs the parameters and runs the fused kernel."""

    @staticmethod
    def forward(
        ctx: _ConvolutionContext,
        settings: Settings,
        x: Tensor,
        edge_weight: Tensor | None,
        edge_attr: Tensor | None,
        weight: Tensor,
        bias: Tensor,
        log_scale: Tensor,
        attr_weight: Tensor | None,
    ) -> Tensor:
        """Return the `[targets, n]` output. The last four arguments are the fields of `Parameters`."""
        kernel_points = _float64_array(settings.kernel_points)
        kernel_size, n = kernel_points.shape
        points = cpu.to_array(x)
        num_sources, m = points.shape
        used_attr_weight = (
            np.empty((0, 0, 0)) if edge_attr is None or attr_weight is None else _float64_array(attr_weight)
        )
        parameters = ParameterArrays(
            _float64_array(weight), _float64_array(bias), _float64_array(log_scale), used_attr_weight
        )
        width = round_up(n, ALIGNMENT)
        packed = np.zeros((m + 2 + used_attr_weight.shape[2], round_up(kernel_size * (width + 2), ALIGNMENT)))
        constants = np.empty((3, kernel_size))
        pack(parameters, kernel_points, packed, constants)

        # With `relative=False`, every target is one extra point at the origin, after the last row of `x`.
        shared_centre = not settings.relative
        inputs = FusedInputs(
            x=np.concatenate([points, np.zeros((1, m), points.dtype)]) if shared_centre else points,
            edge_weight=None if edge_weight is None else cpu.to_array(edge_weight),
            edge_attr=None if edge_attr is None else cpu.to_array(edge_attr),
            projection=packed[:m].T,
            table=packed[m:],
            shift=np.zeros((kernel_size, width)),
            constants=constants,
            attention=None,
            edge_index=settings.edge_index.numpy(),
            first_target=num_sources if shared_centre else 0,
            out_channels=n,
            tangent_map=False,
            point_correlation=False,
        )
        result = cpu.run_forward(
            inputs, settings.num_targets, settings.largest_degree, settings.use_float64, shared_centre
        )
        out = torch.from_numpy(result.out)

        # `inputs` already holds the points and edge values. Saving them too lets autograd notice changes in place.
        ctx.save_for_backward(out, x, *(values for values in (edge_weight, edge_attr) if values is not None))
        projected = result.operands.graph.projected
        ctx.inputs = inputs
        ctx.operands = result.operands if projected.size <= arguments.MAX_KEPT_ELEMENTS else None
        ctx.saved = result.saved
        ctx.used_float64 = projected.dtype == np.float64
        ctx.shared_centre = shared_centre
        ctx.kernel_points = kernel_points
        ctx.parameters = parameters
        return out

    @staticmethod
    def backward(ctx: _ConvolutionContext, d_out: Tensor) -> tuple[Tensor | None, ...]:
        """Run the backward kernel, and convert the gradients of the packed weights to those of the parameters."""
        out, x = ctx.saved_tensors[:2]
        num_sources, m = x.shape
        needs_grad = ctx.needs_input_grad
        operands = ctx.operands or cpu.prepare_operands(ctx.inputs, ctx.used_float64, ctx.shared_centre)
        d_x, d_edge_weight, d_edge_attr, d_projection, d_table, _, d_constants, _ = cpu.run_backward(
            cpu.ForwardResult(cpu.to_array(out), ctx.saved, operands), cpu.to_array(d_out), m, *needs_grad[2:4]
        )
        d = ParameterArrays._make(map(np.empty_like, ctx.parameters))
        pack_backward(
            ctx.kernel_points, ctx.inputs.constants, np.ascontiguousarray(d_projection), d_table, d_constants, d
        )

        d_attr_weight = None if ctx.inputs.edge_attr is None else d.attr_weight
        arrays = None, d_x[:num_sources], d_edge_weight, d_edge_attr, d.weight, d.bias, d.log_scale, d_attr_weight
        gradients = tuple(
            torch.from_numpy(array) if needed and array is not None else None
            for array, needed in zip(arrays, needs_grad, strict=True)
        )
        return without_second_derivative(out, d_out, gradients)
