"""The Triton kernel of HKConv, with one program for each tile of edges j -> i.

The steps and names are those of `hyperform.ops.cpu`, which defines them. Every block has the axes
[edge, kernel point, channel], any of which may have size 1.
"""

import triton
import triton.language as tl

from hyperform.ops import precision
from hyperform.ops.gpu.functions import distance_from_excess, distance_over_sinh, dot, rescale, rescale_backward

# The passes of `edge_pass`.
MAX_SCORES = tl.constexpr(0)
SUMS = tl.constexpr(1)
GRADIENTS = tl.constexpr(2)

# The values of lambda in Eq. 4 for which `edge_pass` runs. For large ones, it computes in float64.
ANY_SCALE = tl.constexpr(0)
SMALL_SCALE = tl.constexpr(1)
LARGE_SCALE = tl.constexpr(2)
FLOAT32_TIME = tl.constexpr(precision.FLOAT32_TIME)


@triton.jit
def _atomic_add(pointers: tl.tensor, values: tl.tensor, mask: tl.tensor) -> None:
    """Add `values` to memory atomically, in the dtype of the pointers."""
    tl.atomic_add(pointers, values.to(pointers.dtype.element_ty), mask, sem="relaxed")


@triton.jit
def _atomic_add_over_edges(pointers: tl.tensor, values: tl.tensor, mask: tl.tensor) -> None:
    """Sum `values` over the tile's edges, and add the sum to memory atomically."""
    _atomic_add(pointers, tl.sum(values, 0, keep_dims=True), mask)


@triton.jit
def _project(
    rows: tl.tuple, relative: tl.tuple, columns: tl.tensor, mask: tl.tensor, ROW: tl.constexpr, D: tl.constexpr
) -> tl.tuple:
    """Return the given columns of the row y, of the relative point's projection and of the target's projection.

    `rows` holds pointers to the source's and the target's projections, to the table and to the edge's features.
    `relative` holds h, delta, the factor of logmap0 and that factor's derivative.
    """
    source, target, table, attributes = rows
    h, delta, log_factor, _ = relative
    centre = tl.load(target + columns, mask, 0).to(h.dtype)
    relative_projection = tl.load(source + columns, mask, 0) - centre - delta * centre
    y = log_factor * relative_projection + (
        h * tl.load(table + columns, mask, 0) + tl.load(table + ROW + columns, mask, 0)
    )
    for feature in range(D):
        y += tl.load(attributes + feature) * tl.load(table + (2 + feature) * ROW + columns, mask, 0)
    return y, relative_projection, centre


@triton.jit
def _linear_maps_backward(
    rows: tl.tuple,
    relative: tl.tuple,
    d_rows: tl.tuple,
    columns: tl.tensor,
    mask: tl.tensor,
    is_edge: tl.tensor,
    d_y: tl.tensor,
    d_relative_projection: tl.tensor,
    ROW: tl.constexpr,
    D: tl.constexpr,
    ATTR_NEEDS_GRAD: tl.constexpr,
    SHARED_CENTRE: tl.constexpr,
    TANGENT: tl.constexpr,
) -> tl.tuple:
    """Differentiate `_project`, given the gradients of its first two results. Returns the gradients of h and delta.

    The other gradients are added to memory at `d_rows`, whose pointers correspond to those of `rows`.
    """
    table = rows[2]
    attributes = rows[3]
    h, delta, log_factor, log_factor_slope = relative
    d_source, d_target, d_table, d_attributes = d_rows
    _, relative_projection, centre = _project(rows, relative, columns, mask, ROW, 0)
    d_relative_projection += d_y * log_factor
    _atomic_add(d_source + columns, d_relative_projection, mask & is_edge)
    if not SHARED_CENTRE:
        _atomic_add(d_target + columns, -(1 + delta) * d_relative_projection, mask & is_edge)
    # For the tangent map, these two rows of the table are always 0.
    if not TANGENT:
        _atomic_add_over_edges(d_table + columns, h * d_y, mask)
        _atomic_add_over_edges(d_table + ROW + columns, d_y, mask)
    for feature in range(D):
        _atomic_add_over_edges(d_table + (2 + feature) * ROW + columns, tl.load(attributes + feature) * d_y, mask)
        if ATTR_NEEDS_GRAD:
            entry = tl.load(table + (2 + feature) * ROW + columns, mask, 0)
            _atomic_add(d_attributes + feature, tl.sum(dot(d_y, entry), 1, keep_dims=True), is_edge)
    d_h = dot(d_y, log_factor_slope * relative_projection + tl.load(table + columns, mask, 0))
    return tl.sum(d_h, 1, keep_dims=True), -tl.sum(dot(d_relative_projection, centre), 1, keep_dims=True)


