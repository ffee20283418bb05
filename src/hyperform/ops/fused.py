"""HKConv in one pass over the edges, without storing a vector for any edge.

The product with the weight matrix is taken once per node, and each edge combines the products of its two nodes. The
products are thus rounded before they are subtracted, which costs accuracy far from the origin. A float32 call that
would lose digits therefore runs in float64.
"""

import warnings
from collections.abc import Sequence
from importlib.util import find_spec
from types import ModuleType
from typing import cast

import torch
from torch import Tensor

from hyperform.ops.context import Context, refuse_second_derivative
from hyperform.ops.cpu import hkconv as cpu
from hyperform.ops.edges import WeightedEdges
from hyperform.ops.filter import Filter
from hyperform.ops.layout import NUM_DIFFERENTIABLE, FusedInputs, pack_weights, pad_to_alignment
from hyperform.ops.linear import SpatialMaps

_HAS_TRITON = find_spec("triton") is not None
# The result of `_triton_fault` for each GPU that has been tested.
_triton_faults: dict[int, str | None] = {}


def unsupported_device(device: torch.device) -> str | None:
    """Return why the fused kernel cannot run on this device, or None if it can."""
    if device.type == "cpu":
        return None
    if device.type != "cuda":
        return f"the device {device.type}"
    if torch.are_deterministic_algorithms_enabled():
        return "deterministic algorithms on CUDA, where it sums in any order"
    if not _HAS_TRITON:
        return "CUDA without Triton"
    return _triton_fault(device.index)


@torch.compiler.assume_constant_result
def _triton_fault(index: int) -> str | None:
    """Return why Triton fails on this GPU, or None if it works. Each GPU is tested, and warned about, only once."""
    if index not in _triton_faults:
        _triton_faults[index] = None
        try:
            from hyperform.ops.gpu import trial  # Triton is optional, and slow to import.

            trial.run(index)
        except Exception as error:  # Triton's compilers and its driver each raise their own types of error.
            fault = f"this GPU, where Triton fails ({type(error).__name__}: {str(error).strip()[:200]})"
            _triton_faults[index] = fault
            warnings.warn(f"The fused kernel does not support {fault}. The slower reference is used.", stacklevel=2)
    return _triton_faults[index]


def kernels_apply(x: Tensor) -> bool:
    """Return whether kernels that `torch.compile` cannot trace may be called on `x`."""
    return not torch.compiler.is_compiling() and (x.is_cpu or unsupported_device(x.device) is None)


def _device_kernels(x: Tensor) -> ModuleType:
    """Return the module whose `forward` and `backward` run on the device of `x`."""
    if x.is_cuda:
        from hyperform.ops.gpu import hkconv as gpu  # Triton is optional, and slow to import.

        return gpu
    return cpu


def hkconv(layer: Filter, x_source: Tensor, x_target: Tensor, graph: WeightedEdges, accuracy: torch.dtype) -> Tensor:
    """Compute the same result as `reference.hkconv`, to the accuracy of the dtype `accuracy`."""
    same_points = x_source is x_target
    x = x_source if same_points else torch.cat([x_source, x_target])
    weights = pack_weights(layer, with_edge_attr=graph.attr is not None)
    inputs = FusedInputs(
        x=x,
        edge_weight=graph.weight,
        edge_attr=graph.attr,
        projection=weights.projection,
        table=weights.table,
        shift=weights.shift,
        constants=weights.constants,
        attention=None if layer.attention is None else pad_to_alignment(layer.attention).unsqueeze(0),
        edge_index=graph.edges.index,
        first_target=0 if same_points else x_source.size(0),
        out_channels=layer.maps.bias.size(1),
        tangent_map=not isinstance(layer.maps, SpatialMaps),
        point_correlation=layer.point_correlation,
    )
    out, _, _ = _forward(graph.edges.largest_degree, accuracy == torch.float64, *inputs)
    return out


# The two passes are registered as custom operators, so that `torch.compile` can trace a network through them. An
# operator cannot take a named tuple, so the fields of `FusedInputs` are its last arguments.
_Field = Tensor | int | bool | None
_FIELDS_SCHEMA = (
    "Tensor x, Tensor? edge_weight, Tensor? edge_attr, Tensor projection, Tensor table, Tensor shift, "
    "Tensor constants, Tensor? attention, Tensor edge_index, SymInt first_target, SymInt out_channels, "
    "bool tangent_map, bool point_correlation"
)
_NUM_TENSOR_FIELDS = NUM_DIFFERENTIABLE + 1


