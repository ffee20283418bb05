"""GPS tracks as motion: speed, acceleration and turning, which do not change when a track is moved or turned."""

from dataclasses import asdict, dataclass, replace
from typing import Self

import numpy as np

from hyperform.data.dataset import Paths
from hyperform.data.features import Columns
from hyperform.data.preprocessing import lifts
from hyperform.data.preprocessing.settings import FeatureSettings
from hyperform.options import JsonObject

_EARTH_RADIUS_METRES = 6_371_000
# Motion is measured over this many of training's usual time steps, before and after each point. Over a fixed time, the
# noise of the positions has the same effect whatever the rate of the logger.
_SPAN = 2
# A shorter move than this, in metres, has no direction.
_STANDSTILL = 1e-3
_COLUMNS = ["speed of the track", "acceleration of the track", "turning of the track"]


@dataclass(frozen=True)
class Motion:
    """Turns the latitude and longitude of paths into three channels of motion, which become their last columns.

    Attributes:
        degrees: The indices of the latitude and longitude columns.
        step: The median time between two consecutive points, if training had times.
        keeps_place: Whether the latitude and longitude are kept too, for --lift globe.
    """

    degrees: list[int]
    step: float | None
    keeps_place: bool

    @classmethod
    def fit(cls, paths: Paths, nodes: np.ndarray, settings: FeatureSettings) -> Self | None:
        """Fit on these training points. Returns None unless the paths are GPS tracks that are to be read as motion."""
        if "motion" not in lifts.wanted(paths, settings):
            return None
        step = None if paths.times is None else lifts.median_step(paths.times[nodes])
        return cls(lifts.latitude_and_longitude(paths), step, "globe" in settings.lift)

    def to_json(self) -> JsonObject:
        return asdict(self)

    @classmethod
    def from_json(cls, stored: JsonObject) -> Self:
        return cls(stored["degrees"], stored["step"], stored["keeps_place"])

    def __call__(self, paths: Paths) -> Paths:
        points = paths.nodes
        motion = _motion(lifts.on_unit_sphere(points.numbers[:, self.degrees]), lifts.times_in_steps(paths, self.step))
        kept = [index for index in range(points.numbers.shape[1]) if self.keeps_place or index not in self.degrees]
        columns = Columns([points.columns.numeric[index] for index in kept] + _COLUMNS, points.columns.categorical)
        return replace(paths, nodes=replace(points, columns=columns, numbers=np.c_[points.numbers[:, kept], motion]))


def _motion(directions: np.ndarray, times: np.ndarray) -> np.ndarray:
    """`[points, 3]` for points on the unit sphere: the square root of the speed, its change, and the angle turned.

    The square root keeps the differences between slow tracks from being lost beside fast ones. A left turn is positive.
    """
    path = (times == 0).cumsum() - 1
    durations = times[np.roll(times == 0, -1)][path]
    # A point near an end of its path has the motion of the nearest point that has a whole span on both sides.
    spans = np.minimum(_SPAN, durations / 2)
    middles = times.clip(spans, durations - spans)
    before, middle, after = (
        lifts.positions_at(directions, times, (middles + side * spans).clip(0, durations)) for side in (-1, 0, 1)
    )
    moves = _EARTH_RADIUS_METRES * np.stack([middle - before, after - middle])
    lengths = np.linalg.norm(moves, axis=2)
    root_speeds = np.sqrt(lengths / np.where(spans > 0, spans, 1))
    angles = np.arctan2((np.cross(*moves) * middle).sum(1), moves.prod(0).sum(1))
    return np.c_[root_speeds.mean(0), root_speeds[1] - root_speeds[0], angles * (lengths.min(0) > _STANDSTILL)]
