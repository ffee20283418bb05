"""The learner that gives paths and meshes features without labels."""

from typing import Self

import numpy as np
import torch

from hyperform.data.dataset import Objects
from hyperform.data.preprocessing.preparation import Preparation
from hyperform.learners.base import Embedding, Learner, State
from hyperform.learners.rkf.options import FormEmbeddingOptions
from hyperform.learners.rkf.sketch import FormSketch, novelty
from hyperform.tasks.embed.objects import ObjectFeatures
from hyperform.training.monitor import Monitor

# The principal axes are found from, and novelty is measured against, at most this many of the items.
_MAX_KNOWN = 2000
_SKETCH_WIDTH = 768


class FormEmbedding(Learner[FormEmbeddingOptions, Objects, ObjectFeatures]):
    """The principal components of a sketch of random forms.

    Attributes:
        known: `[items, width]`, the sketches of the items that it was fitted to, or of a sample of them.
        axes: `[width, dimensions]`, their principal axes.
    """

    def __init__(self, options: FormEmbeddingOptions, sketch: FormSketch, known: np.ndarray, axes: np.ndarray) -> None:
        super().__init__(options)
        self.sketch = sketch
        self.known = known
        self.axes = axes

    @classmethod
    def fit(
        cls, options: FormEmbeddingOptions, data: Objects, train: np.ndarray, val: np.ndarray, monitor: Monitor
    ) -> Self:
        preparation = Preparation.fit(data, train, options.feature_settings())
        sketch = FormSketch.fit(data, train, preparation, options.random_forms, _SKETCH_WIDTH, options.seed)
        known = sketch(data, np.sort(np.random.default_rng(options.seed).permutation(train)[:_MAX_KNOWN]))
        _, _, axes = np.linalg.svd(known - known.mean(0, dtype=float), full_matrices=False)
        return cls(options, sketch, known, axes[: options.hidden].T)

    def predict(self, data: Objects, items: np.ndarray, device: torch.device) -> ObjectFeatures:
        sketches = self.sketch(data, items)
        return ObjectFeatures(self._components(sketches), sketches, novelty(sketches, self.known, skips_copy=True))

    def embed(self, data: Objects, items: np.ndarray, device: torch.device) -> Embedding:
        return Embedding(self._components(self.sketch(data, items)), 0.0)

    def _components(self, sketches: np.ndarray) -> np.ndarray:
        return np.asarray((sketches - self.known.mean(0, dtype=float)) @ self.axes)

    def state(self) -> State:
        return State.of_arrays(
            self.sketch.to_json(), self.sketch.to_arrays() | {"known": self.known, "axes": self.axes}
        )

    @classmethod
    def from_state(cls, options: FormEmbeddingOptions, state: State) -> Self:
        arrays = state.arrays
        return cls(options, FormSketch.from_stored(state.config, arrays), arrays["known"], arrays["axes"])

    @property
    def size(self) -> int:
        return self.axes.size
