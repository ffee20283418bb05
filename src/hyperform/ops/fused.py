"""HKConv in one pass over the edges, with no vector stored for any of them.

The product with W is taken once for each node, and an edge combines two such rows. That rounds before it
subtracts, which costs accuracy far from the origin, so a float32 call that would lose digits runs in float64.
"""

import warnings
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from hyperform.geometry.hyperboloid import dot, time
from hyperform.ops.cpu import hkconv as cpu
from hyperform.ops.cpu import memory
from hyperform.ops.edges import Weighted
from hyperform.ops.filter import Filter
from hyperform.ops.linear import SpatialMaps
from hyperform.ops.problem import ALIGNMENT, DIFFERENTIABLE, Problem

# Float32 keeps four digits in all gradients up to these: the norm of an input (its error grows with the
# norm), the time of a message (with its square), and a degree (a node's gradient is a running sum).
FLOAT32_NORM = 16.0
FLOAT32_TIME = 12.0
FLOAT32_DEGREE = 8192

_HAS_TRITON = find_spec("triton") is not None
_tried: dict[int, str | None] = {}


def obstacle(device: torch.device) -> str | None:
    """Why there is no kernel for this device, if there is none."""
    if device.type != "cuda":
        return None if device.type == "cpu" else f"the device {device.type}"
    if torch.are_deterministic_algorithms_enabled():
        return "deterministic algorithms on CUDA, where it sums in any order"
    return _triton_fault(device.index) if _HAS_TRITON else "CUDA without Triton"


@torch.compiler.assume_constant_result
def _triton_fault(index: int) -> str | None:
    """Why Triton does not work on this GPU, if it does not. It is tried once, and warned of once."""
    if index not in _tried:
        _tried[index] = None
        try:
            import_module("hyperform.ops.gpu.trial").run(index)
        except Exception as error:  # Its compilers and its driver each have errors of their own.
            _tried[index] = f"this GPU, where Triton fails ({type(error).__name__}: {str(error).strip()[:200]})"
            warnings.warn(f"The fused kernel cannot serve {_tried[index]}. The slower reference runs.", stacklevel=2)
    return _tried[index]


def _passes(x: Tensor) -> Any:
    return import_module("hyperform.ops.gpu.hkconv") if x.is_cuda else cpu


def hkconv(layer: Filter, x_source: Tensor, x_target: Tensor, graph: Weighted, accuracy: torch.dtype) -> Tensor:
    """The same as `reference.hkconv`, to the accuracy of the given type."""
    shared, (edges, edge_attr, edge_weight) = x_source is x_target, graph
    problem = Problem(
        x_source if shared else torch.cat([x_source, x_target]),
        edge_weight,
        edge_attr,
        *lay_out(layer, edge_attr is not None),
        attention=None if layer.attention is None else _aligned(layer.attention).unsqueeze(0),
        ends=edges.index,
        first_target=0 if shared else x_source.size(0),
        width=layer.maps.bias.size(1),
        tangent=not isinstance(layer.maps, SpatialMaps),
        point=layer.point_correlation,
    )
    return _forward(*problem, edges.largest_degree, accuracy == torch.float64)[0]


def _aligned(x: Tensor) -> Tensor:
    return pad(x, (0, -x.size(-1) % ALIGNMENT))


def _excess(x: Tensor) -> Tensor:
    """t(x) - 1."""
    return dot(x, x) / (1 + time(x))


def lay_out(layer: Filter, with_edge_attr: bool) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """`Problem`'s projection, table, shift and constants. Autograd carries their gradients to the weights."""
    maps, points = layer.maps, layer.kernel_points
    # Each of `vectors` and `gates` is [K, ..., m + 2 + D]: its factors of r, h, 1 and the edge's features.
    if isinstance(maps, SpatialMaps):
        weight = torch.cat([maps.weight, maps.gate_weight], 1)
        bias = torch.cat([maps.bias, maps.gate_bias], 1).unsqueeze(2)
        columns = [weight[..., 1:], weight[..., :1], weight[..., :1] + bias]
        shift, size = torch.zeros_like(maps.bias), maps.scale
    else:
        columns, shift, size = [pad(maps.weight, (0, 2))], maps.bias, _excess(maps.bias)
    if with_edge_attr and maps.edge_weight is not None:
        columns.append(maps.edge_weight)
    vectors = torch.cat(columns, 2)
    if isinstance(maps, SpatialMaps):
        vectors, gates = vectors[:, :-1], vectors[:, -1]
    else:
        gates = (shift.unsqueeze(2) * vectors).sum(1)

    inputs, offset = columns[0].size(2) - (0 if isinstance(maps, SpatialMaps) else 2), _excess(points)
    if layer.point_correlation:
        products = pad(points, (0, vectors.size(2) - inputs))
    else:
        products, offset = (points.unsqueeze(2) * vectors).sum(1), offset - dot(shift, points)
    rows = _aligned(torch.cat([_aligned(vectors.permute(2, 0, 1)).flatten(1), gates.T, products.T], 1))
    return rows[:inputs].T, rows[inputs:], _aligned(shift), torch.cat([time(points), offset, size], 1).T


