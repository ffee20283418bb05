"""The convolution inside an `HKBlock`."""

import torch
from torch import Tensor

from hyperform.geometry.tracing import is_transformed
from hyperform.nn import flat_convolution
from hyperform.nn.convolution import HKConvBase
from hyperform.ops.edges import WeightedEdges


class BlockConvolution(HKConvBase):
    """An `HKConvBase` that also runs in Euclidean space, under `torch.func`, and under `torch.export`."""

    @property
    def backend(self) -> str:
        """The back end for a call that is made now. Under `torch.func`, "auto" means the reference."""
        return "reference" if self._backend == "auto" and is_transformed() else self._backend

    @backend.setter
    def backend(self, backend: str) -> None:
        self._backend = backend

    def _convolve(self, source: Tensor, target: Tensor | None, graph: WeightedEdges, accuracy: torch.dtype) -> Tensor:
        if self.space.is_flat:
            return flat_convolution.convolve(self, source, target, graph, accuracy)
        if self.backend == "fused" and is_transformed():
            raise ValueError('The fused kernel does not support torch.func. Use backend="auto".')
        if target is None and torch.compiler.is_exporting():
            target = source
        return super()._convolve(source, target, graph, accuracy)
