"""The features of each frame of a recording: random forms, each integrated over its own window around the frame."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from hyperform.learners.rkf import complexes, kernel
from hyperform.learners.rkf.bank import Bank, allocate_scratch
from hyperform.learners.steps.timeline import Recording

# A short segment of one label, at the 10th percentile of their lengths, is about this many frames long.
_FRAMES_PER_SHORT_SEGMENT = 8
_MAX_FRAMES_PER_MEDIAN_SEGMENT = 64
# The windows have this many lengths, from one frame to the median segment, or to at least this many steps.
_LENGTH_COUNT = 6
_MIN_LONGEST_WINDOW = 16
_EXAMPLES_PER_LENGTH = 64
# A recording is integrated in pieces of about this many steps, but of at most this many frames.
_STEPS_PER_PIECE = 2**14
_MAX_FRAMES_PER_PIECE = 2048


class WindowForms(NamedTuple):
    """A bank of forms with a window for each of its lifts.

    Attributes:
        windows: `[lifts, 2]`, the number of frames that a window has before its frame, and after it.
        frame_length: The number of steps in a frame.
    """

    bank: Bank
    windows: np.ndarray
    frame_length: int

    @classmethod
    def draw(
        cls, recordings: Sequence[Recording], segment_lengths: np.ndarray, forms: int, random: np.random.Generator
    ) -> Self:
        """Draw forms whose windows suit these lengths of segments, and whose thresholds lie in these recordings."""
        short, median = np.quantile(segment_lengths, [0.1, 0.5])
        frame_length = int(max(1, short / _FRAMES_PER_SHORT_SEGMENT, median / _MAX_FRAMES_PER_MEDIAN_SEGMENT))
        longest = max(median, _MIN_LONGEST_WINDOW) / frame_length
        banks, windows = [], []
        for reach in np.geomspace(1, longest, _LENGTH_COUNT).astype(int) // 2:
            examples = _random_windows(recordings, max((2 * reach + 1) * frame_length, _MIN_LONGEST_WINDOW), random)
            banks.append(Bank.draw(examples, -(-forms // _LENGTH_COUNT), random, stationary=True))
            # Half of the windows are centred. The others end or begin at their frame, and so tell where labels change.
            shapes = [(reach, reach), (reach, 0), (reach, reach), (0, reach)]
            windows.append(np.resize(shapes, (len(banks[-1].channels), 2)))
        bank = Bank(*map(np.concatenate, zip(*banks, strict=True)))
        return cls(bank, np.concatenate(windows, dtype=np.int64), frame_length)

    def to_arrays(self) -> dict[str, np.ndarray]:
        return self.bank.to_arrays() | {"windows": self.windows, "frame_length": np.array([self.frame_length])}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        forms = cls(Bank.from_arrays(arrays), arrays["windows"].astype(np.int64), int(arrays["frame_length"][0]))
        if forms.windows.shape != (len(forms.bank.channels), 2) or forms.windows.min() < 0 or forms.frame_length < 1:
            raise ValueError("the windows do not fit the random forms")
        return forms

    def features(self, recording: Recording, frames: np.ndarray, threads: int) -> Iterator[np.ndarray]:
        """Yield the `[frames, features]` of some ascending frames, in pieces whose memory is bounded."""
        self.bank.check(recording.channels.shape[1])
        # A piece is extended on both sides by all that its windows and their lags can reach.
        lags, averaged_steps, _ = self.bank.spans.T
        reach = (lags * self.bank.counts[:, 1] + averaged_steps).max() / 2 + 2
        margin = int(self.windows.max() + np.ceil(reach / self.frame_length))
        piece_length = max(4 * margin, min(_STEPS_PER_PIECE // self.frame_length, _MAX_FRAMES_PER_PIECE))
        for piece in np.split(frames, np.flatnonzero(np.diff(frames // piece_length)) + 1):
            first = max(0, piece[0] - margin)
            stop = min(recording.length, (piece[-1] + 1 + margin) * self.frame_length)
            yield self._integrate(recording.on_grid(first * self.frame_length, stop), piece - first, threads)

    def _integrate(self, points: np.ndarray, frames: np.ndarray, threads: int) -> np.ndarray:
        features = np.empty((len(frames), self.bank.feature_count), np.float32)

        def compute_lifts(start: int, stop: int) -> None:
            totals = np.zeros((len(points) // self.frame_length + 2, kernel.FEATURES_PER_LIFT))
            scratch = allocate_scratch(len(points))
            layout = self.windows, self.frame_length, frames
            kernel.window_integrals(tuple(self.bank), points, layout, start, stop, scratch, totals, features)

        self.bank.share_lifts(compute_lifts, len(points), threads)
        return features


def _random_windows(recordings: Sequence[Recording], steps: int, random: np.random.Generator) -> complexes.Complexes:
    """Cut windows of up to so many steps out of the recordings, as paths."""
    lengths = np.array([recording.length for recording in recordings])
    paths = []
    for index in random.choice(len(recordings), _EXAMPLES_PER_LENGTH, p=lengths / lengths.sum()):
        start = int(random.integers(max(1, lengths[index] - steps + 1)))
        paths.append(recordings[index].on_grid(start, min(start + steps, lengths[index])))
    return complexes.of_paths(np.vstack(paths), np.array(list(map(len, paths))))
