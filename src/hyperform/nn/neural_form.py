"""Differential forms whose components are a neural network."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

from hyperform.errors import check_choice
from hyperform.forms.exterior import minors
from hyperform.forms.integration import FactoredForm
from hyperform.nn.activation import Activation, Tau

KINDS = ("shared", "separate", "low-rank")
_MAX_COMPONENTS = 100_000


class NeuralKForm(FactoredForm):
    r"""Learned k-forms, from "Simplicial Representation Learning with Neural k-Forms" (Maggs et al., 2024).

    .. math:: \omega = \sum_{i_1 < \dots < i_k} f_I(p) \, dx_{i_1} \wedge \dots \wedge dx_{i_k}

    Call it on points, or give it to `hyperform.forms.integrate`, which then sums over the quadrature before the
    last linear layer.

    Args:
        in_channels: The dimension n of the space.
        k: The degree of the forms, from 0 to n.
        num_forms: The number L of forms.
        hidden_channels: The width of the network.
        num_layers: Its number of hidden layers. With none, the components are affine.
        act: Its activation.
        kind: "shared" is one network with all the components as outputs. "separate" is one for each component,
            as published. "low-rank" makes each form a sum of `rank` terms, each a function times a wedge of k
            learned covectors, and so never forms the C(n, k) components.
        rank: The number of terms of a low-rank form.

    Shapes: `[P, in_channels]` -> `[P, num_forms, C(in_channels, k)]`.

    >>> NeuralKForm(4, k=2, num_forms=8)(torch.randn(10, 4)).shape
    torch.Size([10, 8, 6])
    """

    def __init__(
        self,
        in_channels: int,
        k: int,
        num_forms: int,
        hidden_channels: int = 64,
        num_layers: int = 2,
        act: Activation = "relu",
        kind: str = "shared",
        rank: int = 4,
    ) -> None:
        super().__init__()
        check_choice("kind", kind, KINDS)
        if not 0 <= k <= in_channels:
            raise ValueError(f"k must lie between 0 and in_channels = {in_channels}, not {k}.")
        if min(in_channels, num_forms, hidden_channels, rank, num_layers + 1) < 1:
            raise ValueError(
                "in_channels, num_forms, hidden_channels and rank must be at least 1, and num_layers at least 0."
            )
        # A 0-form has one component, so all kinds are the same for k = 0.
        low_rank = kind == "low-rank" and k > 0
        self.in_channels = in_channels
        self.k = k
        self.num_forms = num_forms
        self.kind = kind
        self.num_terms = rank if low_rank else math.comb(in_channels, k)
        if self.num_terms > _MAX_COMPONENTS:
            raise ValueError(f'A {k}-form on R^{in_channels} has {self.num_terms:,} components. Use kind="low-rank".')
        num_networks = self.num_terms if kind == "separate" else 1
        widths = [in_channels] + [hidden_channels] * num_layers
        self.layers = nn.ModuleList(_ParallelLinear(num_networks, n_in, n_out) for n_in, n_out in pairwise(widths))
        self.act = Tau(act, 0.0)
        self.last = _ParallelLinear(num_networks, widths[-1], self.num_terms * num_forms // num_networks)
        self.covectors = nn.Parameter(torch.empty(rank, num_forms, k, in_channels)) if low_rank else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        for module in (*self.layers, self.act, self.last):
            module.reset_parameters()
        if self.covectors is not None:
            nn.init.normal_(self.covectors, std=self.in_channels**-0.5)

    def forward(self, points: Tensor, frames: Tensor | None = None, weights: Tensor | None = None) -> Tensor:
        """Return the forms' components at the points. Given `frames` and `weights`, return their integrals instead."""
        if points.size(-1) != self.in_channels or (frames is not None and frames.size(2) != self.k):
            received = "points" if frames is None else f"{frames.size(2)}-simplices"
            raise ValueError(f"{self} cannot take {received} in R^{points.size(-1)}.")
        hidden = points.reshape(1, -1, self.in_channels)
        for layer in self.layers:
            hidden = self.act(layer(hidden))
        if frames is None or weights is None:
            return self._components(hidden, points.shape[:-1])
        return self._quadrature_sum(hidden, points.shape[:2], frames, weights)

    def _components(self, hidden: Tensor, leading_shape: torch.Size) -> Tensor:
        """Compute the `[*leading_shape, L, C(n, k)]` components from the last hidden layer's activations."""
        coefficients = self._coefficients(hidden)
        if self.covectors is None:
            values = coefficients.transpose(1, 2)
        else:
            values = torch.einsum("prl,rlc->plc", coefficients, minors(self.covectors))
        return values.reshape(*leading_shape, *values.shape[1:])

    def _quadrature_sum(self, hidden: Tensor, leading_shape: torch.Size, frames: Tensor, weights: Tensor) -> Tensor:
        """Compute the `[S, L]` integrals from the last hidden activations at `leading_shape` = (Q, S) points."""
        has_constant_frames = len(frames) == 1
        if has_constant_frames and len(weights) > 1:
            # The last layer is affine and a flat simplex has only one frame, so the activations can be averaged first.
            mean_weights = (weights / weights.sum()).to(hidden.dtype)
            per_point = hidden.unflatten(1, leading_shape)  # [networks, Q, S, width]
            hidden = (mean_weights.unsqueeze(0) @ per_point.flatten(2)).view(len(hidden), *per_point.shape[2:])
        coefficients = self._coefficients(hidden).unflatten(0, frames.shape[:2])
        terms = self._apply_terms(frames) * (weights.sum() if has_constant_frames else weights.view(-1, 1, 1, 1))
        return (coefficients * terms).sum((0, 2))

    def _coefficients(self, hidden: Tensor) -> Tensor:
        """Apply the last layer, which gives each term's coefficient: `[networks, P, width]` -> `[P, terms, L]`."""
        return self.last(hidden).transpose(0, 1).reshape(hidden.size(1), self.num_terms, self.num_forms)

    def _apply_terms(self, frames: Tensor) -> Tensor:
        """Apply each term's wedge of covectors to each frame: `[Q, S, k, n]` -> `[Q, S, terms, L or 1]`."""
        if self.covectors is None:
            return minors(frames).unsqueeze(-1)
        products = (frames @ self.covectors.flatten(0, 2).T).unflatten(-1, self.covectors.shape[:3])
        return minors(products.movedim(2, -2)).squeeze(-1)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.in_channels}, k={self.k}, num_forms={self.num_forms})"


class _ParallelLinear(nn.Module):
    """`count` independent linear layers: `[count or 1, P, in_channels]` -> `[count, P, out_channels]`."""

    def __init__(self, count: int, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(count, in_channels, out_channels))
        self.bias = nn.Parameter(torch.empty(count, 1, out_channels))

    def reset_parameters(self) -> None:
        bound = self.weight.size(1) ** -0.5
        nn.init.uniform_(self.weight, -bound, bound)
        nn.init.uniform_(self.bias, -bound, bound)

    def forward(self, x: Tensor) -> Tensor:
        if len(self.weight) == 1:
            return torch.addmm(self.bias[0], x.squeeze(0), self.weight[0]).unsqueeze(0)
        return torch.baddbmm(self.bias, x.expand(len(self.weight), -1, -1), self.weight)
