"""Networks that take Euclidean features, as PyTorch Geometric's models do."""

from hyperform.models.hkn import HKN
from hyperform.models.nkf import NKF
from hyperform.models.published import PublishedHKN

__all__ = ["HKN", "NKF", "PublishedHKN"]
