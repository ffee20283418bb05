"""Weighted sums of oriented simplices."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data

from hyperform.forms.exterior import Form
from hyperform.forms.integration import integrate
from hyperform.forms.readouts import readout
from hyperform.geometry import Space


class Chain(Data):
    """A k-chain in R^n. It is a PyG `Data`, so PyG's `DataLoader` and `Batch` join chains into a batch.

    Chains of one k can be added and subtracted, and multiplied by numbers.

    Args:
        pos: `[V, n]` vertices.
        simplex_index: `[k + 1, S]`: each column is a simplex, whose order of vertices orients it. PyG's
            `edge_index` and `face` have this form.
        weight: `[S]` coefficients. The default is 1.
        **attributes: Anything else, such as a label `y`.

    >>> triangle = Chain(torch.tensor([[0.0, 0.0], [1.0, 0.0], [0.0, 1.0]]), torch.tensor([[0], [1], [2]]))
    >>> x_dy = lambda p: torch.stack([0 * p[:, 0], p[:, 0]], 1).unsqueeze(1)
    >>> triangle.boundary().integrate(x_dy)
    tensor([[0.5000]])
    """

    def __init__(
        self,
        pos: Tensor | None = None,
        simplex_index: Tensor | None = None,
        weight: Tensor | None = None,
        **attributes: Any,
    ) -> None:
        # PyG makes an empty one to fill when it batches.
        if pos is not None and simplex_index is not None:
            pos = pos if pos.is_floating_point() else pos.to(torch.get_default_dtype())
            weight = pos.new_ones(simplex_index.shape[1:]) if weight is None else weight.to(pos.dtype)
            _check(pos, simplex_index, weight)
        super().__init__(pos=pos, simplex_index=simplex_index, weight=weight, **attributes)

    @staticmethod
    def from_path(pos: Tensor, **attributes: Any) -> "Chain":
        """The segments from each of `[T, n]` points to the next."""
        steps = torch.arange(len(pos), device=pos.device)
        return Chain(pos, torch.stack([steps[:-1], steps[1:]]), **attributes)

    @staticmethod
    def from_graph(pos: Tensor, edge_index: Tensor, **attributes: Any) -> "Chain":
        """Each undirected edge once. Their directions mean nothing, so read them out by a norm."""
        return Chain(pos, each_edge_once(edge_index, len(pos))[0], **attributes)

    @property
    def k(self) -> int:
        """The dimension of the simplices."""
        return self.simplex_index.size(0) - 1

    @property
    def simplices(self) -> Tensor:
        """`[S, k + 1, n]`, as `integrate` takes them."""
        return self.pos[self.simplex_index.T]

    def boundary(self) -> "Chain":
        """The (k - 1)-chain of the faces, each once, without those that cancel. That of a batch is a batch."""
        if self.k == 0:
            raise ValueError("A chain of points has no boundary.")
        index, corners = self.simplex_index, range(self.k + 1)
        faces = torch.cat([index[[other for other in corners if other != corner]] for corner in corners], 1)
        weight = torch.cat([(-1) ** corner * self.weight for corner in corners])
        for first in range(self.k):
            weight = weight * (faces[first + 1 :] - faces[first]).sign().prod(0)
        faces, place = faces.sort(0).values.unique(dim=1, return_inverse=True)
        weight = weight.new_zeros(faces.size(1)).index_add(0, place, weight)
        # A weight that is being learned has a gradient even where it is 0.
        kept = slice(None) if weight.requires_grad else weight != 0
        return self._with(faces[:, kept], weight[kept])

    def integration_matrix(self, form: Form, degree: int = 5, manifold: str | Space | None = None) -> Tensor:
        """`[S, L]`: each form's integral over each simplex, times the simplex's weight."""
        return integrate(form, self.simplices, degree, manifold) * self.weight.unsqueeze(1)

    def integrate(self, form: Form, degree: int = 5, manifold: str | Space | None = None, kind: str = "sum") -> Tensor:
        """`[chains, L]`: each form's integral over each chain of a batch, or another `kind` of `readout`."""
        matrix = self.integration_matrix(form, degree, manifold)
        if self.batch is None:
            return readout(matrix, kind)
        return readout(matrix, kind, self.batch[self.simplex_index[0]], len(self.ptr) - 1 if "ptr" in self else None)

    def __mul__(self, factor: float | Tensor) -> "Chain":
        return self._with(self.simplex_index, self.weight * factor)

    __rmul__ = __mul__

    def __neg__(self) -> "Chain":
        return self * -1

    def __add__(self, other: "Chain") -> "Chain":
        if (self.k, self.pos.size(1)) != (other.k, other.pos.size(1)) or "batch" in self or "batch" in other:
            raise ValueError("Only single chains of one k and one n can be added.")
        shared = self.pos is other.pos
        index = torch.cat([self.simplex_index, other.simplex_index + (0 if shared else len(self.pos))], 1)
        return Chain(
            self.pos if shared else torch.cat([self.pos, other.pos]), index, torch.cat([self.weight, other.weight])
        )

    def __sub__(self, other: "Chain") -> "Chain":
        return self + -other

    def _with(self, simplex_index: Tensor, weight: Tensor) -> "Chain":
        """Other simplices on the same vertices, in the same batch."""
        return Chain(self.pos, simplex_index, weight, **{name: self[name] for name in ("batch", "ptr") if name in self})


def each_edge_once(edge_index: Tensor, nodes: int, weight: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
    """The undirected edges without self loops, each from its lower end, with the mean of its weights."""
    proper = edge_index[0] != edge_index[1]
    low, high = edge_index[:, proper].long().aminmax(dim=0)
    keys, place, repeats = (low * nodes + high).unique(return_inverse=True, return_counts=True)
    if weight is not None:
        weight = weight.new_zeros(len(keys)).index_add(0, place, weight[proper]) / repeats
    return torch.stack([keys // max(1, nodes), keys % max(1, nodes)]), weight


def _check(pos: Tensor, simplex_index: Tensor, weight: Tensor) -> None:
    if pos.dim() != 2 or simplex_index.dim() != 2 or not 1 <= simplex_index.size(0) <= pos.size(1) + 1:
        raise ValueError(
            f"A chain needs [V, n] vertices and [k + 1, S] simplices with k <= n, "
            f"not {list(pos.shape)} and {list(simplex_index.shape)}."
        )
    if weight.shape != simplex_index.shape[1:]:
        raise ValueError(f"weight must be [{simplex_index.size(1)}], not {list(weight.shape)}.")
    if ((simplex_index < 0) | (simplex_index >= len(pos))).any():
        raise IndexError(f"simplex_index names a vertex that is not among the {len(pos)} of pos.")
