"""A bank of random, frozen differential forms, whose integrals are an object's features.

docs/paths.md gives the formulas, and `kernel` computes them.
"""

import math
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, Self

import numpy as np

from hyperform.learners.rkf import kernel
from hyperform.learners.rkf.complexes import Complexes
from hyperform.learners.rkf.kernel import COPIES, LANES, MARGIN, MOST_CHANNELS, MOST_COPIES, OFFSET, ROWS, TIME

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
_MIN_WORK_PER_THREAD = 2**17
_CACHE_LINE_BYTES = 64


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
    def draw(
        cls, examples: Complexes, forms: int, random: np.random.Generator, views: int = 1, stationary: bool = False
    ) -> Self:
        """Draw at least this many forms. Each ramp is half way up at some vertex of the training `examples`.

        Args:
            examples: Some training objects.
            forms: The number of forms, which is rounded up to a multiple of `LANES`.
            random: The generator.
            views: The channels are divided into this many equal blocks, and the lifts read the blocks in turn.
            stationary: Draw no lift that depends on where a path begins or ends.
        """
        lift_count = math.ceil(forms / LANES)
        width = examples.points.shape[1] // views
        are_paths = examples.are_paths

        def coin_flips(probability: float) -> np.ndarray:
            """Flip a coin for each lift. These choices concern time, so they are all false for other objects."""
            return (random.random(lift_count) < probability) & are_paths

        def log_uniform(low: float, high: float | np.ndarray) -> np.ndarray:
            return low * (high / low) ** random.random(lift_count)

        channels = np.stack([random.permutation(width)[:MOST_CHANNELS] for _ in range(lift_count)])
        channels = channels[:, np.arange(MOST_CHANNELS) % channels.shape[1]]
        channels += width * (np.arange(lift_count) % views)[:, None]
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
        durations = duration * coin_flips(0 if stationary else _RELATIVE_PROBABILITY)

        weights = random.normal(size=(lift_count, ROWS, LANES)).astype(np.float32)
        copy_weights = weights[:, COPIES:TIME]
        is_used = (np.arange(MOST_COPIES) < copy_counts[:, None])[:, :, None]
        is_centred = coin_flips(_CENTRED_PROBABILITY) & (copy_counts > 1)
        copy_weights -= is_centred[:, None, None] * copy_weights.mean(1, keepdims=True, where=is_used)
        depends_on_time = coin_flips(0 if stationary else _TIME_PROBABILITY) & ~is_linear
        time_weights = weights[:, TIME] * _TIME_WEIGHT * depends_on_time[:, None]
        weights[:, TIME:] = 0
        # The bank holds a view of `weights`, which are completed below from the heights that it gives so far.
        bank = cls(
            channels=channels.astype(np.int32, order="C"),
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

    @property
    def feature_count(self) -> int:
        return len(self.channels) * kernel.FEATURES_PER_LIFT

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {f"lift_{name}": array for name, array in self._asdict().items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """Take a stored bank, in the types for which the kernel is compiled, and check it."""
        types = {"channels": np.int32, "counts": np.int32, "spans": np.float32, "weights": np.float32}
        bank = cls(**{name: np.array(arrays[f"lift_{name}"], dtype, order="C") for name, dtype in types.items()})
        bank.check()
        return bank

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

    def __call__(self, objects: Complexes, threads: int = 1) -> np.ndarray:
        """Return the `[objects, feature_count]` features, the signed square roots of the integrals."""
        self.check(objects.points.shape[1])
        features = np.empty((len(objects.rates), self.feature_count), np.float32)

        def compute_lifts(start: int, stop: int) -> None:
            scratch = allocate_scratch(objects.sizes.max(initial=0))
            if objects.are_paths:
                kernel.path_integrals(tuple(self), objects.arrays, start, stop, scratch, features)
            else:
                kernel.integrals(tuple(self), objects.arrays, objects.oriented, start, stop, scratch, features)

        self.share_lifts(compute_lifts, len(objects.points), threads)
        return features

    def share_lifts(self, work: Callable[[int, int], None], vertices: int, threads: int) -> None:
        """Call `work(start, stop)` on ranges of the lifts, on as many of `threads` as so many vertices can use."""
        lift_count = len(self.channels)
        threads = min(threads, lift_count, lift_count * vertices // _MIN_WORK_PER_THREAD)
        if threads < 2:
            work(0, lift_count)
            return
        bounds = [lift_count * share // threads for share in range(threads + 1)]
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(work, bounds, bounds[1:]))

    def heights(self, objects: Complexes, items: np.ndarray, vertices: np.ndarray) -> np.ndarray:
        """Return each lift's heights at some vertices, as `[lifts, n, m, LANES]`.

        Args:
            objects: The objects that `items` refers to.
            items: `[lifts, n]`, the objects on which each lift is evaluated.
            vertices: `[lifts, n, m]`, the vertices within each of those objects.
        """
        self.check(objects.points.shape[1])
        heights = np.empty((vertices.size, LANES), np.float32)
        scratch = allocate_scratch(objects.sizes.max(initial=0))
        kernel.heights(tuple(self), objects.arrays, items, vertices, scratch, heights)
        return heights.reshape(*vertices.shape, LANES)


def allocate_scratch(vertices: int) -> kernel.Scratch:
    """Allocate the kernel's scratch arrays for objects of up to so many vertices, with each row on one cache line."""
    size = 2 * (vertices + 2 * MARGIN) * LANES
    buffer = np.zeros(size + LANES, np.float32)
    start = -buffer.ctypes.data % _CACHE_LINE_BYTES // buffer.itemsize
    mixed, heights = buffer[start : start + size].reshape(2, -1, LANES)
    return mixed, heights, np.empty(MOST_COPIES, np.int64)
