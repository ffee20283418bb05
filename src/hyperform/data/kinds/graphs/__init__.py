"""The two kinds of input that are plain graphs: the nodes of one graph, and many small graphs."""

import numpy as np

from hyperform.data.dataset import Graph, Links, Objects
from hyperform.data.duplicates import row_keys
from hyperform.data.features import Features
from hyperform.data.identity import as_hexadecimal, node_keys
from hyperform.data.inputs import TABLE, Inputs
from hyperform.data.kinds.base import InputKind, Purpose
from hyperform.data.kinds.graphs.objects import as_tables
from hyperform.data.kinds.graphs.tables import read_graph_tables
from hyperform.data.kinds.graphs.tu import read_tu

# A 60/20/20 split of n items has 0.12 n² pairs of a training and a test item.
_TRAIN_TEST_PAIRS = 0.6 * 0.2


class NodeInput(InputKind[Graph]):
    """The nodes of one graph. If the tables hold many graphs, the reader returns `Objects` of the kind "graphs"."""

    name = "nodes"
    tasks = ("node", "link", "embed")
    flags = (*TABLE, "directed", "time_column", "date_order")
    objects = False

    def read(self, inputs: Inputs, purpose: Purpose) -> Graph:
        return read_graph_tables(as_tables(inputs, purpose.layout), purpose)

    def item_keys(self, dataset: Graph) -> np.ndarray:
        return as_hexadecimal(node_keys(dataset))

    def duplicate_keys(self, dataset: Graph) -> np.ndarray | None:
        """The nodes' features, unless most nodes of a graph repeat another's: those name a type, such as a word."""
        if isinstance(dataset, Links):
            return None
        keys = row_keys(dataset.nodes, _TRAIN_TEST_PAIRS * len(dataset.nodes) ** 2)
        if keys is None or dataset.layout.edgeless:
            return keys
        return keys if len(np.unique(keys)) >= len(keys) / 2 else None

    def item_features(self, dataset: Graph, items: np.ndarray) -> Features:
        return dataset.nodes.take(items)


class GraphInput(InputKind[Objects]):
    """Many graphs, each with one target."""

    name = "graphs"
    flags = ("directed",)

    def read(self, inputs: Inputs, purpose: Purpose) -> Objects:
        return read_tu(inputs.tu)
