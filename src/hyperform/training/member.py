"""The model that one split gives."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import nn

from hyperform.data.dataset import Dataset
from hyperform.errors import InputError
from hyperform.options import Options
from hyperform.training import networks
from hyperform.training.feeds import Feed, ObjectBatches, WholeGraph, all_outputs
from hyperform.training.preparation import Preparation
from hyperform.training.targets import Targets


@dataclass
class Member:
    """A network with all that stands between it and the user's data."""

    options: Options
    chosen: dict[str, Any]  # the options that validation chose
    preparation: Preparation
    targets: Targets

    def __post_init__(self) -> None:
        options = replace(self.options, **self.chosen)
        self.network: nn.Module = networks.build(options, self.preparation, self.targets.width)

    def to_json(self) -> dict[str, Any]:
        return {
            "chosen": self.chosen,
            "preparation": asdict(self.preparation),
            "targets": asdict(self.targets),
        }

    @classmethod
    def from_json(cls, options: Options, stored: dict[str, Any]) -> Self:
        with torch.random.fork_rng(devices=[]):
            return cls(
                options,
                stored["chosen"],
                Preparation.from_json(stored["preparation"]),
                Targets(**stored["targets"]),
            )

    def feed(self, dataset: Dataset, device: torch.device) -> Feed:
        self.network.to(device)
        if dataset.owner is None:
            return WholeGraph(self.preparation(dataset), device)
        return ObjectBatches(
            self.preparation.objects(dataset, "2" in (self.options.k or ())),
            self.options.batch_size or 1,
            self.options.rotate,
            device,
        )

    def predict(self, dataset: Dataset, device: torch.device) -> np.ndarray:
        """Every item's prediction, as `Targets.decode` gives it, or NaN if the item could not be read."""
        items, outputs = (
            np.flatnonzero(dataset.readable()),
            torch.full((len(dataset.ids), self.targets.width), torch.nan),
        )
        if len(items):
            outputs[items] = all_outputs(self.feed(dataset, device), self.network, items).to(outputs)
        return self.targets.decode(outputs)


def find_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"--device {name} cannot be used here: {str(error).splitlines()[0]}") from error
