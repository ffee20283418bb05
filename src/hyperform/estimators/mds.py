"""Hyperbolic multidimensional scaling as a scikit-learn transformer."""

from numbers import Integral
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.neighbors import NearestNeighbors
from sklearn.utils import Tags, check_random_state, check_scalar
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

from hyperform.errors import check_choice
from hyperform.geometry import Lorentz
from hyperform.learners.maps.options import default_epochs
from hyperform.learners.maps.training import EuclideanTraining, HyperbolicTraining, MapProblem, best_start
from hyperform.tasks.embed.distances import GivenDistances, ShortestPaths, length_matrix
from hyperform.tasks.embed.neighbours import NEIGHBOURS, neighbour_graph, spanning_graph

# A new row is placed among this many of its nearest training rows, with weights that fall as this power of distance.
_ANCHORS, _POWER = 5, 4


class HyperbolicMDS(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Map rows to points of the Poincare ball whose hyperbolic distances keep those of the rows, up to one scale.

    Args:
        n_components: The dimension of the ball.
        metric: With "euclidean", the distances to keep are those of the shortest paths through each row's nearest
            neighbours, as in Isomap, and each row's ten nearest are also kept near. With "precomputed", `X` is a
            square matrix of the distances to keep.
        random_state: The seed of the training.
        n_neighbors: The number of nearest neighbours through which the paths run.

    Attributes:
        embedding_: The `[rows, n_components]` points of the training rows, in the ball of curvature -1.
        scale_: The distance between two points that stands for the distance 1 between two rows.

    >>> X = np.random.default_rng(0).normal(size=(50, 4))
    >>> HyperbolicMDS(random_state=0).fit_transform(X).shape
    (50, 2)
    """

    def __init__(
        self,
        n_components: int = 2,
        metric: str = "euclidean",
        random_state: int | np.random.RandomState | None = None,
        n_neighbors: int = NEIGHBOURS,
    ) -> None:
        self.n_components = n_components
        self.metric = metric
        self.random_state = random_state
        self.n_neighbors = n_neighbors

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Find the points of these rows. `y` is ignored."""
        check_scalar(self.n_components, "n_components", Integral, min_val=1)
        check_scalar(self.n_neighbors, "n_neighbors", Integral, min_val=1)
        check_choice("metric", self.metric, ("euclidean", "precomputed"))
        rows = validate_data(self, X, dtype=float, ensure_min_samples=2)
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        problem = MapProblem(self._graph(rows), seed, keeps_neighbours=self.metric == "euclidean")
        epochs = default_epochs(len(rows))
        flat = EuclideanTraining(problem, self.n_components, epochs).run()
        training = HyperbolicTraining(problem, best_start(problem, flat, epochs), epochs)
        self._points = training.run()
        self.embedding_ = _in_ball(self._points)
        self.scale_ = training.scale
        self._n_features_out = self.n_components
        # A tree search finds the distance 0 exactly, which the search by matrix products does not.
        algorithm = "brute" if self.metric == "precomputed" else "ball_tree"
        anchors = min(_ANCHORS, len(rows))
        self._index = NearestNeighbors(n_neighbors=anchors, algorithm=algorithm, metric=self.metric).fit(rows)
        return self

    def fit_transform(self, X: ArrayLike, y: ArrayLike | None = None) -> np.ndarray:
        """Find the points of these rows, and return their Poincare coordinates."""
        return self.fit(X).embedding_

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Place each row by itself, at a weighted centroid of the points of its nearest training rows.

        With the metric "precomputed", `X` has each new row's distances to the training rows.
        """
        check_is_fitted(self)
        distances, anchors = self._index.kneighbors(validate_data(self, X, dtype=float, reset=False))
        # A row that equals a training row gets that row's point.
        ratios = np.divide(distances[:, :1], distances, out=np.ones_like(distances), where=distances > 0)
        points = Lorentz().centroid(torch.from_numpy(self._points[anchors]), torch.from_numpy(ratios**_POWER))
        return _in_ball(points.numpy())

    def _graph(self, rows: np.ndarray) -> ShortestPaths:
        """The distances to keep, of which no pair is held out."""
        if self.metric == "euclidean":
            edges = neighbour_graph(rows - rows.mean(0), self.n_neighbors)
            return ShortestPaths(length_matrix(*edges, len(rows)), np.arange(len(rows), dtype=np.uint64))
        check_non_negative(rows, "HyperbolicMDS with the metric 'precomputed'")
        if rows.shape[0] != rows.shape[1] or not np.allclose(rows, rows.T, atol=1e-6 * rows.max()):
            raise ValueError(
                f"With the metric 'precomputed', X must be square and symmetric. Its shape is {rows.shape}."
            )
        return GivenDistances(length_matrix(*spanning_graph(rows, self.n_neighbors), len(rows)), rows)


def _in_ball(points: np.ndarray) -> np.ndarray:
    return points / (1 + np.sqrt(1 + np.square(points).sum(1, keepdims=True)))
