"""The base of the models that compiled loops or NumPy compute, on the CPU."""

from collections.abc import Callable, Mapping
from typing import Self

import torch
from torch import Tensor, nn


class OnCPU(nn.Module):
    """A module that ignores `.to()`, so its buffers stay on the CPU and in their dtype, for NumPy to read."""

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        return self


class FittedArrays(OnCPU):
    """A module whose buffers, of these names, are empty until it is fitted. In loading they take the stored sizes."""

    def __init__(self, *names: str) -> None:
        super().__init__()
        for name in names:
            self.register_buffer(name, torch.empty(0))

    def check(self) -> None:
        """Raise a ValueError if the loaded arrays do not fit each other."""

    def _load_from_state_dict(self, state: Mapping[str, Tensor], prefix: str, *_: object) -> None:
        for name in self._buffers:
            setattr(self, name, state[prefix + name].clone())
        self.check()
