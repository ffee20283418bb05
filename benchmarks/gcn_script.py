"""What a user would write in our place, for Airport's two files: python benchmarks/gcn_script.py NODES EDGES"""

import sys

import pandas as pd
import torch
from torch_geometric.nn import GCN
from torch_geometric.utils import to_undirected

nodes, edges = pd.read_csv(sys.argv[1], index_col=0), pd.read_csv(sys.argv[2])
features = nodes.drop(columns=["label", "label_source", "original_id"])
x = torch.tensor(((features - features.mean()) / features.std()).to_numpy(), dtype=torch.float32)
y = torch.tensor(pd.factorize(nodes.label)[0])
edge_index = to_undirected(torch.stack([torch.tensor(nodes.index.get_indexer(edges[end])) for end in edges]))

torch.manual_seed(0)
train, val, test = torch.randperm(len(y)).tensor_split([len(y) * 6 // 10, len(y) * 8 // 10])
network = GCN(x.size(1), 32, 2, int(y.max()) + 1)
optimizer, best = torch.optim.Adam(network.parameters(), lr=0.01), (0.0, 0.0)
for _ in range(200):
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(network.train()(x, edge_index)[train], y[train]).backward()
    optimizer.step()
    with torch.no_grad():
        right = (network.eval()(x, edge_index).argmax(1) == y).float()
    if right[val].mean() > best[0]:
        best = right[val].mean().item(), right[test].mean().item()
print(f"gcn: test accuracy {best[1]:.4f}")
