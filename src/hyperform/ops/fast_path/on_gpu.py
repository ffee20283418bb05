"""The fast path by the Triton kernels."""

import torch
import triton
from torch import Tensor
from torch.nn.functional import pad

from hyperform.ops.context import Context, without_second_derivative
from hyperform.ops.cpu.memory import round_up
from hyperform.ops.fast_path import arguments
from hyperform.ops.fast_path.arguments import Parameters, Settings
from hyperform.ops.gpu import hkconv as gpu
from hyperform.ops.gpu import launch
from hyperform.ops.gpu.packing import pack, pack_backward
from hyperform.ops.layout import ALIGNMENT, FusedInputs


class _ConvolutionContext(Context):
    inputs: FusedInputs[Tensor]
    operands: gpu.Operands | None
    saved: Tensor
    shared_centre: bool
    kernel_points: Tensor
    parameters: Parameters
    sizes: dict[str, int]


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
        use_float64 = settings.use_float64 or gpu.needs_float64(x, settings.largest_degree, settings.is_bounded)
        dtype = torch.float64 if use_float64 else torch.float32
        kernel_points = settings.kernel_points.contiguous()
        used_attr_weight = None if edge_attr is None or attr_weight is None else attr_weight.contiguous()
        parameters = Parameters(weight.contiguous(), bias.contiguous(), log_scale.contiguous(), used_attr_weight)
        kernel_size, n = kernel_points.shape
        num_sources, m = x.shape
        edge_dim = 0 if edge_attr is None else edge_attr.size(1)
        width = round_up(n, ALIGNMENT)
        row_length = round_up(kernel_size * (width + 2), ALIGNMENT)
        block = triton.next_power_of_2(n + 1)
        sizes = {"M": m, "K": kernel_size, "N": n, "D": edge_dim, "W": width, "ROW": row_length, "BLOCK": block}
        packed = x.new_zeros(m + 2 + edge_dim, row_length, dtype=dtype)
        constants = packed.new_empty(3, kernel_size)
        launch.launch(pack, kernel_size * len(packed), x, *parameters, kernel_points, packed, constants, **sizes)

        # With `relative=False`, every target is one extra point at the origin, after the last row of `x`.
        shared_centre = not settings.relative
        inputs = FusedInputs(
            x=pad(x, (0, 0, 0, 1)) if shared_centre else x,
            edge_weight=edge_weight,
            edge_attr=edge_attr,
            projection=packed[:m].T,
            table=packed[m:],
            shift=packed.new_empty(kernel_size, width),  # The spatial map needs only its shape.
            constants=constants,
            attention=None,
            edge_index=settings.edge_index,
            first_target=num_sources if shared_centre else 0,
            out_channels=n,
            tangent_map=False,
            point_correlation=False,
        )
        operands = gpu.prepare_operands(inputs, use_float64, shared_centre)
        out, ctx.saved = gpu.run_forward(operands, settings.num_targets)

        # `operands` already holds the points and edge values. Saving them too lets autograd notice changes in place.
        ctx.save_for_backward(out, x, *(values for values in (edge_weight, edge_attr) if values is not None))
        ctx.inputs = operands.inputs
        ctx.operands = operands if operands.projected.numel() <= arguments.MAX_KEPT_ELEMENTS else None
        ctx.shared_centre = shared_centre
        ctx.kernel_points = kernel_points
        ctx.parameters = parameters
        ctx.sizes = sizes
        return out

    @staticmethod
    def backward(ctx: _ConvolutionContext, d_out: Tensor) -> tuple[Tensor | None, ...]:
        """Run the backward kernel, and convert the gradients of the packed weights to those of the parameters."""
        out, x = ctx.saved_tensors[:2]
        inputs = ctx.inputs
        with torch.no_grad():
            operands = ctx.operands or gpu.prepare_operands(inputs, inputs.x.dtype == torch.float64, ctx.shared_centre)
            d = gpu.run_backward(operands, d_out, out, ctx.saved, *ctx.needs_input_grad[2:4])
            d_parameters = [None if parameter is None else torch.empty_like(parameter) for parameter in ctx.parameters]
            num_programs = len(ctx.kernel_points) * (x.size(1) + len(inputs.table))
            d_packed = d.projection.T, d.table, d.constants
            launch.launch(
                pack_backward,
                num_programs,
                x,
                ctx.kernel_points,
                inputs.constants,
                *d_packed,
                *d_parameters,
                **ctx.sizes,
            )
        d_x = d.x[:-1] if ctx.shared_centre else d.x
        return without_second_derivative(out, d_out, (None, d_x, d.edge_weight, d.edge_attr, *d_parameters))
