"""Edges as the kernels take them: checked to be in range, and sorted for cache locality."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeVar, cast

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary
from torch_geometric import EdgeIndex

from hyperform.geometry.tracing import can_branch_on
from hyperform.ops.cpu.grouping import group_by_target

Value = TypeVar("Value")

_MAX_INT32 = 2**31 - 1
# Caching an edge list costs a copy, which is wasted if the list is passed only once. A plain `[2, E]` tensor is
# therefore cached only up to this many edges.
_MAX_CACHED_EDGES = 2**22


@dataclass(frozen=True)
class Edges:
    """Edges whose nodes are known to be in range. `prepare` creates them."""

    index: Tensor  # [2, E] int32: sources and targets, grouped by target
    order: Tensor  # [E] int32: each edge's position in the caller's list
    largest_degree: Tensor  # a scalar on the CPU: the largest in-degree or out-degree
    # The numbers of sources and targets. A field named `size` would break PyG's `summary`.
    counts: tuple[int, int]
    _memo: dict[str, object] = field(default_factory=dict, repr=False, compare=False)

    def memoized(self, name: str, compute: Callable[[], Value]) -> Value:
        """Return `compute()`, cached under `name`. All layers share it, so it must depend only on the edges."""
        if torch.compiler.is_compiling():
            return compute()
        if name not in self._memo:
            # A tensor that was created in inference mode could not be used in a later training step.
            with torch.inference_mode(False):
                self._memo[name] = compute()
        return cast(Value, self._memo[name])

    def reversed(self) -> "Edges":
        """Return the edges with sources and targets exchanged. Their `order` still refers to the caller's list."""

        def compute() -> Edges:
            flipped = _grouped(self.index.flip(0), self.counts[::-1])
            return replace(flipped, order=self.order.index_select(0, flipped.order))

        return self.memoized("reversed", compute)

    def reorder(self, values: Tensor | None, name: str) -> Tensor | None:
        """Permute one row per edge from the caller's order to that of `index`. `name` is used in the error message."""
        if values is None:
            return None
        if values.size(0) != self.index.size(1):
            raise ValueError(f"{name} has {values.size(0)} rows for {self.index.size(1)} edges.")
        return values.index_select(0, self.order)


class WeightedEdges(NamedTuple):
    """Edges with their features and weights, in the same order."""

    edges: Edges
    attr: Tensor | None = None
    weight: Tensor | None = None
    # Whether the nodes' points are known to be within `precision.FLOAT32_NORM`, so that a GPU need not be asked.
    has_bounded_points: bool = False


Adjacency = Tensor | Edges


class _CacheEntry(NamedTuple):
    shapes: tuple[torch.Size, tuple[int, int]]  # the adjacency's shape, and the numbers of sources and targets
    versions: tuple[int, ...] | None  # see `_versions`
    index_copies: list[Tensor]  # to detect whether the adjacency has been changed in place
    edges: Edges


# A graph is usually built once and passed many times, so its `Edges` are cached for as long as its tensor lives.
_cache = WeakIdKeyDictionary()


def prepare(adjacency: Adjacency, size: tuple[int, int]) -> Edges:
    """Check that the edges are in range, and group them by target. The result is cached where that is worthwhile.

    Args:
        adjacency: A `[2, E]` edge list, an `EdgeIndex`, a sparse matrix with a row for each target, or `Edges`.
        size: The numbers of sources and targets.
    """
    if isinstance(adjacency, Edges):
        if adjacency.counts != size:
            raise ValueError(f"The cached edges are for {adjacency.counts} sources and targets, not {size}.")
        return adjacency
    if torch.compiler.is_compiling() or torch.is_inference_mode_enabled():
        return _grouped(adjacency, size)
    is_plain_tensor = adjacency.layout == torch.strided and not isinstance(adjacency, EdgeIndex)
    if is_plain_tensor and adjacency.numel() > 2 * _MAX_CACHED_EDGES:
        return _grouped(adjacency, size)

    shapes = (adjacency.shape, size)
    indices = _index_tensors(adjacency)
    versions = _versions(adjacency)
    entry = _cache.get(adjacency)
    if entry is not None and entry.shapes == shapes and _is_unchanged(entry, indices, versions):
        return entry.edges
    edges = _grouped(adjacency, size)
    _cache[adjacency] = _CacheEntry(shapes, versions, [index.clone() for index in indices], edges)
    return edges


