"""Passing what a loader loads through a network."""

import math
from collections.abc import Callable
from functools import partial, singledispatch
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from hyperform.errors import InputError
from hyperform.geometry import Lorentz, Space, convert
from hyperform.models.propagation import InHops, propagated
from hyperform.training import processes
from hyperform.training.loaders import Loader
from hyperform.training.loaders.graphs import SampledGraph, WholeGraph

# Without gradients, a layer takes as many nodes and edges at once as have about this many coordinates.
_COORDINATES_A_CHUNK = 2**22


@torch.no_grad()
def all_outputs(loader: Loader, network: nn.Module, items: np.ndarray) -> Tensor:
    """The network's `[items, outputs]` in evaluation mode, on the CPU. The processes divide the batches."""
    batches = loader.batches(items, training=False)
    return torch.cat(list(processes.current().map(partial(outputs, loader, network.eval()), batches)))


def finite(outputs: Tensor, name: str) -> Tensor:
    """Refuse outputs that are not numbers, which would otherwise pass as the first class."""
    if count := int((~outputs.isfinite()).any(-1).sum()):
        cure = "Look for huge edge weights or features, and scale them down."
        raise InputError(f"{name}: the model gives no number for {count:,} items. {cure}")
    return outputs


@singledispatch
def outputs(loader: Any, network: Any, items: np.ndarray) -> Tensor:
    """The network's `[items, outputs]` for one batch. Most loaders give the network's keyword `arguments`."""
    return network(**loader.arguments(items, network.training))


@outputs.register
def _(loader: WholeGraph, network: Any, items: np.ndarray) -> Tensor:
    return network(*loader.graph)[items]


@outputs.register
def _(loader: SampledGraph, network: Any, items: np.ndarray) -> Tensor:
    stack: Any = InHops(network) if network.steps else network
    return stack.read(points(loader, stack, items))


def outputs_of_all_nodes(loader: WholeGraph | SampledGraph, network: Any) -> Tensor:
    """The network's `[nodes, outputs]` after propagation over the whole graph, with their gradient.

    A sampled graph passes through the network in batches, which are computed again in the backward pass, so that only
    the outputs are held for all nodes. Each process computes its own batches, and gets the gradient of those.
    """
    if isinstance(loader, WholeGraph):
        return network(*loader.graph)
    nodes, group = np.arange(loader.nodes), processes.current()
    if network.training:
        # A checkpoint is differentiated only if one of its arguments needs a gradient.
        anchor = torch.zeros((), device=loader.device, requires_grad=True)

        def of_batch(batch: np.ndarray, _: Tensor) -> Tensor:
            return network.read(points(loader, network, batch))

        own_nodes = group.own(nodes)
        batches = np.array_split(own_nodes, math.ceil(loader.nodes / loader.batch_size))
        rows = torch.cat([checkpoint(of_batch, batch, anchor, use_reentrant=True) for batch in batches if len(batch)])
        table = rows.new_zeros(loader.nodes, rows.size(1))
        table[own_nodes] = rows
        table = table + (group.sum(table.detach()) - table.detach())
    else:
        table = network.read(points(loader, network, nodes))
    return propagated(table, *loader.all_edges, network.steps)


@singledispatch
def points(loader: Any, encoder: Any, items: np.ndarray, hidden: np.ndarray | None = None) -> Tensor:
    """The embeddings of distinct items. In one graph, the links at the places `hidden` are left out."""
    return torch.cat([encoder.represent(**loader.arguments(batch)) for batch in loader.batches(items, training=False)])


@points.register
def _(loader: WholeGraph, encoder: Any, items: np.ndarray, hidden: np.ndarray | None = None) -> Tensor:
    return encoder.embed(*loader.without(hidden))[items]


@points.register
def _(loader: SampledGraph, encoder: Any, items: np.ndarray, hidden: np.ndarray | None = None) -> Tensor:
    if not encoder.training:
        return _layer_by_layer(loader, encoder, items).to(loader.device)
    x, hops = loader.sample(items, encoder.depth, hidden)
    x = encoder.enter(x)
    for layer, hop in enumerate(hops):
        x = encoder.advance(layer, x, hop)
    return x


def _layer_by_layer(loader: SampledGraph, encoder: Any, nodes: np.ndarray) -> Tensor:
    """Exact embeddings in bounded memory: each layer is finished before the next, for just the nodes that count."""
    wanted = [nodes]
    for _ in range(encoder.depth):
        wanted.insert(0, loader.graph.around(wanted[0]))
    some = loader.features(nodes[:64])
    width = 64 + loader.stored_width + (4 * len(some.values()) // len(some) if some.is_sparse else some.size(1))
    table = _tabled(lambda part: encoder.enter(loader.features(part)), wanted[0], width)
    rows = np.empty(loader.nodes, np.int32)

    def advanced(layer: int, table: Tensor, targets: np.ndarray) -> Tensor:
        sources, hop = loader.whole_hop(targets)
        return encoder.advance(layer, table.index_select(0, torch.from_numpy(rows[sources])).to(loader.device), hop)

    for layer, targets in enumerate(wanted[1:]):
        rows[wanted[layer]] = np.arange(len(table))
        table = _tabled(partial(advanced, layer, table), targets, (loader.graph.degrees(targets) + 1) * table.size(1))
    return table


def _tabled(compute: Callable[[np.ndarray], Tensor], nodes: np.ndarray, costs: np.ndarray | int) -> Tensor:
    """Compute a row for each node, into main memory, in chunks that the processes divide."""
    filled = np.broadcast_to(costs, len(nodes)).cumsum() // _COORDINATES_A_CHUNK
    table, start = None, 0
    for rows in processes.current().map(compute, np.split(nodes, np.flatnonzero(np.diff(filled)) + 1)):
        table = torch.empty(len(nodes), rows.size(1), dtype=rows.dtype) if table is None else table
        table[start : (start := start + len(rows))] = rows
    assert table is not None
    return table


def lorentz_coordinates(points: Tensor, space: Space) -> np.ndarray:
    """Points of any model of hyperbolic space in Lorentz coordinates without the time, at the same curvature."""
    return convert(points, space, Lorentz(space.c.item())).cpu().double().numpy()
