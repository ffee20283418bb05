"""Gross outliers among the coordinates of paths and meshes, such as the fill values -9999 and 9.97e36.

One such value would set its channel's mean and standard deviation, and standardising would then shrink all other values
to a constant. In a path, an outlier that is a common fill value is therefore treated as missing. Any other outlier is
compressed towards the ordinary values and not removed, because a spike may be what tells two classes apart.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hyperform.io.series import held

# Outliers lie beyond a gap: they are this many times as far from the median as any other value of their channel.
# The widest gap in the training parts of 50 UCR and UEA data sets is a factor of 4.6.
_GAP = 20
# Values beyond a gap are a signal if they have more distinct values than this, and occur in more of the objects.
_FEW_VALUES, _SHARE_OF_OBJECTS = 3, 0.25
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
_HUGE, _FILL_GAP = 1e15, 3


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
        # Each value counts once, so a fill value is found however often it occurs. The median is the middle value that
        # is nearer to 0, since the mean of two middle values could lie halfway to a fill value.
        centres = [
            float(min(column[(len(column) - 1) // 2], column[len(column) // 2], key=abs)) if len(column) else 0.0
            for column in distinct
        ]
        every, radii = list(range(len(centres))), dict[int, float]()
        for group in [every] if shared_scale and every else [[channel] for channel in every]:
            distances = np.sort(np.concatenate([np.abs(distinct[channel] - centres[channel]) for channel in group]))
            for radius, is_wide in _gaps(distances):
                beyond = np.abs(values[:, group] - np.take(centres, group)) > radius
                rare = len(np.unique(owner[beyond.any(1)])) <= max(1, _SHARE_OF_OBJECTS * len(np.unique(owner)))
                few = (distances > radius).sum() <= _FEW_VALUES
                if (is_wide and (rare or few)) or _are_fill_values(values[:, group][beyond]).all():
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
        return self.compressed(held(values, owner))

    def compressed(self, values: np.ndarray) -> np.ndarray:
        """Move each value that is r > 1 radii from its centre to 1 + log(1 + log r) radii, which is less than 8."""
        values = np.array(values, float)
        for channel, centre, radius in zip(self.channels, self.centres, self.radii, strict=True):
            rows = np.flatnonzero(np.abs(values[:, channel] - centre) > radius)
            offsets = values[rows, channel] - centre
            compressed = 1 + np.log1p(np.log(np.abs(offsets)) - np.log(radius))
            values[rows, channel] = centre + np.sign(offsets) * radius * compressed
        return values


def _gaps(distances: np.ndarray) -> list[tuple[float, bool]]:
    """Each of the upper half of the ascending distances that a gap follows, and whether that gap is a wide one."""
    upper = distances[(len(distances) - 1) // 2 :]
    places = np.flatnonzero((upper[:-1] > 0) & (upper[1:] / _FILL_GAP > upper[:-1]))
    return [(float(upper[place]), bool(upper[place + 1] / _GAP > upper[place])) for place in places]


def _are_fill_values(values: np.ndarray) -> np.ndarray:
    """Which values are common fill values. They are compared in float32, in which a file may have stored them."""
    sizes = np.abs(values).clip(max=_HUGE)
    return (sizes == _HUGE) | np.isin(sizes.astype(np.float32), np.array(_FILL_VALUES, np.float32))
