"""The forward and backward passes of the fused HKConv on a GPU, with the interface of `hyperform.ops.cpu.hkconv`."""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from hyperform.ops.gpu import launch
from hyperform.ops.gpu.edges import ANY_SCALE, GRADIENTS, LARGE_SCALE, MAX_SCORES, SMALL_SCALE, SUMS, edge_pass
from hyperform.ops.gpu.targets import normalise, normalise_backward
from hyperform.ops.layout import FusedInputs
from hyperform.ops.precision import FLOAT32_DEGREE, FLOAT32_NORM, FLOAT32_TIME, exact_product

# The backward pass has more values alive at once, so it spreads a tile over the registers of more warps.
_WARPS = {MAX_SCORES.value: 4, SUMS.value: 4, GRADIENTS.value: 16}
# Every tile adds to the gradients of the weights. The tiles take turns among so many copies of them, so that the atomic
# additions of tiles that run at the same time go to different addresses.
_MAX_GRADIENT_COPIES = 256

# The keyword arguments of `edge_pass`.
Arguments = dict[str, Tensor | int | None]


class Operands(NamedTuple):
    """The inputs as the kernel takes them: contiguous, in one dtype, and with the nodes' products."""

    inputs: FusedInputs[Tensor]
    projected: Tensor  # x @ projection.T
    shared_centre: bool  # whether all targets have the point in row `inputs.first_target`


class Gradients(NamedTuple):
    """The gradients of the differentiable fields of `FusedInputs`. Those for the edges are None unless asked for."""

    x: Tensor
    edge_weight: Tensor | None
    edge_attr: Tensor | None
    projection: Tensor
    table: Tensor
    shift: Tensor
    constants: Tensor
    attention: Tensor


def needs_float64(x: Tensor, largest_degree: int, is_bounded: bool = False) -> bool:
    """Return whether the points or the degrees exceed the limits of float32.

    This waits for the GPU, unless the caller knows that the points are within their limit, and passes `is_bounded`.
    """
    if largest_degree > FLOAT32_DEGREE:
        return True
    return not is_bounded and len(x) > 0 and torch.linalg.vector_norm(x, dim=1).max().item() > FLOAT32_NORM


def prepare_operands(inputs: FusedInputs[Tensor], use_float64: bool, shared_centre: bool = False) -> Operands:
    """Convert the inputs, and multiply each node's point with `inputs.projection`."""
    dtype = torch.float64 if use_float64 else torch.float32

    def converted(field: object) -> object:
        return field.to(dtype).contiguous() if isinstance(field, Tensor) and field.is_floating_point() else field

    # The projection is stored transposed, as it is packed.
    inputs = FusedInputs._make(map(converted, inputs._replace(projection=inputs.projection.T)))
    inputs = inputs._replace(projection=inputs.projection.T, edge_index=inputs.edge_index.contiguous())
    return Operands(inputs, exact_product(inputs.x, inputs.projection.T), shared_centre)


