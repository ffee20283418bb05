"""HKN on a graph of two kinds of node, and why it predicts what it does: python examples/heterogeneous.py [FOLDER]

A customer complains if one of their four purchases was faulty, which only that item's features tell. PyG's
`to_hetero` gives each relation its own blocks, and its `GNNExplainer` finds the purchase behind a complaint.
"""

import sys
from pathlib import Path

import torch
from matplotlib.figure import Figure
from torch_geometric.data import HeteroData
from torch_geometric.explain import Explainer, GNNExplainer
from torch_geometric.nn import to_hetero
from torch_geometric.transforms import ToUndirected

from hyperform.models import HKN
from hyperform.optim import RiemannianAdam, param_groups

CUSTOMERS, ITEMS, TRAINED = 400, 60, 300
BOUGHT = "item", "bought_by", "customer"


def shop() -> HeteroData:
    data, items = HeteroData(), torch.rand(CUSTOMERS, ITEMS).argsort()[:, :4]
    data["item"].faulty = faulty = torch.arange(ITEMS) < 9
    data["item"].x = torch.cat([3.0 * faulty[:, None], 0.3 * torch.randn(ITEMS, 4)], 1)
    data["customer"].x, data["customer"].y = 0.3 * torch.randn(CUSTOMERS, 2), faulty[items].any(1).long()
    data[BOUGHT].edge_index = torch.stack([items.flatten(), torch.arange(CUSTOMERS).repeat_interleave(4)])
    return ToUndirected()(data)


class Complaints(torch.nn.Module):
    """An explainer wants the output of one kind of node."""

    def __init__(self, data: HeteroData) -> None:
        super().__init__()
        self.network = to_hetero(HKN(-1, 16, num_layers=2, out_channels=2), data.metadata(), aggr="mean")

    def forward(self, x: dict, edge_index: dict) -> torch.Tensor:
        return self.network(x, edge_index)["customer"]


def main(out: Path) -> float:
    """The accuracy on customers that were not trained on, or 0 if the explanation blames a sound item."""
    torch.manual_seed(0)
    data = shop()
    model, graph, y = Complaints(data), (data.x_dict, data.edge_index_dict), data["customer"].y
    optimizer = RiemannianAdam(param_groups(model), lr=0.01)
    for _ in range(60):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(*graph)[:TRAINED], y[:TRAINED]).backward()
        optimizer.step()
    accuracy = (model(*graph).argmax(1) == y)[TRAINED:].float().mean().item()

    customer = TRAINED + int(y[TRAINED:].argmax())
    config = {"mode": "multiclass_classification", "task_level": "node", "return_type": "raw"}
    explainer = Explainer(model, GNNExplainer(epochs=50, lr=0.1), "model", config, edge_mask_type="object")
    items, buyers = data[BOUGHT].edge_index
    mask, items = explainer(*graph, index=customer)[BOUGHT].edge_mask[buyers == customer], items[buyers == customer]

    figure, faulty = Figure(figsize=(5, 3), layout="constrained"), data["item"].faulty
    axes = figure.subplots()
    axes.bar([f"item {item}" + "\n(faulty)" * int(faulty[item]) for item in items], mask.tolist())
    axes.set(title=f"Why customer {customer} is expected to complain", ylabel="Importance of the purchase")
    out.mkdir(parents=True, exist_ok=True)
    figure.savefig(out / "heterogeneous.png")
    return accuracy if faulty[items[mask.argmax()]] else 0.0


if __name__ == "__main__":
    print(f"Held-out accuracy: {main(Path(*sys.argv[1:])):.3f}. See heterogeneous.png.")
