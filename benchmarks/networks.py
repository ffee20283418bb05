"""A training step of whole networks, beside a GCN: HYPERFORM_DATA=... python benchmarks/networks.py"""

from collections.abc import Callable

import numpy as np
import torch
from common import milliseconds, named_graph
from torch import Tensor
from torch_geometric.nn import GCN

from hyperform.data.named import read_named
from hyperform.models import HKN

SIZES = FEATURES, WIDTH, LAYERS, CLASSES = 16, 32, 2, 4
ATOMS = 960


def molecules() -> tuple[int, Tensor]:
    """The bonds, in both directions, among the first atoms of BACE."""
    bonds = read_named("bace", None).edge_index
    bonds = bonds[:, (bonds < ATOMS).all(0)]
    return ATOMS, torch.from_numpy(np.hstack([bonds, bonds[::-1]]))


class GCNWithHead(torch.nn.Module):
    """PyG's GCN with as many full-width layers as `HKN`, and a linear output layer."""

    def __init__(self, dropout: float = 0.0) -> None:
        super().__init__()
        self.gcn = GCN(FEATURES, WIDTH, LAYERS, dropout=dropout)
        self.head = torch.nn.Linear(WIDTH, CLASSES)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        return self.head(self.gcn(x, edge_index))


def step(network: torch.nn.Module, nodes: int, edge_index: Tensor) -> Callable[[], None]:
    """Forward, loss, backward and Adam, as a user's script has them: on a plain edge list, with no cache asked for."""
    device = edge_index.device
    x, labels = torch.randn(nodes, FEATURES, device=device), torch.randint(CLASSES, (nodes,), device=device)
    optimizer = torch.optim.Adam(network.to(device).parameters(), lr=1e-3)

    def run() -> None:
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(network(x, edge_index), labels)
        loss.backward()
        optimizer.step()
        loss.item()

    return run


if __name__ == "__main__":
    print(f"{torch.get_num_threads()} threads")
    for name, graph in {
        "Airport": named_graph("airport"),
        "PubMed": named_graph("pubmed"),
        "Atoms": molecules(),
    }.items():
        print(f"{name}, {graph[0]:,} nodes and {graph[1].size(1):,} edges")
        for dropout in (0.0, 0.5):
            networks = {
                "GCN": GCNWithHead(dropout),
                "HKN": HKN(*SIZES, dropout=dropout),
                "HKN, relative=False": HKN(*SIZES, dropout=dropout, relative=False),
            }
            times = milliseconds({label: step(network, *graph) for label, network in networks.items()})
            columns = (f"{label} {time:.1f} ms ({time / times['GCN']:.2f})" for label, time in times.items())
            print(f"  dropout {dropout}:", "; ".join(columns), flush=True)