def _versions(adjacency: Tensor) -> tuple[int, ...] | None:
    """Return numbers that change when an edge list on CUDA is edited in place, or None for any other adjacency."""
    if not adjacency.is_cuda or adjacency.layout != torch.strided or adjacency.is_inference():
        return None
    (index,) = _index_tensors(adjacency)
    return adjacency._version, index._version, index.data_ptr()


def _is_unchanged(entry: _CacheEntry, indices: list[Tensor], versions: tuple[int, ...] | None) -> bool:
    """Return whether an adjacency still has the values with which it was cached.

    torch's version counter misses a change through NumPy, through `.data`, or through the tensors that a sparse matrix
    was made from, so the values are compared. On CUDA the host would have to wait for the answer. There the counter
    decides, and a change that it missed is an error on the device.
    """
    if versions is None:
        # While a CUDA graph is captured, no values can be read.
        is_capturing = indices[0].is_cuda and torch.cuda.is_current_stream_capturing()
        return is_capturing or all(map(torch.equal, entry.index_copies, indices))
    if versions != entry.versions:
        return False
    message = "edge_index was changed through .data or outside torch. On CUDA, edit it directly or pass a new tensor."
    torch._assert_async((entry.index_copies[0] == indices[0]).all(), message)
    return True


def check_weights(edge_weight: Tensor) -> None:
    """Raise if an edge's weight is negative. On CUDA the device raises, so that the host need not wait for it."""
    message = "edge_weight must not be negative, because a centroid is undefined for such weights."
    if not can_branch_on(edge_weight):
        return
    if edge_weight.is_cuda:
        torch._assert_async(~(edge_weight < 0).any(), message)
    elif (edge_weight < 0).any():
        raise ValueError(message)


def _index_tensors(adjacency: Tensor) -> list[Tensor]:
    """Return the dense tensors that hold the adjacency's indices."""
    if adjacency.layout == torch.sparse_csr:
        return [adjacency.crow_indices(), adjacency.col_indices()]
    if adjacency.is_sparse:
        return [adjacency._indices()]
    return [adjacency.as_tensor() if isinstance(adjacency, EdgeIndex) else adjacency]


def _grouped(adjacency: Tensor, size: tuple[int, int]) -> Edges:
    """Check and group an adjacency, without using the cache."""
    index, order, largest_degree = _group(_to_edge_index(adjacency, size), *size)
    return Edges(index, order, largest_degree, size)


def edges_from_mask(mask: Tensor) -> Edges:
    """Return the edges that a boolean `[B, targets, sources]` mask marks, as one graph of B separate components.

    The `order` of the result holds each edge's position in the flattened mask.
    """
    batch_size, num_targets, num_sources = mask.shape
    if mask.numel() > _MAX_INT32:
        raise ValueError(f"A layer takes at most {_MAX_INT32:,} pairs of positions, over all heads and the batch.")
    order = mask.flatten().nonzero().squeeze(1).int()
    source_ids = torch.arange(batch_size * num_sources, dtype=torch.int32, device=mask.device)
    target_ids = torch.arange(batch_size * num_targets, dtype=torch.int32, device=mask.device)
    source = source_ids.view(batch_size, 1, num_sources).expand_as(mask).flatten().index_select(0, order)
    target = target_ids.view(batch_size, num_targets, 1).expand_as(mask).flatten().index_select(0, order)
    return Edges(
        index=torch.stack([source, target]),
        order=order,
        largest_degree=torch.tensor(max(num_sources, num_targets), device="cpu"),
        counts=(batch_size * num_sources, batch_size * num_targets),
    )


