"""The sizes of a problem under some options, and about how much memory they need.

`python benchmarks/memory.py` sets the estimate beside what runs take.
"""

import math
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
from scipy import sparse

from hyperform.data.dataset import Dataset, Graph, Links, Meshes, Molecules, Objects
from hyperform.data.preprocessing.settings import FEATURES_KEPT
from hyperform.data.splits import Problem
from hyperform.learners.options import Batching, Options, Workload

# In bytes.
_LIBRARIES = 0.75e9
_SMALLEST_GPU = 2e9
_EDGE, _SAMPLED_EDGE, _EDGE_VALUES, _PROPAGATED_EDGE = 110, 30, 40, 60
_FEATURE, _TRIANGLE = 40, 130
_UNENCODED = 100  # a node or an edge of objects that are encoded batch by batch
_ITEM, _PREDICTION = 330, 70  # in the table of predictions
_FINGERPRINT_WIDTH = 2048


def workload(problem: Problem, options: Options) -> Workload:
    """The sizes of one step of training, and of the whole training."""
    dataset, items = problem.dataset, len(problem.splits[0].train)
    targets = outputs = 1
    if dataset.targets is not None and problem.scoring.objective is not None:
        targets, outputs = len(dataset.targets.header), problem.targets(0).width
    if not isinstance(dataset, Graph):
        return Workload(len(dataset.ids), 0, 0, 1, items, 1, targets, outputs, 1, 1)
    batching, settings = options.batching(), options.feature_settings()
    numbers, categories = dataset.nodes.numbers, dataset.nodes.categories
    width = numbers.shape[1] * (1 + settings.bins) + sum(len(set(column)) for column in categories)
    width = max(1, width + settings.signatures)
    stored = numbers.size / max(1, len(dataset.nodes)) * (1 + settings.bins / 2) + len(categories)
    row_width = _FINGERPRINT_WIDTH if isinstance(dataset, Molecules) else 4 * width
    steps = math.ceil(items / (batching.size or items))
    nodes, edges, faces = _step_sizes(dataset, batching, min(batching.size or items, items))
    return Workload(nodes, edges, faces, width, items, steps, targets, outputs, stored, row_width)


def _directed_edges(graph: Graph) -> int:
    return graph.edge_index.shape[1] * (1 if graph.layout.directed else 2)


def _step_sizes(graph: Graph, batching: Batching, batch: int) -> tuple[float, float, float]:
    """The nodes, edges and triangles of the largest step, which has a batch of so many items."""
    nodes, edges = len(graph.nodes), _directed_edges(graph)
    if isinstance(graph, Objects):
        sizes = _object_sizes(graph, batching.triangles)
        largest = np.minimum(sizes.sum(1), sizes.max(1) + (batch - 1) * sizes.mean(1))
        return float(largest[0]), float(largest[1]), float(largest[2])
    if not batching.fanout:
        return nodes, edges, 0
    # A link and the pair that it is set against have four ends.
    seeds = 4 * batch if isinstance(graph, Links) else batch
    reached = seeds * (1 + min(batching.fanout, edges / nodes)) ** min(batching.layers, 30)
    return min(nodes, reached), min(edges, reached), 0


def _object_sizes(objects: Objects, with_triangles: bool) -> np.ndarray:
    """`[3, objects]`: the nodes, directed edges and triangles of each."""
    owner, count = objects.owner, len(objects.ids)
    edges = np.bincount(owner[objects.edge_index[0]], minlength=count) * (1 if objects.layout.directed else 2)
    if not with_triangles:
        faces = np.zeros_like(edges)
    elif isinstance(objects, Meshes):
        faces = np.bincount(owner[objects.faces[0]], minlength=count)
    elif isinstance(objects, Molecules):
        faces = np.bincount(owner[objects.rings[0]], minlength=count)
    else:
        from hyperform.forms.clique_complex import triangle_counts

        faces = np.bincount(owner, triangle_counts(objects.edge_index, len(owner)), count)
    return np.stack([np.bincount(owner, minlength=count), edges, faces])


def _costliest(options: Options) -> Options:
    """Of the values that validation tries, the last cost most."""
    return options.updated({name: values[-1] for name, values in options.open_choices.items()})


def model_memory(problem: Problem, options: Options) -> float:
    """The bytes that fitting the model needs beyond the data."""
    options = _costliest(options)
    return min(options.memory(workload(problem, options)), sys.maxsize)


def total_memory(problem: Problem, options: Options) -> float:
    """The peak memory of the whole process, in bytes."""
    options = _costliest(options)
    load = workload(problem, options)
    predictions = len(problem.splits) * len(problem.dataset.ids) * (_ITEM + _PREDICTION * load.targets)
    data = _data_memory(problem.dataset, options.batching(), load)
    return _LIBRARIES + predictions + data + min(options.memory(load), sys.maxsize)


def _data_memory(dataset: Dataset, batching: Batching, load: Workload) -> float:
    """The bytes of the data as the loaders hold them."""
    if not isinstance(dataset, Graph):
        return 0.0
    nodes, edges, numbers = len(dataset.nodes), _directed_edges(dataset), dataset.nodes.numbers
    fits_encoded = nodes * load.features <= FEATURES_KEPT
    if batching.fanout:
        has_values = dataset.edges is not None or dataset.edge_weight is not None
        per_edge = _SAMPLED_EDGE + _EDGE_VALUES * has_values + _PROPAGATED_EDGE * batching.all_edges
        as_read = 0 if isinstance(numbers, np.memmap) else numbers.dtype.itemsize * numbers.size
        encoded = 4 * nodes * load.features if fits_encoded and not sparse.issparse(numbers) else 0
        of_batch = _EDGE * load.edges + load.nodes * (8 * load.features if encoded else _FEATURE * load.stored_features)
        # Prediction holds the points of two layers.
        return per_edge * edges + 8 * batching.width * nodes + as_read + encoded + of_batch
    whole = _EDGE * edges + _FEATURE * load.stored_features * nodes
    if not isinstance(dataset, Objects):
        return whole
    found_triangles = 0 if isinstance(dataset, Meshes) else _object_sizes(dataset, batching.triangles)[2].sum()
    return float(_TRIANGLE * found_triangles + (whole if fits_encoded else _UNENCODED * (nodes + edges / 2)))


def room(device: str, need: float = math.inf) -> float:
    """The bytes that a run may take: half of the machine's or its container's memory, or less if its GPU has less."""
    return min(capacities(device, need)) / 2


def capacities(device: str, need: float) -> list[int]:
    """The main memory, and the GPU's if there is one. For a `need` that any GPU meets, torch is not imported to ask."""
    limits = [psutil.virtual_memory().total]
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup", name).read_bytes()))
    if need > _SMALLEST_GPU / 2:
        import torch

        from hyperform.training.processes import find_device

        chosen = find_device(device)
        if chosen.type == "cuda":
            return [min(limits), torch.cuda.get_device_properties(chosen).total_memory]
    return [min(limits)]
