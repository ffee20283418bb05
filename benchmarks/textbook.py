"""The simple tools that a user would try first: HYPERFORM_DATA=... python benchmarks/textbook.py"""

import numpy as np
import pandas as pd
import torch
from common import named_graph
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.nn import APPNP, GCNConv

import hyperform
from hyperform.data.named import read_named
from hyperform.data.structure import adjacency
from hyperform.geometry import hyperboloid

SEEDS, EPOCHS, LINK_SPLITS = 10, 200, 3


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


def ranks_on_airport(seed: int) -> dict[str, np.ndarray]:
    """Each test link's rank, from either end, among all nodes that the end has no link to. A tie counts half."""
    dataset, run = read_named("airport", None), hyperform.fit("airport", task="link", seed=seed)
    links, count = run.predictions.query("target == '1'"), len(dataset.ids)
    ends = np.stack([pd.Index(dataset.ids).get_indexer(links[end]) for end in ("source_id", "target_id")])
    train, test = (ends[:, links.split == part] for part in ("train", "test"))
    nodes = pd.DataFrame(dataset.nodes.numbers, columns=dataset.layout.nodes.numeric).assign(id=dataset.ids)
    edges = pd.DataFrame(dataset.ids[train.T], columns=["source", "target"])
    points = torch.tensor(run.embed(nodes=nodes, edges=edges).drop(columns="id").to_numpy())
    known = adjacency(train, count).astype(float)
    scores = {
        "hkn": -hyperboloid.pairwise_dist(points, points).numpy(),
        "Common neighbours": (known @ known).toarray(),
        "Resource allocation": (known / known.sum(0).clip(1) @ known).toarray(),
    }
    sources, targets = np.hstack([test, test[::-1]])
    rivals = ~(adjacency(ends, count).toarray() | np.eye(count, dtype=bool))[sources]
    margins = {name: table[sources] - table[sources, targets, None] for name, table in scores.items()}
    return {name: 1 + ((np.sign(margin) + 1) / 2 * rivals).sum(1) for name, margin in margins.items()}


if __name__ == "__main__":
    for name in ("GCN", "APPNP"):
        accuracies = [100 * on_cora(name, seed) for seed in range(SEEDS)]
        print(f"Cora, {name}: {np.mean(accuracies):.1f} +- {np.std(accuracies, ddof=1):.1f}", flush=True)
    splits = [ranks_on_airport(seed) for seed in range(LINK_SPLITS)]
    for name in splits[0]:
        mrr, hits = np.transpose([(np.mean(1 / ranks[name]), np.mean(ranks[name] <= 10)) for ranks in splits])
        print(f"Airport, {name}: MRR {mrr.mean():.3f} +- {mrr.std(ddof=1):.3f}, Hits@10 {hits.mean():.3f}")
