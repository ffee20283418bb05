"""Helpers for what a run stores for its report's pictures."""

import numpy as np
from torch import Tensor


def rounded(values: Tensor | np.ndarray) -> list:
    """Nested lists for JSON, with five significant digits."""
    array = np.nan_to_num(values.detach().cpu().numpy() if isinstance(values, Tensor) else values)
    return np.char.mod("%.5g", array).astype(float).tolist()


def principal_plane(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean, and the `[2, n]` directions of the greatest variance. Those that the points lack are zero."""
    axes = np.linalg.svd(points - points.mean(0), full_matrices=False)[2][:2]
    return points.mean(0), np.pad(axes, ((0, 2 - len(axes)), (0, 0)))
