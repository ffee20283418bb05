"""One program for each tile of edges j -> i. The steps and names are those of `hyperform.ops.cpu`.

Every block has the axes [edge, kernel point, channel], of which any may be 1. All passes compute the messages, and
then each does its own with them.
"""

import triton
import triton.language as tl

from hyperform.ops.gpu.functions import arc, arc_ratio, dot, rescale, through_rescale

PEAKS, SUMS, GRADIENTS = (tl.constexpr(number) for number in range(3))


@triton.jit
def _add(pointers: tl.tensor, values: tl.tensor, mask: tl.tensor) -> None:
    tl.atomic_add(pointers, values.to(pointers.dtype.element_ty), mask, sem="relaxed")


@triton.jit
def _add_over_edges(pointers: tl.tensor, values: tl.tensor, mask: tl.tensor) -> None:
    _add(pointers, tl.sum(values, 0, keep_dims=True), mask)


@triton.jit
def _project(
    rows: tl.tuple, offsets: tl.tuple, columns: tl.tensor, mask: tl.tensor, ROW: tl.constexpr, D: tl.constexpr
) -> tl.tuple:
    """Some columns of `Problem`'s row y, and of the projection of the relative point and of the centre."""
    source, target, table, attributes = rows
    h, delta, stretch, _ = offsets
    centre = tl.load(target + columns, mask, 0)
    seen = tl.load(source + columns, mask, 0) - centre - delta * centre
    y = stretch * seen + (h * tl.load(table + columns, mask, 0) + tl.load(table + ROW + columns, mask, 0))
    for feature in range(D):
        y += tl.load(attributes + feature) * tl.load(table + (2 + feature) * ROW + columns, mask, 0)
    return y, seen, centre


@triton.jit
def _through_projection(
    rows: tl.tuple,
    offsets: tl.tuple,
    d_rows: tl.tuple,
    columns: tl.tensor,
    mask: tl.tensor,
    present: tl.tensor,
    d_y: tl.tensor,
    d_seen: tl.tensor,
    ROW: tl.constexpr,
    D: tl.constexpr,
    ATTRIBUTES_WANTED: tl.constexpr,
) -> tl.tuple:
    """Add to the gradients in the table and the nodes' products. Returns those in h and delta."""
    table, attributes = rows[2], rows[3]
    h, delta, stretch, stretch_slope = offsets
    d_source, d_target, d_table, d_attributes = d_rows
    _, seen, centre = _project(rows, offsets, columns, mask, ROW, 0)
    d_seen += d_y * stretch
    _add(d_source + columns, d_seen, mask & present)
    _add(d_target + columns, -(1 + delta) * d_seen, mask & present)
    _add_over_edges(d_table + columns, h * d_y, mask)
    _add_over_edges(d_table + ROW + columns, d_y, mask)
    for feature in range(D):
        _add_over_edges(d_table + (2 + feature) * ROW + columns, tl.load(attributes + feature) * d_y, mask)
        if ATTRIBUTES_WANTED:
            entry = tl.load(table + (2 + feature) * ROW + columns, mask, 0)
            _add(d_attributes + feature, tl.sum(dot(d_y, entry), 1, keep_dims=True), present)
    d_h = dot(d_y, stretch_slope * seen + tl.load(table + columns, mask, 0))
    return tl.sum(d_h, 1, keep_dims=True), -tl.sum(dot(d_seen, centre), 1, keep_dims=True)


