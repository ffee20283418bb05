"""The forward and backward passes of the fused HKConv on a GPU, with the interface of `hyperform.ops.cpu.hkconv`."""

from typing import cast

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.nn.functional import pad

from hyperform.geometry.hyperboloid import dot, time
from hyperform.ops.gpu.edges import GRADIENTS, MAX_SCORES, SUMS, edge_pass
from hyperform.ops.layout import FusedInputs

# The number of elements in a tile's largest block, and the number of warps that hold them in their registers.
_BLOCK_ELEMENTS = 2048
_WARPS = 4

# The keyword arguments of `edge_pass`.
Arguments = dict[str, Tensor | int | None]


def _arguments(inputs: FusedInputs, x: Tensor, projected: Tensor) -> Arguments:
    """Return the arguments of `edge_pass` that all passes share, and None for the others."""
    kernel_size, width = inputs.shift.shape
    m_block = triton.next_power_of_2(x.size(1))
    k_block = triton.next_power_of_2(kernel_size)
    w_block = triton.next_power_of_2(width)

    def converted(tensor: Tensor | None) -> Tensor | None:
        return None if tensor is None else tensor.detach().to(x.dtype).contiguous()

    return {
        **dict.fromkeys(edge_pass.arg_names),
        "edge_index": inputs.edge_index.contiguous(),
        "x": converted(x),
        "projected": converted(projected),
        "edge_weight": converted(inputs.edge_weight),
        # Without edge features the pointer is never read, so any tensor will do.
        "edge_attr": converted(x if inputs.edge_attr is None else inputs.edge_attr),
        "table": converted(inputs.table),
        "shift": converted(inputs.shift),
        "constants": converted(inputs.constants),
        "attention": converted(inputs.attention),
        "times": time(x.double()),
        "num_edges": inputs.edge_index.size(1),
        "first_target": inputs.first_target,
        "TANGENT": inputs.tangent_map,
        "POINT": inputs.point_correlation,
        "M": x.size(1),
        "K": kernel_size,
        "W": width,
        "ROW": inputs.table.size(1),
        "D": 0 if inputs.edge_attr is None else inputs.edge_attr.size(1),
        "TILE": max(1, _BLOCK_ELEMENTS // max(m_block, k_block * w_block)),
        "M_BLOCK": m_block,
        "K_BLOCK": k_block,
        "W_BLOCK": w_block,
    }


def _launch(arguments: Arguments, which_pass: tl.constexpr) -> None:
    """Run one pass of the kernel over all edges."""
    if arguments["num_edges"]:
        with torch.cuda.device_of(arguments["x"]):
            num_tiles = triton.cdiv(arguments["num_edges"], arguments["TILE"])
            edge_pass[(num_tiles,)](**(arguments | {"PASS": which_pass.value}), num_warps=_WARPS)


def forward(inputs: FusedInputs, x: Tensor, projected: Tensor) -> tuple[Tensor, Tensor, float]:
    """Return the `out` and `saved` of `fused.ForwardResult`, and the largest time coordinate of any message."""
    num_targets = len(x) - inputs.first_target
    width = inputs.shift.size(1)
    sums = x.new_zeros(num_targets, width + 2, dtype=torch.float64)
    max_scores = x.new_full((num_targets, 1), -1e30)
    largest_time = x.new_ones(1)
    arguments = _arguments(inputs, x, projected)
    arguments.update(sums=sums, max_scores=max_scores, largest_time=largest_time)
    if inputs.attention is not None:
        _launch(arguments, MAX_SCORES)
    _launch(arguments, SUMS)

    # Normalise the sums as `hyperboloid.normalize` does, but keep the inverse norm for the backward pass.
    total = sums[:, : inputs.out_channels]
    total_time = sums[:, width:-1]
    total_weight = sums[:, -1:]
    square = (total_time.square() - dot(total, total)).clamp_min(total_weight.square() / 4)
    inverse_norm = square.rsqrt().masked_fill(total_weight == 0, 0)
    saved = torch.cat([inverse_norm, max_scores.double()], 1)
    return total * inverse_norm, saved, largest_time.item()


def backward(
    inputs: FusedInputs, x: Tensor, projected: Tensor, d_out: Tensor, out: Tensor, saved: Tensor, needs_grad: list[bool]
) -> list[Tensor | None]:
    """Return the gradients of the differentiable fields of `inputs`, with that of `projected` for `projection`.

    The gradients of `edge_weight` and `edge_attr` are None unless `needs_grad` asks for them.
    """
    # Differentiate the normalisation. The last column belongs to the sum of the weights, which has no gradient.
    inverse_norm = saved[:, :1]
    d_out_dot_out = dot(d_out, out)
    d_total = pad(d_out + d_out_dot_out * out, (0, inputs.shift.size(1) - inputs.out_channels))
    d_sums = pad(torch.cat([d_total, -d_out_dot_out * time(out)], 1) * inverse_norm, (0, 1))
    arguments = _arguments(inputs, x, projected)
    arguments.update(sums=d_sums.to(x.dtype).contiguous(), max_scores=saved[:, 1].to(x.dtype).contiguous())

    def zeros(name: str, dtype: torch.dtype) -> Tensor | None:
        tensor = cast(Tensor | None, arguments[name])
        return None if tensor is None else torch.zeros_like(tensor, dtype=dtype)

    weight_needs_grad, attr_needs_grad = needs_grad[1:3]
    gradients = {
        "d_x": zeros("x", x.dtype),
        "d_edge_weight": zeros("edge_weight", x.dtype) if weight_needs_grad else None,
        "d_edge_attr": zeros("edge_attr", x.dtype) if attr_needs_grad else None,
        "d_projected": zeros("projected", x.dtype),
        # Every edge adds to the gradients of the weights, and float32 could not hold such long sums.
        "d_table": zeros("table", torch.float64),
        "d_shift": zeros("shift", torch.float64),
        "d_constants": zeros("constants", torch.float64),
        "d_attention": zeros("attention", torch.float64),
    }
    arguments.update(gradients)
    _launch(arguments, GRADIENTS)
    return list(gradients.values())
