"""From Euclidean features to hyperbolic points."""

from torch import Tensor, nn

from hyperform.geometry import hyperboloid
from hyperform.geometry.precision import result_type, widen
from hyperform.geometry.spaces import Space, as_space


class HyperbolicEmbedding(nn.Module):
    """The embedding of Appendix A.2: `expmap0` of a feature vector.

    Args:
        manifold: A space, or the name of a model.
        max_norm: If given, vectors are first shrunk smoothly to stay under this norm. Features of any size
            then give points that float32 can hold.
    """

    def __init__(self, manifold: str | Space = "lorentz", max_norm: float | None = None) -> None:
        super().__init__()
        self.space = as_space(manifold)
        self.max_norm = max_norm

    def forward(self, x: Tensor) -> Tensor:
        """Map `[..., n]` features to `[..., n]` points."""
        if self.max_norm is not None:
            x = hyperboloid.bound(widen(x), self.max_norm).to(result_type(x))
        return self.space.expmap0(x)