# Triton would compile anew for a number that is 1 or a multiple of 16, as a batch's often is.
@triton.jit(do_not_specialize=["edges", "first_target"])
def edge_pass(
    ends: tl.tensor,  # this and the next eight are `Problem`'s, or None
    x: tl.tensor,
    projected: tl.tensor,
    edge_weight: tl.tensor,
    edge_attr: tl.tensor,
    table: tl.tensor,
    shift: tl.tensor,
    constants: tl.tensor,
    attention: tl.tensor,
    times: tl.tensor,  # [N] float64
    peaks: tl.tensor,  # [targets]: the highest score
    sums: tl.tensor,  # [targets, W + 2]: the sums of messages, times and weights, or the gradients in them
    latest: tl.tensor,  # [1]: the latest time of a message
    d_x: tl.tensor,
    d_projected: tl.tensor,
    d_edge_weight: tl.tensor,
    d_edge_attr: tl.tensor,
    d_table: tl.tensor,
    d_shift: tl.tensor,
    d_constants: tl.tensor,
    d_attention: tl.tensor,
    edges: int,
    first_target: int,
    PASS: tl.constexpr,
    TANGENT: tl.constexpr,
    POINT: tl.constexpr,
    M: tl.constexpr,  # the sizes of a point, the kernel, a padded message, a row and an edge's features
    K: tl.constexpr,
    W: tl.constexpr,
    ROW: tl.constexpr,
    D: tl.constexpr,
    TILE: tl.constexpr,
    M_BLOCK: tl.constexpr,
    K_BLOCK: tl.constexpr,
    W_BLOCK: tl.constexpr,
) -> None:
    edge = (tl.program_id(0).to(tl.int64) * TILE + tl.arange(0, TILE))[:, None, None]
    k = tl.arange(0, K_BLOCK)[None, :, None]
    m, c = tl.arange(0, M_BLOCK)[None, None, :], tl.arange(0, W_BLOCK)[None, None, :]
    present, is_vector = edge < edges, (k < K) & (c < W)
    # A last, partial tile repeats its last edge with no weight.
    edge = tl.minimum(edge, edges - 1)
    j, target = tl.load(ends + edge).to(tl.int64), tl.load(ends + edges + edge).to(tl.int64)
    i = target + first_target

    # Eq. 7
    source, centre = tl.load(x + j * M + m, m < M, 0), tl.load(x + i * M + m, m < M, 0)
    later = (tl.load(times + j) - tl.load(times + i)).to(source.dtype)
    time_j, time_i = tl.load(times + j).to(source.dtype), tl.load(times + i).to(source.dtype)
    gap = source - centre - later / (1 + time_i) * centre
    reduced = dot(gap, gap) / (2 * (1 + time_j))
    h, delta = reduced * (1 + time_i), later / (1 + time_i) + reduced
    if TANGENT:
        stretch, stretch_slope = arc_ratio(h)
    else:
        stretch, stretch_slope = 1 + 0 * h, 0 * h

    # Eq. 8
    rows, offsets = (
        (projected + j * ROW, projected + i * ROW, table, edge_attr + edge * D),
        (h, delta, stretch, stretch_slope),
    )
    vectors, gates, products = k * W + c, K * W + k, K * W + K + k
    y, _, _ = _project(rows, offsets, vectors, is_vector, ROW, D)
    gate, _, _ = _project(rows, offsets, gates, k < K, ROW, D)
    product, seen_product, _ = _project(rows, offsets, products, k < K, ROW, D)
    square, size = dot(y, y), tl.load(constants + 2 * K + k, k < K, 1)
    scale, excess = rescale(square, gate, size, TANGENT)

    # Eq. 9 and 10
    kernel_time, offset = tl.load(constants + k, k < K, 0), tl.load(constants + K + k, k < K, 0)
    apart = h * kernel_time + offset - seen_product if POINT else excess * kernel_time + offset - scale * product
    distance, slope = arc(tl.where((k < K) & (K > 1), apart, 0))
    distances = tl.sum(distance, 1, keep_dims=True)
    inverse_sum = tl.where(distances < 1e-30, 0, 1 / tl.maximum(distances, 1e-30))
    weight = tl.where(distances < 1e-30, (k < K).to(source.dtype) / K, distance * inverse_sum)
    mapped = scale * y + tl.load(shift + vectors, is_vector, 0) if TANGENT else scale * y
    mixed, mixed_time = tl.sum(weight * mapped, 1, keep_dims=True), 1 + tl.sum(weight * excess, 1, keep_dims=True)
    minkowski = mixed_time * mixed_time - dot(mixed, mixed)
    norm = 1 / tl.sqrt(tl.where(minkowski < 0.25, 0.25, minkowski))
    time = norm * mixed_time

    # Eq. 11
    softmax = present.to(source.dtype)
    if attention is not None:
        query = tl.load(attention + c, c < W, 0)
        aligned = norm * dot(mixed, query)
        ratio, ratio_slope = arc_ratio(time - 1)
        if PASS == PEAKS:
            tl.atomic_max(peaks + target, aligned * ratio, present, sem="relaxed")
        else:
            softmax *= tl.exp(aligned * ratio - tl.load(peaks + target))
    counted = softmax if edge_weight is None else softmax * tl.load(edge_weight + edge)
    row = sums + target * (W + 2)
    if PASS == SUMS:
        _add(row + c, counted * norm * mixed, present & (c < W))
        _add(row + W, counted * time, present)
        _add(row + W + 1, counted, present)
        tl.atomic_max(latest, tl.max(tl.where(time < 1e30, time, 1e30)), sem="relaxed")

    if PASS == GRADIENTS:
        d_sum, d_sum_time = tl.load(row + c, c < W, 0), tl.load(row + W)
        d_counted = norm * dot(d_sum, mixed) + d_sum_time * time
        if d_edge_weight is not None:
            tl.store(d_edge_weight + edge, d_counted * softmax, present)
        d_score = counted * d_counted
        d_message, d_time, radial = counted * d_sum, counted * d_sum_time, d_score
        if attention is not None:
            d_message += d_score * ratio * query
            d_time += d_score * aligned * ratio_slope
            radial *= 1 + aligned * (ratio + ratio_slope * time)
            _add_over_edges(d_attention + c, d_score * ratio * norm * mixed, c < W)
        # Normalising removes the part of the gradient that would only stretch [time; message].
        d_mixed, d_time = norm * (d_message + radial * norm * mixed), norm * (d_time - radial * time)

        d_apart = (dot(d_mixed, mapped) + d_time * (1 + excess)) * inverse_sum * slope
        d_scale, d_excess = dot(d_mixed, y) * weight, d_time * weight
        if POINT:
            d_h, d_product, d_seen_product = tl.sum(d_apart * kernel_time, 1, keep_dims=True), 0 * d_apart, -d_apart
        else:
            d_scale, d_excess = d_scale - d_apart * product, d_excess + d_apart * kernel_time
            d_h, d_product, d_seen_product = 0 * h, -d_apart * scale, 0 * d_apart
        d_square, d_gate, d_size = through_rescale(square, gate, size, d_scale, d_excess, TANGENT)
        _add_over_edges(d_constants + k, d_apart * (h if POINT else excess), k < K)
        _add_over_edges(d_constants + K + k, d_apart, k < K)
        _add_over_edges(d_constants + 2 * K + k, d_size, k < K)
        if TANGENT:
            _add_over_edges(d_shift + vectors, weight * d_mixed, is_vector)

        d_y = weight * scale * d_mixed + 2 * d_square * y
        d_attributes = edge if d_edge_attr is None else d_edge_attr + edge * D
        d_rows, d_delta = (d_projected + j * ROW, d_projected + i * ROW, d_table, d_attributes), 0 * h
        parts = (
            (vectors, is_vector, d_y, 0 * d_y),
            (gates, k < K, d_gate, 0 * d_gate),
            (products, k < K, d_product, d_seen_product),
        )
        for part in tl.static_range(3):
            columns, mask, d_part, d_seen = parts[part]
            on_h, on_delta = _through_projection(
                rows, offsets, d_rows, columns, mask, present, d_part, d_seen, ROW, D, d_edge_attr is not None
            )
            d_h, d_delta = d_h + on_h, d_delta + on_delta

        d_numerator = d_delta / (1 + time_i)
        d_cosh = d_h + d_numerator
        d_later, pull = d_numerator - d_cosh * later, d_cosh * (source - centre)
        _add(d_x + j * M + m, d_later / time_j * source + pull, present & (m < M))
        _add(d_x + i * M + m, -(d_later + d_numerator * delta) / time_i * centre - pull, present & (m < M))
