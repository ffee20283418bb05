"""All that a first GPU needs: python benchmarks/gpu.py

It checks the Triton kernel against the reference, times a step beside PyG's layers, and fits each task briefly. It
needs no data set, goes on after a failure, and ends with the status 1 if there was one. With --device cpu, the CPU's
kernel takes Triton's place.
"""

import argparse
import copy
import itertools
import time
import traceback
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
import torch
from common import milliseconds, training_step
from networks import SIZES, GCNWithHead, step
from torch import Tensor
from torch_geometric.nn import GATConv, GCNConv

import hyperform
from hyperform.models import HKN
from hyperform.nn import HKBlock, HKConv

WIDTH, KERNELS, TOLERANCE = 32, 4, 1e-4
# Nodes and edges: a batch of molecules, a sparse graph, a dense one and a large one.
GRAPHS = (960, 2_000), (20_000, 90_000), (5_000, 400_000), (200_000, 4_000_000)
SENTENCES = [" ".join(words) for words in np.random.default_rng(0).choice(list("abcdef"), (200, 5))]
RECORDING = pd.DataFrame({"x": np.sin(np.arange(2000) / 20), "state": np.arange(2000) // 63 % 2})
FITS: dict[str, dict[str, Any]] = {
    "nodes": {"data": "disease-tree", "share": 0.5, "direct": False, "bins": 0},
    "sampled nodes": {"data": "disease-tree", "share": 0.5, "direct": False, "bins": 0, "fanout": 5},
    "links": {"data": "disease-tree", "share": 0.5, "task": "link", "model": "hkn"},
    "paths": {"data": "paths", "model": "nkf"},
    "steps": {"paths": RECORDING, "target": "state", "random_forms": 96},
    "features": {"data": "paths", "task": "embed", "random_forms": 64},
    "meshes": {"data": "surfaces", "model": "hkn"},
    "hierarchy": {"hierarchy": nx.balanced_tree(3, 3, nx.DiGraph).reverse()},
    "map": {"data": "disease-tree", "task": "embed", "model": "hkn"},
    "translation": {"source": SENTENCES, "translation": [line[::-1] for line in SENTENCES], "hidden": 32, "layers": 1},
}


def agreement(device: str, **options: Any) -> str:
    """The output and every gradient in float32, against the reference in float64 on the CPU."""
    conv = HKConv(WIDTH, WIDTH + 1, KERNELS, edge_dim=3, backend="fused", **options)
    edges, upstream = torch.randint(300, (2, 3001)), torch.randn(300, WIDTH + 1)
    inputs = torch.randn(300, WIDTH) / 4, torch.randn(3001, 3) / 2, torch.rand(3001)

    def results(conv: HKConv, *where: Any) -> list[Tensor]:
        x, *values = (tensor.to(*where).requires_grad_() for tensor in copy.deepcopy(inputs))
        out = conv.to(*where)(x, edges.to(x.device), *values)
        gradients = torch.autograd.grad(out, [x, *values, *conv.parameters()], upstream.to(*where))
        return [tensor.detach().cpu().double() for tensor in (out, *gradients)]

    oracle = copy.deepcopy(conv)
    oracle.backend = "reference"
    return checked_error(results(conv, device), results(oracle, "cpu", torch.float64))


def network_agreement(device: str, **options: Any) -> str:
    """The same for a whole `HKN`, which also has the kernels for nodes, centroids and packing."""
    network = HKN(*SIZES, **options)
    x, edges = torch.randn(300, SIZES[0]), torch.randint(300, (2, 3001))
    oracle = HKN(*SIZES, **options, backend="reference").double()
    oracle.load_state_dict(network.state_dict())

    def results(network: HKN, x: Tensor) -> list[Tensor]:
        out = network(x, edges.to(x.device))
        gradients = torch.autograd.grad(out.sin().sum(), network.parameters())
        return [tensor.detach().cpu().double() for tensor in (out, torch.cat([d.flatten() for d in gradients]))]

    return checked_error(results(network.to(device), x.to(device)), results(oracle, x.double()))


def checked_error(results: list[Tensor], references: list[Tensor]) -> str:
    pairs = zip(results, references, strict=True)
    error = torch.stack([(actual - expected).norm() / expected.norm() for actual, expected in pairs]).max()
    if not error <= TOLERANCE:
        raise AssertionError(f"The relative error is {error:.1e}.")
    return f"relative error {error:.1e}"


def speed(device: str, nodes: int, edges: int) -> str:
    x, edge_index = torch.randn(nodes, WIDTH, device=device) / WIDTH**0.5, torch.randint(nodes, (2, edges)).to(device)
    layers = {
        "GCNConv": GCNConv(WIDTH, WIDTH),
        f"GATConv {KERNELS} x {WIDTH}": GATConv(WIDTH, WIDTH, heads=KERNELS),
        "HKConv": HKConv(WIDTH, WIDTH, KERNELS, backend="fused"),
        "HKConv, cached": HKConv(WIDTH, WIDTH, KERNELS, backend="fused", cached=True),
        "HKBlock": HKBlock(WIDTH, kernel_size=KERNELS, backend="fused"),
    }
    steps = {name: training_step(layer, x, edge_index) for name, layer in layers.items()}
    steps |= {"GCN": step(GCNWithHead(), nodes, edge_index), "HKN": step(HKN(*SIZES), nodes, edge_index)}
    return "; ".join(f"{name} {least:.2f} ms" for name, least in milliseconds(steps, 2, 3).items())


def fit(device: str, epochs: int, options: dict[str, Any]) -> str:
    return str(hyperform.fit(**options, epochs=epochs, device=device))


def checks(device: str, small: bool) -> Iterator[tuple[str, Callable[[], str]]]:
    for values in itertools.product(("spatial", "tangent"), ("self", "point"), ("mean", "attention")):
        options = dict(zip(("linear", "correlation", "aggr"), values, strict=True))
        yield ", ".join(values), partial(agreement, device, **options)
    yield "direct", partial(agreement, device, relative=False)
    yield "HKN", partial(network_agreement, device)
    yield "HKN, direct", partial(network_agreement, device, relative=False)
    for nodes, edges in GRAPHS[:1] if small else GRAPHS:
        yield f"{nodes:,} nodes and {edges:,} edges", partial(speed, device, nodes, edges)
    for name, options in FITS.items():
        yield name, partial(fit, device, 1 if small else 5, options)


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--small", action="store_true", help="Time only the smallest graph, and fit for one epoch.")
    given, failures = parser.parse_args(arguments), 0
    if given.device == "cuda" and not torch.cuda.is_available():
        print("torch sees no GPU, so nothing was measured. To try this script without one, pass --device cpu.")
        return 1
    print(f"{torch.cuda.get_device_name() if given.device == 'cuda' else 'The CPU'}, torch {torch.__version__}")
    for name, check in checks(given.device, given.small):
        torch.manual_seed(0)
        start = time.perf_counter()
        try:
            outcome = check()
        except Exception:
            outcome, failures = f"FAILED\n{traceback.format_exc()}", failures + 1
        print(f"{name} ({time.perf_counter() - start:.0f} s): {outcome}", flush=True)
    print(f"{failures} failed.")
    return min(failures, 1)


if __name__ == "__main__":
    raise SystemExit(main())
