"""Cross-entropy over many classes, in chunks, so that the logits are never all in memory."""

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from hyperform.ops.context import Context

# The number of logits in one chunk: on a CPU about what the cache holds, and on a GPU enough to keep it busy.
_CHUNK = {"cpu": 2**20, "other": 2**26}


def linear_cross_entropy(x: Tensor, weight: Tensor, bias: Tensor, target: Tensor, smoothing: float) -> Tensor:
    """Compute `cross_entropy(linear(x, weight, bias), target, reduction="sum", label_smoothing=smoothing)`."""
    return _LinearCrossEntropy.apply(x, weight, bias, target, smoothing, torch.is_grad_enabled())


class _LinearCrossEntropy(torch.autograd.Function):
    """Computes each chunk's gradients in the forward pass, while the chunk's logits are in memory."""

    @staticmethod
    def forward(
        ctx: Context, x: Tensor, weight: Tensor, bias: Tensor, target: Tensor, smoothing: float, needs_grad: bool
    ) -> Tensor:
        chunk_size = max(1, _CHUNK["cpu" if x.is_cpu else "other"] // len(weight))
        loss = x.new_zeros(())
        d_x = torch.zeros_like(x)
        d_weight = torch.zeros_like(weight)
        d_bias = torch.zeros_like(bias)
        chunks = zip(x.split(chunk_size), target.unsqueeze(1).split(chunk_size), d_x.split(chunk_size), strict=True)
        for rows, labels, d_rows in chunks:
            log_p = torch.addmm(bias, rows, weight.T).log_softmax(1)
            loss -= (1 - smoothing) * log_p.gather(1, labels).sum() + smoothing / len(weight) * log_p.sum()
            if needs_grad:
                # The gradient of the logits is the softmax minus the smoothed one-hot label.
                d_logits = log_p.exp_().sub_(smoothing / len(weight))
                d_logits.scatter_add_(1, labels, d_logits.new_full(labels.shape, smoothing - 1))
                torch.mm(d_logits, weight, out=d_rows)
                d_weight.addmm_(d_logits.T, rows)
                d_bias += d_logits.sum(0)
        ctx.save_for_backward(d_x, d_weight, d_bias)
        return loss

    @staticmethod
    @once_differentiable
    def backward(ctx: Context, d_loss: Tensor) -> tuple[Tensor | None, ...]:
        d_x, d_weight, d_bias = ctx.saved_tensors
        return d_loss * d_x, d_loss * d_weight, d_loss * d_bias, None, None, None
