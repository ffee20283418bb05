"""About how much memory a run will need. `python benchmarks/memory.py` sets it beside what runs take."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import torch

from hyperform.data.dataset import Dataset, Split
from hyperform.options import Options
from hyperform.training.member import find_device

_LIBRARIES = 0.75e9
# Bytes for each coordinate of a node, and of an edge, in each layer. The fused kernel keeps no vector for an edge.
_STATE = {"hkn": (90, 0), "mlp": (20, 0), "gcn": (25, 6), "sage": (25, 4), "gin": (35, 4), "gat": (30, 12)}
_OTHER_STATE = (90, 0)
_AN_EDGE, _A_SAMPLED_EDGE, _A_FEATURE, _A_PREDICTION = 110, 30, 40, 400


def needed(dataset: Dataset, options: Options, splits: list[Split]) -> float:
    """The peak of the whole process, in bytes."""
    nodes, edges = float(len(dataset.nodes)), 1.0 * dataset.edge_index.shape[1] * (1 if dataset.layout.directed else 2)
    numbers, width = dataset.nodes.numbers, options.hidden or 0
    values = numbers.size * (1 + (16 if options.bins is None else options.bins) / 2)
    features = _A_FEATURE * (values / max(1, nodes) + len(dataset.nodes.categories))
    targets = 1 if dataset.targets is None else len(dataset.targets.header)
    held = _LIBRARIES + _A_PREDICTION * len(dataset.ids) * len(splits) * targets
    if options.fanout:
        # Prediction holds two layers' points. A batch reaches its nodes' neighbours, and theirs.
        valued = dataset.edges is not None or dataset.edge_weight is not None
        held += (
            (_A_SAMPLED_EDGE + 40 * valued) * edges
            + 8 * width * nodes
            + 8 * numbers.size * (not isinstance(numbers, np.memmap))
        )
        spread = 1 + min(options.fanout, edges / nodes)
        reach = (options.batch_size or 1) * (4 if dataset.pairs else 1) * spread ** (options.layers or 0)
        nodes, edges = min(nodes, reach), min(edges, reach)
    held += _AN_EDGE * edges + features * nodes
    if options.model == "forest":
        return held + 100 * len(splits) * (options.trees or 0) * len(splits[0].train)
    if dataset.owner is not None:
        # A batch is a small graph of its own.
        share = min(1, (options.batch_size or 1) / len(dataset.ids))
        nodes, edges = nodes * share, edges * share
    node, edge = _STATE.get(str(options.model), _OTHER_STATE)
    return (
        held + width * (options.layers or 0) * (node * nodes + edge * edges) + 100 * width * edges * bool(options.forms)
    )


def room(device: str) -> float:
    """What a run may take: half of the machine's or its container's memory, or less if its GPU has less."""
    sizes = [psutil.virtual_memory().total]
    for limit in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            sizes.append(int(Path("/sys/fs/cgroup", limit).read_bytes()))
    if (place := find_device(device)).type == "cuda":
        sizes.append(torch.cuda.get_device_properties(place).total_memory)
    return min(sizes) / 2
