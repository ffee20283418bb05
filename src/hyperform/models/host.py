"""Models that compiled loops compute, on the CPU."""

from typing import Any, Self

from torch import nn


class OnCPU(nn.Module):
    """Takes on no device or type. Its arrays are read by NumPy, and some GPUs have no float64."""

    def _apply(self, *arguments: Any, **options: Any) -> Self:
        return self
