"""Further coordinates for a path's points: time, velocity, earlier positions, and places on the globe."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from hyperform.data.dataset import Dataset
from hyperform.data.features import Columns, Encoding, Features
from hyperform.data.kinds.paths import LONGITUDE
from hyperform.data.kinds.registry import find_kind
from hyperform.data.outliers import OutlierLimits
from hyperform.data.preprocessing.settings import FeatureSettings
from hyperform.errors import listing

_LATITUDE = re.compile(r".*latitude.*|(.*[\W_])?lat([\W_].*)?|(gps|location)lat", re.IGNORECASE)
# Each earlier copy is this share of the usual duration behind the next.
_LAG, _COPIES = 1 / 8, 2
# A warning names the paths whose mean time step differs from that of every training path by more than this factor.
_UNUSUAL_STEP = 50


def wanted(dataset: Dataset, settings: FeatureSettings) -> list[str]:
    """The lifts that the user has asked for, and those that the data call for."""
    parts = [part for part in settings.lift if part != "none"]
    asked = "none" in settings.lift or settings.rotate or dataset.layout.edition == 1
    if asked or not find_kind(dataset.layout.kind).ordered:
        return parts
    alone = len(dataset.layout.nodes.numeric) == 1
    return list(dict.fromkeys(["globe"] * bool(_degrees(dataset)) + ["time"] * alone + parts))


def _degrees(dataset: Dataset) -> list[int]:
    """The places of the columns of latitude and of longitude, if there is one of each."""
    points, names = dataset.nodes, dataset.nodes.columns.numeric
    found = [[place for place, name in enumerate(names) if form.fullmatch(name)] for form in (_LATITUDE, LONGITUDE)]
    if list(map(len, found)) != [1, 1] or found[0] == found[1]:
        return []
    # A longitude may run on past the date line, but starts within one turn.
    starts = points.numbers[np.unique(np.asarray(dataset.owner), return_index=True)[1], found[1][0]]
    beyond = (np.abs(points.numbers[:, found[0]]) > 90).any() or (np.abs(starts) > 360).any() or np.ptp(starts) > 360
    return [] if beyond else [*found[0], *found[1]]


@dataclass(frozen=True)
class Lift:
    """What was learned of the training paths' times, and how their points are lifted."""

    parts: list[str]
    step: float | None  # the usual time between two points, if training had times
    extremes: list[float]  # the shortest and the longest mean step of a path
    lag: float  # in such steps
    degrees: list[int]  # the columns of latitude and longitude, which become a point in space
    encoding: Encoding | None = None  # of the further coordinates
    outliers: OutlierLimits | None = None  # of the further coordinates, if training had any outliers among them

    @classmethod
    def fit(cls, dataset: Dataset, nodes: np.ndarray, settings: FeatureSettings) -> Self | None:
        if not (parts := wanted(dataset, settings)) and dataset.times is None:
            return None
        step = None if dataset.times is None else _usual_step(dataset.times[nodes])
        extremes = [] if dataset.times is None or step is None else _extremes(dataset.times[nodes])
        lift = cls(parts, step, extremes, 1.0, _degrees(dataset) if "globe" in parts else [])
        if not set(parts) - {"globe"}:
            return lift
        assert dataset.owner is not None
        times = lift.times(dataset)[nodes]
        lift = replace(lift, lag=max(1.0, _LAG * float(np.median(times[np.roll(times == 0, -1)]))))
        further = lift.further(lift.placed(dataset))
        if outliers := OutlierLimits.fit(further.numbers[nodes], dataset.owner[nodes]):
            further = replace(further, numbers=outliers.compressed(further.numbers))
        return replace(lift, encoding=Encoding.fit(further, nodes), outliers=outliers)

    def to_json(self) -> dict[str, Any]:
        encoding = self.encoding and self.encoding.to_json()
        times = {"step": self.step, "extremes": self.extremes, "lag": self.lag}
        outliers = {"outliers": self.outliers.to_json()} if self.outliers else {}
        return {"parts": self.parts, **times, "degrees": self.degrees, "encoding": encoding, **outliers}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        encoding = stored["encoding"] and Encoding.from_json(stored["encoding"])
        outliers = OutlierLimits.from_json(stored["outliers"]) if "outliers" in stored else None
        times = stored["step"], stored["extremes"], stored["lag"]
        return cls(stored["parts"], *times, stored["degrees"], encoding, outliers)

    def times(self, dataset: Dataset) -> np.ndarray:
        """Each point's time since its path began, in units of training's usual step.

        A path without times, or whose points all have the same time, takes one step from each point to the next.
        """
        assert dataset.owner is not None
        counted = np.arange(len(dataset.owner), dtype=float) - dataset.owner.searchsorted(dataset.owner)
        if self.step is None or dataset.times is None:
            return counted
        durations = dataset.times[dataset.owner.searchsorted(dataset.owner, "right") - 1]
        return np.where(durations > 0, dataset.times / self.step, counted)

    def notes(self, dataset: Dataset) -> Iterator[str]:
        """A warning about paths whose time steps are far from those of training, as they would be in another unit."""
        if dataset.times is None or dataset.owner is None or not self.extremes:
            return
        last, steps = _mean_steps(dataset.times)
        unusual = (steps < self.extremes[0] / _UNUSUAL_STEP) | (steps > self.extremes[1] * _UNUSUAL_STEP)
        if unusual.any():
            paths = listing(map(repr, dataset.ids[dataset.owner[last[unusual]]]), 3)
            yield (
                f"{dataset.name}: the points of {paths} are about {np.median(steps[unusual]):.3g} apart in time, and "
                f"those of training were {self.step:.3g} apart. Times are taken as given. If these times are in "
                "another unit, convert them to the unit of training."
            )

    def placed(self, dataset: Dataset) -> Dataset:
        """The data set with three last numeric columns, a point on the unit sphere, for its latitude and longitude."""
        if not self.degrees:
            return dataset
        points = dataset.nodes
        north, east = np.radians(points.numbers[:, self.degrees]).T
        space = np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)
        names = [name for place, name in enumerate(points.columns.numeric) if place not in self.degrees]
        columns = Columns([*names, "globe x", "globe y", "globe z"], points.columns.categorical)
        numbers = np.column_stack([np.delete(points.numbers, self.degrees, 1), *space])
        return replace(dataset, nodes=replace(points, columns=columns, numbers=numbers))

    def scaled(self, encoding: Encoding, points: Features, nodes: np.ndarray) -> Encoding:
        """An encoding of `placed` points, with one scale for the three coordinates of space."""
        if not self.degrees:
            return encoding
        scale = float(np.sqrt(np.nanmean(np.square(points.numbers[nodes, -3:] - encoding.fill[-3:])))) or 1.0
        return replace(
            encoding, shift=encoding.shift[:-3] + encoding.fill[-3:], scale=encoding.scale[:-3] + [scale] * 3
        )

    def further(self, dataset: Dataset) -> Features:
        """The coordinates that are added to those of a `placed` data set."""
        points, times, blocks = dataset.nodes.numbers, self.times(dataset), []
        if "time" in self.parts:
            blocks.append(times[:, None])
        if "velocity" in self.parts:
            blocks.append(_velocities(points, times))
        if "lags" in self.parts:
            blocks += _earlier(points, times, [copy * self.lag for copy in range(1, _COPIES + 1)])
        further = np.hstack(blocks)
        return Features.from_matrix(self.outliers.compressed(further) if self.outliers else further)


