"""The loss on targets, and the meaning of a network's outputs: logits, or standardised amounts."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hyperform.data.targets import Targets
from hyperform.tasks.supervised import metrics
from hyperform.training import inference, processes
from hyperform.training.loaders.graphs import SampledGraph


@dataclass
class Supervised:
    """The objective of predicting each item's targets. It is given no test item."""

    loader: Any
    targets: Targets
    encoded: np.ndarray  # from `Targets.encode`
    train: np.ndarray
    val: np.ndarray
    metric: str
    balance: bool = False
    _: KW_ONLY
    groups: Callable[[], np.ndarray] | None = None  # numbers the items that belong together
    consistency: float = 0.0  # needs classes, and `full_batch`
    full_batch: bool = False  # each step computes the outputs of all the nodes of one graph

    def __post_init__(self) -> None:
        self.higher_is_better = metrics.METRICS[self.metric].higher_is_better
        self._weights = self.targets.balancing(self.encoded, self.train) if self.balance else None

    def batches(self) -> Sequence[np.ndarray]:
        return [self.train] if self.full_batch else self.loader.batches(self.train, training=True)

    def loss(self, network: nn.Module, batch: np.ndarray) -> Tensor:
        if self.full_batch:
            return self._full_batch_loss(network, batch)
        if not len(own := processes.current().own(batch)):
            return torch.zeros(())
        labels = [self.targets.known(self.encoded[items]).sum() for items in (own, batch)]
        return self._loss(inference.outputs(self.loader, network, own), own) * (labels[0] / labels[1])

    def _full_batch_loss(self, network: nn.Module, batch: np.ndarray) -> Tensor:
        if self.consistency:
            loss = self._consistency_loss(network, batch)
        else:
            loss = self._loss(inference.outputs_of_all_nodes(self.loader, network)[batch], batch)
        share = loss / processes.current().size
        # Every process has the whole loss. On a sampled graph its gradient already covers only that process's nodes.
        return loss + (share - loss).detach() if isinstance(self.loader, SampledGraph) else share

    def _consistency_loss(self, network: nn.Module, batch: np.ndarray) -> Tensor:
        """The supervised loss, plus one that trains confident nodes towards their sharpened output without dropout.

        Dividing by each class's mean probability keeps one class from taking over.
        """
        with torch.no_grad():
            teacher = _logits(self.targets, inference.outputs_of_all_nodes(self.loader, network.eval())).softmax(2)
            sharpened = functional.normalize(teacher.square() / teacher.mean(0).clamp_min(1e-12), p=1, dim=2)
        outputs = inference.outputs_of_all_nodes(self.loader, network.train())
        losses = -(sharpened * _logits(self.targets, outputs).log_softmax(2).nan_to_num(neginf=0)).sum(2)
        return self._loss(outputs[batch], batch) + self.consistency * (losses * (teacher.amax(2) > 0.5)).mean()

    def validate(self, network: nn.Module) -> tuple[float, float]:
        outputs = inference.all_outputs(self.loader, network, self.val)
        if not outputs.isfinite().all():
            return np.nan, np.nan
        score = metrics.score(self.metric, self.encoded[self.val], decode(self.targets, outputs), self.targets.classes)
        return score, self._loss(outputs, self.val).item()

    def _loss(self, outputs: Tensor, items: np.ndarray) -> Tensor:
        """Cross entropy or squared error, as a mean over the labels that there are, each with its weight."""
        targets, encoded = self.targets, torch.from_numpy(self.encoded[items])
        known = targets.known(encoded)
        if targets.classes:
            wanted = encoded[known].to(outputs.device)
            losses = functional.cross_entropy(_logits(targets, outputs)[known], wanted, reduction="none")
        else:
            standard = (encoded - encoded.new_tensor(targets.mean)) / encoded.new_tensor(targets.scale)
            losses = (outputs[known] - standard[known].to(outputs.dtype).to(outputs.device)).square()
        if self._weights is not None:
            losses = losses * torch.from_numpy(self._weights[items])[known].to(outputs.device)
        return losses.sum() / max(1, len(losses))


def decode(targets: Targets, outputs: Tensor) -> np.ndarray:
    """Turn outputs into `[items, targets, widest]` probabilities, or `[items, targets]` amounts in the user's units."""
    outputs = outputs.detach().cpu().double()
    if targets.classes:
        return _logits(targets, outputs).softmax(2).numpy()
    return outputs.numpy() * targets.scale + targets.mean


def of_labels(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """`[items, targets]`: the decoded probability of each encoded label. It is arbitrary where none is known."""
    return np.take_along_axis(probabilities, labels.clip(0)[:, :, None], 2)[:, :, 0]


def _logits(targets: Targets, outputs: Tensor) -> Tensor:
    logits = outputs.unflatten(1, (len(targets.names), -1))
    counts = torch.tensor([len(classes) for classes in targets.classes], device=outputs.device)
    return logits.masked_fill(torch.arange(logits.size(2), device=outputs.device) >= counts[:, None], -torch.inf)
