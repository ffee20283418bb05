"""Timing and memory, shared by the benchmarks."""

import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

import torch
from torch import Tensor


def named_graph(name: str) -> tuple[int, Tensor]:
    """A named set's number of nodes, and its undirected edges sorted by source, as PyG's data sets have them."""
    from hyperform.data.named import read_named
    from hyperform.data.structure import simplified

    dataset = read_named(name, None)
    edge_index = simplified(torch.from_numpy(dataset.edge_index), len(dataset.ids), False, None, None)[0]
    return len(dataset.ids), edge_index.flip(0)


def training_step(layer: torch.nn.Module, x: Tensor, *graph: Any, **values: Any) -> Callable[[], None]:
    """One forward and one backward pass, with gradients in the input and in all weights."""
    layer, x = layer.to(x.device), x.detach().requires_grad_()
    values = {name: tensor.to(x.device) for name, tensor in values.items()}

    def step() -> None:
        out = layer(x, *graph, **values)
        torch.autograd.grad(out, [x, *layer.parameters()], torch.ones_like(out))
        if x.is_cuda:
            torch.cuda.synchronize()

    return step


def milliseconds(steps: dict[Any, Callable[[], object]], rounds: int = 5, repeats: int = 5) -> dict[Any, float]:
    """Each step's least time, which other load disturbs least. The steps take turns, so that a drift touches all."""
    times: dict[Any, list[float]] = {name: [] for name in steps}
    for _ in range(rounds):
        for name, step in steps.items():
            step()
            for _ in range(repeats):
                start = time.perf_counter()
                step()
                times[name].append(1000 * (time.perf_counter() - start))
    return {name: min(values) for name, values in times.items()}


def peak_gigabytes() -> float:
    """The most memory that this process has held."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """A function's result from a process of its own, whose peak memory is that function's alone."""
    with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
        return pool.submit(function, *arguments).result()
