"""Layers on hyperbolic points and on simplices, with the conventions of PyTorch Geometric's layers."""

from hyperform.nn.activation import HyperbolicActivation
from hyperform.nn.attention import HKAttention
from hyperform.nn.convolution import HKConvBase
from hyperform.nn.embedding import HyperbolicEmbedding
from hyperform.nn.form_pool import FormPool
from hyperform.nn.gcn import HGCNConv, HyboNetConv
from hyperform.nn.hetero import HyperbolicHeteroConv
from hyperform.nn.hkblock import HKBlock
from hyperform.nn.hkconv import HKConv
from hyperform.nn.linear import HyperbolicLinear
from hyperform.nn.neural_form import NeuralKForm
from hyperform.nn.output import DistanceOutput, HyperplaneOutput, TangentOutput
from hyperform.nn.pool import centroid_pool

__all__ = [
    "DistanceOutput",
    "FormPool",
    "HGCNConv",
    "HKAttention",
    "HKBlock",
    "HKConv",
    "HKConvBase",
    "HyboNetConv",
    "HyperbolicActivation",
    "HyperbolicEmbedding",
    "HyperbolicHeteroConv",
    "HyperbolicLinear",
    "HyperplaneOutput",
    "NeuralKForm",
    "TangentOutput",
    "centroid_pool",
]
