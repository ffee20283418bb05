"""Buffers and launches around the passes, with the interface of `hyperform.ops.cpu.hkconv`."""

from typing import Any

import torch
import triton
from torch import Tensor
from torch.nn.functional import pad

from hyperform.geometry.hyperboloid import dot, time
from hyperform.ops.gpu.edges import GRADIENTS, PEAKS, SUMS, edge_pass
from hyperform.ops.problem import Problem

# Numbers in a tile's largest block, and the warps that hold them in their registers.
_BLOCK, _WARPS = 2048, 4


def _arguments(problem: Problem, x: Tensor, projected: Tensor) -> dict[str, Any]:
    (count, width), attr = problem.shift.shape, problem.edge_attr
    given = {name: getattr(problem, name) for name in ("edge_weight", "table", "shift", "constants", "attention")}
    # Without features, any pointer serves: none is read.
    given |= {"x": x, "projected": projected, "edge_attr": x if attr is None else attr}
    sizes = {"M": x.size(1), "K": count, "W": width}
    blocks = {f"{name}_BLOCK": triton.next_power_of_2(size) for name, size in sizes.items()}
    return {
        **dict.fromkeys(edge_pass.arg_names),
        **{name: tensor.detach().to(x.dtype).contiguous() for name, tensor in given.items() if tensor is not None},
        **sizes,
        **blocks,
        "ends": problem.ends.contiguous(),
        "times": time(x.double()),
        "edges": problem.ends.size(1),
        "first_target": problem.first_target,
        "TANGENT": problem.tangent,
        "POINT": problem.point,
        "ROW": problem.table.size(1),
        "D": 0 if attr is None else attr.size(1),
        "TILE": max(1, _BLOCK // max(blocks["M_BLOCK"], blocks["K_BLOCK"] * blocks["W_BLOCK"])),
    }


def _launch(arguments: dict[str, Any], which: Any) -> None:
    if arguments["edges"]:
        with torch.cuda.device_of(arguments["x"]):
            tiles = triton.cdiv(arguments["edges"], arguments["TILE"])
            edge_pass[(tiles,)](**arguments | {"PASS": which.value}, num_warps=_WARPS)


def forward(problem: Problem, x: Tensor, projected: Tensor) -> tuple[Tensor, Tensor, float]:
    """The output, what the backward pass needs of each target, and the latest time of a message."""
    targets, width = len(x) - problem.first_target, problem.shift.size(1)
    sums, peaks = x.new_zeros(targets, width + 2, dtype=torch.float64), x.new_full((targets, 1), -1e30)
    arguments = _arguments(problem, x, projected) | {"sums": sums, "peaks": peaks, "latest": x.new_ones(1)}
    if problem.attention is not None:
        _launch(arguments, PEAKS)
    _launch(arguments, SUMS)
    total, total_time, weight = sums[:, : problem.width], sums[:, width:-1], sums[:, -1:]
    square = (total_time.square() - dot(total, total)).clamp_min(weight.square() / 4)
    inverse_norm = square.rsqrt().masked_fill(weight == 0, 0)
    return total * inverse_norm, torch.cat([inverse_norm, peaks.double()], 1), arguments["latest"].item()


def backward(
    problem: Problem, x: Tensor, projected: Tensor, d_out: Tensor, out: Tensor, saved: Tensor, wanted: list[bool]
) -> list[Any]:
    """The gradients in the problem's fields, with that in `projected` in the place of `projection`."""
    arguments, along, inverse_norm = _arguments(problem, x, projected), dot(d_out, out), saved[:, :1]
    d_total = pad(d_out + along * out, (0, problem.shift.size(1) - problem.width))
    upstream = pad(torch.cat([d_total, -along * time(out)], 1) * inverse_norm, (0, 1))
    arguments |= {"sums": upstream.to(x.dtype).contiguous(), "peaks": saved[:, 1].to(x.dtype).contiguous()}
    names = "x", "edge_weight", "edge_attr", "projected", "table", "shift", "constants", "attention"
    for place, name in enumerate(names):
        if arguments[name] is not None and (wanted[place] or not name.startswith("edge")):
            # All edges add to the weights' gradients, which float32 could not hold.
            arguments[f"d_{name}"] = torch.zeros_like(arguments[name], dtype=torch.float64 if place > 3 else x.dtype)
    _launch(arguments, GRADIENTS)
    return [arguments[f"d_{name}"] for name in names]