# Triton would compile another version whenever one of these is 1 or a multiple of 16, as often happens with batches.
@triton.jit(do_not_specialize=["num_edges", "first_target", "num_copies"])
def edge_pass(
    edge_index: tl.tensor,  # this and the next eight are as in `FusedInputs`, or None
    x: tl.tensor,
    projected: tl.tensor,
    edge_weight: tl.tensor,
    edge_attr: tl.tensor,
    table: tl.tensor,
    shift: tl.tensor,
    constants: tl.tensor,
    attention: tl.tensor,
    max_scores: tl.tensor,  # [targets]: the highest attention score
    sums: tl.tensor,  # [targets, W + 2]: the sums of messages, times and weights, or their gradients
    largest_time: tl.tensor,  # [1]: the largest time of any message, or None
    d_x: tl.tensor,
    d_projected: tl.tensor,
    d_edge_weight: tl.tensor,
    d_edge_attr: tl.tensor,
    d_weights: tl.tensor,  # in each row, a copy of the gradients of table, shift, constants and attention
    num_edges: int,
    first_target: int,
    num_copies: int,  # the rows of d_weights
    PASS: tl.constexpr,
    SCALES: tl.constexpr,
    SHARED_CENTRE: tl.constexpr,  # whether all targets have the point in row `first_target`, which needs no gradient
    TANGENT: tl.constexpr,  # `FusedInputs.tangent_map`
    POINT: tl.constexpr,  # `FusedInputs.point_correlation`
    M: tl.constexpr,  # input channels
    K: tl.constexpr,  # kernel points
    W: tl.constexpr,  # output channels, padded
    ROW: tl.constexpr,  # the length of the row y
    D: tl.constexpr,  # edge features
    TILE: tl.constexpr,  # edges per program
    M_BLOCK: tl.constexpr,  # this and the next two are M, K and W, rounded up to powers of two
    K_BLOCK: tl.constexpr,
    W_BLOCK: tl.constexpr,
) -> None:
    """Compute the messages of one tile of edges, and then use them as `PASS` says.

    - `MAX_SCORES` finds each target's highest attention score, which keeps the softmax from overflowing.
    - `SUMS` adds the weighted messages to `sums`, and updates `largest_time`.
    - `GRADIENTS` reads the gradients of the sums from `sums`, and adds to the `d_*` arguments.
    """
    edge = (tl.program_id(0).to(tl.int64) * TILE + tl.arange(0, TILE))[:, None, None]
    k = tl.arange(0, K_BLOCK)[None, :, None]
    m = tl.arange(0, M_BLOCK)[None, None, :]
    c = tl.arange(0, W_BLOCK)[None, None, :]
    map_constant = tl.load(constants + 2 * K + k, k < K, 1)
    if SCALES != ANY_SCALE:  # noqa: SIM102 (the first test is decided when the kernel is compiled)
        if (tl.max(map_constant) > FLOAT32_TIME) != (SCALES == LARGE_SCALE):
            return
    dtype: tl.constexpr = tl.float64 if SCALES == LARGE_SCALE else x.dtype.element_ty
    is_edge = edge < num_edges
    is_vector = (k < K) & (c < W)
    # If the last tile is not full, its spare rows repeat the last edge with weight 0.
    edge = tl.minimum(edge, num_edges - 1)
    j = tl.load(edge_index + edge).to(tl.int64)
    target = tl.load(edge_index + num_edges + edge).to(tl.int64)
    i = (0 * target if SHARED_CENTRE else target) + first_target

    # Eq. 7: the relative point is x_j - (1 + delta) x_i, and its time is 1 + h.
    source = tl.load(x + j * M + m, m < M, 0).to(dtype)
    centre = tl.load(x + i * M + m, m < M, 0).to(dtype)
    time_j = tl.sqrt(1 + dot(source, source))
    time_i = tl.sqrt(1 + dot(centre, centre))
    time_difference = dot(source - centre, source + centre) / (time_j + time_i)
    difference = source - centre - time_difference / (1 + time_i) * centre
    scaled_excess = dot(difference, difference) / (2 * (1 + time_j))
    h = scaled_excess * (1 + time_i)
    delta = time_difference / (1 + time_i) + scaled_excess
    if TANGENT:
        log_factor, log_factor_slope = distance_over_sinh(h)
    else:
        log_factor = 1 + 0 * h
        log_factor_slope = 0 * h

    # Eq. 8: the K mapped points. `vectors`, `gates` and `products` are the columns of the three sections of y.
    rows = (projected + j * ROW, projected + i * ROW, table, edge_attr + edge * D)
    relative = (h, delta, log_factor, log_factor_slope)
    vectors = k * W + c
    gates = K * W + k
    products = K * W + K + k
    y, _, _ = _project(rows, relative, vectors, is_vector, ROW, D)
    gate, _, _ = _project(rows, relative, gates, k < K, ROW, D)
    product, relative_product, _ = _project(rows, relative, products, k < K, ROW, D)
    square = dot(y, y)
    map_constant = map_constant.to(dtype)
    scale, excess = rescale(square, gate, map_constant, TANGENT)

    # Eq. 9 and 10: the message is the centroid of the mapped points, weighted by the distances to the kernel points.
    kernel_time = tl.load(constants + k, k < K, 0)
    offset = tl.load(constants + K + k, k < K, 0)
    distance_excess = (
        h * kernel_time + offset - relative_product if POINT else excess * kernel_time + offset - scale * product
    )
    distance, slope = distance_from_excess(tl.where((k < K) & (K > 1), distance_excess, 0))
    distance_sum = tl.sum(distance, 1, keep_dims=True)
    inverse_sum = tl.where(distance_sum < 1e-30, 0, 1 / tl.maximum(distance_sum, 1e-30))
    weight = tl.where(distance_sum < 1e-30, (k < K).to(source.dtype) / K, distance * inverse_sum)
    mapped = scale * y + tl.load(shift + vectors, is_vector, 0) if TANGENT else scale * y
    mixed = tl.sum(weight * mapped, 1, keep_dims=True)
    mixed_time = 1 + tl.sum(weight * excess, 1, keep_dims=True)
    minkowski_square = mixed_time * mixed_time - dot(mixed, mixed)
    inverse_norm = 1 / tl.sqrt(tl.where(minkowski_square < 0.25, 0.25, minkowski_square))
    time = inverse_norm * mixed_time

    # Eq. 11: the weighted sum of each target's messages.
    softmax = is_edge.to(source.dtype)
    if attention is not None:
        query = tl.load(attention + c, c < W, 0)
        attention_dot = inverse_norm * dot(mixed, query)
        ratio, ratio_slope = distance_over_sinh(time - 1)
        if PASS == MAX_SCORES:
            tl.atomic_max(max_scores + target, (attention_dot * ratio).to(x.dtype.element_ty), is_edge, sem="relaxed")
        else:
            softmax *= tl.exp(attention_dot * ratio - tl.load(max_scores + target))
    message_weight = softmax if edge_weight is None else softmax * tl.load(edge_weight + edge)
    if PASS == SUMS:
        row = sums + target * (W + 2)
        _atomic_add(row + c, message_weight * inverse_norm * mixed, is_edge & (c < W))
        _atomic_add(row + W, message_weight * time, is_edge)
        _atomic_add(row + W + 1, message_weight, is_edge)
        if largest_time is not None:
            tl.atomic_max(largest_time, tl.max(tl.where(time < 1e30, time, 1e30)), sem="relaxed")

    if PASS == GRADIENTS:
        d_table = d_weights + (tl.program_id(0) % num_copies) * ((2 + D) * ROW + K * W + 3 * K + W)
        d_shift = d_table + (2 + D) * ROW
        d_constants = d_shift + K * W
        d_attention = d_constants + 3 * K

        # Differentiate Eq. 11.
        d_sum = tl.load(sums + target * (W + 2) + c, c < W, 0).to(dtype)
        d_sum_time = tl.load(sums + target * (W + 2) + W).to(dtype)
        d_message_weight = inverse_norm * dot(d_sum, mixed) + d_sum_time * time
        if d_edge_weight is not None:
            tl.store(d_edge_weight + edge, d_message_weight * softmax, is_edge)
        d_score = message_weight * d_message_weight
        d_message = message_weight * d_sum
        d_time = message_weight * d_sum_time
        radial = d_score
        if attention is not None:
            d_message += d_score * ratio * query
            d_time += d_score * attention_dot * ratio_slope
            radial *= 1 + attention_dot * (ratio + ratio_slope * time)
            _atomic_add_over_edges(d_attention + c, d_score * ratio * inverse_norm * mixed, c < W)
        # Normalising removes the part of the gradient that would only stretch [time; message].
        d_mixed = inverse_norm * (d_message + radial * inverse_norm * mixed)
        d_time = inverse_norm * (d_time - radial * time)

        # Differentiate Eq. 9 and 10, and the rescaling of Eq. 8.
        d_distance_excess = (dot(d_mixed, mapped) + d_time * (1 + excess)) * inverse_sum * slope
        d_scale = dot(d_mixed, y) * weight
        d_excess = d_time * weight
        if POINT:
            d_h = tl.sum(d_distance_excess * kernel_time, 1, keep_dims=True)
            d_product = 0 * d_distance_excess
            d_relative_product = -d_distance_excess
        else:
            d_scale = d_scale - d_distance_excess * product
            d_excess = d_excess + d_distance_excess * kernel_time
            d_h = 0 * h
            d_product = -d_distance_excess * scale
            d_relative_product = 0 * d_distance_excess
        d_square, d_gate, d_map_constant = rescale_backward(square, gate, map_constant, d_scale, d_excess, TANGENT)
        _atomic_add_over_edges(d_constants + k, d_distance_excess * (h if POINT else excess), k < K)
        _atomic_add_over_edges(d_constants + K + k, d_distance_excess, k < K)
        _atomic_add_over_edges(d_constants + 2 * K + k, d_map_constant, k < K)
        if TANGENT:
            _atomic_add_over_edges(d_shift + vectors, weight * d_mixed, is_vector)

        # Differentiate the linear part of Eq. 8, one section of y at a time.
        d_y = weight * scale * d_mixed + 2 * d_square * y
        d_attributes = edge if d_edge_attr is None else d_edge_attr + edge * D
        d_rows = (d_projected + j * ROW, d_projected + i * ROW, d_table, d_attributes)
        d_delta = 0 * h
        sections = (
            (vectors, is_vector, d_y, 0 * d_y),
            (gates, k < K, d_gate, 0 * d_gate),
            (products, k < K, d_product, d_relative_product),
        )
        for section in tl.static_range(3):
            columns, mask, d_section, d_relative_projection = sections[section]
            h_terms, delta_terms = _linear_maps_backward(
                rows,
                relative,
                d_rows,
                columns,
                mask,
                is_edge,
                d_section,
                d_relative_projection,
                ROW,
                D,
                d_edge_attr is not None,
                SHARED_CENTRE,
                TANGENT,
            )
            d_h = d_h + h_terms
            d_delta = d_delta + delta_terms

        # Differentiate Eq. 7.
        d_numerator = d_delta / (1 + time_i)
        d_cosh = d_h + d_numerator
        d_time_difference = d_numerator - d_cosh * time_difference
        difference_term = d_cosh * (source - centre)
        _atomic_add(d_x + j * M + m, d_time_difference / time_j * source + difference_term, is_edge & (m < M))
        if not SHARED_CENTRE:
            d_centre = -(d_time_difference + d_numerator * delta) / time_i * centre - difference_term
            _atomic_add(d_x + i * M + m, d_centre, is_edge & (m < M))
