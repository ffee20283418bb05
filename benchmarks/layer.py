"""One HKConv, forward and backward, beside PyG's layers: python benchmarks/layer.py [DATASET ...]"""

import itertools
import sys
import warnings

import torch
from common import milliseconds, named_graph, training_step
from torch_geometric.nn import GATConv, GCNConv
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import to_torch_csr_tensor

from hyperform.nn import HKBlock, HKConv

WIDTH, KERNELS = 32, 4
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def report(title: str, steps: dict) -> None:
    times = milliseconds(steps, repeats=3)
    first = next(iter(times.values()))
    print(f"{title}:", " | ".join(f"{name} {time:.1f} ({time / first:.2f})" for name, time in times.items()))


def beside_pyg(name: str, x: torch.Tensor, edge_index: torch.Tensor) -> None:
    layers = {
        "HKConv": HKConv(WIDTH, WIDTH, KERNELS),
        "HKBlock": HKBlock(WIDTH, KERNELS),
        "GCNConv": GCNConv(WIDTH, WIDTH),
        f"GATConv {KERNELS} x {WIDTH}": GATConv(WIDTH, WIDTH, heads=KERNELS),
        f"GATConv {KERNELS} x {WIDTH // KERNELS}": GATConv(WIDTH, WIDTH // KERNELS, heads=KERNELS),
    }
    steps = {title: training_step(layer, x, edge_index) for title, layer in layers.items()}
    report(f"{name}, {edge_index.size(1):,} edges", steps)
    matrix = to_torch_csr_tensor(edge_index, size=len(x))
    steps = {
        "HKConv": training_step(HKConv(WIDTH, WIDTH, KERNELS), x, matrix),
        "GCNConv": training_step(GCNConv(WIDTH, WIDTH, normalize=False), x, gcn_norm(matrix)[0]),
    }
    report("  on a cached CSR matrix", steps)


def variants(x: torch.Tensor, edge_index: torch.Tensor) -> None:
    def step(x: torch.Tensor = x, values: dict | None = None, **options: object) -> object:
        return training_step(HKConv(WIDTH, WIDTH, KERNELS, **options).to(x.dtype), x, edge_index, **values or {})

    options = itertools.product(("spatial", "tangent"), ("self", "point"), ("mean", "attention"))
    steps = {"-".join(o): step(linear=o[0], correlation=o[1], aggr=o[2]) for o in options}
    steps |= {name: step(x / 2 / x.norm(dim=1).max(), manifold=name) for name in ("poincare", "klein")}
    edges = edge_index.size(1)
    steps["edge weights"] = step(values={"edge_weight": torch.rand(edges)})
    steps["4 bond types"] = step(values={"edge_attr": torch.eye(4)[torch.randint(4, (edges,))]}, edge_dim=4)
    steps["float64"] = step(x.double())
    report("  variants", steps)


def threads(x: torch.Tensor, edge_index: torch.Tensor) -> None:
    step, before = training_step(HKConv(WIDTH, WIDTH, KERNELS), x, edge_index), torch.get_num_threads()
    report("  threads", {count: lambda count=count: (torch.set_num_threads(count), step()) for count in (2, 1)})
    torch.set_num_threads(before)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Sparse")
    print(
        f"Width {WIDTH}, K = {KERNELS}, float32, {DEVICE}, {torch.get_num_threads()} threads; ms (and times the first)"
    )
    for name in sys.argv[1:] or ["squirrel", "actor", "pubmed"]:
        nodes, edge_index = named_graph(name)
        graph = (torch.randn(nodes, WIDTH) / WIDTH**0.5).to(DEVICE), edge_index.to(DEVICE)
        beside_pyg(name, *graph)
        if name == "squirrel":
            variants(*graph)
            threads(*graph)