def edge_weights(adjacency: Adjacency, edge_weight: Tensor | None) -> Tensor | None:
    """Return `edge_weight` if it is given, and otherwise the values of a sparse adjacency, or None."""
    if edge_weight is not None or isinstance(adjacency, Edges) or adjacency.layout == torch.strided:
        return edge_weight
    return (adjacency.coalesce() if adjacency.is_sparse else adjacency).values()


def _to_edge_index(adjacency: Tensor, size: tuple[int, int]) -> Tensor:
    """Convert an adjacency of any supported form to a plain `[2, E]` tensor of sources and targets."""
    if adjacency.layout != torch.strided:
        if adjacency.layout not in (torch.sparse_csr, torch.sparse_coo) or adjacency.shape != size[::-1]:
            raise ValueError(f"A sparse adjacency must be CSR or COO, of [targets, sources] = {size[::-1]}.")
        if adjacency.is_sparse:
            return adjacency.coalesce().indices().flip(0)
        targets = torch.repeat_interleave(adjacency.crow_indices().diff())
        return torch.stack([adjacency.col_indices(), targets])
    if adjacency.dim() != 2 or adjacency.size(0) != 2 or adjacency.dtype not in (torch.int32, torch.int64):
        raise ValueError(f"edge_index must be [2, E] integers, not {list(adjacency.shape)} {adjacency.dtype}.")
    return adjacency.as_tensor() if isinstance(adjacency, EdgeIndex) else adjacency


def _check_range(least: list[int], greatest: list[int], counts: tuple[int, int]) -> None:
    """Raise unless the least and the greatest source and target are in range. The kernels do not check indices."""
    for role, *extremes, num_nodes in zip(("source", "target"), least, greatest, counts, strict=True):
        for node in extremes:
            if not 0 <= node < num_nodes:
                raise IndexError(f"edge_index names the {role} node {node}, but there are {num_nodes} nodes.")


def _group_on_device(edge_index: Tensor, counts: tuple[int, int]) -> tuple[Tensor, Tensor, Tensor]:
    """Compute `_group` of at least one edge in torch, with a single wait for the device."""
    num_rows = max(1, *counts)
    # The nodes have not been checked yet, and `bincount` would wait for the device.
    nodes = edge_index.long().clamp(0, num_rows - 1)
    degrees = nodes.new_zeros(2, num_rows).scatter_add_(1, nodes, torch.ones_like(nodes))
    order = edge_index[1].argsort(stable=True)
    index = edge_index.index_select(1, order).int()
    least, greatest, largest_degrees = torch.stack([edge_index.amin(1), edge_index.amax(1), degrees.amax(1)]).tolist()
    _check_range(least, greatest, counts)
    return index, order.int(), torch.tensor(max(largest_degrees), device="cpu")


@torch.library.custom_op("hyperform::group_edges", mutates_args=())
def _group(edge_index: Tensor, num_sources: int, num_targets: int) -> tuple[Tensor, Tensor, Tensor]:
    """Check an edge list and sort it by target. Returns the `index`, `order` and `largest_degree` of `Edges`."""
    num_edges = edge_index.size(1)
    if max(num_edges, num_sources + num_targets) > _MAX_INT32:
        raise ValueError(f"A layer takes at most {_MAX_INT32:,} nodes and as many edges.")
    counts = num_sources, num_targets
    if not num_edges:
        index = edge_index.new_empty(2, 0, dtype=torch.int32)
        return index, index.new_empty(0), torch.tensor(0, device="cpu")
    if not edge_index.is_cpu:
        return _group_on_device(edge_index, counts)
    array = edge_index.long().contiguous().numpy()
    _check_range(array.min(1).tolist(), array.max(1).tolist(), counts)
    sorted_array, positions, largest_degree = group_by_target(array, *counts)
    return torch.from_numpy(sorted_array), torch.from_numpy(positions), torch.tensor(largest_degree)


@_group.register_fake
def _group_fake(edge_index: Tensor, num_sources: int, num_targets: int) -> tuple[Tensor, Tensor, Tensor]:
    index = edge_index.new_empty(edge_index.shape, dtype=torch.int32)
    return index, index.new_empty(index.size(1)), torch.empty((), dtype=torch.int64, device="cpu")
