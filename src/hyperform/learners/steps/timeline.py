"""Recordings on an even grid of times, divided into frames. A frame is some grid steps that get one prediction."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hyperform.data.dataset import Steps
from hyperform.data.preprocessing.lifts import times_in_steps
from hyperform.data.preprocessing.preparation import Preparation
from hyperform.learners.rkf.complexes import LONGEST_PAUSE


@dataclass(frozen=True)
class Recording:
    """One recording's points, in the order of time.

    Attributes:
        items: The position of each point among the data set's items.
        channels: `[points, channels]`, as encoded.
        clock: Each point's time in training's usual steps, with long pauses shortened. The grid is its whole numbers.
    """

    items: np.ndarray
    channels: np.ndarray
    clock: np.ndarray

    @classmethod
    def all_of(cls, data: Steps, preparation: Preparation, items: np.ndarray) -> list[Self]:
        """The whole recordings that contain any of these items."""
        paths = data.recordings()
        channels = preparation(paths).x.to_dense().numpy()[:, : preparation.in_channels - preparation.lifted]
        times = times_in_steps(paths, preparation.lift.step if preparation.lift else None)
        starts = paths.owner.searchsorted(np.arange(len(paths.ids) + 1))
        is_wanted = np.zeros(len(data.ids), bool)
        is_wanted[items] = True
        recordings = []
        for index in np.unique(paths.owner[is_wanted[data.order]]):
            rows = slice(starts[index], starts[index + 1])
            gaps = np.diff(times[rows], prepend=0).clip(max=LONGEST_PAUSE)
            recordings.append(cls(data.order[rows], channels[rows], gaps.cumsum()))
        return recordings

    @property
    def length(self) -> int:
        """The number of steps of its grid."""
        return round(self.clock[-1]) + 1

    def on_grid(self, start: int, stop: int) -> np.ndarray:
        """`[stop - start, channels]`, interpolated at these steps of the grid."""
        first, last = self.clock.searchsorted([start, stop])
        near = slice(max(0, first - 1), last + 1)
        steps = np.arange(start, stop)
        columns = [np.interp(steps, self.clock[near], channel) for channel in self.channels[near].T]
        return np.stack(columns, 1, dtype=np.float32)

    def frame_centres(self, frame_length: int) -> np.ndarray:
        """The time in the middle of each frame. The last frame may be shorter than the others."""
        starts = np.arange(0, self.length, frame_length)
        return (starts + (starts + frame_length).clip(max=self.length) - 1) / 2

    def labelled_items(self, is_labelled: np.ndarray, frame_length: int) -> np.ndarray:
        """For each frame, the labelled item that is nearest to its centre, or -1 if the frame has none."""
        centres = self.frame_centres(frame_length)
        items, clock = self.items[is_labelled[self.items]], self.clock[is_labelled[self.items]]
        nearest = np.interp(centres, clock, np.arange(len(clock))).round().astype(int)
        return np.where(np.abs(clock[nearest] - centres) <= frame_length / 2, items[nearest], -1)

    def at_points(self, of_frames: np.ndarray, frame_length: int) -> np.ndarray:
        """Interpolate `[frames, ...]` values between the frames' centres, and return them as `[points, ...]`."""
        centres = self.frame_centres(frame_length)
        columns = [np.interp(self.clock, centres, column) for column in of_frames.reshape(len(centres), -1).T]
        return np.stack(columns, 1).reshape(-1, *of_frames.shape[1:])
