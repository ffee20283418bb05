"""A bank of random, frozen differential forms, whose integrals are an object's features.

docs/paths.md gives the formulas, and `kernel` computes them.
"""

import math
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from hyperform.forms import basis, integrate
from hyperform.learners.rkf import kernel
from hyperform.learners.rkf.complexes import Complexes
from hyperform.learners.rkf.kernel import COPIES, LANES, MARGIN, MOST_CHANNELS, MOST_COPIES, OFFSET, ROWS, TIME
from hyperform.ops.cpu import threads

# Each form gives three features: its integral over time or area, its signed integral, and the L1 norm of the latter.
READOUTS = 3

# The distribution of the lifts, which was chosen by cross-validation on the training parts of fifteen data sets.
_COPY_COUNTS = (1, 3, 5, 5, 7, 9, 9, MOST_COPIES)
_SLOPE_PROBABILITY = 0.25  # The lift takes the slope over its window, and not the mean.
_WINDOW_PROBABILITY = 0.7  # Its window is as long as its lag.
_CENTRED_PROBABILITY = 0.65  # The weights of its copies sum to 0.
_TIME_PROBABILITY = 0.4  # It depends on time.
_RELATIVE_PROBABILITY = 0.5  # Its lag and window scale with each path's duration.
_TIME_WEIGHT = 0.7
_STEEPNESS_RANGE = (2.0, 200.0)
# Some lifts are almost linear: they have one copy, and ramps so gentle that they hardly ever saturate. Their signed
# integrals are areas, which tell the direction of a turn wherever it is made.
_LINEAR_PROBABILITY = 0.125
_LINEAR_STEEPNESS = 0.2

# A lift's scale and thresholds are estimated from this many random vertices of each of `LANES` random objects.
_PROBES = 4
# A thread needs at least this many pairs of a lift and a vertex. Fewer are done before the thread has woken up.
_MIN_WORK_PER_THREAD = 2**14