def _usual_step(times: np.ndarray) -> float | None:
    """The median step within paths, each of which starts at 0."""
    steps = np.diff(times)[times[1:] > 0]
    return float(np.median(steps)) if len(steps) else None


def _mean_steps(times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The index of the last point, and the mean time step, of each path that has a duration."""
    last = np.flatnonzero(np.roll(times == 0, -1))
    steps = times[last] / (np.diff(last, prepend=-1) - 1).clip(1)
    return last[steps > 0], steps[steps > 0]


def _extremes(times: np.ndarray) -> list[float]:
    steps = _mean_steps(times)[1]
    return [float(steps.min()), float(steps.max())]


def _velocities(points: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The slope of the parabola through each point and its two neighbours, or at an end that of the one step."""
    within = times[1:] > 0
    nearness = np.pad(within / np.where(within, np.diff(times), 1), 1)[:, None]
    slopes = np.pad(np.where(within[:, None], np.diff(points, axis=0), 0), ((1, 1), (0, 0))) * nearness
    total = nearness[:-1] + nearness[1:]
    return (slopes[:-1] * nearness[:-1] + slopes[1:] * nearness[1:]) / np.where(total, total, 1)


def _earlier(points: np.ndarray, times: np.ndarray, lags: Sequence[float]) -> list[np.ndarray]:
    """For each lag, where each path was so long before. Before its start it waits there."""
    # NumPy orders complex numbers by their real and then their imaginary part, here by path and then by time. One clock
    # that ran on through all paths would let a long path round away the times of the paths after it.
    path, positions = (times == 0).cumsum(), []
    for lag in lags:
        then = (times - lag).clip(0)
        before = (path + 1j * times).searchsorted(path + 1j * then, "right") - 1
        after = before + (times[before] < then)
        share = (then - times[before]) / np.where(after > before, times[after] - times[before], 1)
        positions.append(points[before] + share[:, None] * (points[after] - points[before]))
    return positions
