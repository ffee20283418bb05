"""When the fused kernels can compute in float32, and a matrix product that keeps all of its dtype's digits."""

import torch
from torch import Tensor

# Float32 keeps four digits in all gradients up to these three limits.
FLOAT32_NORM = 16.0  # The norm of an input point. The error grows with the norm.
FLOAT32_TIME = 12.0  # The time coordinate of a message. The error grows with its square.
FLOAT32_DEGREE = 8192  # The degree of a node, whose gradient is a running sum over its edges.


def exact_product(left: Tensor, right: Tensor, out: Tensor | None = None) -> Tensor:
    """Return `left @ right` at the full precision of their dtype, whatever autocast and TF32 are set to."""
    backend = torch.backends.cuda if left.is_cuda else torch.backends.mkldnn
    if out is None:
        out = left.new_empty(left.size(0), right.size(1))
    # Autocast changes neither a product that is given its `out` tensor, nor one in float64.
    if backend.matmul.fp32_precision in ("none", "ieee"):
        return torch.mm(left, right, out=out)
    return out.copy_(left.double() @ right.double())
