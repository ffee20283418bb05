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
from hyperform.learners.ridge_head import Labels
from hyperform.learners.rkf import shares
from hyperform.learners.rkf.batches import ComplexBatches
from hyperform.learners.rkf.complexes import even_places
from hyperform.learners.rkf.model import RKF
from hyperform.learners.rkf.options import RKFOptions
from hyperform.tasks.supervised import splitting
from hyperform.tasks.supervised.prediction import Prediction
from hyperform.training.monitor import Monitor

# A path is explained against so many others, which are chosen from a larger random sample.
_REFERENCES, _REFERENCE_SAMPLE = 3, 24


class RandomForms(SupervisedLearner[RKFOptions]):
    """A bank of random forms and its head.

    The head chooses its penalty by leaving items out, so it needs no validation items. Those that were taken out of the
    data's own training part are therefore trained on too.
    """

    def __init__(self, options: RKFOptions, preparation: Preparation, targets: Targets, model: RKF) -> None:
        super().__init__(options, preparation, targets)
        self.model = model

    @classmethod
    def fit(cls, options: RKFOptions, data: Graph, train: np.ndarray, val: np.ndarray, monitor: Monitor) -> Self:
        assert isinstance(data, Objects)
        assert data.targets is not None
        preparation, targets = fit_encodings(options, data, train, val)
        borrowed = splitting.is_borrowed(data, options.split)
        items = np.concatenate([train, val]) if borrowed else train
        groups = splitting.groups_of(data, by_scaffold=options.split == "scaffold")
        labels = Labels(
            targets.standard(targets.encode(data.targets))[items],
            [len(classes) for classes in targets.classes],
            groups=None if groups is None else groups[items],
            is_validation=np.arange(len(items)) >= len(train),
            balance=options.balance,
        )
        load, random = ComplexBatches(data, preparation).load, np.random.default_rng([options.seed, 0])
        model, validation_outputs = RKF.fit(load, items, labels, options.random_forms, random, torch.get_num_threads())
        learner = cls(options, preparation, targets, model)
        if borrowed:
            learner.validation = Prediction(targets, decode(targets, torch.from_numpy(validation_outputs)))
        return learner

    def predict(self, data: Graph, items: np.ndarray, device: torch.device) -> Prediction:
        outputs = self._batches(data).map(self.model.outputs, items, self.targets.width)
        return to_prediction(self.targets, torch.from_numpy(outputs), data.name)

    def state(self) -> State:
        return State.of_arrays(self.encodings_to_json(), self.model.to_arrays())

    @classmethod
    def from_state(cls, options: RKFOptions, state: State) -> Self:
        return cls(options, *encodings_from_json(state.config), RKF.from_arrays(state.arrays))

    @property
    def size(self) -> int:
        """The weights of the head."""
        return self.model.weights.size + self.model.bias.size

    def embed(self, data: Graph, items: np.ndarray, device: torch.device) -> Embedding:
        """The principal components of the objects' integrals."""
        return Embedding(self._batches(data).map(self.model.components, items, self.model.axes.shape[1]), 0.0)

    def explain(self, data: Objects, items: np.ndarray, classes: Sequence[int], device: torch.device) -> Explanation:
        """What each step of a path, or each vertex of another object, adds to its prediction."""
        batches = self._batches(data)
        sample = np.random.default_rng(0).permutation(np.flatnonzero(data.readable()))[:_REFERENCE_SAMPLE]
        others = [batches.one(item) for item in sample] if batches.ordered else []
        threads = torch.get_num_threads()
        outputs_of_others = [self.model.outputs(other, threads)[0] for other in others]

        def contributions(item: int, predicted_class: int) -> dict[int, tuple[Tensor, Tensor]]:
            explained = batches.one(item)
            size = batches.sizes[item]
            outputs = torch.from_numpy(self.model.outputs(explained, threads)[0])
            slopes = torch.func.grad(explained_output)(outputs, self.targets, predicted_class).numpy()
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
