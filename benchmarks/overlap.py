"""What splits that overlap do to a score: python benchmarks/overlap.py [NAME:MODEL ...]

A split for two classes draws from the nodes whose label is not 0, and from those whose label is not 1. With more
classes most nodes are in both lists, so that a test node of one is often a training node of the other.
"""

import sys

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.nn import MLP

from hyperform.data.dataset import Split
from hyperform.data.named import read_named
from hyperform.data.structure import simplified
from hyperform.models import PublishedHKN
from hyperform.optim import RiemannianAdam, param_groups

SEEDS, EPOCHS, WIDTH = 3, 300, 32


def overlapping(labels: np.ndarray, seed: int) -> Split:
    """A fifth of the shorter list's length from each list validates, and as much tests."""
    lists = [
        np.random.default_rng([seed, left_out]).permutation(np.flatnonzero(labels != left_out)) for left_out in (0, 1)
    ]
    fifth = min(map(len, lists)) // 5
    val, test, train = map(np.concatenate, zip(*(np.split(nodes, [fifth, 2 * fifth]) for nodes in lists), strict=True))
    return Split(train, val, test)


def right_at_best_epoch(network: nn.Module, inputs: tuple[Tensor, ...], labels: Tensor, split: Split) -> np.ndarray:
    """For each node, whether it is classed rightly at the epoch that validation chooses."""
    optimizer, epochs = RiemannianAdam(param_groups(network), lr=0.005), []
    for _ in range(EPOCHS):
        optimizer.zero_grad()
        nn.functional.cross_entropy(network.train()(*inputs)[split.train], labels[split.train]).backward()
        optimizer.step()
        with torch.no_grad():
            epochs.append((network.eval()(*inputs).argmax(1) == labels).numpy())
    return max(epochs, key=lambda right: right[split.val].mean())


def measure(name: str, model: str) -> str:
    dataset, scores = read_named(name, None), []
    x = torch.tensor(dataset.nodes.numbers.toarray()).float()
    classes, labels = np.unique(dataset.targets.cells[:, 0], return_inverse=True)
    edge_index = simplified(torch.from_numpy(dataset.edge_index), len(x), False, None, None)[0]
    for seed in range(SEEDS):
        row = []
        for split in (dataset.splits[seed], overlapping(labels, seed)):
            torch.manual_seed(seed)
            if model == "mlp":
                network, inputs = MLP([x.size(1), WIDTH, len(classes)], norm=None), (x,)
            else:
                network, inputs = PublishedHKN(model, x.size(1), WIDTH, 2, len(classes), 0.0, "node"), (x, edge_index)
            row.append(
                (right := right_at_best_epoch(network, inputs, torch.from_numpy(labels), split)[split.test]).mean()
            )
        seen = np.isin(split.test, split.train)
        scores.append([*row, seen.mean(), right[seen].mean(), right[~seen].mean()])
    text = "published splits {:.1%}; overlapping {:.1%}; {:.0%} of those are trained on: {:.1%}, the rest {:.1%}"
    return f"{name}, {model}: {text.format(*np.mean(scores, 0))}"


if __name__ == "__main__":
    for request in sys.argv[1:] or ("cornell:mlp", "cornell:skn", "actor:mlp"):
        print(measure(*request.split(":")), flush=True)
