"""HKConv on many small complete bipartite graphs, as `HKAttention` needs it, fused for the CPU.

The graphs are processed in tiles of `LANES`, with one graph in each SIMD lane.
"""

import math

import numpy as np
import torch
from torch import Tensor

from hyperform.ops.context import Context, refuse_second_derivative
from hyperform.ops.cpu import dense as cpu
from hyperform.ops.cpu import threads
from hyperform.ops.cpu.memory import NUMPY_DTYPES, empty
from hyperform.ops.cpu.simd import LANES
from hyperform.ops.filter import Filter
from hyperform.ops.layout import pack_weights
from hyperform.ops.precision import FLOAT32_NORM, FLOAT32_TIME


def summed_messages(layer: Filter, source: Tensor, target: Tensor, pair_weights: Tensor) -> Tensor:
    """Return, for each target, the weighted sum of the ambient vectors [t; message] from all sources.

    Args:
        layer: A layer with the spatial map and the correlation of Eq. 9.
        source: `[B, S, m]` points.
        target: `[B, T, m]` points.
        pair_weights: `[B, T, S]`. A weight below 1e-15 may be treated as no edge, and then has no gradient.

    Returns:
        The `[B, T, 1 + n]` sums.
    """
    weights = pack_weights(layer, with_edge_attr=False)
    kernel_size, padded_n = weights.shift.shape
    n = layer.maps.bias.size(1)
    # This kernel needs no padding, so keep only the n real rows of each vector, and the gates and products after them.
    first_gate = kernel_size * padded_n
    rows = [row for row in range(first_gate + 2 * kernel_size) if row >= first_gate or row % padded_n < n]
    return _forward(source, target, pair_weights, weights.projection[rows], weights.table[:, rows], weights.constants)


class _Workspace:
    """The sizes, dtype and weights of one call, and the buffers that each of its threads allocates."""

    def __init__(
        self, source: Tensor, target: Tensor, pair_weights: Tensor, projection: Tensor, table: Tensor, constants: Tensor
    ) -> None:
        inputs_are_far = any(x.numel() and x.norm(dim=2).max() > FLOAT32_NORM for x in (source, target))
        # Row 2 of the constants is lambda, which bounds the norm of a message.
        needs_float64 = inputs_are_far or constants[2].max() > FLOAT32_TIME
        self.dtype = torch.float64 if needs_float64 else source.dtype
        self.weights = cpu.Weights._make(
            weight.detach().to(self.dtype).contiguous().numpy() for weight in (projection, table, constants)
        )
        self.num_sources = source.size(1)
        self.num_targets = target.size(1)
        self.row_length = len(projection)
        self.kernel_size = constants.size(1)
        self.out_channels = self.row_length // self.kernel_size - 2
        self.num_tiles = math.ceil(len(pair_weights) / LANES)
        self.num_threads = max(1, min(self.num_tiles, threads.count_for(pair_weights.numel(), 0)))

    def buffer(self, rows: int) -> np.ndarray:
        """Allocate a `[rows, LANES]` array."""
        return empty(NUMPY_DTYPES[self.dtype], rows, LANES)

    def points(self, x: np.ndarray, count: int) -> cpu.Points:
        """Wrap the coordinates of `count` points, with buffers for their products and time coordinates."""
        return cpu.Points(x, projected=self.buffer(count * self.row_length), time=self.buffer(count))

    def scratch(self) -> cpu.Scratch:
        """Allocate the intermediate values of one message."""
        return cpu.Scratch(
            y=self.buffer(self.row_length),
            mixed=self.buffer(self.out_channels),
            square=self.buffer(self.kernel_size),
            scale=self.buffer(self.kernel_size),
            excess=self.buffer(self.kernel_size),
            weight=self.buffer(self.kernel_size),
            slope=self.buffer(self.kernel_size),
        )


class _TileBuffers:
    """One thread's transposed copy of one tile of some `[B, columns]` arrays, with a graph in each lane."""

    def __init__(self, workspace: _Workspace, arrays: list[np.ndarray]) -> None:
        self.arrays = arrays
        self.buffers = [workspace.buffer(array.shape[1]) for array in arrays]

    def read(self, tile: int) -> None:
        """Copy the tile's graphs from the arrays to the buffers."""
        for array, buffer in zip(self.arrays, self.buffers, strict=True):
            cpu.to_lanes(array[tile * LANES : (tile + 1) * LANES], buffer)

    def write(self, tile: int) -> None:
        """Copy the tile's graphs from the buffers to the arrays."""
        for array, buffer in zip(self.arrays, self.buffers, strict=True):
            cpu.from_lanes(buffer, array[tile * LANES : (tile + 1) * LANES])


