"""Layers that work as PyTorch Geometric's do."""

from hyperform.nn.activation import HyperbolicActivation
from hyperform.nn.embedding import HyperbolicEmbedding
from hyperform.nn.hkblock import HKBlock
from hyperform.nn.hkconv import HKConv
from hyperform.nn.linear import HyperbolicLinear
from hyperform.nn.output import DistanceOutput, TangentOutput
from hyperform.nn.pool import centroid_pool

__all__ = [
    "DistanceOutput",
    "HKBlock",
    "HKConv",
    "HyperbolicActivation",
    "HyperbolicEmbedding",
    "HyperbolicLinear",
    "TangentOutput",
    "centroid_pool",
]
