"""Gross outliers among the coordinates of paths and meshes, such as the fill values -9999 and 9.97e36.

One such value would set its channel's mean and standard deviation, and standardising would then shrink all other values
to a constant. In a path, an outlier that is a common fill value is therefore treated as missing. Any other outlier is
compressed towards the ordinary values and not removed, because a spike may be what tells two classes apart.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hyperform.io.series import filled_along_paths

# Outliers lie beyond a gap: they are this many times as far from the median as any other value of their channel.
# The widest gap in the training parts of 50 UCR and UEA data sets is a factor of 4.6.
_WIDE_GAP = 20
# Values beyond a gap are a signal if they have more than this many distinct values, and occur in more than this share
# of the objects.
_FEW_VALUES = 3
_SHARE_OF_OBJECTS = 0.25
# Common fill values, of either sign: runs of nines, the limits of integer types, and anything huge. A narrower gap is
# enough to make these outliers.
_FILL_VALUES = [
    999.9,
    999.99,
    9999.9,
    *(10**n - 1 for n in range(3, 11)),
    2**15 - 1,
    2**15,
    2**16 - 1,
    2**31 - 1,
    2**31,
]
_HUGE = 1e15
_FILL_GAP = 3


@dataclass(frozen=True)
class OutlierLimits:
    """The range of ordinary values for each channel that had outliers in training. Other channels are not changed."""

    channels: list[int]
    centres: list[float]
    radii: list[float]

    @classmethod
    def fit(cls, values: np.ndarray, owner: np.ndarray, shared_scale: bool = False) -> Self | None:
        """Find the limits, or return None if no channel has an outlier.

        Args:
            values: The `[points, channels]` training values, with NaN for a missing value.
            owner: `[points]`, the path or mesh that each point belongs to.
            shared_scale: Whether all channels will be divided by one scale, and so must be judged together.
        """
        distinct = [np.unique(column[~np.isnan(column)]) for column in np.asarray(values, float).T]
        # Each distinct value counts once, so a fill value is found however often it occurs.
        centres = list(map(_median_nearer_zero, distinct))
        channels = list(range(len(centres)))
        groups = [channels] if shared_scale and channels else [[channel] for channel in channels]
        radii: dict[int, float] = {}
        for group in groups:
            distances = np.sort(np.concatenate([np.abs(distinct[channel] - centres[channel]) for channel in group]))
            for radius, is_wide in _gaps(distances):
                beyond = np.abs(values[:, group] - np.take(centres, group)) > radius
                is_rare = len(np.unique(owner[beyond.any(1)])) <= max(1, _SHARE_OF_OBJECTS * len(np.unique(owner)))
                has_few_values = (distances > radius).sum() <= _FEW_VALUES
                if (is_wide and (is_rare or has_few_values)) or _are_fill_values(values[:, group][beyond]).all():
                    radii |= dict.fromkeys(group, radius)
                    break
        return cls(list(radii), [centres[channel] for channel in radii], list(radii.values())) if radii else None

    def to_json(self) -> dict[str, list[int] | list[float]]:
        return {"channels": self.channels, "centres": self.centres, "radii": self.radii}

    @classmethod
    def from_json(cls, stored: dict[str, list[float]]) -> Self:
        return cls(list(map(int, stored["channels"])), stored["centres"], stored["radii"])

    def beyond(self, values: np.ndarray) -> np.ndarray:
        """`[points, len(self.channels)]`: which values lie outside their channel's ordinary range."""
        return np.abs(values[:, self.channels] - self.centres) > self.radii

    def in_paths(self, values: np.ndarray, owner: np.ndarray) -> np.ndarray:
        """Treat the fill values among the outliers of paths as missing values, and compress the other outliers."""
        values = np.array(values, float)
        columns = values[:, self.channels]
        values[:, self.channels] = np.where(self.beyond(values) & _are_fill_values(columns), np.nan, columns)
        return self.compressed(filled_along_paths(values, owner))

    def compressed(self, values: np.ndarray) -> np.ndarray:
        """Move each value that is r > 1 radii from its centre to 1 + log(1 + log r) radii, which is less than 8."""
        values = np.array(values, float)
        for channel, centre, radius in zip(self.channels, self.centres, self.radii, strict=True):
            rows = np.flatnonzero(np.abs(values[:, channel] - centre) > radius)
            offsets = values[rows, channel] - centre
            compressed = 1 + np.log1p(np.log(np.abs(offsets)) - np.log(radius))
            values[rows, channel] = centre + np.sign(offsets) * radius * compressed
        return values


def _median_nearer_zero(ascending: np.ndarray) -> float:
    """The median. Of two middle values it takes the one nearer 0, as their mean could lie halfway to a fill value."""
    count = len(ascending)
    return float(min(ascending[(count - 1) // 2], ascending[count // 2], key=abs)) if count else 0.0


def _gaps(distances: np.ndarray) -> list[tuple[float, bool]]:
    """Find the gaps in the upper half of some ascending distances.

    Returns:
        For each gap, the distance just below it, and whether it is a `_WIDE_GAP` instead of only a `_FILL_GAP`.
    """
    upper = distances[(len(distances) - 1) // 2 :]
    indices = np.flatnonzero((upper[:-1] > 0) & (upper[1:] / _FILL_GAP > upper[:-1]))
    return [(float(upper[index]), bool(upper[index + 1] / _WIDE_GAP > upper[index])) for index in indices]


def _are_fill_values(values: np.ndarray) -> np.ndarray:
    """Which values are common fill values. They are compared in float32, in which a file may have stored them."""
    sizes = np.abs(values).clip(max=_HUGE)
    return (sizes == _HUGE) | np.isin(sizes.astype(np.float32), np.array(_FILL_VALUES, np.float32))
