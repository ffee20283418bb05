"""The learner of random k-forms."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor

from hyperform.data.dataset import Graph, Objects
from hyperform.data.preprocessing.preparation import Preparation
from hyperform.data.targets import Targets
from hyperform.learners.base import (
    Embedding,
    Explanation,
    State,
    SupervisedLearner,
    encodings_from_json,
    explained_output,
    fit_encodings,
)
from hyperform.learners.outputs import decode, to_prediction
from hyperform.learners.rkf import shares
from hyperform.learners.rkf.batches import ComplexBatches
from hyperform.learners.rkf.complexes import even_places
from hyperform.learners.rkf.model import RKF
from hyperform.learners.rkf.options import RKFOptions
from hyperform.tasks.supervised import splitting
from hyperform.tasks.supervised.prediction import Prediction
from hyperform.training import inference
from hyperform.training.monitor import Monitor

# A path is explained against so many others, which are chosen from a larger random sample.
_REFERENCES, _REFERENCE_SAMPLE = 3, 24


class RandomForms(SupervisedLearner[RKFOptions]):
    """A bank of random forms and its head.

    The head chooses its penalty by leaving items out, so it needs no validation items. Those that were taken out of the
    data's own training part are therefore trained on too.
    """

    def __init__(self, options: RKFOptions, preparation: Preparation, targets: Targets) -> None:
        super().__init__(options, preparation, targets)
        self.model = RKF(options.random_forms)
        self.networks = [self.model]

    @classmethod
    def fit(cls, options: RKFOptions, data: Graph, train: np.ndarray, val: np.ndarray, monitor: Monitor) -> Self:
        assert data.targets is not None
        learner = cls(options, *fit_encodings(options, data, train, val))
        targets = learner.targets
        borrowed = splitting.is_borrowed(data, options.split)
        items = np.concatenate([train, val]) if borrowed else train
        groups = splitting.groups_of(data, by_scaffold=options.split == "scaffold")
        validation_outputs = learner.model.fit(
            learner._batches(data).load,
            items,
            targets.standard(targets.encode(data.targets))[items],
            [len(classes) for classes in targets.classes],
            np.random.default_rng([options.seed, 0]),
            groups=None if groups is None else groups[items],
            is_validation=np.arange(len(items)) >= len(train),
            balance=options.balance,
        )
        if borrowed:
            learner.validation = Prediction(targets, decode(targets, validation_outputs))
        return learner

    def predict(self, data: Graph, items: np.ndarray, device: torch.device) -> Prediction:
        outputs = torch.zeros(0, self.targets.width)
        if len(items):
            outputs = inference.all_outputs(self._batches(data), self.model, items)
        return to_prediction(self.targets, outputs, data.name)

    def state(self) -> State:
        return State(self.encodings_to_json(), self.model.state_dict())

    @classmethod
    def from_state(cls, options: RKFOptions, state: State) -> Self:
        learner = cls(options, *encodings_from_json(state.config))
        learner.model.load_state_dict(state.tensors)
        return learner

    @property
    def size(self) -> int:
        """The weights of the head."""
        return self.model.weights.numel() + self.model.bias.numel()

    def embed(self, data: Graph, items: np.ndarray, device: torch.device) -> Embedding:
        """The principal components of the objects' integrals."""
        points = inference.points(self._batches(data), self.model, items)
        return Embedding(inference.finite(points, data.name).numpy(), 0.0)

    def explain(self, data: Objects, items: np.ndarray, classes: Sequence[int], device: torch.device) -> Explanation:
        """What each step of a path, or each vertex of another object, adds to its prediction."""
        batches = self._batches(data)
        sample = np.random.default_rng(0).permutation(np.flatnonzero(data.readable()))[:_REFERENCE_SAMPLE]
        others = [batches.one(item) for item in sample] if batches.ordered else []
        outputs_of_others = [self.model(other)[0] for other in others]

        def contributions(item: int, predicted_class: int) -> dict[int, tuple[Tensor, Tensor]]:
            explained = batches.one(item)
            size = batches.sizes[item]
            outputs = self.model(explained)[0]
            slopes = torch.func.grad(explained_output)(outputs, self.targets, predicted_class)
            if not batches.ordered or size == 1:
                of_vertices = shares.of_vertices(self.model, explained, slopes)
                return {0: (torch.arange(size)[None], torch.from_numpy(of_vertices))}
            # A class is explained against the paths that are least like it, and a regression target against any.
            similarity = [float(other @ slopes) if self.targets.classes else 0.0 for other in outputs_of_others]
            references = [others[index] for index in np.argsort(similarity, kind="stable")[:_REFERENCES]]
            of_steps = shares.of_steps(self.model, explained, references, slopes)
            # The path may have been resampled, so the running total is interpolated at its own points.
            times = np.arange(size) if batches.measure is None else batches.of_item(batches.measure, item)
            positions = even_places(times, np.array([size]))[0]
            totals = np.interp(np.arange(size), positions, np.r_[0, of_steps.cumsum()])
            return {1: (torch.arange(size).unfold(0, 2, 1).T, torch.from_numpy(np.diff(totals)))}

        return Explanation([contributions(item, one) for item, one in zip(items, classes, strict=True)])

    def _batches(self, data: Graph) -> ComplexBatches:
        assert isinstance(data, Objects)
        return ComplexBatches(data, self.preparation)
