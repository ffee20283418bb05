"""`hyperform.ops.centroids.centroid` by Triton kernels. Its targets are the first rows of the sources `x`.

A row of `sums` holds the weighted sum of a target's neighbours, and then the weighted sum of their times.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hyperform.ops.gpu.launch import launch_over_rows
from hyperform.ops.gpu.rows import dot, load, row_block, row_kernel


def forward(x: Tensor, edge_index: Tensor, weight: Tensor, loop_weight: Tensor, share: Tensor) -> tuple[Tensor, Tensor]:
    """Return the centroids, and the `sums` that the backward pass needs. All tensors must be contiguous."""
    width = x.size(1)
    sums = x.new_zeros(len(loop_weight), width + 1, dtype=torch.float64)
    out = x.new_empty(len(loop_weight), width)
    launch_over_rows(_sum_neighbours, len(weight), width, x, edge_index, weight, sums)
    launch_over_rows(_normalise, len(out), width, x, loop_weight, share, sums, out)
    return out, sums


def backward(
    x: Tensor, edge_index: Tensor, weight: Tensor, loop_weight: Tensor, share: Tensor, sums: Tensor, d_out: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the gradients of `x` and of `share`."""
    width = x.size(1)
    d_x = torch.zeros_like(x)
    d_share = sums.new_zeros(())
    d_sums = torch.empty_like(sums)
    launch_over_rows(_normalise_backward, len(sums), width, x, loop_weight, share, sums, d_out, d_x, d_share, d_sums)
    launch_over_rows(_sum_neighbours_backward, len(weight), width, x, edge_index, weight, d_sums, d_x)
    return d_x, d_share


@triton.jit
def _endpoints(edge_index: tl.tensor, edge: tl.tensor, num_edges: int) -> tl.tuple:
    """Return the edges' sources and targets, which are 0 past the last edge."""
    source = tl.load(edge_index + edge, edge < num_edges, 0)
    target = tl.load(edge_index + num_edges + edge, edge < num_edges, 0)
    return source.to(tl.int64), target.to(tl.int64)


