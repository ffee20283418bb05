"""The loss of a network that predicts classes or regression targets."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hyperform.data.targets import Targets
from hyperform.learners.outputs import decode, logits_of
from hyperform.tasks.supervised import metrics
from hyperform.training import inference, processes
from hyperform.training.loaders import Loader
from hyperform.training.loaders.graphs import SampledGraph, WholeGraph

# The consistency loss applies to nodes whose most likely class has a greater probability.
_CONFIDENT = 0.5


@dataclass
class SupervisedObjective:
    """Cross entropy or squared error on the training items. It is given no test item."""

    loader: Loader
    targets: Targets
    labels: np.ndarray  # from `Targets.encode`, for all items
    train: np.ndarray
    val: np.ndarray
    metric: str
    balance: bool = False
    _: KW_ONLY
    consistency: float = 0.0  # needs classes, and `full_batch`
    full_batch: bool = False  # each step computes the outputs of all the nodes of one graph

    def __post_init__(self) -> None:
        self.higher_is_better = metrics.METRICS[self.metric].higher_is_better
        self._weights = self.targets.balancing(self.labels, self.train) if self.balance else None

    def batches(self) -> Sequence[np.ndarray]:
        return [self.train] if self.full_batch else self.loader.batches(self.train, training=True)

    def loss(self, network: nn.Module, batch: np.ndarray) -> Tensor:
        if self.full_batch:
            return self._full_batch_loss(network, batch)
        items = processes.current().shard(batch)
        if not len(items):
            return torch.zeros(())
        share_of_labels = self.targets.known(self.labels[items]).sum() / self.targets.known(self.labels[batch]).sum()
        return self._label_loss(inference.outputs(self.loader, network, items), items) * share_of_labels

    def validate(self, network: nn.Module) -> tuple[float, float]:
        outputs = inference.all_outputs(self.loader, network, self.val)
        if not outputs.isfinite().all():
            return np.nan, np.nan
        score = metrics.score(self.metric, self.labels[self.val], decode(self.targets, outputs), self.targets.classes)
        return score, self._label_loss(outputs, self.val).item()

    def _full_batch_loss(self, network: nn.Module, batch: np.ndarray) -> Tensor:
        assert isinstance(self.loader, WholeGraph | SampledGraph)
        teacher = None
        if self.consistency:
            with torch.no_grad():
                teacher = inference.outputs_of_all_nodes(self.loader, network.eval())
        outputs = inference.outputs_of_all_nodes(self.loader, network.train())
        loss = self._label_loss(outputs[batch], batch)
        if teacher is not None:
            loss = loss + self.consistency * self._consistency_loss(outputs, teacher)
        share = loss / processes.current().size
        # Every process has the whole loss. On a sampled graph its gradient already covers only that process's nodes.
        return loss + (share - loss).detach() if isinstance(self.loader, SampledGraph) else share

    def _consistency_loss(self, outputs: Tensor, teacher: Tensor) -> Tensor:
        """Train the outputs under dropout towards the sharpened outputs without dropout, for confident nodes.

        Dividing by each class's mean probability keeps one class from taking over.
        """
        probabilities = logits_of(self.targets, teacher).softmax(2)
        sharpened = functional.normalize(probabilities.square() / probabilities.mean(0).clamp_min(1e-12), p=1, dim=2)
        log_probabilities = logits_of(self.targets, outputs).log_softmax(2).nan_to_num(neginf=0)
        losses = -(sharpened * log_probabilities).sum(2)
        return (losses * (probabilities.amax(2) > _CONFIDENT)).mean()

    def _label_loss(self, outputs: Tensor, items: np.ndarray) -> Tensor:
        """The mean loss over the labels that these items have, each with its weight."""
        targets = self.targets
        labels = torch.from_numpy(self.labels[items])
        known = torch.from_numpy(targets.known(self.labels[items]))
        if targets.classes:
            classes = labels[known].to(outputs.device)
            losses = functional.cross_entropy(logits_of(targets, outputs)[known], classes, reduction="none")
        else:
            standardised = (labels - labels.new_tensor(targets.mean)) / labels.new_tensor(targets.scale)
            losses = (outputs[known] - standardised[known].to(outputs.dtype).to(outputs.device)).square()
        if self._weights is not None:
            losses = losses * torch.from_numpy(self._weights[items])[known].to(outputs.device)
        return losses.sum() / max(1, len(losses))
