"""The degree baseline: the odds of a link, fitted to the degrees of its two ends and to nothing else.

Holding a link out lowers the degree of both its ends. A model that reads degrees can learn this, and so beats chance
even on a random regular graph. The baseline learns the same effect: each link of the graph is a positive example with
the degrees that its ends would have without it, and each pair without a link is a negative example.
"""

import numpy as np
from scipy import sparse

# Degrees are rounded to this many levels per unit of log(1 + degree). That keeps all degrees up to about 50 distinct.
_LEVELS = 50
_KNOTS = 6


class DegreeBaseline:
    """A logistic regression on a bilinear spline of the source's out-degree and the target's in-degree.

    The fit uses no random numbers, so the odds depend on the graph alone.

    Args:
        linked: The `[N, N]` boolean matrix of links from sources to targets, which is symmetric for undirected links.
        sources: The nodes that can be the source of a link.
        targets: The nodes that can be the target of a link.
    """

    def __init__(self, linked: sparse.csr_array, sources: np.ndarray, targets: np.ndarray) -> None:
        source_ends, target_ends = linked.nonzero()
        source_levels, self._rows, held_out_rows = _degree_levels(source_ends, linked.shape[0])
        target_levels, self._columns, held_out_columns = _degree_levels(target_ends, linked.shape[0])
        positives = np.zeros((len(source_levels), len(target_levels)))
        np.add.at(positives, (held_out_rows, held_out_columns), 1)
        negatives = np.outer(
            np.bincount(self._rows[sources], minlength=len(source_levels)),
            np.bincount(self._columns[targets], minlength=len(target_levels)),
        )
        # Neither a link nor a node paired with itself is a negative example.
        both = np.intersect1d(sources, targets)
        np.subtract.at(negatives, (self._rows[np.r_[source_ends, both]], self._columns[np.r_[target_ends, both]]), 1)
        design = sparse.kron(_spline_basis(source_levels), _spline_basis(target_levels), format="csr")
        self._odds = _fitted_odds(design, positives.ravel(), negatives.ravel()).reshape(positives.shape)

    def __call__(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The `[sources, K]` odds of a link, where links and non-links are taken to be equally common."""
        return self._odds[self._rows[sources, None], self._columns[targets]]


def _degree_levels(ends: np.ndarray, nodes: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct levels of degree, the index of each node's level, and that of each link's end without the link."""
    degrees = np.bincount(ends, minlength=nodes)
    rounded = np.round(_LEVELS * np.log1p(np.r_[degrees, (degrees - 1).clip(0)]))
    levels, index = np.unique(rounded, return_inverse=True)
    return levels, index[:nodes], index[nodes + ends]


def _spline_basis(levels: np.ndarray) -> sparse.csr_array:
    """`[levels, 2 + _KNOTS]`: a constant, a linear trend, and hat functions on evenly spaced knots."""
    position = (levels - levels[0]) / (np.ptp(levels) or 1)
    hats = (1 - np.abs(position[:, None] * (_KNOTS - 1) - np.arange(_KNOTS))).clip(0)
    return sparse.csr_array(np.c_[np.ones(len(levels)), 2 * position - 1, hats])


def _fitted_odds(design: sparse.csr_array, positives: np.ndarray, negatives: np.ndarray) -> np.ndarray:
    """Fit a logistic regression to the counts of examples in each row of `design`, and return each row's odds."""
    from sklearn.linear_model import LogisticRegression

    if not (positives.any() and negatives.any()):
        return np.ones(len(positives))
    weights = np.r_[negatives * (positives.sum() / negatives.sum()), positives]
    examples = np.flatnonzero(weights)
    labels, rows = np.divmod(examples, len(positives))
    model = LogisticRegression(solver="newton-cholesky").fit(design[rows], labels, weights[examples])
    # The odds are rounded so that a pair and its reverse tie where links are undirected.
    return np.exp(model.decision_function(design).round(6))