def _product(left: Tensor, right: Tensor) -> Tensor:
    """A matrix product in the type of `left`, whatever autocast and TF32 are set to."""
    backend = torch.backends.cuda if left.is_cuda else torch.backends.mkldnn
    dtype = left.dtype if backend.matmul.fp32_precision in ("none", "ieee") else torch.float64
    shape = left.size(0), right.size(1)
    # Autocast leaves alone a product that is given its `out`.
    out = torch.from_numpy(memory.empty(dtype, *shape)) if left.is_cpu else left.new_empty(shape, dtype=dtype)
    return torch.mm(left.to(dtype), right.to(dtype), out=out).to(left.dtype)


def project(problem: Problem, precise: bool) -> tuple[Tensor, Tensor]:
    x = problem.x.detach().to(torch.float64 if precise else torch.float32)
    return x, _product(x, problem.projection.detach().T)


def solve(problem: Problem, largest_degree: Any, precise: bool, **options: Any) -> tuple[Tensor, Tensor, bool, Any]:
    """The output, two numbers for each target, whether it took float64, and the result of `project`."""
    far = len(problem.x) and float(torch.linalg.vector_norm(problem.x.detach(), dim=1).max()) > FLOAT32_NORM
    precise = bool(precise or far or largest_degree > FLOAT32_DEGREE)
    projection = project(problem, precise)
    out, saved, latest = _passes(problem.x).forward(problem, *projection, **options)
    if not precise and latest > FLOAT32_TIME:
        return solve(problem, largest_degree, True, **options)
    return out, saved, precise, projection


def differentiate(problem: Problem, projection: tuple[Tensor, Tensor], *known: Any, **options: Any) -> list[Tensor]:
    """The gradients in the problem's fields. `known` are the last arguments of the device's `backward`."""
    gradients = _passes(problem.x).backward(problem, *projection, *known, **options)
    d_projected = gradients[3]
    if known[-1][0]:
        gradients[0] = _product(d_projected, problem.projection.detach()).add_(gradients[0])
    gradients[3] = _product(d_projected.T, projection[0])
    return gradients


_PROBLEM = (
    "Tensor x, Tensor? edge_weight, Tensor? edge_attr, Tensor projection, Tensor table, Tensor shift, "
    "Tensor constants, Tensor? attention, Tensor ends, SymInt first_target, SymInt width, bool tangent, bool point"
)


@torch.library.custom_op(
    "hyperform::hkconv",
    mutates_args=(),
    schema=f"({_PROBLEM}, Tensor largest_degree, bool precise) -> (Tensor, Tensor, Tensor)",
)
def _forward(*arguments: Any) -> tuple[Tensor, Tensor, Tensor]:
    """The output, two numbers for each target, and whether it took float64."""
    problem, (largest_degree, precise) = Problem(*arguments[:-2]), arguments[-2:]
    out, saved, precise, _ = solve(problem, largest_degree, precise)
    return out, saved, torch.tensor(precise, device="cpu")


@_forward.register_fake
def _(*arguments: Any) -> tuple[Tensor, Tensor, Tensor]:
    problem = Problem(*arguments[:-2])
    targets = problem.x.size(0) - problem.first_target
    out, saved = problem.x.new_empty(targets, problem.width), problem.x.new_empty(targets, 2)
    return out, saved, torch.empty((), dtype=torch.bool, device="cpu")


@torch.library.custom_op(
    "hyperform::hkconv_backward",
    mutates_args=(),
    schema=f"({_PROBLEM}, Tensor d_out, Tensor out, Tensor saved, Tensor precise, bool[] wanted) -> Tensor[]",
)
def _backward(*arguments: Any) -> list[Tensor]:
    """The gradients that are wanted, in the order of the problem's fields."""
    problem, (d_out, out, saved, precise, wanted) = Problem(*arguments[:-5]), arguments[-5:]
    gradients = differentiate(problem, project(problem, bool(precise)), d_out, out, saved, wanted)
    return [
        d.to(like.dtype).contiguous()
        for d, like in zip(_chosen(gradients, wanted), _chosen(problem, wanted), strict=True)
    ]


@_backward.register_fake
def _(*arguments: Any) -> list[Tensor]:
    return [like.new_empty(like.shape) for like in _chosen(arguments, arguments[-1])]


def _chosen(values: Sequence[Any], wanted: list[bool]) -> list[Tensor]:
    return [value for value, keep in zip(values, wanted, strict=False) if keep]


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor, Tensor]) -> None:
    ctx.save_for_backward(*inputs[: DIFFERENTIABLE + 1], *output)
    ctx.mark_non_differentiable(*output[1:])
    ctx.settings = inputs[DIFFERENTIABLE + 1 : -2]


def _differentiate(ctx: Any, d_out: Tensor, *_: Any) -> tuple[Tensor | None, ...]:
    *tensors, out, saved, precise = ctx.saved_tensors
    wanted = list(ctx.needs_input_grad[:DIFFERENTIABLE])
    gradients = iter(_backward(*tensors, *ctx.settings, d_out, out, saved, precise, wanted))
    return tuple(next(gradients) if needed else None for needed in ctx.needs_input_grad)


def refuse_second_derivative(ctx: Any, *_: Any) -> None:
    raise RuntimeError('The fused kernel has no second derivative. Give the layer backend="reference".')


_forward.register_autograd(_differentiate, setup_context=_save)
_backward.register_autograd(refuse_second_derivative)
