"""Launching the Triton kernels."""

import torch
import triton
from torch import Tensor

# The number of elements in a program's largest block, which its warps hold in their registers.
BLOCK_ELEMENTS = 2048


def launch(kernel: triton.JITFunction, num_programs: int, like: Tensor, *arguments: object, **options: object) -> None:
    """Run a kernel on the GPU of `like`, without waiting for it."""
    if num_programs:
        with torch.cuda.device_of(like):
            kernel[(num_programs,)](*arguments, **options)


def launch_over_rows(kernel: triton.JITFunction, num_rows: int, width: int, *tensors: Tensor | None) -> None:
    """Run a kernel whose arguments are `tensors` and those of `rows.row_block`, on `num_rows` rows or edges."""
    block = triton.next_power_of_2(width)
    # These kernels hold several float64 blocks at once.
    rows = max(1, BLOCK_ELEMENTS // 4 // block)
    assert tensors[0] is not None
    launch(kernel, triton.cdiv(num_rows, rows), tensors[0], *tensors, num_rows, WIDTH=width, ROWS=rows, BLOCK=block)
