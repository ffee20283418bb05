"""Further coordinates for a path's points: time, velocity, earlier positions, and places on the globe."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from hyperform.data.dataset import Dataset
from hyperform.data.features import Columns, Encoding, Features
from hyperform.data.kinds.base import find_kind
from hyperform.data.kinds.paths import LONGITUDE
from hyperform.training.settings import DataSettings

_LATITUDE = re.compile(r".*latitude.*|(.*[\W_])?lat([\W_].*)?|(gps|location)lat", re.IGNORECASE)
# Each earlier copy is this share of the usual duration behind the next.
_LAG, _COPIES = 1 / 8, 2
# Times whose steps differ from those of every training path by a greater factor are taken to be in another unit.
_OTHER_UNIT = 50


def wanted(dataset: Dataset, settings: DataSettings) -> list[str]:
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

    @classmethod
    def fit(cls, dataset: Dataset, nodes: np.ndarray, settings: DataSettings) -> Self | None:
        if not (parts := wanted(dataset, settings)) and dataset.times is None:
            return None
        step = None if dataset.times is None else _usual_step(dataset.times[nodes])
        extremes = [] if dataset.times is None or step is None else _extremes(dataset.times[nodes])
        lift = cls(parts, step, extremes, 1.0, _degrees(dataset) if "globe" in parts else [])
        if not set(parts) - {"globe"}:
            return lift
        times = lift.times(dataset)[nodes]
        lift = replace(lift, lag=max(1.0, _LAG * float(np.median(times[np.roll(times == 0, -1)]))))
        return replace(lift, encoding=Encoding.fit(lift.further(lift.placed(dataset)), nodes))

    def to_json(self) -> dict[str, Any]:
        encoding = self.encoding and self.encoding.to_json()
        times = {"step": self.step, "extremes": self.extremes, "lag": self.lag}
        return {"parts": self.parts, **times, "degrees": self.degrees, "encoding": encoding}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        encoding = stored["encoding"] and Encoding.from_json(stored["encoding"])
        return cls(stored["parts"], stored["step"], stored["extremes"], stored["lag"], stored["degrees"], encoding)

    def times(self, dataset: Dataset) -> np.ndarray:
        """Each point's time since its path began, in usual steps."""
        assert dataset.owner is not None
        if self.step is None or dataset.times is None:
            return np.arange(len(dataset.owner), dtype=float) - dataset.owner.searchsorted(dataset.owner)
        return dataset.times / (self._other_step(dataset) or self.step)

    def settled(self, dataset: Dataset) -> Self:
        """With the unit of time that this whole data set has, for lifting parts of it."""
        return replace(self, step=self._other_step(dataset) or self.step, extremes=[])

    def _other_step(self, dataset: Dataset) -> float | None:
        own = None if dataset.times is None else _usual_step(dataset.times)
        known = not (own and self.extremes) or self.extremes[0] / _OTHER_UNIT < own < self.extremes[1] * _OTHER_UNIT
        return None if known else own

    def notes(self, dataset: Dataset) -> Iterator[str]:
        if own := self._other_step(dataset):
            cause = f"{dataset.name}: points are {own:.3g} apart in time, and were {self.step:.3g} apart in training"
            yield f"{cause}. This is taken as the same time in another unit."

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
        return Features.from_matrix(np.hstack(blocks))


def _usual_step(times: np.ndarray) -> float | None:
    """The median step within paths, each of which starts at 0."""
    steps = np.diff(times)[times[1:] > 0]
    return float(np.median(steps)) if len(steps) else None


def _extremes(times: np.ndarray) -> list[float]:
    last = np.flatnonzero(np.roll(times == 0, -1))
    steps = (times[last] / (np.diff(last, prepend=-1) - 1).clip(1))[times[last] > 0]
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
    clock = np.where(times > 0, np.diff(times, prepend=0), 1).cumsum()
    moments = (clock - np.minimum(times, lag) for lag in lags)
    return [np.stack([np.interp(then, clock, column) for column in points.T], 1) for then in moments]
