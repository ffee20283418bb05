"""Running a network on the items of a loader, to get their outputs or their embeddings.

`outputs` and `points` dispatch on the type of the loader. A whole graph passes through the network at once, a sampled
graph passes layer by layer, and every other loader supplies the keyword arguments of the network.
"""

import math
from collections.abc import Callable, Mapping
from functools import partial, singledispatch
from typing import Protocol, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from hyperform.errors import InputError
from hyperform.geometry import Lorentz, Space, convert
from hyperform.models.propagation import InHops, propagated
from hyperform.ops.hops import Hop
from hyperform.training import processes
from hyperform.training.loaders import Loader
from hyperform.training.loaders.graphs import SampledGraph, WholeGraph

# Without gradients, a layer processes nodes and their edges in chunks of about this many numbers.
_COORDINATES_A_CHUNK = 2**22


class ArgumentLoader(Loader, Protocol):
    """A loader of independent items, such as objects or rows."""

    def arguments(self, items: np.ndarray, training: bool = False) -> Mapping[str, object]:
        """Return the keyword arguments with which a network is called on a batch."""


class ObjectEncoder(Protocol):
    """A network that embeds whole objects."""

    def represent(self, **arguments: object) -> Tensor:
        """Return an embedding for each object of a batch, from the arguments of an `ArgumentLoader`."""


class NodeEncoder(Protocol):
    """A network that embeds the nodes of one graph, all at once or layer by layer."""

    training: bool
    depth: int  # the number of layers
    steps: int  # the number of propagation steps that follow the output layer

    def embed(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None, edge_attr: Tensor | None) -> Tensor:
        """Embed all nodes of a graph."""

    def input_layer(self, x: Tensor) -> Tensor:
        """Map the features of some nodes to the input of the first layer."""

    def apply_layer(self, layer: int, x: Tensor, hop: Hop) -> Tensor:
        """Apply one layer, from the source nodes of a hop to its target nodes."""

    def read(self, points: Tensor) -> Tensor:
        """Apply the output layer to embeddings."""


@torch.no_grad()
def all_outputs(loader: Loader, network: nn.Module, items: np.ndarray) -> Tensor:
    """Return the network's `[items, outputs]` in evaluation mode, on the CPU. The processes share out the batches."""
    batches = loader.batches(items, training=False)
    outputs_of_batch = partial(outputs, loader, network.eval())
    return torch.cat(list(processes.current().map(outputs_of_batch, batches)))


def finite(outputs: Tensor, name: str) -> Tensor:
    """Return the outputs after checking that they are finite. A NaN would otherwise be decoded as the first class."""
    bad_count = int((~outputs.isfinite()).any(-1).sum())
    if bad_count:
        advice = "Look for huge edge weights or features, and scale them down."
        raise InputError(f"{name}: the model gives no number for {bad_count:,} items. {advice}")
    return outputs


@singledispatch
def outputs(loader: Loader, network: nn.Module, items: np.ndarray) -> Tensor:
    """Return the network's `[items, outputs]` for one batch."""
    return network(**cast(ArgumentLoader, loader).arguments(items, network.training))


@outputs.register
def _outputs_on_whole_graph(loader: WholeGraph, network: nn.Module, items: np.ndarray) -> Tensor:
    return network(*loader.graph)[items]


@outputs.register
def _outputs_on_sampled_graph(loader: SampledGraph, network: nn.Module, items: np.ndarray) -> Tensor:
    encoder = cast(NodeEncoder, network)
    if encoder.steps:
        # Each propagation step needs another hop of neighbours, so `InHops` treats the steps as further layers.
        encoder = cast(NodeEncoder, InHops(encoder))
    return encoder.read(_points_on_sampled_graph(loader, encoder, items))


def outputs_of_all_nodes(loader: WholeGraph | SampledGraph, network: nn.Module) -> Tensor:
    """Return the network's `[nodes, outputs]` after propagation over the whole graph, with their gradient."""
    if isinstance(loader, WholeGraph):
        return network(*loader.graph)
    encoder = cast(NodeEncoder, network)
    if encoder.training:
        node_outputs = _checkpointed_outputs(loader, encoder)
    else:
        node_outputs = encoder.read(_points_on_sampled_graph(loader, encoder, np.arange(loader.nodes)))
    edge_index, edge_weight = loader.all_edges
    return propagated(node_outputs, edge_index, edge_weight, encoder.steps)