class Bank(NamedTuple):
    """Random lifts. Each maps an object into the unit cube of `LANES` dimensions, where `LANES` forms are integrated.

    A coordinate of the cube is a ramp: an affine function, whose value is called the height, clipped to [0, 1]. That
    function mixes some channels, takes their mean or their slope over a window, and then forms a weighted sum of time
    and of several lagged copies of the result.

    Attributes:
        channels: `[lifts, MOST_CHANNELS]` of int32, the indices of the channels that each lift may mix.
        counts: `[lifts, 3]` of int32: the number of channels, the number of copies, and whether it takes the slope.
        spans: `[lifts, 3]`: the lag, the window, and the duration that both are relative to, or 0 if they are absolute.
        weights: `[lifts * ROWS, LANES]`, in the rows that `kernel` defines.
    """

    channels: np.ndarray
    counts: np.ndarray
    spans: np.ndarray
    weights: np.ndarray

    @classmethod
    def draw(cls, examples: Complexes, forms: int, random: np.random.Generator) -> Self:
        """Draw at least this many forms. Each ramp is half way up at some vertex of the training `examples`."""
        lift_count = math.ceil(forms / LANES)
        width = examples.points.shape[1]
        are_paths = examples.rates.any()

        def coin_flips(probability: float) -> np.ndarray:
            """Flip a coin for each lift. These choices concern time, so they are all false for other objects."""
            return (random.random(lift_count) < probability) & are_paths

        def log_uniform(low: float, high: float | np.ndarray) -> np.ndarray:
            return low * (high / low) ** random.random(lift_count)

        channels = [np.resize(random.permutation(width)[:MOST_CHANNELS], MOST_CHANNELS) for _ in range(lift_count)]
        is_linear = coin_flips(_LINEAR_PROBABILITY)
        has_copies = coin_flips(1) & ~is_linear
        copy_counts = np.where(has_copies, random.choice(_COPY_COUNTS, lift_count), 1)
        # A linear lift needs two channels to measure an area.
        channel_counts = log_uniform(1, min(width, MOST_CHANNELS) + 1).clip(min(width, 2) * is_linear)
        takes_slope = coin_flips(_SLOPE_PROBABILITY)

        duration = max(1.0, np.median((examples.sizes - 1) / examples.rates.clip(1e-30))) if are_paths else 1.0
        # All copies together span at most the usual duration.
        lags = log_uniform(1, (duration / (copy_counts - 1).clip(2)).clip(1))
        windows = lags.round() * coin_flips(_WINDOW_PROBABILITY) * (lags > 1.5)
        durations = duration * coin_flips(_RELATIVE_PROBABILITY)

        weights = random.normal(size=(lift_count, ROWS, LANES)).astype(np.float32)
        copy_weights = weights[:, COPIES:TIME]
        is_used = (np.arange(MOST_COPIES) < copy_counts[:, None])[:, :, None]
        is_centred = coin_flips(_CENTRED_PROBABILITY) & (copy_counts > 1)
        copy_weights -= is_centred[:, None, None] * copy_weights.mean(1, keepdims=True, where=is_used)
        depends_on_time = coin_flips(_TIME_PROBABILITY) & ~is_linear
        time_weights = weights[:, TIME] * _TIME_WEIGHT * depends_on_time[:, None]
        weights[:, TIME:] = 0
        # The bank holds a view of `weights`, which are completed below from the heights that it gives so far.
        bank = cls(
            channels=np.stack(channels).astype(np.int32),
            counts=np.c_[channel_counts, copy_counts, takes_slope].astype(np.int32),
            spans=np.c_[lags, windows, durations].astype(np.float32),
            weights=weights.reshape(-1, LANES),
        )

        deviations, thresholds = bank._probe(examples, time_weights, random)
        steepness = np.where(is_linear, _LINEAR_STEEPNESS, log_uniform(*_STEEPNESS_RANGE))[:, None] / 2
        copy_weights *= (steepness / deviations)[:, None]
        weights[:, TIME] = steepness * time_weights
        weights[:, OFFSET] = 0.5 - steepness * thresholds
        return bank

    def _probe(
        self, examples: Complexes, time_weights: np.ndarray, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Evaluate the lifts at random vertices, and return two `[lifts, LANES]` arrays.

        The first is the standard deviation of each coordinate's height. The second is its threshold: its height at one
        of the vertices in units of that deviation, plus the term for time there.
        """
        lift_count = len(self.channels)
        items = random.choice(np.flatnonzero(examples.sizes), (lift_count, LANES))
        fractions = random.random((lift_count, LANES, _PROBES))
        vertices = (fractions * examples.sizes[items][:, :, None]).astype(int)
        heights = self.heights(examples, items, vertices)
        # The constant keeps the rounding errors of a constant channel from being magnified into a feature.
        deviations = heights.std((1, 2)) + 1e-4
        # Coordinate i takes its threshold from the first vertex that was drawn on object i.
        threshold_heights = heights[:, :, 0].diagonal(0, 1, 2)
        threshold_times = 2 * fractions[:, :, 0] - 1
        return deviations, threshold_heights / deviations + time_weights * threshold_times

    def first(self, lifts: int) -> "Bank":
        """Return a bank of only the first lifts."""
        return Bank(self.channels[:lifts], self.counts[:lifts], self.spans[:lifts], self.weights[: lifts * ROWS])

    def check(self, width: int | None = None) -> None:
        """Raise a ValueError if the arrays would make the kernel read out of bounds on points with `width` channels."""
        lift_count = len(self.channels)
        expected_shapes = [(lift_count, MOST_CHANNELS), (lift_count, 3), (lift_count, 3), (lift_count * ROWS, LANES)]
        if not (
            [array.shape for array in self] == expected_shapes
            and 0 <= self.channels.min(initial=0) <= self.channels.max(initial=0) < (width or np.inf)
            and (self.counts <= [MOST_CHANNELS, MOST_COPIES, 1]).all()
            and ((self.spans >= 0) & (self.spans < np.inf)).all()
        ):
            raise ValueError("the arrays of the random forms do not fit each other, or the input")

    def __call__(self, objects: Complexes) -> Tensor:
        """Return the `[objects, lifts * READOUTS * LANES]` features, the signed square roots of the integrals."""
        self.check(objects.points.shape[1])
        lift_count = len(self.channels)
        features = torch.empty(len(objects.rates), lift_count * READOUTS * LANES)

        def compute_lifts(_thread: int, start: int, stop: int) -> None:
            scratch = _allocate_scratch(objects)
            kernel.integrals(tuple(self), objects.arrays, objects.oriented, start, stop, scratch, features.numpy())

        useful_threads = lift_count * len(objects.points) // _MIN_WORK_PER_THREAD
        threads.run(compute_lifts, lift_count, max(1, min(torch.get_num_threads(), useful_threads)))
        return features

    def heights(self, objects: Complexes, items: np.ndarray, vertices: np.ndarray) -> np.ndarray:
        """Return each lift's heights at some vertices, as `[lifts, n, m, LANES]`.

        Args:
            objects: The objects that `items` refers to.
            items: `[lifts, n]`, the objects on which each lift is evaluated.
            vertices: `[lifts, n, m]`, the vertices within each of those objects.
        """
        self.check(objects.points.shape[1])
        heights = np.empty((vertices.size, LANES), np.float32)
        kernel.heights(tuple(self), objects.arrays, items, vertices, _allocate_scratch(objects), heights)
        return heights.reshape(*vertices.shape, LANES)

    def terms(self, single_object: Complexes) -> tuple[Tensor, Tensor]:
        """Return the terms that one object's integrals are the sums of.

        They are `[V, lifts, LANES]` for the integral over the vertices, and `[S, lifts, LANES]` for the signed integral
        over the simplices.
        """
        lift_count = len(self.channels)
        corner_count = single_object.simplices.shape[1]
        all_vertices = np.tile(np.arange(len(single_object.points)), (lift_count, 1, 1))
        heights = self.heights(single_object, np.zeros((lift_count, 1), int), all_vertices)[:, 0]
        cube = torch.from_numpy(heights).clamp(0, 1).transpose(0, 1)
        # A k-form reads only k + 1 consecutive coordinates of the cube, and in those all forms are the same form.
        points = torch.stack([cube.roll(-shift, 2) for shift in range(corner_count)], 3)  # [V, lifts, LANES, k + 1]
        corners = points[torch.from_numpy(single_object.simplices).long()].permute(0, 2, 3, 1, 4).flatten(0, 2)
        integrals = integrate(_common_form, corners, degree=1).view(-1, lift_count, LANES)
        masses = torch.from_numpy(single_object.masses).view(-1, 1, 1)
        simplex_weights = torch.from_numpy(single_object.weights).view(-1, 1, 1)
        return points[..., 0] * points[..., 1] * masses, integrals * simplex_weights


def _common_form(points: Tensor) -> Tensor:
    """Return the components of the form y dx in the plane, or of z dx ^ dy in space, as `integrate` expects them."""
    dimension = points.size(1)
    component_count = len(basis(dimension, dimension - 1))
    return torch.nn.functional.pad(points[:, -1:], (0, component_count - 1)).unsqueeze(1)


def _allocate_scratch(objects: Complexes) -> kernel.Scratch:
    """Allocate the kernel's scratch arrays with torch, which aligns them to cache lines. NumPy does not."""
    row_count = objects.sizes.max(initial=0) + 2 * MARGIN
    mixed, heights = torch.zeros(2, row_count, LANES, dtype=torch.float32).numpy()
    return mixed, heights, np.empty(MOST_COPIES, np.int64)
