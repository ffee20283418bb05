"""A bank of random, frozen forms. docs/paths.md gives the formulas."""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from hyperform.forms import basis, integrate
from hyperform.learners.rkf import kernel
from hyperform.learners.rkf.complexes import Complexes
from hyperform.learners.rkf.kernel import COPIES, LANES, MARGIN, MOST_CHANNELS, MOST_COPIES, OFFSET, ROWS, TIME
from hyperform.ops.cpu import threads

# Each form gives three numbers: its integral over time or area, its signed integral, and the L1 norm of that.
READOUTS = 3

# How lifts are drawn. These were chosen by cross-validation on the training parts of fifteen sets.
_COPIES = (1, 3, 5, 5, 7, 9, 9, MOST_COPIES)
_VELOCITY, _SMOOTHED, _CENTRED, _TIMED, _RELATIVE = 0.25, 0.7, 0.65, 0.4, 0.5
_TIME_WEIGHT, _STEEPNESS = 0.7, (2.0, 200.0)
# Some lifts have one copy and ramps that hardly ever end. Their signed integrals are areas, which tell the sense of a
# turn wherever it is made.
_LINEAR, _GENTLE = 0.125, 0.2
# The vertices of each of `LANES` objects from which a lift's scale and thresholds are taken.
_PROBES = 4
# Fewer pairs of a lift and a vertex than this are done before another thread has woken.
_LEAST_SHARE = 2**14


