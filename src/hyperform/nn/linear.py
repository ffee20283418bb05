"""The hyperbolic linear layer."""

from torch import Tensor, nn

from hyperform.geometry.precision import result_type
from hyperform.geometry.spaces import Space, as_space
from hyperform.nn.activation import Activation, Tau
from hyperform.nn.maps import LinearMaps


class HyperbolicLinear(nn.Module):
    r"""A linear layer from one hyperbolic space to another (Qu et al., 2024, Eq. 1 to 4).

    "spatial" is Eq. 4, on the Lorentz vector [t; x]:

    .. math:: h = \lambda \sigma(v^\top [t; x] + b') \frac{W \tau([t; x]) + b}{\| W \tau([t; x]) + b \|}

    "tangent" is Eq. 1, which in the ball is :math:`(W \otimes x) \oplus b`, with :math:`\tau` as in Eq. 3. Its
    tangent vector is shortened to a length of at most 10, and b is kept within a distance of 4 from the origin.

    Args:
        in_channels: The dimension of the input space, or -1 to take it from the first input.
        out_channels: The dimension of the output space.
        manifold: A space, or the name of a model.
        linear: "spatial" or "tangent".
        act: The activation in tau, which comes before the product.
        dropout: The dropout in tau.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        manifold: str | Space = "lorentz",
        linear: str = "spatial",
        act: Activation = None,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.space = as_space(manifold)
        self.tau = Tau(act, dropout)
        self.maps = LinearMaps(linear, 1, in_channels, out_channels)

    def reset_parameters(self) -> None:
        self.maps.reset_parameters()
        self.tau.reset_parameters()

    def forward(self, x: Tensor) -> Tensor:
        """Map `[..., in_channels]` points to `[..., out_channels]` points."""
        if self.maps.is_lazy:
            self.maps.materialise(x.size(-1))
        linear_map = self.maps(self.space)
        out = linear_map(self.space.lift(x), self.tau).squeeze(-2)
        return self.space.lower(out, result_type(x))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.in_channels}, {self.out_channels})"
