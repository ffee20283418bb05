"""How items reach a network."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn

from hyperform.training.preparation import Graph


class Feed(Protocol):
    def batches(self, items: np.ndarray, training: bool) -> Sequence[np.ndarray]:
        """The items in batches: in order, unless for training."""

    def outputs(self, network: nn.Module, items: np.ndarray) -> Tensor:
        """`[items, outputs]` for one batch."""


class WholeGraph:
    """Nodes, all in one batch."""

    def __init__(self, graph: Graph, device: torch.device) -> None:
        self.graph = graph.to(device)

    def batches(self, items: np.ndarray, training: bool) -> Sequence[np.ndarray]:
        return [items]

    def outputs(self, network: nn.Module, items: np.ndarray) -> Tensor:
        return network(*self.graph)[items]


@torch.no_grad()
def all_outputs(feed: Feed, network: nn.Module, items: np.ndarray) -> Tensor:
    network.eval()
    return torch.cat([feed.outputs(network, batch) for batch in feed.batches(items, training=False)])