def _flat_arrays(*tensors: Tensor) -> list[np.ndarray]:
    """Return each tensor as a matrix with one row per graph. It shares the memory of a contiguous tensor."""
    return [tensor.detach().flatten(1).contiguous().numpy() for tensor in tensors]


@torch.library.custom_op("hyperform::dense_hkconv", mutates_args=())
def _forward(
    source: Tensor, target: Tensor, pair_weights: Tensor, projection: Tensor, table: Tensor, constants: Tensor
) -> Tensor:
    """Compute `summed_messages` from the packed weights."""
    workspace = _Workspace(source, target, pair_weights, projection, table, constants)
    sums = source.new_empty(*target.shape[:2], workspace.out_channels + 1)
    input_arrays = _flat_arrays(source, target, pair_weights)
    output_arrays = _flat_arrays(sums)

    def process_tiles(_thread: int, start: int, stop: int) -> None:
        inputs = _TileBuffers(workspace, input_arrays)
        outputs = _TileBuffers(workspace, output_arrays)
        tile_source, tile_target, tile_pair_weights = inputs.buffers
        (tile_sums,) = outputs.buffers
        sources = workspace.points(tile_source, workspace.num_sources)
        targets = workspace.points(tile_target, workspace.num_targets)
        scratch = workspace.scratch()
        for tile in range(start, stop):
            inputs.read(tile)
            cpu.sum_messages(sources, targets, tile_pair_weights, workspace.weights, scratch, tile_sums)
            outputs.write(tile)

    threads.run(process_tiles, workspace.num_tiles, workspace.num_threads)
    return sums


@_forward.register_fake
def _forward_fake(
    source: Tensor, target: Tensor, pair_weights: Tensor, projection: Tensor, table: Tensor, constants: Tensor
) -> Tensor:
    return source.new_empty(*target.shape[:2], projection.size(0) // constants.size(1) - 1)


@torch.library.custom_op("hyperform::dense_hkconv_backward", mutates_args=())
def _backward(arguments: list[Tensor], d_sums: Tensor) -> list[Tensor]:
    """Return the gradients of the six `arguments` of `_forward`."""
    source, target, pair_weights, projection, table, constants = arguments
    workspace = _Workspace(source, target, pair_weights, projection, table, constants)
    gradients = [tensor.new_empty(tensor.shape) for tensor in (source, target, pair_weights)]
    input_arrays = _flat_arrays(source, target, pair_weights, d_sums)
    output_arrays = _flat_arrays(*gradients)

    def process_tiles(_thread: int, start: int, stop: int) -> cpu.Weights:
        """Fill these tiles' rows of `gradients`, and return their contribution to the gradients of the weights."""
        inputs = _TileBuffers(workspace, input_arrays)
        outputs = _TileBuffers(workspace, output_arrays)
        tile_source, tile_target, tile_pair_weights, d_tile_sums = inputs.buffers
        d_tile_source, d_tile_target, d_tile_pair_weights = outputs.buffers
        sources = workspace.points(tile_source, workspace.num_sources)
        targets = workspace.points(tile_target, workspace.num_targets)
        d_sources = workspace.points(d_tile_source, workspace.num_sources)
        d_targets = workspace.points(d_tile_target, workspace.num_targets)
        scratch = workspace.scratch()
        d_weights = cpu.Weights._make(workspace.buffer(weight.size) for weight in workspace.weights)
        for d_weight in d_weights:
            d_weight.fill(0)
        for tile in range(start, stop):
            inputs.read(tile)
            cpu.sum_gradients(
                sources,
                targets,
                tile_pair_weights,
                workspace.weights,
                scratch,
                d_tile_sums,
                d_sources,
                d_targets,
                d_tile_pair_weights,
                d_weights,
            )
            outputs.write(tile)
        return d_weights

    thread_results = threads.run(process_tiles, workspace.num_tiles, workspace.num_threads)
    for position, weight in enumerate((projection, table, constants)):
        # Sum over the threads and over the lanes.
        d_weight = np.sum([result[position] for result in thread_results], (0, 2), np.float64)
        gradients.append(torch.from_numpy(d_weight).view(weight.shape).to(weight.dtype))
    return gradients


@_backward.register_fake
def _backward_fake(arguments: list[Tensor], d_sums: Tensor) -> list[Tensor]:
    return [argument.new_empty(argument.shape) for argument in arguments]


def _setup_context(ctx: Context, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


def _autograd_backward(ctx: Context, d_sums: Tensor) -> tuple[Tensor, ...]:
    return tuple(_backward(list(ctx.saved_tensors), d_sums))


_forward.register_autograd(_autograd_backward, setup_context=_setup_context)
_backward.register_autograd(refuse_second_derivative)
