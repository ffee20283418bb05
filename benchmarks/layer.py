"""One HKConv, forward and backward, beside PyG's layers: python benchmarks/layer.py [DATASET ...]

On squirrel-filtered it times the layers of the published networks, beside their own matrix products.
"""

import itertools
import sys
import warnings
from collections.abc import Callable

import torch
from common import milliseconds, named_graph, training_step
from torch_geometric.nn import GATConv, GCNConv
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import to_torch_csr_tensor

from hyperform.models import PublishedHKN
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
        "HKBlock": HKBlock(WIDTH, kernel_size=KERNELS),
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


def matrix_products(conv: HKConv, num_edges: int, rows_at_once: int) -> Callable[[], None]:
    """The float32 products of a vector for each edge with each matrix: one forward and two backward."""
    operands = []
    for maps in filter(None, (conv.maps, conv.message_map)):
        weight = maps.weight.detach().flatten(0, 1)
        features, d_out = (torch.randn(rows_at_once, width, device=DEVICE) for width in weight.shape[::-1])
        operands.append((weight, features, d_out, *map(torch.empty_like, (weight, features, d_out))))

    def step() -> None:
        for start in range(0, num_edges, rows_at_once):
            rows = slice(min(rows_at_once, num_edges - start))
            for weight, features, d_out, d_weight, d_features, out in operands:
                torch.mm(features[rows], weight.T, out=out[rows])
                torch.mm(d_out[rows], weight, out=d_features[rows])
                torch.mm(d_out[rows].T, features[rows], out=d_weight)
        if DEVICE == "cuda":
            torch.cuda.synchronize()

    return step


def published(name: str, x: torch.Tensor, edge_index: torch.Tensor) -> None:
    """The layers of the paper's networks, with ReLU and dropout on each edge.

    The products write to memory that is already allocated. They are timed over all edges at once, and in blocks that
    stay in the cache, which is their least possible time.
    """
    num_edges = edge_index.size(1)
    print(f"{name}, {num_edges:,} edges, as published:")
    for variant in ("skn", "lkn", "bkn", "bkn-iso"):
        conv = PublishedHKN(variant, WIDTH, WIDTH, 2, dropout=0.2, kernel_size=KERNELS).convs[0]
        steps = {
            "layer": training_step(conv, conv.space.lower(x, x.dtype), edge_index),
            "its products": matrix_products(conv, num_edges, num_edges),
            "in blocks": matrix_products(conv, num_edges, 2048),
        }
        times = milliseconds(steps, repeats=3)
        layer = times.pop("layer")
        columns = (f"{label} {time:.1f} (layer / products {layer / time:.2f})" for label, time in times.items())
        print(f"  {variant}: layer {layer:.1f} |", " | ".join(columns))


def threads(x: torch.Tensor, edge_index: torch.Tensor) -> None:
    step, before = training_step(HKConv(WIDTH, WIDTH, KERNELS), x, edge_index), torch.get_num_threads()
    report("  threads", {count: lambda count=count: (torch.set_num_threads(count), step()) for count in (2, 1)})
    torch.set_num_threads(before)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Sparse")
    print(
        f"Width {WIDTH}, K = {KERNELS}, float32, {DEVICE}, {torch.get_num_threads()} threads; ms (and times the first)"
    )
    for name in sys.argv[1:] or ["squirrel-filtered", "squirrel", "actor", "pubmed"]:
        nodes, edge_index = named_graph(name)
        graph = (torch.randn(nodes, WIDTH) / WIDTH**0.5).to(DEVICE), edge_index.to(DEVICE)
        if name == "squirrel-filtered":
            published(name, *graph)
        else:
            beside_pyg(name, *graph)
        if name == "squirrel":
            variants(*graph)
            threads(*graph)
