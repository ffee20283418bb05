"""One HKConv, forward and backward, beside PyG's layers: python benchmarks/layer.py [DATASET ...]"""

import sys

import torch
from common import milliseconds, named_graph, training_step
from torch_geometric.nn import GATConv, GCNConv

from hyperform.nn import HKConv

WIDTH, KERNELS = 32, 4

if __name__ == "__main__":
    print(f"Width {WIDTH}, K = {KERNELS}, float32, {torch.get_num_threads()} threads; ms (and times HKConv's)")
    for name in sys.argv[1:] or ["squirrel", "actor", "pubmed"]:
        nodes, edge_index = named_graph(name)
        x = torch.randn(nodes, WIDTH) / WIDTH**0.5
        layers = {
            "HKConv": HKConv(WIDTH, WIDTH, KERNELS),
            "GCNConv": GCNConv(WIDTH, WIDTH),
            f"GATConv {KERNELS} x {WIDTH}": GATConv(WIDTH, WIDTH, heads=KERNELS),
            f"GATConv {KERNELS} x {WIDTH // KERNELS}": GATConv(WIDTH, WIDTH // KERNELS, heads=KERNELS),
        }
        times = milliseconds({title: training_step(layer, x, edge_index) for title, layer in layers.items()})
        cells = (f"{title} {time:.1f} ({time / times['HKConv']:.1f})" for title, time in times.items())
        print(f"{name}, {edge_index.size(1):,} edges:", " | ".join(cells))