def _tile_shape(inputs: FusedInputs[Tensor]) -> dict[str, int]:
    """Return the sizes of the kernel's blocks."""
    m_block, k_block, w_block = map(triton.next_power_of_2, (inputs.x.size(1), *inputs.shift.shape))
    tile = max(1, launch.BLOCK_ELEMENTS // max(m_block, k_block * w_block))
    return {"TILE": tile, "M_BLOCK": m_block, "K_BLOCK": k_block, "W_BLOCK": w_block}


def _run_pass(operands: Operands, which_pass: tl.constexpr, **buffers: Tensor | int | None) -> None:
    """Run one pass of the kernel over all edges. `buffers` are the arguments that only this pass has."""
    inputs = operands.inputs
    kernel_size, width = inputs.shift.shape
    num_edges = inputs.edge_index.size(1)
    tile_shape = _tile_shape(inputs)
    arguments: Arguments = {
        **dict.fromkeys(edge_pass.arg_names),
        "edge_index": inputs.edge_index,
        "x": inputs.x,
        "projected": operands.projected,
        "edge_weight": inputs.edge_weight,
        # Without edge features the pointer is never read, so any tensor will do.
        "edge_attr": inputs.x if inputs.edge_attr is None else inputs.edge_attr,
        "table": inputs.table,
        "shift": inputs.shift,
        "constants": inputs.constants,
        "attention": inputs.attention,
        "num_edges": num_edges,
        "first_target": inputs.first_target,
        "num_copies": 1,
        "PASS": which_pass.value,
        "SHARED_CENTRE": operands.shared_centre,
        "TANGENT": inputs.tangent_map,
        "POINT": inputs.point_correlation,
        "M": inputs.x.size(1),
        "K": kernel_size,
        "W": width,
        "ROW": inputs.table.size(1),
        "D": 0 if inputs.edge_attr is None else inputs.edge_attr.size(1),
        **tile_shape,
        **buffers,
    }
    # Lambda of Eq. 4 bounds the messages, and decides whether float32 is enough for them. Reading it would make the
    # host wait, so both versions are launched, and one of them returns at once.
    decides_on_device = inputs.x.dtype == torch.float32 and not inputs.tangent_map
    for scales in (SMALL_SCALE, LARGE_SCALE) if decides_on_device else (ANY_SCALE,):
        arguments["SCALES"] = scales.value
        num_tiles = triton.cdiv(num_edges, tile_shape["TILE"])
        launch.launch(edge_pass, num_tiles, inputs.x, **arguments, num_warps=_WARPS[which_pass.value])


def run_forward(operands: Operands, num_targets: int, largest_time: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Return the `out` and `saved` of `cpu.hkconv.ForwardResult`, and raise `largest_time` to that of the messages."""
    inputs = operands.inputs
    sums = inputs.x.new_zeros(num_targets, inputs.shift.size(1) + 2, dtype=torch.float64)
    max_scores = None
    if inputs.attention is not None:
        max_scores = inputs.x.new_full((num_targets,), -1e30)
        _run_pass(operands, MAX_SCORES, max_scores=max_scores)
    _run_pass(operands, SUMS, sums=sums, max_scores=max_scores, largest_time=largest_time)
    out = sums.new_empty(num_targets, inputs.out_channels)
    saved = sums.new_empty(num_targets, 2)
    launch.launch_over_rows(normalise, num_targets, inputs.out_channels, sums, max_scores, out, saved)
    return out, saved


def run_backward(
    operands: Operands, d_out: Tensor, out: Tensor, saved: Tensor, weight_needs_grad: bool, attr_needs_grad: bool
) -> Gradients:
    """Differentiate `run_forward` and the nodes' products."""
    inputs = operands.inputs
    kernel_size, width = inputs.shift.shape
    d_sums = out.new_zeros(len(out), width + 2)
    launch.launch_over_rows(normalise_backward, len(out), inputs.out_channels, d_out.contiguous(), out, saved, d_sums)

    d_x = torch.zeros_like(inputs.x)
    d_projected = torch.zeros_like(operands.projected)
    d_edge_weight = (
        torch.zeros_like(inputs.edge_weight) if inputs.edge_weight is not None and weight_needs_grad else None
    )
    d_edge_attr = torch.zeros_like(inputs.edge_attr) if inputs.edge_attr is not None and attr_needs_grad else None
    # The gradients of the table, the shift, the constants and the attention vector lie side by side. They are sums over
    # all edges, which float32 could not hold.
    sizes = [inputs.table.numel(), kernel_size * width, 3 * kernel_size, width]
    num_tiles = triton.cdiv(inputs.edge_index.size(1), _tile_shape(inputs)["TILE"])
    d_weights = out.new_zeros(max(1, min(num_tiles, _MAX_GRADIENT_COPIES)), sum(sizes))
    _run_pass(
        operands,
        GRADIENTS,
        sums=d_sums,
        max_scores=None if inputs.attention is None else saved[:, 1].to(inputs.x.dtype).contiguous(),
        d_x=d_x,
        d_projected=d_projected,
        d_edge_weight=d_edge_weight,
        d_edge_attr=d_edge_attr,
        d_weights=d_weights,
        num_copies=len(d_weights),
    )
    d_table, d_shift, d_constants, d_attention = d_weights.sum(0).split(sizes)
    d_x += exact_product(d_projected, inputs.projection)
    d_projection = exact_product(inputs.x.T, d_projected).T
    return Gradients(
        d_x,
        d_edge_weight,
        d_edge_attr,
        d_projection,
        d_table.view(inputs.table.shape),
        d_shift.view(kernel_size, width),
        d_constants.view(3, kernel_size),
        d_attention.view(1, width),
    )


def forward(inputs: FusedInputs[Tensor], largest_degree: int, use_float64: bool) -> tuple[Tensor, Tensor, bool]:
    """Return the results of `run_forward`, and whether the nodes' products were taken in float64."""
    use_float64 = use_float64 or needs_float64(inputs.x, largest_degree)
    operands = prepare_operands(inputs, use_float64)
    num_targets = len(inputs.x) - inputs.first_target
    if use_float64 or not inputs.tangent_map:
        return *run_forward(operands, num_targets), use_float64
    # The times of the tangent map's messages are known only after a first run.
    largest_time = operands.projected.new_ones(1)
    out, saved = run_forward(operands, num_targets, largest_time)
    return forward(inputs, largest_degree, True) if largest_time.item() > FLOAT32_TIME else (out, saved, False)


def backward(
    inputs: FusedInputs[Tensor], used_float64: bool, d_out: Tensor, out: Tensor, saved: Tensor, needs_grad: list[bool]
) -> list[Tensor | None]:
    """Return the gradients of `run_backward`. `needs_grad` has a flag for each of them."""
    gradients = run_backward(prepare_operands(inputs, used_float64), d_out, out, saved, *needs_grad[1:3])
    # An operator's results must not share memory, as the weights' gradients do.
    return [*gradients[:4], *(gradient.clone() for gradient in gradients[4:])]