class Bank(NamedTuple):
    """Random lifts. Each maps an object into the unit cube of `LANES` dimensions, where as many forms are integrated.

    A coordinate of the cube is a ramp of an affine function. That function mixes some channels, takes their mean or
    their slope over a window, and weighs copies of the result that are a lag apart, and time.
    """

    channels: np.ndarray  # [lifts, MOST_CHANNELS] of int32
    counts: np.ndarray  # [lifts, 3] of int32: the channels and copies that are used, and whether it takes the slope
    spans: np.ndarray  # [lifts, 3]: the lag, the window, and the duration that they are a part of, or else 0
    weights: np.ndarray  # [lifts * ROWS, LANES]

    @classmethod
    def draw(cls, examples: Complexes, forms: int, random: np.random.Generator) -> Self:
        """At least so many forms, each of whose ramps is half way up at some vertex of these training objects."""
        count, width = -(-forms // LANES), examples.points.shape[1]

        def chance(share: float) -> np.ndarray:
            return (random.random(count) < share) & examples.rates.any()

        def between(low: float, high: float | np.ndarray) -> np.ndarray:
            return low * (high / low) ** random.random(count)

        duration = max(1.0, np.median((examples.sizes - 1) / examples.rates.clip(1e-30)) * examples.rates.any())
        channels = np.stack([np.resize(random.permutation(width)[:MOST_CHANNELS], MOST_CHANNELS) for _ in range(count)])
        linear = chance(_LINEAR)
        copies = np.where(chance(1) & ~linear, random.choice(_COPIES, count), 1)
        counts = np.c_[
            between(1, min(width, MOST_CHANNELS) + 1).clip(min(width, 2) * linear), copies, chance(_VELOCITY)
        ]
        lags = between(1, (duration / (copies - 1).clip(2)).clip(1))
        spans = np.c_[lags, lags.round() * chance(_SMOOTHED) * (lags > 1.5), duration * chance(_RELATIVE)]

        weights = random.normal(size=(count, ROWS, LANES)).astype(np.float32)
        taps, used = weights[:, COPIES:TIME], (np.arange(MOST_COPIES) < copies[:, None])[:, :, None]
        taps -= (chance(_CENTRED) & (copies > 1))[:, None, None] * taps.mean(1, keepdims=True, where=used)
        time = weights[:, TIME] * _TIME_WEIGHT * (chance(_TIMED) & ~linear)[:, None]
        weights[:, TIME:] = 0
        bank = cls(
            channels.astype(np.int32), counts.astype(np.int32), spans.astype(np.float32), weights.reshape(-1, LANES)
        )

        chosen = random.choice(np.flatnonzero(examples.sizes), (count, LANES))
        along = random.random((count, LANES, _PROBES))
        heights = bank.heights(examples, chosen, (along * examples.sizes[chosen][:, :, None]).astype(int))
        # What rounding leaves of a constant must not become a feature.
        spread = heights.std((1, 2)) + 1e-4
        thresholds = heights[:, :, 0].diagonal(0, 1, 2) / spread + time * (2 * along[:, :, 0] - 1)
        steepness = np.where(linear, _GENTLE, between(*_STEEPNESS))[:, None] / 2
        taps *= (steepness / spread)[:, None]
        weights[:, TIME], weights[:, OFFSET] = steepness * time, 0.5 - steepness * thresholds
        return bank

    def first(self, lifts: int) -> "Bank":
        return Bank(self.channels[:lifts], self.counts[:lifts], self.spans[:lifts], self.weights[: lifts * ROWS])

    def check(self, width: int | None = None) -> None:
        """Refuse arrays that would lead the kernel astray on points of this width."""
        count = len(self.channels)
        if not (
            [array.shape for array in self] == [(count, MOST_CHANNELS), (count, 3), (count, 3), (count * ROWS, LANES)]
            and 0 <= self.channels.min(initial=0) <= self.channels.max(initial=0) < (width or np.inf)
            and (self.counts <= [MOST_CHANNELS, MOST_COPIES, 1]).all()
            and ((self.spans >= 0) & (self.spans < np.inf)).all()
        ):
            raise ValueError("the arrays of the random forms do not fit each other, or the input")

    def __call__(self, objects: Complexes) -> Tensor:
        """`[objects, lifts * READOUTS * LANES]`: the square roots of the totals, with their signs."""
        self.check(objects.points.shape[1])
        count = len(self.channels)
        out = torch.empty(len(objects.rates), count * READOUTS * LANES)

        def work(_: int, start: int, stop: int) -> None:
            kernel.integrals(tuple(self), objects[:-1], objects.oriented, start, stop, _room(objects), out.numpy())

        threads.run(work, count, max(1, min(torch.get_num_threads(), count * len(objects.points) // _LEAST_SHARE)))
        return out

    def heights(self, objects: Complexes, chosen: np.ndarray, places: np.ndarray) -> np.ndarray:
        """`[*places.shape, LANES]`: the affine functions at `[lifts, rows, n]` vertices of `[lifts, rows]` objects."""
        self.check(objects.points.shape[1])
        out = np.empty((places.size, LANES), np.float32)
        kernel.heights(tuple(self), objects[:-1], chosen, places, _room(objects), out)
        return out.reshape(*places.shape, LANES)

    def terms(self, one: Complexes) -> tuple[Tensor, Tensor]:
        """The terms of one object's totals, by `integrate`: `[V, lifts, LANES]`, and `[S, lifts, LANES]` with signs."""
        count, corners = len(self.channels), one.simplices.shape[1]
        every = np.tile(np.arange(len(one.points)), (count, 1, 1))
        cube = torch.from_numpy(self.heights(one, np.zeros((count, 1), int), every)[:, 0]).clamp(0, 1).transpose(0, 1)
        # A form reads only k + 1 coordinates of the cube. In those, every form is the same.
        points = torch.stack([cube.roll(-shift, 2) for shift in range(corners)], 3)
        simplices = points[torch.from_numpy(one.simplices).long()].permute(0, 2, 3, 1, 4).flatten(0, 2)
        matrix = integrate(_last_times_the_others, simplices, degree=1).view(-1, count, LANES)
        masses, weights = (torch.from_numpy(part).view(-1, 1, 1) for part in (one.masses, one.weights))
        return points[..., 0] * points[..., 1] * masses, matrix * weights


def _last_times_the_others(points: Tensor) -> Tensor:
    """The form y dx in the plane, or z dx ^ dy in space."""
    width = points.size(1)
    return torch.nn.functional.pad(points[:, -1:], (0, len(basis(width, width - 1)) - 1)).unsqueeze(1)


def _room(objects: Complexes) -> tuple[np.ndarray, ...]:
    """Scratch arrays for the kernel. Torch aligns them to cache lines, which NumPy does not."""
    rows = torch.zeros(2, objects.sizes.max(initial=0) + 2 * MARGIN, LANES, dtype=torch.float32)
    return *rows.numpy(), np.empty(MOST_COPIES, np.int64)