@torch.library.custom_op(
    "hyperform::hkconv",
    mutates_args=(),
    schema=f"(Tensor largest_degree, bool use_float64, {_FIELDS_SCHEMA}) -> (Tensor, Tensor, Tensor)",
)
def _forward(largest_degree: Tensor, use_float64: bool, *fields: _Field) -> tuple[Tensor, Tensor, Tensor]:
    """Return the output, the values that the backward pass needs, and whether the kernel computed in float64."""
    inputs: FusedInputs[Tensor] = FusedInputs._make(fields)
    out, saved, used_float64 = _device_kernels(inputs.x).forward(inputs, int(largest_degree), use_float64)
    return out, saved, torch.tensor(used_float64, device="cpu")


@_forward.register_fake
def _forward_fake(largest_degree: Tensor, use_float64: bool, *fields: _Field) -> tuple[Tensor, Tensor, Tensor]:
    inputs: FusedInputs[Tensor] = FusedInputs._make(fields)
    num_targets = inputs.x.size(0) - inputs.first_target
    out = inputs.x.new_empty(num_targets, inputs.out_channels)
    saved = inputs.x.new_empty(num_targets, 2)
    return out, saved, torch.empty((), dtype=torch.bool, device="cpu")


@torch.library.custom_op(
    "hyperform::hkconv_backward",
    mutates_args=(),
    schema=(
        f"(Tensor d_out, Tensor out, Tensor saved, Tensor used_float64, bool[] needs_grad, {_FIELDS_SCHEMA})"
        " -> Tensor[]"
    ),
)
def _backward(
    d_out: Tensor, out: Tensor, saved: Tensor, used_float64: Tensor, needs_grad: list[bool], *fields: _Field
) -> list[Tensor]:
    """Return the gradients of the fields that `needs_grad` marks, each in the dtype of its field."""
    inputs: FusedInputs[Tensor] = FusedInputs._make(fields)
    gradients = _device_kernels(inputs.x).backward(inputs, bool(used_float64), d_out, out, saved, needs_grad)
    pairs = zip(_select(gradients, needs_grad), _select(fields, needs_grad), strict=True)
    return [gradient.to(field.dtype).contiguous() for gradient, field in pairs]


@_backward.register_fake
def _backward_fake(
    d_out: Tensor, out: Tensor, saved: Tensor, used_float64: Tensor, needs_grad: list[bool], *fields: _Field
) -> list[Tensor]:
    return [field.new_empty(field.shape) for field in _select(fields, needs_grad)]


def _select(values: Sequence[_Field], needs_grad: list[bool]) -> list[Tensor]:
    """Return the values whose flag is True. Only a tensor can need a gradient."""
    return [cast(Tensor, value) for value, needed in zip(values, needs_grad, strict=False) if needed]


class _FusedContext(Context):
    scalar_fields: Sequence[_Field]


def _setup_context(ctx: _FusedContext, inputs: tuple[_Field, ...], output: tuple[Tensor, Tensor, Tensor]) -> None:
    fields = inputs[2:]
    out, saved, used_float64 = output
    tensor_fields = cast(Sequence[Tensor], fields[:_NUM_TENSOR_FIELDS])
    ctx.save_for_backward(out, saved, used_float64, *tensor_fields)
    ctx.mark_non_differentiable(saved, used_float64)
    ctx.scalar_fields = fields[_NUM_TENSOR_FIELDS:]


def _autograd_backward(ctx: _FusedContext, d_out: Tensor, *_: Tensor) -> tuple[Tensor | None, ...]:
    """Return a gradient, or None, for each argument of `_forward`."""
    out, saved, used_float64, *tensor_fields = ctx.saved_tensors
    needs_grad = list(ctx.needs_input_grad[2 : 2 + NUM_DIFFERENTIABLE])
    gradients = iter(_backward(d_out, out, saved, used_float64, needs_grad, *tensor_fields, *ctx.scalar_fields))
    return tuple(next(gradients) if needed else None for needed in ctx.needs_input_grad)


_forward.register_autograd(_autograd_backward, setup_context=_setup_context)
_backward.register_autograd(refuse_second_derivative)
