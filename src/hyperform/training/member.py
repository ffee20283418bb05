"""The model that one split gives."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import nn

from hyperform.data.dataset import Dataset
from hyperform.errors import InputError
from hyperform.models.forest import Forest
from hyperform.options import Options
from hyperform.training import networks
from hyperform.training.feeds import Feed, ObjectBatches, WholeGraph, all_outputs
from hyperform.training.forest import Rows
from hyperform.training.preparation import Preparation
from hyperform.training.sampled import SampledGraph
from hyperform.training.targets import Targets

# Past this size in edges, of which a node costs 20, even a model that trained on a whole graph predicts in parts.
_WHOLE_UP_TO = 20_000_000


@dataclass
class Member:
    """One network or an ensemble, with all that stands between it and the user's data."""

    options: Options
    chosen: dict[str, Any]  # the options that validation chose
    preparation: Preparation
    targets: Targets

    def __post_init__(self) -> None:
        self.networks = nn.ModuleList()

    def add_network(self) -> nn.Module:
        """One more for the ensemble, untrained."""
        self.networks.append(networks.build(replace(self.options, **self.chosen), self.preparation, self.targets.width))
        return self.networks[-1]

    def size(self) -> int:
        """The number of weights, or of a forest's nodes."""
        nodes = sum(len(network.threshold) for network in self.networks if isinstance(network, Forest))
        return nodes + sum(parameter.numel() for parameter in self.networks.parameters())

    def choices(self) -> str:
        return "".join(f", {name} {value}" for name, value in self.chosen.items())

    def to_json(self) -> dict[str, Any]:
        return {
            "networks": len(self.networks),
            "chosen": self.chosen,
            "preparation": self.preparation.to_json(),
            "targets": self.targets.to_json(),
        }

    @classmethod
    def from_json(cls, options: Options, stored: dict[str, Any]) -> Self:
        member = cls(
            options,
            stored["chosen"],
            Preparation.from_json(stored["preparation"]),
            Targets.from_json(stored["targets"]),
        )
        with torch.random.fork_rng(devices=[]):
            for _ in range(stored["networks"]):
                member.add_network()
        return member

    def feed(self, dataset: Dataset, device: torch.device, training: bool = False) -> Feed:
        self.networks.to(device)
        if self.options.model == "forest":
            return Rows(dataset, self.preparation)
        if dataset.owner is None:
            large = 20 * len(dataset.nodes) + dataset.edge_index.shape[1] > _WHOLE_UP_TO
            if self.options.fanout or (large and not training):
                sizes = self.options.batch_size or 1, self.options.fanout or 1
                return SampledGraph(dataset, self.preparation, *sizes, device)
            return WholeGraph(self.preparation(dataset), dataset.pairs.ends if dataset.pairs else None, device)
        return ObjectBatches(
            self.preparation.objects(dataset, "2" in (self.options.k or ())),
            self.options.batch_size or 1,
            self.options.rotate,
            device,
        )

    def predict(self, dataset: Dataset, device: torch.device, items: np.ndarray | None = None) -> np.ndarray:
        """For each network, what `Targets.decode` gives for all items. It is NaN for the unreadable or unasked."""
        items = np.flatnonzero(dataset.readable()) if items is None else items
        outputs = torch.full((len(self.networks), len(dataset.ids), self.targets.width), torch.nan, dtype=torch.float64)
        if len(items):
            feed = self.feed(dataset, device)
            outputs[:, items] = torch.stack([all_outputs(feed, network, items) for network in self.networks]).to(
                outputs
            )
        return np.stack([self.targets.decode(each) for each in outputs])


def find_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"--device {name} cannot be used here: {str(error).splitlines()[0]}") from error
