"""The activations that the CPU kernel can apply to relative features."""

from typing import NamedTuple

import torch
from torch import nn
from torch.nn import functional

from hyperform.ops.linear import Transform

# The kinds of activation. A leaky ReLU is the ReLU if its slope is 0, and the identity if its slope is 1.
LEAKY_RELU, ELU, TANH, SIGMOID, SILU = range(5)

# Each activation as a module's class or a function, with its kind and the default of its parameter.
_SUPPORTED = (
    ((nn.Identity,), LEAKY_RELU, 1.0),
    ((nn.ReLU, torch.relu, functional.relu), LEAKY_RELU, 0.0),
    ((nn.LeakyReLU, functional.leaky_relu), LEAKY_RELU, 0.01),
    ((nn.ELU, functional.elu), ELU, 1.0),
    ((nn.Tanh, torch.tanh, functional.tanh), TANH, 0.0),
    ((nn.Sigmoid, torch.sigmoid, functional.sigmoid), SIGMOID, 0.0),
    ((nn.SiLU, functional.silu), SILU, 0.0),
)
SUPPORTED_NAMES = "relu, leaky_relu, elu, tanh, sigmoid and silu"


class KernelTau(NamedTuple):
    """An activation followed by dropout, as numbers that a kernel can take."""

    kind: int
    parameter: float  # the negative slope of a leaky ReLU, or the alpha of an ELU
    dropout: float


IDENTITY = KernelTau(LEAKY_RELU, 1.0, 0.0)


def describe_tau(act: Transform | None, dropout: float) -> KernelTau | None:
    """Return the description of an activation and a dropout rate, or None if the kernel lacks the activation."""
    if act is None:
        return KernelTau(LEAKY_RELU, 1.0, float(dropout))
    # A subclass may compute something else, so a module's class must match exactly.
    identity = type(act) if isinstance(act, nn.Module) else act
    for forms, kind, default in _SUPPORTED:
        if any(identity is form for form in forms):
            parameter = getattr(act, "alpha" if kind == ELU else "negative_slope", default)
            return KernelTau(kind, float(parameter), float(dropout))
    return None
