"""HKConv on the CPU with a matrix product for each edge, and without storing a vector for any edge.

An activation or dropout of the relative feature, and the linear map that Eq. 12 applies to each message, do not factor
into products that are taken once per node. This kernel forms the features of 16 edges at a time, multiplies them with
the weights while they are in the cache, and sums the messages. The backward pass computes them again. A dropout mask
is a hash of a seed, the edge and the channel, so it is the same in both passes and for any number of threads.
"""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor

from hyperform.geometry.precision import widen
from hyperform.ops.activations import SUPPORTED_NAMES, KernelTau
from hyperform.ops.context import Context, refuse_second_derivative
from hyperform.ops.cpu.per_edge import hkconv as cpu
from hyperform.ops.cpu.per_edge.hkconv import Settings, StageWeights, Tensors
from hyperform.ops.edges import WeightedEdges
from hyperform.ops.filter import Filter
from hyperform.ops.layout import pack_constants
from hyperform.ops.linear import Maps, SpatialMaps


def unsupported(layer: Filter, device: torch.device) -> str | None:
    """Return why this kernel cannot compute the layer on the device, or None if it can."""
    if device.type != "cpu":
        return f'act, dropout, aggr="gin", or relative=False with correlation="point" on the device {device.type}'
    if layer.kernel_tau is None:
        return f"activations other than {SUPPORTED_NAMES}"
    return None


def _pack(maps: Maps, kernel_points: Tensor, point_correlation: bool, with_edge_attr: bool) -> StageWeights:
    """Arrange the weights of one stage for the kernel. Autograd carries the gradients back to the weights."""
    shift, constants = pack_constants(maps, kernel_points, point_correlation)
    attr_columns = [maps.edge_weight] if with_edge_attr and maps.edge_weight is not None else []
    if not isinstance(maps, SpatialMaps):
        matrices = torch.cat([maps.weight, *attr_columns], 2)
        return StageWeights(matrices.flatten(0, 1), shift.new_empty(len(shift), 0), shift, constants, kernel_points)
    weight = torch.cat([maps.weight, maps.gate_weight], 1)
    bias = torch.cat([maps.bias, maps.gate_bias], 1).unsqueeze(2)
    matrices = torch.cat([weight[..., 1:], weight[..., :1], bias, *attr_columns], 2)
    return StageWeights(matrices[:, :-1].flatten(0, 1), matrices[:, -1], shift, constants, kernel_points)


def hkconv(layer: Filter, x_source: Tensor, x_target: Tensor, graph: WeightedEdges, accuracy: torch.dtype) -> Tensor:
    """Compute the same result as `reference.hkconv`, with matrix products in the dtype `accuracy`."""
    same_points = x_source is x_target
    x = widen(x_source if same_points else torch.cat([x_source, x_target]))
    tensors = Tensors(
        x=x,
        edge_weight=x.new_empty(0) if graph.weight is None else widen(graph.weight),
        edge_attr=x.new_empty(0, 0) if graph.attr is None else widen(graph.attr),
        attention=x.new_empty(0, 0) if layer.attention is None else layer.attention.unsqueeze(0),
    )
    weights = [*_pack(layer.maps, layer.kernel_points, layer.point_correlation, graph.attr is not None)]
    if layer.message_map is not None:
        origin = torch.zeros_like(layer.message_map.bias)
        weights += _pack(layer.message_map, origin, point_correlation=False, with_edge_attr=False)
    tau = cast(KernelTau, layer.kernel_tau)
    settings = Settings(
        edge_index=graph.edges.index,
        seed=torch.randint(2**62, (), device="cpu")
        if tau.dropout
        else torch.zeros((), dtype=torch.int64, device="cpu"),
        first_target=0 if same_points else x_source.size(0),
        tangent_map=not isinstance(layer.maps, SpatialMaps),
        point_correlation=layer.point_correlation,
        relative=layer.relative,
        use_float64=accuracy == torch.float64,
        activation_kind=tau.kind,
        activation_parameter=tau.parameter,
        dropout=tau.dropout,
    )
    out, _ = _forward([*tensors, *weights], *settings)
    return out


