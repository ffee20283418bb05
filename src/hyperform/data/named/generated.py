"""Data sets that are made on the spot, the same each time."""

import numpy as np

from hyperform.data.dataset import Dataset, Layout, numbered, target_table
from hyperform.data.features import Columns, Features

# Unlike `default_rng`, this generator's stream is promised never to change.
_Random = np.random.RandomState


def disease_tree(count: int = 1500) -> Dataset:
    """An infection that spreads down a random tree, most readily to the susceptible, and now and then breaks out.

    A node shows its susceptibility and three weak symptoms. Those of its relatives tell more.
    """
    random = _Random(0)
    parent = [random.randint(child // 4, child // 3 + 1) for child in range(1, count)]
    susceptibility = random.uniform(size=count)
    infected = np.zeros(count, bool)
    for child, source in enumerate(parent, start=1):
        chance = 0.85 + 0.15 * susceptibility[child] if infected[source] else 0.1 * susceptibility[child]
        infected[child] = child % 2 if child < 16 else random.uniform() < chance
    symptoms = 0.9 * infected[:, None] + random.normal(size=(count, 3))
    nodes = Features(Columns(["susceptibility", "fever", "cough", "fatigue"]), np.c_[susceptibility, symptoms])
    targets = target_table("disease-tree", np.where(infected, "infected", "healthy"), ["state"])
    edge_index = np.stack([parent, np.arange(1, count)])
    return Dataset("disease-tree", Layout(nodes.columns), numbered(count), nodes, edge_index, targets=targets)
