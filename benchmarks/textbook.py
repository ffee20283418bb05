"""The simple tools that a user would try first: HYPERFORM_DATA=... python benchmarks/textbook.py"""

import numpy as np
import torch
from common import named_graph
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.nn import APPNP, GCNConv

from hyperform.data.named import read_named

SEEDS, EPOCHS = 10, 200


class TwoLayers(nn.Module):
    """The GCN of Kipf and Welling (2017), or the APPNP of Gasteiger et al. (2019), with their settings."""

    def __init__(self, name: str, features: int, classes: int) -> None:
        super().__init__()
        if name == "GCN":
            self.layers = nn.ModuleList([GCNConv(features, 16, cached=True), GCNConv(16, classes, cached=True)])
        else:
            self.layers = nn.ModuleList([nn.Linear(features, 64), nn.Linear(64, classes), APPNP(10, 0.1, cached=True)])

    def forward(self, x: Tensor, edges: Tensor) -> Tensor:
        def through(layer: nn.Module, x: Tensor) -> Tensor:
            return layer(x) if isinstance(layer, nn.Linear) else layer(x, edges)

        kept = functional.dropout(x.values(), 0.5, self.training)
        x = through(self.layers[0], torch.zeros(x.shape).index_put_(tuple(x.indices()), kept)).relu()
        x = functional.dropout(x, 0.5, self.training)
        for layer in self.layers[1:]:
            x = through(layer, x)
        return x


def on_cora(name: str, seed: int) -> float:
    """The test accuracy at the epoch that validation chooses."""
    dataset, (_, edges) = read_named("cora", None), named_graph("cora")
    x = functional.normalize(torch.tensor(dataset.nodes.numbers.toarray()), p=1).to_sparse()
    labels, (train, val, test) = torch.tensor(dataset.targets.cells[:, 0].astype(int)), dataset.splits[0]
    torch.manual_seed(seed)
    network, scores = TwoLayers(name, x.size(1), 7), []
    optimizer = torch.optim.Adam(network.parameters(), lr=0.01, weight_decay=5e-4)
    for _ in range(EPOCHS):
        optimizer.zero_grad()
        functional.cross_entropy(network.train()(x, edges)[train], labels[train]).backward()
        optimizer.step()
        with torch.no_grad():
            right = (network.eval()(x, edges).argmax(1) == labels).numpy()
        scores.append((right[val].mean(), right[test].mean()))
    return max(scores, key=lambda pair: pair[0])[1]


if __name__ == "__main__":
    for name in ("GCN", "APPNP"):
        accuracies = [100 * on_cora(name, seed) for seed in range(SEEDS)]
        print(f"Cora, {name}: {np.mean(accuracies):.1f} +- {np.std(accuracies, ddof=1):.1f}", flush=True)
