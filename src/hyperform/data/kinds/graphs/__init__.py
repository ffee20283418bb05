"""The two kinds of input that are plain graphs: the nodes of one graph, and many small graphs."""

from typing import Any

import numpy as np

from hyperform.data.dataset import Dataset
from hyperform.data.features import Features
from hyperform.data.identity import node_keys, spelled
from hyperform.data.inputs import TABLE, Inputs
from hyperform.data.kinds.base import InputKind, Purpose
from hyperform.data.kinds.graphs.objects import as_tables
from hyperform.data.kinds.graphs.tables import read_graph_tables
from hyperform.data.kinds.graphs.tu import read_tu

# Above this adjusted homophily, neighbours count as alike.
_ALIKE = 0.25
_FEW_LABELS = 500


class Nodes(InputKind):
    """The nodes of one graph. Where its tables hold many graphs, its reader gives `Graphs` instead."""

    tasks = ("node", "link")
    flags = (*TABLE, "directed", "time_column", "date_order")
    objects = False
    portfolio = {
        "mlp": {"model": "mlp", "share": 0.0, "bins": 0},
        "appnp": {"model": "appnp", "bins": 0},
        "gcn": {"model": "gcn", "share": 0.0, "bins": 0},
        "boost": {"model": "boost"},
        "hkn": {"model": "hkn", "share": 0.0, "direct": True},
        "hkn, neighbours": {"model": "hkn", "share": 0.95, "direct": True, "base": "sum", "hidden": 32, "bins": 0},
        "sage": {"model": "sage", "share": 0.0, "bins": 0},
        "forest": {"model": "forest", "trees": 200},
        "sage, deep": {"model": "sage", "share": 0.0, "layers": 10, "hidden": 32, "norm": "batch", "bins": 0},
    }

    def read(self, inputs: Inputs, purpose: Purpose) -> Dataset:
        return read_graph_tables(as_tables(inputs, purpose.layout), purpose)

    def item_keys(self, dataset: Dataset) -> np.ndarray:
        return spelled(node_keys(dataset))

    def item_features(self, dataset: Dataset, items: np.ndarray) -> Features:
        return dataset.nodes.take(items)

    def advice(self, found: dict[str, Any]) -> tuple[list[str], list[str]]:
        delta, alike = found["delta"], (found.get("homophily") or {}).get("adjusted")
        if alike is None:
            models, advice = ["hkn", "gcn", "mlp", "forest"], [] if "task" in found else ["Name a --target for more."]
        elif alike > _ALIKE:
            models, advice = ["hkn", "gcn", "gat", "forest"], ["Neighbours are alike, so averaging them should help."]
        else:
            models = ["hkn", "sage", "mlp", "forest"]
            advice = ["Neighbours are not alike: mlp shows whether edges help."]
        if found["edges"] and delta["value"] <= 1 and 4 * delta["value"] <= delta["diameter"]:
            advice.append("The graph is like a tree, where hyperbolic space has most to offer.")
        if found.get("parts", {}).get("train", _FEW_LABELS) < _FEW_LABELS:
            advice.append("With so few labels, one split's score is noisy: use --splits 5.")
        return models, advice


class Graphs(InputKind):
    """Many graphs, each with one target."""

    flags = ("directed",)

    def read(self, inputs: Inputs, purpose: Purpose) -> Dataset:
        return read_tu(inputs.tu)
