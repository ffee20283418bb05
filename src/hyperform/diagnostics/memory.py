"""About how much memory a run will need. `python benchmarks/memory.py` sets it beside what runs take."""

import math
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from hyperform.data.splits import Problem
from hyperform.recipes.base import Settings, Workload

# In bytes.
_LIBRARIES, _LEAST_GPU = 0.75e9, 2e9
_AN_EDGE, _A_SAMPLED_EDGE, _A_FEATURE, _A_PREDICTION = 110, 30, 40, 400


def needed(problem: Problem, settings: Settings) -> float:
    """Estimate the peak memory of the whole process, in bytes."""
    # Of the values that validation tries, the last costs most.
    settings = settings.choose({name: values[-1] for name, values in settings.choices.items()})
    dataset, splits, data, model = problem.dataset, problem.splits, settings.data, settings.of_model
    nodes, edges = float(len(dataset.nodes)), 1.0 * dataset.edge_index.shape[1] * (1 if dataset.layout.directed else 2)
    numbers = dataset.nodes.numbers
    features = _A_FEATURE * (numbers.size * (1 + data.bins / 2) / max(1, nodes) + len(dataset.nodes.categories))
    targets = 1 if dataset.targets is None else len(dataset.targets.header)
    held = _LIBRARIES + _A_PREDICTION * len(dataset.ids) * len(splits) * targets
    if data.fanout:
        # Prediction holds two layers' points. A batch reaches its nodes' neighbours, and theirs.
        valued = dataset.edges is not None or dataset.edge_weight is not None
        held += (_A_SAMPLED_EDGE + 40 * valued) * edges + 8 * model.hidden * nodes
        held += 8 * numbers.size * (not isinstance(numbers, np.memmap))
        reach = data.batch_size * (4 if dataset.pairs else 1) * (1 + min(data.fanout, edges / nodes)) ** model.layers
        nodes, edges = min(nodes, reach), min(edges, reach)
    held += _AN_EDGE * edges + features * nodes
    # A batch of objects is a small graph of its own.
    share = min(1, data.batch_size / len(dataset.ids)) if problem.kind.objects else 1
    load = Workload(nodes * share, edges * share, len(splits) * len(splits[0].train))
    return held + settings.recipe.memory(model, load)


def room(device: str, need: float = math.inf) -> float:
    """The bytes that a run may take: half of the machine's or its container's memory, or less if its GPU has less.

    For a `need` that any GPU meets, torch is not imported to ask.
    """
    sizes = [psutil.virtual_memory().total]
    for limit in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            sizes.append(int(Path("/sys/fs/cgroup", limit).read_bytes()))
    if need > _LEAST_GPU / 2:
        import torch

        from hyperform.training.processes import find_device

        if (place := find_device(device)).type == "cuda":
            sizes.append(torch.cuda.get_device_properties(place).total_memory)
    return min(sizes) / 2
