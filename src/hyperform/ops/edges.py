"""Edges as the kernels take them: checked, and in an order that is kind to the cache."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary
from torch_geometric import EdgeIndex

from hyperform.ops.cpu.grouping import group_by_target

Found = TypeVar("Found")

_MOST = 2**31 - 1
# A plain edge list may be passed only once, so it is remembered only up to this many edges.
_COPIED = 2**22


@dataclass(frozen=True)
class Edges:
    """Edges whose ends are known to be in range."""

    index: Tensor  # [2, E] int32: sources and targets, grouped
    order: Tensor  # [E] int32: where each edge stood in the caller's list
    largest_degree: Tensor  # [] on the CPU
    counts: tuple[int, int]  # of sources and targets. As `size`, it would break the `summary` of PyG
    _found: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)

    def once(self, name: str, find: Callable[[], Found]) -> Found:
        """Something that follows from the edges alone, and so serves every layer and epoch."""
        if torch.compiler.is_compiling():
            return find()
        if name not in self._found:
            with torch.inference_mode(False):
                self._found[name] = find()
        return self._found[name]

    def reversed(self) -> "Edges":
        def find() -> Edges:
            found = _grouped(self.index.flip(0), self.counts[::-1])
            return replace(found, order=self.order.index_select(0, found.order))

        return self.once("reversed", find)

    def arrange(self, values: Tensor | None, name: str) -> Tensor | None:
        """Values for each edge, from the caller's order into ours."""
        if values is None:
            return None
        if values.size(0) != self.index.size(1):
            raise ValueError(f"{name} has {values.size(0)} rows for {self.index.size(1)} edges.")
        return values.index_select(0, self.order)


class Weighted(NamedTuple):
    """Edges with their features and weights, in the same order."""

    edges: Edges
    attr: Tensor | None = None
    weight: Tensor | None = None


Adjacency = Tensor | Edges

# A graph is made once and passed often, so its grouping lives as it does, with a copy that shows any change.
_remembered = WeakIdKeyDictionary()


def prepare(adjacency: Adjacency, size: tuple[int, int]) -> Edges:
    """Check and group a `[2, E]` edge list, an `EdgeIndex`, or a sparse matrix with a row for each target."""
    if isinstance(adjacency, Edges):
        if adjacency.counts != size:
            raise ValueError(f"The cached edges are for {adjacency.counts} sources and targets, not {size}.")
        return adjacency
    if torch.compiler.is_compiling() or torch.is_inference_mode_enabled():
        return _grouped(adjacency, size)
    plain = adjacency.layout == torch.strided and not isinstance(adjacency, EdgeIndex)
    if plain and (not adjacency.is_cpu or adjacency.numel() > 2 * _COPIED):
        return _grouped(adjacency, size)
    stamp, indices = (adjacency.shape, size), _indices(adjacency)
    known, copies, edges = _remembered.get(adjacency, (None, None, None))
    # torch's version counter misses a change through NumPy, `.data`, or the tensors that a wrapper was made from.
    # While a CUDA graph is captured, nothing can be compared.
    captured = adjacency.is_cuda and torch.cuda.is_current_stream_capturing()
    if known != stamp or not (captured or all(map(torch.equal, copies, indices))):
        edges = _grouped(adjacency, size)
        _remembered[adjacency] = stamp, [index.clone() for index in indices], edges
    return edges


def _indices(adjacency: Tensor) -> list[Tensor]:
    """The plain tensors that say where the edges are."""
    if adjacency.layout == torch.sparse_csr:
        return [adjacency.crow_indices(), adjacency.col_indices()]
    if adjacency.is_sparse:
        return [adjacency._indices()]
    return [adjacency.as_tensor() if isinstance(adjacency, EdgeIndex) else adjacency]


def _grouped(adjacency: Tensor, size: tuple[int, int]) -> Edges:
    index, order, largest_degree = _group(_edge_list(adjacency, size), *size)
    return Edges(index, order, largest_degree, size)


def of_mask(mask: Tensor) -> Edges:
    """The edges that `[B, targets, sources]` marks, in B separate graphs. `order` is their places in the mask."""
    count, targets, sources = mask.shape
    if mask.numel() > _MOST:
        raise ValueError(f"A layer takes at most {_MOST:,} pairs of positions, over all heads and the batch.")
    order = mask.flatten().nonzero().squeeze(1).int()
    rows = [torch.arange(count * size, dtype=torch.int32, device=mask.device) for size in (sources, targets)]
    ends = rows[0].view(count, 1, sources), rows[1].view(count, targets, 1)
    index = torch.stack([end.expand_as(mask).flatten().index_select(0, order) for end in ends])
    return Edges(index, order, torch.tensor(max(sources, targets), device="cpu"), (count * sources, count * targets))


def weights_of(adjacency: Adjacency, edge_weight: Tensor | None) -> Tensor | None:
    """`edge_weight`, or else a sparse matrix's values."""
    if edge_weight is not None or isinstance(adjacency, Edges) or adjacency.layout == torch.strided:
        return edge_weight
    return (adjacency.coalesce() if adjacency.is_sparse else adjacency).values()


def _edge_list(adjacency: Tensor, size: tuple[int, int]) -> Tensor:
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


@torch.library.custom_op("hyperform::group_edges", mutates_args=())
def _group(edge_index: Tensor, sources: int, targets: int) -> tuple[Tensor, Tensor, Tensor]:
    count = edge_index.size(1)
    if max(count, sources + targets) > _MOST:
        raise ValueError(f"A layer takes at most {_MOST:,} nodes and as many edges.")
    for name, ends, size in (("source", edge_index[0], sources), ("target", edge_index[1], targets)):
        for end in map(int, torch.aminmax(ends)) if count else ():
            if not 0 <= end < size:
                raise IndexError(f"edge_index names the {name} node {end}, but there are {size} nodes.")
    if edge_index.is_cpu:
        index, places, degree = group_by_target(edge_index.long().contiguous().numpy(), sources, targets)
        return torch.from_numpy(index), torch.from_numpy(places), torch.tensor(degree)
    order = edge_index[1].argsort(stable=True)
    degree = max(int(ends.bincount(minlength=1).max()) for ends in edge_index)
    return edge_index[:, order].int().contiguous(), order.int(), torch.tensor(degree, device="cpu")


@_group.register_fake
def _(edge_index: Tensor, sources: int, targets: int) -> tuple[Tensor, Tensor, Tensor]:
    index = edge_index.new_empty(edge_index.shape, dtype=torch.int32)
    return index, index.new_empty(index.size(1)), torch.empty((), dtype=torch.int64, device="cpu")
