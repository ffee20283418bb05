"""The learner of the task steps: forms over windows, a ridge head for each frame, and smoothing along time."""

from collections.abc import Sequence
from functools import partial
from typing import Self

import numpy as np
import torch

from hyperform.data.dataset import Graph, Steps
from hyperform.data.preprocessing.preparation import Preparation
from hyperform.data.targets import Targets
from hyperform.learners import ridge
from hyperform.learners.base import State, SupervisedLearner, encodings_from_json
from hyperform.learners.ridge_head import Labels, fit_head
from hyperform.learners.steps.options import StepOptions
from hyperform.learners.steps.smoothing import MarkovChain
from hyperform.learners.steps.timeline import Recording
from hyperform.learners.steps.windows import WindowForms
from hyperform.tasks.supervised import splitting
from hyperform.tasks.supervised.prediction import Prediction, probability_of_labels
from hyperform.training.monitor import Monitor

# The head is fitted to a random sample of at most this many frames.
_MAX_FRAMES = 50_000
_FRAMES_FOR_PRIOR = 4000
# The smoothing for a fit without validation items.
_USUAL_SMOOTHING = 4.0
# The smoothing is chosen on at most this many validation items.
_MAX_VALIDATION_ITEMS = 200_000


class StepForms(SupervisedLearner[StepOptions]):
    """Random k-forms for every point of a recording.

    Validation chooses only the smoothing. If its items were taken out of the data's own training part, the model is
    then fitted again with them.
    """

    def __init__(
        self,
        options: StepOptions,
        preparation: Preparation,
        targets: Targets,
        forms: WindowForms,
        head: tuple[np.ndarray, np.ndarray],
        chains: Sequence[MarkovChain],
    ) -> None:
        super().__init__(options, preparation, targets)
        self.forms = forms
        self.weights, self.bias = head
        self.chains = chains

    @classmethod
    def fit(cls, options: StepOptions, data: Graph, train: np.ndarray, val: np.ndarray, monitor: Monitor) -> Self:
        assert isinstance(data, Steps)
        assert data.targets is not None
        assert options.objective is not None
        train_and_val = np.concatenate([train, val])
        targets = data.target_encoding or Targets.fit(data.targets, options.objective, train_and_val)
        learner = cls._fit_to(options, data, targets, train)
        if options.open_choices:
            learner.options = options.updated({"time_smoothing": learner._best_smoothing(data, val)})
        if not len(val) or not splitting.is_borrowed(data, options.split):
            return learner
        final = cls._fit_to(learner.options, data, targets, train_and_val)
        final.validation = learner.predict(data, val, torch.device("cpu"))
        return final

    @classmethod
    def _fit_to(cls, options: StepOptions, data: Steps, targets: Targets, items: np.ndarray) -> Self:
        """Fit everything but the smoothing to the labels of these items."""
        assert data.targets is not None
        # The last row, which has no labels, stands for the item -1.
        labels = np.full((len(data.ids) + 1, len(targets.names)), np.nan)
        labels[items] = targets.standard(targets.encode(data.targets))[items]
        seen = data.recordings(items)
        preparation = Preparation.fit(seen, np.arange(len(seen.ids)), options.feature_settings())
        recordings = Recording.all_of(data, preparation, items)
        random = np.random.default_rng([options.seed, 0])
        most_labelled = labels[:, np.isnan(labels).sum(0).argmin()]
        lengths = _segment_lengths(recordings, most_labelled if targets.classes else np.sign(most_labelled))
        forms = WindowForms.draw(recordings, lengths, options.random_forms, random)

        is_labelled = ~np.isnan(labels).all(1)
        items_by_recording = [one.labelled_items(is_labelled, forms.frame_length) for one in recordings]
        frame_items = np.concatenate(items_by_recording)
        first_frames = np.cumsum([0, *map(len, items_by_recording)])
        labelled_frames = np.flatnonzero(frame_items >= 0)
        frames = np.sort(random.permutation(labelled_frames)[:_MAX_FRAMES])

        def features(rows: np.ndarray) -> np.ndarray:
            """The features of some ascending rows of `frames`."""
            parts = np.split(frames[rows], frames[rows].searchsorted(first_frames[1:-1]))
            pieces = [
                piece
                for recording, part, first in zip(recordings, parts, first_frames, strict=False)
                if len(part)
                for piece in forms.features(recording, part - first, torch.get_num_threads())
            ]
            return np.concatenate(pieces)

        assert data.groups is not None
        class_counts = [len(classes) for classes in targets.classes]
        known = Labels(labels[frame_items[frames]], class_counts, data.groups[frame_items[frames]])
        head = fit_head(partial(ridge.ridge, features), np.zeros(forms.bank.feature_count, np.float32), known)
        sample = features(np.sort(random.permutation(len(frames))[:_FRAMES_FOR_PRIOR]))
        logits = (sample @ head.weights + head.bias).astype(float).reshape(len(sample), len(targets.names), -1)
        chains = [
            MarkovChain.fit((labels[of_frames, target] for of_frames in items_by_recording), logits[:, target, :count])
            for target, count in enumerate(class_counts)
        ]
        return cls(options, preparation, targets, forms, (head.weights, head.bias), chains)

    def _best_smoothing(self, data: Steps, val: np.ndarray) -> float:
        """The smoothing under which the validation labels have the least cross entropy."""
        if not len(val):
            return _USUAL_SMOOTHING
        assert data.targets is not None
        val = val[:: 1 + len(val) // _MAX_VALIDATION_ITEMS]
        labels = self.targets.encode(data.targets)[val]
        outputs = self._outputs(data, val)

        def cross_entropy(smoothing: float) -> float:
            probabilities = probability_of_labels(self._values(outputs, val, smoothing), labels)
            return -np.log(probabilities[labels >= 0].clip(1e-6)).sum()

        return min(StepOptions.choices["time_smoothing"], key=cross_entropy)

    def predict(self, data: Graph, items: np.ndarray, device: torch.device) -> Prediction:
        assert isinstance(data, Steps)
        values = self._values(self._outputs(data, items), items, self.options.time_smoothing or 0.0)
        if not self.targets.classes:
            return Prediction(self.targets, values[:, :, 0] * self.targets.scale + self.targets.mean)
        if self.options.balance:
            for target, chain in enumerate(self.chains):
                values[:, target, : len(chain.prior)] /= chain.prior
            values /= values.sum(2, keepdims=True)
        return Prediction(self.targets, values)

    def _outputs(self, data: Steps, items: np.ndarray) -> list[tuple[Recording, np.ndarray]]:
        """Each recording that has any of these items, with the head's `[frames, targets, width]` outputs."""
        weights, outputs = self.weights.astype(float), []
        for recording in Recording.all_of(data, self.preparation, items):
            frames = np.arange(len(recording.frame_centres(self.forms.frame_length)))
            pieces = [piece @ weights for piece in self.forms.features(recording, frames, torch.get_num_threads())]
            of_frames = np.concatenate(pieces) + self.bias
            outputs.append((recording, of_frames.reshape(len(frames), len(self.targets.names), -1)))
        return outputs

    def _values(self, outputs: list[tuple[Recording, np.ndarray]], items: np.ndarray, smoothing: float) -> np.ndarray:
        """The `[items, targets, width]` probabilities or standardised regression targets of some distinct items."""
        target_count = len(self.targets.names)
        values = np.zeros((len(items), target_count, self.targets.width // target_count))
        row_of_item = np.full(1 + max((recording.items.max() for recording, _ in outputs), default=0), -1)
        row_of_item[items] = np.arange(len(items))
        for recording, of_frames in outputs:
            smoothed = np.zeros_like(of_frames) if self.chains else of_frames
            for target, chain in enumerate(self.chains):
                columns = np.s_[:, target, : len(chain.prior)]
                smoothed[columns] = chain.smooth(of_frames[columns], smoothing)
            rows = row_of_item[recording.items]
            values[rows[rows >= 0]] = recording.at_points(smoothed, self.forms.frame_length)[rows >= 0]
        return values

    def state(self) -> State:
        arrays = self.forms.to_arrays() | {"weights": self.weights, "bias": self.bias}
        for target, chain in enumerate(self.chains):
            arrays |= {f"prior_{target}": chain.prior, f"transitions_{target}": chain.transitions}
        return State.of_arrays(self.encodings_to_json(), arrays)

    @classmethod
    def from_state(cls, options: StepOptions, state: State) -> Self:
        preparation, targets = encodings_from_json(state.config)
        arrays = state.arrays
        chains = [
            MarkovChain(arrays[f"prior_{target}"].reshape(count), arrays[f"transitions_{target}"].reshape(count, count))
            for target, count in enumerate(map(len, targets.classes))
        ]
        forms = WindowForms.from_arrays(arrays)
        head = arrays["weights"].reshape(forms.bank.feature_count, targets.width), arrays["bias"]
        return cls(options, preparation, targets, forms, head, chains)

    @property
    def size(self) -> int:
        """The weights of the head."""
        return self.weights.size + self.bias.size


def _segment_lengths(recordings: Sequence[Recording], labels: np.ndarray) -> np.ndarray:
    """The duration, in steps, of each run of equal labels. Points without a label are skipped."""
    lengths = []
    for recording in recordings:
        is_labelled = ~np.isnan(labels[recording.items])
        if is_labelled.any():
            clock, own = recording.clock[is_labelled], labels[recording.items[is_labelled]]
            firsts = np.flatnonzero(np.diff(own, prepend=np.nan) != 0)
            lengths.append(clock[np.r_[firsts[1:] - 1, -1]] - clock[firsts] + 1)
    return np.concatenate(lengths)
