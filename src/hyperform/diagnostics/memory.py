"""About how much memory a run will need. `python benchmarks/memory.py` sets it beside what runs take."""

import math
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
from scipy import sparse

from hyperform.data.dataset import Dataset
from hyperform.io.writing import PLAIN_ROWS
from hyperform.data.splits import Problem
from hyperform.errors import InputError
from hyperform.recipes.base import Settings, Workload
from hyperform.schema import Values, flag
from hyperform.training.settings import FEATURES_KEPT, DataSettings

# In bytes.
_LIBRARIES, _LEAST_GPU = 0.75e9, 2e9
_AN_EDGE, _A_SAMPLED_EDGE, _A_FEATURE, _A_TRIANGLE = 110, 30, 40, 130
_A_PROPAGATED_EDGE = 60
_AS_READ = 100  # a node or an edge, where objects are encoded batch by batch
# A row of the predictions costs more while its text is plain.
_AN_ITEM, _A_PREDICTION, _PLAIN = 230, 70, 100
# A weight in training has a gradient, Adam's two moments, and copies of these in the last two checkpoints.
_A_WEIGHT, _A_FINISHED_WEIGHT = 48, 8

_SIZES = "hidden", "layers", "kernel_size", "feed_forward", "forms", "rank", "batch_size", "ensemble", "splits"


def needed(problem: Problem, settings: Settings) -> float:
    """Estimate the peak memory of the whole process, in bytes."""
    return sum(_parts(problem, settings))


def check(problem: Problem, settings: Settings, options: Values) -> None:
    """Refuse a network that cannot fit in the machine, even if a step takes only half of what is foretold."""
    _, weights, step = _parts(problem, settings)
    least = weights + step / 2
    if weights and least > (most := sum(_capacities(settings.device, least))):
        sizes = ", ".join(f"{flag(name)} {options[name]}" for name in _SIZES if options.get(name, 1) > 1)
        sample = ", or sample the graph with --fanout" * (options.get("fanout") == 0 and step / 2 > weights)
        raise InputError(
            f"{settings.recipe.name} would need {least / 1e9:,.1f} GB of memory or more, and this machine has "
            f"{most / 1e9:,.1f}. Lower one of {sizes}{sample}."
        )


def _parts(problem: Problem, settings: Settings) -> tuple[float, float, float]:
    """The bytes of the libraries and the data, of the weights, and of one step of training."""
    # Of the values that validation tries, the last costs most.
    settings = settings.choose({name: values[-1] for name, values in settings.choices.items()})
    dataset, splits, data, model = problem.dataset, problem.splits, settings.data, settings.of_model
    nodes, edges = float(len(dataset.nodes)), 1.0 * dataset.edge_index.shape[1] * (1 if dataset.layout.directed else 2)
    numbers, batch, faces = dataset.nodes.numbers, min(data.batch_size, len(splits[0].train)), 0.0
    features = _A_FEATURE * (numbers.size * (1 + data.bins / 2) / max(1, nodes) + len(dataset.nodes.categories))
    columns = numbers.shape[1] + sum(len(set(column)) for column in dataset.nodes.categories) + data.signatures
    width = max(1, columns + numbers.shape[1] * data.bins)
    rows = len(dataset.ids) * (1 if dataset.targets is None else len(dataset.targets.header))
    held = _LIBRARIES + len(splits) * (
        len(dataset.ids) * _AN_ITEM + rows * _A_PREDICTION + min(rows, PLAIN_ROWS) * _PLAIN
    )
    if data.fanout:
        # Prediction holds two layers' points. A batch reaches its nodes' neighbours, and theirs.
        valued = dataset.edges is not None or dataset.edge_weight is not None
        held += (_A_SAMPLED_EDGE + 40 * valued) * edges + 8 * model.hidden * nodes
        held += _A_PROPAGATED_EDGE * edges * data.full_batch
        held += numbers.dtype.itemsize * numbers.size * (not isinstance(numbers, np.memmap))
        if nodes * columns <= FEATURES_KEPT and not sparse.issparse(numbers):
            held += 4 * min(nodes * width, FEATURES_KEPT)
            features = 8 * width if nodes * width <= FEATURES_KEPT else features
        reach = batch * (4 if dataset.pairs else 1) * (1 + min(data.fanout, edges / nodes)) ** min(model.layers, 30)
        nodes, edges = min(nodes, reach), min(edges, reach)
    at_once = dataset.owner is None or nodes * width <= FEATURES_KEPT
    held += _AN_EDGE * edges + features * nodes if at_once else _AS_READ * (nodes + edges / 2)
    if dataset.owner is not None:
        # A batch of objects is a small graph of its own, and one of them holds the largest.
        sizes = _object_sizes(dataset, dataset.owner, data)
        held += _A_TRIANGLE * sizes[2].sum() * (dataset.faces is None)
        nodes, edges, faces = np.minimum(sizes.sum(1), sizes.max(1) + (batch - 1) * sizes.mean(1)).tolist()
    load = Workload(nodes, edges, len(splits) * len(splits[0].train), faces, width)
    weights = settings.recipe.weights(model, width) * (_A_WEIGHT + _A_FINISHED_WEIGHT * len(splits) * settings.ensemble)
    return float(held), min(weights, sys.maxsize), settings.recipe.memory(model, load)


def _object_sizes(dataset: Dataset, owner: np.ndarray, data: DataSettings) -> np.ndarray:
    """`[3, items]`: the nodes, directed edges and faces of each. Faces count only if 2-forms read them."""
    count, given = len(dataset.ids), dataset.faces if dataset.rings is None else dataset.rings
    edges = np.bincount(owner[dataset.edge_index[0]], minlength=count) * (1 if dataset.layout.directed else 2)
    if "2" not in data.k:
        faces = np.zeros_like(edges)
    elif given is not None:
        faces = np.bincount(owner[given[0]], minlength=count)
    else:
        from hyperform.forms.lifting import triangle_counts

        faces = np.bincount(owner, triangle_counts(dataset.edge_index, len(owner)), count)
    return np.stack([np.bincount(owner, minlength=count), edges, faces])


def room(device: str, need: float = math.inf) -> float:
    """The bytes that a run may take: half of the machine's or its container's memory, or less if its GPU has less."""
    return min(_capacities(device, need)) / 2


def _capacities(device: str, need: float) -> list[int]:
    """The main memory, and the GPU's if there is one. For a `need` that any GPU meets, torch is not imported to ask."""
    sizes = [psutil.virtual_memory().total]
    for limit in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            sizes.append(int(Path("/sys/fs/cgroup", limit).read_bytes()))
    if need > _LEAST_GPU / 2:
        import torch

        from hyperform.training.processes import find_device

        if (place := find_device(device)).type == "cuda":
            return [min(sizes), torch.cuda.get_device_properties(place).total_memory]
    return [min(sizes)]
