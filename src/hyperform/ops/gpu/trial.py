"""A test of whether Triton works on a GPU. Triton needs a C compiler, and our kernel's atomic sums need sm_70."""

import torch
import triton
import triton.language as tl


@triton.jit
def _add_one(total: tl.tensor) -> None:
    tl.atomic_add(total, 1.0, sem="relaxed")


def run(index: int) -> None:
    """Compile and launch a trivial kernel on the GPU with this index. Raises if that fails."""
    major, minor = torch.cuda.get_device_capability(index)
    if major < 7:
        raise RuntimeError(f"it needs compute capability 7.0, and the GPU has {major}.{minor}")
    with torch.cuda.device(index):
        _add_one[(1,)](torch.zeros(1, dtype=torch.float64, device="cuda"))