@row_kernel
def _sum_neighbours(
    x: tl.tensor,
    edge_index: tl.tensor,
    weight: tl.tensor,
    sums: tl.tensor,
    num_rows: int,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Add each edge's weighted ambient vector to its target's sum. The rows are the edges."""
    edge, column, is_edge, is_element = row_block(num_rows, WIDTH, ROWS, BLOCK)
    j, i = _endpoints(edge_index, edge, num_rows)
    source = load(x + j * WIDTH + column, is_element)
    edge_weight = load(weight + edge, is_edge)
    tl.atomic_add(sums + i * (WIDTH + 1) + column, edge_weight * source, is_element, sem="relaxed")
    tl.atomic_add(
        sums + i * (WIDTH + 1) + WIDTH, edge_weight * tl.sqrt(1 + dot(source, source)), is_edge, sem="relaxed"
    )


@row_kernel
def _sum_neighbours_backward(
    x: tl.tensor,
    edge_index: tl.tensor,
    weight: tl.tensor,
    d_sums: tl.tensor,
    d_x: tl.tensor,
    num_rows: int,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Add to `d_x` the gradient through `_sum_neighbours`."""
    edge, column, is_edge, is_element = row_block(num_rows, WIDTH, ROWS, BLOCK)
    j, i = _endpoints(edge_index, edge, num_rows)
    source = load(x + j * WIDTH + column, is_element)
    radial = load(d_sums + i * (WIDTH + 1) + WIDTH, is_edge) / tl.sqrt(1 + dot(source, source))
    d_source = load(weight + edge, is_edge) * (load(d_sums + i * (WIDTH + 1) + column, is_element) + radial * source)
    tl.atomic_add(d_x + j * WIDTH + column, d_source.to(d_x.dtype.element_ty), is_element, sem="relaxed")


@triton.jit
def _inverse_norm(total: tl.tensor, time: tl.tensor, total_weight: tl.tensor) -> tl.tuple:
    """Return 1 / the Minkowski norm of [time; total] as `hyperboloid.normalize` does, and whether it was clamped."""
    square = time * time - dot(total, total)
    is_clamped = square <= total_weight * total_weight / 4
    square = tl.where(is_clamped, total_weight * total_weight / 4, square)
    return tl.where(square == 0, 0, 1 / tl.sqrt(tl.where(square == 0, 1, square))), is_clamped


@row_kernel
def _normalise(
    x: tl.tensor,
    loop_weight: tl.tensor,
    share: tl.tensor,
    sums: tl.tensor,
    out: tl.tensor,
    num_rows: int,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Add each target's own point to its share of the sum, and scale the result onto the hyperboloid."""
    row, column, is_row, is_element = row_block(num_rows, WIDTH, ROWS, BLOCK)
    neighbour_share = tl.load(share).to(tl.float64)
    self_weight = 1 - neighbour_share + neighbour_share * load(loop_weight + row, is_row)
    point = load(x + row * WIDTH + column, is_element)
    neighbours = load(sums + row * (WIDTH + 1) + column, is_element)
    neighbour_time = load(sums + row * (WIDTH + 1) + WIDTH, is_row)
    total = self_weight * point + neighbour_share * neighbours
    time = self_weight * tl.sqrt(1 + dot(point, point)) + neighbour_share * neighbour_time
    inverse_norm, _ = _inverse_norm(total, time, self_weight)
    tl.store(out + row * WIDTH + column, inverse_norm * total, is_element)


@row_kernel
def _normalise_backward(
    x: tl.tensor,
    loop_weight: tl.tensor,
    share: tl.tensor,
    sums: tl.tensor,
    d_out: tl.tensor,
    d_x: tl.tensor,
    d_share: tl.tensor,
    d_sums: tl.tensor,
    num_rows: int,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Fill `d_sums` and the targets' rows of `d_x`, and add to `d_share`."""
    row, column, is_row, is_element = row_block(num_rows, WIDTH, ROWS, BLOCK)
    neighbour_share = tl.load(share).to(tl.float64)
    loop = load(loop_weight + row, is_row)
    self_weight = 1 - neighbour_share + neighbour_share * loop
    point = load(x + row * WIDTH + column, is_element)
    point_time = tl.sqrt(1 + dot(point, point))
    neighbours = load(sums + row * (WIDTH + 1) + column, is_element)
    neighbour_time = load(sums + row * (WIDTH + 1) + WIDTH, is_row)
    total = self_weight * point + neighbour_share * neighbours
    time = self_weight * point_time + neighbour_share * neighbour_time
    inverse_norm, is_clamped = _inverse_norm(total, time, self_weight)

    d_result = load(d_out + row * WIDTH + column, is_element)
    d_out_dot_out = dot(d_result, total) * inverse_norm
    radial = tl.where(is_clamped, 0, d_out_dot_out * inverse_norm * inverse_norm)
    d_total = inverse_norm * d_result + radial * total
    d_time = -radial * time
    tl.store(d_sums + row * (WIDTH + 1) + column, neighbour_share * d_total, is_element)
    tl.store(d_sums + row * (WIDTH + 1) + WIDTH, neighbour_share * d_time, is_row)
    tl.store(d_x + row * WIDTH + column, self_weight * (d_total + d_time / point_time * point), is_element)
    # A clamped norm is self_weight / 2, which adds a term to that weight's gradient.
    d_self_weight = (
        dot(d_total, point) + d_time * point_time - tl.where(is_clamped, d_out_dot_out * inverse_norm / 2, 0)
    )
    d_shares = dot(d_total, neighbours) + d_time * neighbour_time + d_self_weight * (loop - 1)
    tl.atomic_add(d_share, tl.sum(tl.where(is_row, d_shares, 0)), sem="relaxed")
