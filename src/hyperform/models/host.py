"""Models that compiled loops compute, on the CPU."""

from typing import Any, Self

from torch import nn


class OnCPU(nn.Module):
    """Takes on no device or type. Its arrays are read by NumPy, and some GPUs have no float64."""

    def _apply(self, *arguments: Any, **options: Any) -> Self:
        return self


class FittedArrays(OnCPU):
    """Its buffers are empty until it is fitted, so in loading they take the stored sizes. A subclass checks them."""

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        for name in self._buffers:
            setattr(self, name, state[prefix + name].clone())
