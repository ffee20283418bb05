"""Augmented coordinates for the points of paths, which --lift chooses: time, velocity, lags, and the globe."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from hyperform.data.dataset import Dataset, Paths, Steps
from hyperform.data.features import Columns, Encoding, Features
from hyperform.data.kinds.paths.gps import named_for_degrees
from hyperform.data.outliers import OutlierLimits
from hyperform.data.preprocessing.settings import FeatureSettings
from hyperform.errors import InputError, listing
from hyperform.options import JsonObject

# "lags" adds this many delayed copies of a path. Each is delayed by a further share of the median path's duration.
_LAG_COUNT = 2
_LAG_SHARE = 1 / 8
# A warning names the paths whose mean time step differs from that of every training path by more than this factor.
_UNUSUAL_STEP_FACTOR = 50


def wanted(dataset: Dataset, settings: FeatureSettings) -> list[str]:
    """The lifts to apply: those that the user asked for, and for paths those that the data need.

    Paths with a latitude and a longitude get "motion", and paths with one channel get "time", except with --rotate or
    --lift none.
    """
    requested = [part for part in settings.lift if part != "none"]
    if isinstance(dataset, Steps):
        dataset = dataset.recordings()
    if "none" in settings.lift or settings.rotate or not isinstance(dataset, Paths):
        return requested
    automatic = []
    if latitude_and_longitude(dataset):
        automatic.append("motion")
    if len(dataset.layout.nodes.numeric) == 1:
        automatic.append("time")
    return list(dict.fromkeys(automatic + requested))


def latitude_and_longitude(paths: Paths) -> list[int]:
    """The indices of the latitude and longitude columns, if there is exactly one of each and both are in degrees."""
    columns = named_for_degrees(paths.nodes.columns.numeric)
    if not columns:
        return []
    points = paths.nodes.numbers
    # A longitude may continue past the date line, so only each path's first one must be within one turn.
    starts = points[np.unique(paths.owner, return_index=True)[1], columns[1]]
    if (np.abs(points[:, columns[0]]) > 90).any() or (np.abs(starts) > 360).any() or np.ptp(starts) > 360:
        return []
    return columns


@dataclass(frozen=True)
class Lift:
    """The augmentation of paths, fitted on the training paths, with statistics of their times.

    Attributes:
        parts: The lifts that are applied.
        step: The median time between two consecutive points, if training had times.
        extremes: The shortest and the longest mean time step of a training path.
        lag: The delay of the first lagged copy, in units of `step`.
        degrees: The indices of the latitude and longitude columns, which are replaced by a point on the unit sphere.
        encoding: The encoding of the added coordinates, if there are any.
        outliers: The limits of the added coordinates, if training had outliers among them.
    """

    parts: list[str]
    step: float | None
    extremes: list[float]
    lag: float
    degrees: list[int]
    encoding: Encoding | None = None
    outliers: OutlierLimits | None = None

    @classmethod
    def fit(cls, paths: Paths, nodes: np.ndarray, settings: FeatureSettings) -> Self | None:
        """Fit on these training points. Returns None if the paths have no times and get no lift."""
        # `Motion` has been applied already.
        parts = [part for part in wanted(paths, settings) if part != "motion"]
        if not parts and paths.times is None:
            return None
        step = None
        extremes = []
        if paths.times is not None:
            step = median_step(paths.times[nodes])
            if step is not None:
                _, mean_steps = _mean_steps(paths.times[nodes])
                extremes = [float(mean_steps.min()), float(mean_steps.max())]
        degrees = latitude_and_longitude(paths) if "globe" in parts else []
        if "globe" in parts and not degrees:
            raise InputError(f"--lift globe needs a latitude and a longitude in degrees, which {paths.name} lacks.")
        lift = cls(parts, step, extremes, 1.0, degrees)
        if set(parts) <= {"globe"}:
            return lift

        times = lift.times(paths)[nodes]
        durations = times[_is_last_point(times)]
        lift = replace(lift, lag=max(1.0, _LAG_SHARE * float(np.median(durations))))
        added = lift.added_coordinates(lift.on_globe(paths))
        outliers = OutlierLimits.fit(added.numbers[nodes], paths.owner[nodes])
        if outliers:
            added = replace(added, numbers=outliers.compressed(added.numbers))
        return replace(lift, encoding=Encoding.fit(added, nodes), outliers=outliers)

    def to_json(self) -> JsonObject:
        stored: JsonObject = {
            "parts": self.parts,
            "step": self.step,
            "extremes": self.extremes,
            "lag": self.lag,
            "degrees": self.degrees,
            "encoding": self.encoding.to_json() if self.encoding else None,
        }
        if self.outliers:
            stored["outliers"] = self.outliers.to_json()
        return stored

    @classmethod
    def from_json(cls, stored: JsonObject) -> Self:
        encoding = Encoding.from_json(stored["encoding"]) if stored["encoding"] else None
        outliers = OutlierLimits.from_json(stored["outliers"]) if "outliers" in stored else None
        return cls(
            stored["parts"], stored["step"], stored["extremes"], stored["lag"], stored["degrees"], encoding, outliers
        )

    def times(self, paths: Paths) -> np.ndarray:
        """Each point's time since its path began, in units of training's median step."""
        return times_in_steps(paths, self.step)

    def notes(self, paths: Paths) -> Iterator[str]:
        """A warning about paths whose time steps are far from those of training, as they would be in another unit."""
        if paths.times is None or not self.extremes:
            return
        shortest, longest = self.extremes
        last_points, steps = _mean_steps(paths.times)
        # One long pause raises the mean step, and says nothing of the unit.
        gaps = pd.Series(np.diff(paths.times, prepend=0)).where(paths.times > 0)
        medians = gaps.groupby(paths.owner).transform("median").to_numpy()[last_points]
        too_long = np.minimum(steps, medians) > longest * _UNUSUAL_STEP_FACTOR
        unusual = (steps < shortest / _UNUSUAL_STEP_FACTOR) | too_long
        if unusual.any():
            names = listing(map(repr, paths.ids[paths.owner[last_points[unusual]]]), 3)
            yield (
                f"{paths.name}: the points of {names} are about {np.median(steps[unusual]):.3g} apart in time, and "
                f"those of training were {self.step:.3g} apart. Times are taken as given. If these times are in "
                "another unit, convert them to the unit of training."
            )

    def on_globe(self, paths: Paths) -> Paths:
        """Replace any latitude and longitude by a point on the unit sphere, as the last three numeric columns."""
        if not self.degrees:
            return paths
        points = paths.nodes
        other_names = [name for index, name in enumerate(points.columns.numeric) if index not in self.degrees]
        columns = Columns([*other_names, "globe x", "globe y", "globe z"], points.columns.categorical)
        numbers = np.column_stack(
            [np.delete(points.numbers, self.degrees, 1), on_unit_sphere(points.numbers[:, self.degrees])]
        )
        return replace(paths, nodes=replace(points, columns=columns, numbers=numbers))

    def with_isotropic_globe(self, encoding: Encoding, points: Features, nodes: np.ndarray) -> Encoding:
        """Change an encoding of `on_globe` points so that the three globe coordinates are centred and share a scale."""
        if not self.degrees:
            return encoding
        centre = encoding.fill[-3:]
        scale = float(np.sqrt(np.nanmean(np.square(points.numbers[nodes, -3:] - centre)))) or 1.0
        return replace(encoding, shift=encoding.shift[:-3] + centre, scale=encoding.scale[:-3] + [scale] * 3)

    def added_coordinates(self, paths: Paths) -> Features:
        """The time, velocity and lag coordinates among `parts`, for paths that have been through `on_globe`."""
        points = paths.nodes.numbers
        times = self.times(paths)
        blocks = []
        if "time" in self.parts:
            blocks.append(times[:, None])
        if "velocity" in self.parts:
            blocks.append(_velocities(points, times))
        if "lags" in self.parts:
            blocks += [
                positions_at(points, times, (times - copy * self.lag).clip(0)) for copy in range(1, _LAG_COUNT + 1)
            ]
        added = np.hstack(blocks)
        return Features.from_matrix(self.outliers.compressed(added) if self.outliers else added)


def on_unit_sphere(degrees: np.ndarray) -> np.ndarray:
    """Convert `[points, 2]` latitudes and longitudes to `[points, 3]` unit vectors."""
    latitude, longitude = np.radians(degrees).T
    return np.c_[np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)]


def times_in_steps(paths: Paths, step: float | None) -> np.ndarray:
    """Each point's time since its path began, in units of `step`.

    A path without times, or whose points all have the same time, takes one step from each point to the next.
    """
    owner = paths.owner
    index_in_path = np.arange(len(owner), dtype=float) - owner.searchsorted(owner)
    if step is None or paths.times is None:
        return index_in_path
    durations = paths.times[owner.searchsorted(owner, "right") - 1]
    return np.where(durations > 0, paths.times / step, index_in_path)


# The functions below take the times of many paths in one array, in which each path starts at 0.


def _is_last_point(times: np.ndarray) -> np.ndarray:
    return np.roll(times == 0, -1)


def median_step(times: np.ndarray) -> float | None:
    steps = np.diff(times)[times[1:] > 0]
    return float(np.median(steps)) if len(steps) else None


def _mean_steps(times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The index of the last point, and the mean time step, of each path that has a duration."""
    last_points = np.flatnonzero(_is_last_point(times))
    step_counts = np.diff(last_points, prepend=-1) - 1
    steps = times[last_points] / step_counts.clip(1)
    return last_points[steps > 0], steps[steps > 0]