# The two passes are registered as custom operators, so that `torch.compile` can trace a network through them. Their
# argument `inputs` lists the fields of `Tensors` and of each stage's weights, and the fields of `Settings` follow it.
_Setting = Tensor | int | float | bool
_SETTINGS_SCHEMA = (
    "Tensor edge_index, Tensor seed, SymInt first_target, bool tangent_map, bool point_correlation, bool relative, "
    "bool use_float64, int activation_kind, float activation_parameter, float dropout"
)


def _unflatten(inputs: list[Tensor]) -> tuple[Tensors, list[StageWeights]]:
    """Return the named tuples whose fields `inputs` lists."""
    stage_length = len(StageWeights._fields)
    starts = range(len(Tensors._fields), len(inputs), stage_length)
    return Tensors._make(inputs[: starts[0]]), [StageWeights._make(inputs[i : i + stage_length]) for i in starts]


@torch.library.custom_op(
    "hyperform::hkconv_per_edge", mutates_args=(), schema=f"(Tensor[] inputs, {_SETTINGS_SCHEMA}) -> (Tensor, Tensor)"
)
def _forward(inputs: list[Tensor], *settings: _Setting) -> tuple[Tensor, Tensor]:
    """Return the `out` and `saved` of `cpu.hkconv.ForwardResult`."""
    out, saved = cpu.forward(*_unflatten(inputs), Settings._make(settings))
    return torch.from_numpy(out), torch.from_numpy(saved)


@_forward.register_fake
def _forward_fake(inputs: list[Tensor], *settings: _Setting) -> tuple[Tensor, Tensor]:
    tensors, weights = _unflatten(inputs)
    num_targets = tensors.x.size(0) - Settings._make(settings).first_target
    return tensors.x.new_empty(num_targets, weights[-1].shift.size(1)), tensors.x.new_empty(num_targets, 2)


@torch.library.custom_op(
    "hyperform::hkconv_per_edge_backward",
    mutates_args=(),
    schema=(
        f"(Tensor d_out, Tensor out, Tensor saved, bool[] needs_grad, Tensor[] inputs, {_SETTINGS_SCHEMA}) -> Tensor[]"
    ),
)
def _backward(
    d_out: Tensor, out: Tensor, saved: Tensor, needs_grad: list[bool], inputs: list[Tensor], *settings: _Setting
) -> list[Tensor]:
    """Return the gradients of the inputs that `needs_grad` marks."""
    gradients = cpu.backward(*_unflatten(inputs), Settings._make(settings), d_out, out, saved, needs_grad)
    pairs = zip(gradients, needs_grad, strict=True)
    return [torch.from_numpy(gradient).contiguous() for gradient, needed in pairs if needed]


@_backward.register_fake
def _backward_fake(
    d_out: Tensor, out: Tensor, saved: Tensor, needs_grad: list[bool], inputs: list[Tensor], *settings: _Setting
) -> list[Tensor]:
    return [tensor.new_empty(tensor.shape) for tensor, needed in zip(inputs, needs_grad, strict=True) if needed]


class _PerEdgeContext(Context):
    scalar_settings: Sequence[_Setting]


def _setup_context(ctx: _PerEdgeContext, inputs: tuple[object, ...], output: tuple[Tensor, Tensor]) -> None:
    settings = Settings._make(inputs[1:])
    ctx.save_for_backward(*output, settings.edge_index, settings.seed, *cast(list[Tensor], inputs[0]))
    ctx.mark_non_differentiable(output[1])
    ctx.scalar_settings = settings[2:]


def _autograd_backward(ctx: _PerEdgeContext, d_out: Tensor, _: Tensor) -> tuple[list[Tensor | None] | None, ...]:
    """Return the gradients of `inputs`, and None for each setting."""
    out, saved, edge_index, seed, *inputs = ctx.saved_tensors
    # For a list of tensors, torch gives a list of flags.
    needs_grad = list(cast(Sequence[bool], ctx.needs_input_grad[0]))
    gradients = iter(_backward(d_out, out, saved, needs_grad, inputs, edge_index, seed, *ctx.scalar_settings))
    return [next(gradients) if needed else None for needed in needs_grad], *[None] * len(Settings._fields)


_forward.register_autograd(_autograd_backward, setup_context=_setup_context)
_backward.register_autograd(refuse_second_derivative)