def _checkpointed_outputs(loader: SampledGraph, encoder: NodeEncoder) -> Tensor:
    """Return the `[nodes, outputs]` before propagation, in training mode, without holding all activations.

    The nodes pass through the network in batches, which are recomputed in the backward pass (gradient checkpointing).
    Each process computes its shard of the nodes. It gets the values of all nodes, but the gradient of only its shard.
    """
    group = processes.current()
    # A checkpoint is differentiated only if one of its arguments requires a gradient.
    dummy = torch.zeros((), device=loader.device, requires_grad=True)

    def outputs_of_batch(batch: np.ndarray, _dummy: Tensor) -> Tensor:
        return encoder.read(_points_on_sampled_graph(loader, encoder, batch))

    shard = group.shard(np.arange(loader.nodes))
    batches = [batch for batch in np.array_split(shard, math.ceil(loader.nodes / loader.batch_size)) if len(batch)]
    shard_outputs = torch.cat([checkpoint(outputs_of_batch, batch, dummy, use_reentrant=True) for batch in batches])
    local = shard_outputs.new_zeros(loader.nodes, shard_outputs.size(1))
    local[shard] = shard_outputs
    from_other_ranks = group.sum(local.detach()) - local.detach()
    return local + from_other_ranks


@singledispatch
def points(loader: Loader, encoder: nn.Module, items: np.ndarray, hidden: np.ndarray | None = None) -> Tensor:
    """Return the embeddings of distinct items. In one graph, the edges with the indices `hidden` are left out."""
    arguments_of = cast(ArgumentLoader, loader).arguments
    represent = cast(ObjectEncoder, encoder).represent
    return torch.cat([represent(**arguments_of(batch)) for batch in loader.batches(items, training=False)])


@points.register
def _points_on_whole_graph(
    loader: WholeGraph, encoder: NodeEncoder, items: np.ndarray, hidden: np.ndarray | None = None
) -> Tensor:
    return encoder.embed(*loader.without(hidden))[items]


@points.register
def _points_on_sampled_graph(
    loader: SampledGraph, encoder: NodeEncoder, items: np.ndarray, hidden: np.ndarray | None = None
) -> Tensor:
    """In training, embed the nodes from sampled neighbourhoods. In evaluation, use all neighbours."""
    if not encoder.training:
        return _layer_by_layer(loader, encoder, items).to(loader.device)
    x, hops = loader.sample(items, encoder.depth, hidden)
    x = encoder.input_layer(x)
    for layer, hop in enumerate(hops):
        x = encoder.apply_layer(layer, x, hop)
    return x


def _layer_by_layer(loader: SampledGraph, encoder: NodeEncoder, nodes: np.ndarray) -> Tensor:
    """Compute exact embeddings in bounded memory, by finishing each layer for all needed nodes before the next."""
    # needed[i] holds the nodes whose input to layer i is needed, and the last entry holds `nodes`.
    needed = [nodes]
    for _ in range(encoder.depth):
        needed.insert(0, loader.graph.around(needed[0]))

    # Estimate how many numbers the input of one node takes, from a few nodes.
    sample = loader.features(nodes[:64])
    encoded_width = 4 * len(sample.values()) // len(sample) if sample.is_sparse else sample.size(1)
    input_cost = 64 + loader.stored_width + encoded_width
    activations = _compute_in_chunks(lambda chunk: encoder.input_layer(loader.features(chunk)), needed[0], input_cost)

    row_of_node = np.empty(loader.nodes, np.int32)

    def apply_layer(layer: int, inputs: Tensor, targets: np.ndarray) -> Tensor:
        sources, hop = loader.whole_hop(targets)
        x = inputs.index_select(0, torch.from_numpy(row_of_node[sources]))
        return encoder.apply_layer(layer, x.to(loader.device), hop)

    for layer, targets in enumerate(needed[1:]):
        row_of_node[needed[layer]] = np.arange(len(activations))
        costs = (loader.graph.degrees(targets) + 1) * activations.size(1)
        activations = _compute_in_chunks(partial(apply_layer, layer, activations), targets, costs)
    return activations


def _compute_in_chunks(compute: Callable[[np.ndarray], Tensor], nodes: np.ndarray, costs: np.ndarray | int) -> Tensor:
    """Compute a row for each node, in chunks that the processes share out, and collect the rows in main memory.

    `costs` says how many numbers the computation of each node holds, which decides the sizes of the chunks.
    """
    chunk_of_node = np.broadcast_to(costs, len(nodes)).cumsum() // _COORDINATES_A_CHUNK
    chunks = np.split(nodes, np.flatnonzero(np.diff(chunk_of_node)) + 1)
    result = None
    start = 0
    for rows in processes.current().map(compute, chunks):
        if result is None:
            result = torch.empty(len(nodes), rows.size(1), dtype=rows.dtype)
        result[start : start + len(rows)] = rows
        start += len(rows)
    assert result is not None
    return result


def lorentz_coordinates(points: Tensor, space: Space) -> np.ndarray:
    """Convert points of any hyperbolic model to Lorentz coordinates without the time, at the same curvature."""
    return convert(points, space, Lorentz(space.c.item())).cpu().double().numpy()