def _velocities(points: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The slope of the parabola through each point and its two neighbours, or at a path's end that of its one step.

    That is the mean of the slopes of the two adjacent steps, each weighted by the inverse of its duration.
    """
    is_step = times[1:] > 0
    weights = np.pad(is_step / np.where(is_step, np.diff(times), 1), 1)[:, None]
    displacements = np.pad(np.where(is_step[:, None], np.diff(points, axis=0), 0), ((1, 1), (0, 0)))
    slopes = displacements * weights
    total = weights[:-1] + weights[1:]
    return (slopes[:-1] * weights[:-1] + slopes[1:] * weights[1:]) / np.where(total, total, 1)


def positions_at(points: np.ndarray, times: np.ndarray, wanted_times: np.ndarray) -> np.ndarray:
    """For each point, the interpolated position of its path at another time, which must lie within that path."""
    # NumPy orders complex numbers by their real and then their imaginary part, here by path and then by time. One clock
    # that ran on through all paths would let a long path round away the times of the paths after it.
    path = (times == 0).cumsum()
    before = (path + 1j * times).searchsorted(path + 1j * wanted_times, "right") - 1
    after = before + (times[before] < wanted_times)
    share = (wanted_times - times[before]) / np.where(after > before, times[after] - times[before], 1)
    return points[before] + share[:, None] * (points[after] - points[before])
