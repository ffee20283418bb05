"""Cross-entropy over many classes, without ever holding all the logits."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

# Logits in one chunk: on a CPU about what the cache holds, on a GPU enough to fill it.
_CHUNK = {"cpu": 2**20, "other": 2**26}


def linear_cross_entropy(x: Tensor, weight: Tensor, bias: Tensor, target: Tensor, smoothing: float) -> Tensor:
    """`cross_entropy(linear(x, weight, bias), target, reduction="sum", label_smoothing=smoothing)`."""
    return _Entropy.apply(x, weight, bias, target, smoothing, torch.is_grad_enabled())


class _Entropy(torch.autograd.Function):
    """The forward pass takes each chunk's gradients while its logits are at hand."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, target: Tensor, smoothing: float, learn: bool
    ) -> Tensor:
        size = max(1, _CHUNK["cpu" if x.is_cpu else "other"] // len(weight))
        total, d_x, d_weight, d_bias = x.new_zeros(()), *map(torch.zeros_like, (x, weight, bias))
        for rows, wanted, d_rows in zip(x.split(size), target.unsqueeze(1).split(size), d_x.split(size), strict=True):
            log_p = torch.addmm(bias, rows, weight.T).log_softmax(1)
            total -= (1 - smoothing) * log_p.gather(1, wanted).sum() + smoothing / len(weight) * log_p.sum()
            if learn:
                d_logits = log_p.exp_().sub_(smoothing / len(weight))
                d_logits.scatter_add_(1, wanted, d_logits.new_full(wanted.shape, smoothing - 1))
                torch.mm(d_logits, weight, out=d_rows)
                d_weight.addmm_(d_logits.T, rows)
                d_bias += d_logits.sum(0)
        ctx.save_for_backward(d_x, d_weight, d_bias)
        return total

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_total: Tensor) -> tuple[Tensor | None, ...]:
        return *(d_total * gradient for gradient in ctx.saved_tensors), None, None, None
