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

    Chains of the same k can be added and subtracted, and multiplied by numbers.

    Args:
        pos: `[V, n]` vertices.
        simplex_index: `[k + 1, S]`: each column is a simplex, oriented by the order of its vertices. PyG's
            `edge_index` and `face` have this form.
        weight: `[S]` coefficients. The default is 1.
        **attributes: Further attributes of the `Data`, such as a label `y`.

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
        # To build a batch, PyG creates an empty instance and then fills it.
        if pos is not None and simplex_index is not None:
            if not pos.is_floating_point():
                pos = pos.to(torch.get_default_dtype())
            weight = pos.new_ones(simplex_index.shape[1:]) if weight is None else weight.to(pos.dtype)
            _check_chain(pos, simplex_index, weight)
        super().__init__(pos=pos, simplex_index=simplex_index, weight=weight, **attributes)

    @staticmethod
    def from_path(pos: Tensor, **attributes: Any) -> "Chain":
        """Return the 1-chain of the segments from each of `[T, n]` points to the next."""
        vertices = torch.arange(len(pos), device=pos.device)
        return Chain(pos, torch.stack([vertices[:-1], vertices[1:]]), **attributes)

    @staticmethod
    def from_graph(pos: Tensor, edge_index: Tensor, **attributes: Any) -> "Chain":
        """Return the 1-chain with each undirected edge once. Its orientation is arbitrary, so use a norm as readout."""
        edges, _ = undirected_edges(edge_index, len(pos))
        return Chain(pos, edges, **attributes)

    @property
    def k(self) -> int:
        """The dimension of the simplices."""
        return self.simplex_index.size(0) - 1

    @property
    def simplices(self) -> Tensor:
        """The `[S, k + 1, n]` coordinates of each simplex's vertices, as `integrate` takes them."""
        return self.pos[self.simplex_index.T]

    def boundary(self) -> "Chain":
        """Return the boundary, a (k - 1)-chain. The boundary of a batch is a batch.

        Each face appears once, with the sum of its signed weights. Faces whose weights cancel are dropped.
        """
        if self.k == 0:
            raise ValueError("A chain of points has no boundary.")
        # The face opposite corner i has the sign (-1)^i.
        corners = range(self.k + 1)
        face_corners = [[other for other in corners if other != corner] for corner in corners]
        faces = torch.cat([self.simplex_index[rows] for rows in face_corners], 1)
        weight = torch.cat([(-1) ** corner * self.weight for corner in corners])

        # Sort each face's vertices to find equal faces. Each pair that was out of order flips the sign.
        for first in range(self.k):
            weight = weight * (faces[first + 1 :] - faces[first]).sign().prod(0)
        faces, inverse = faces.sort(0).values.unique(dim=1, return_inverse=True)
        weight = weight.new_zeros(faces.size(1)).index_add(0, inverse, weight)

        # A weight that is being learned has a gradient even where it is 0, so its face must stay.
        kept = slice(None) if weight.requires_grad else weight != 0
        return self._with_simplices(faces[:, kept], weight[kept])

    def integration_matrix(self, form: Form, degree: int = 5, manifold: str | Space | None = None) -> Tensor:
        """Return each form's integral over each simplex, times the simplex's weight: `[S, L]`."""
        return integrate(form, self.simplices, degree, manifold) * self.weight.unsqueeze(1)

    def integrate(self, form: Form, degree: int = 5, manifold: str | Space | None = None, kind: str = "sum") -> Tensor:
        """Return each form's integral over each chain of a batch, or another `kind` of `readout`: `[chains, L]`."""
        matrix = self.integration_matrix(form, degree, manifold)
        if self.batch is None:
            return readout(matrix, kind)
        chain_of_simplex = self.batch[self.simplex_index[0]]
        num_chains = len(self.ptr) - 1 if "ptr" in self else None
        return readout(matrix, kind, chain_of_simplex, num_chains)

    def __mul__(self, factor: float | Tensor) -> "Chain":
        return self._with_simplices(self.simplex_index, self.weight * factor)

    __rmul__ = __mul__

    def __neg__(self) -> "Chain":
        return self * -1

    def __add__(self, other: "Chain") -> "Chain":
        same_dimensions = self.k == other.k and self.pos.size(1) == other.pos.size(1)
        if not same_dimensions or "batch" in self or "batch" in other:
            raise ValueError("Only single chains of one k and one n can be added.")
        if self.pos is other.pos:
            pos = self.pos
            offset = 0
        else:
            pos = torch.cat([self.pos, other.pos])
            offset = len(self.pos)
        simplex_index = torch.cat([self.simplex_index, other.simplex_index + offset], 1)
        return Chain(pos, simplex_index, torch.cat([self.weight, other.weight]))

    def __sub__(self, other: "Chain") -> "Chain":
        return self + -other

    def _with_simplices(self, simplex_index: Tensor, weight: Tensor) -> "Chain":
        """Return a chain of the given simplices, with this chain's vertices and batch assignment."""
        batch_attributes = {name: self[name] for name in ("batch", "ptr") if name in self}
        return Chain(self.pos, simplex_index, weight, **batch_attributes)


def undirected_edges(edge_index: Tensor, num_nodes: int, weight: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
    """Return each undirected edge once, without self loops, and the mean of the weights of its duplicates.

    Each edge points from its lower node to its higher node, and the edges are sorted.
    """
    not_loop = edge_index[0] != edge_index[1]
    low, high = edge_index[:, not_loop].long().aminmax(dim=0)
    keys, inverse, counts = (low * num_nodes + high).unique(return_inverse=True, return_counts=True)
    if weight is not None:
        weight = weight.new_zeros(len(keys)).index_add(0, inverse, weight[not_loop]) / counts
    divisor = max(1, num_nodes)
    return torch.stack([keys // divisor, keys % divisor]), weight


def _check_chain(pos: Tensor, simplex_index: Tensor, weight: Tensor) -> None:
    """Raise if the shapes do not describe a chain, or if a vertex index is out of range."""
    if pos.dim() != 2 or simplex_index.dim() != 2 or not 1 <= simplex_index.size(0) <= pos.size(1) + 1:
        raise ValueError(
            f"A chain needs [V, n] vertices and [k + 1, S] simplices with k <= n, "
            f"not {list(pos.shape)} and {list(simplex_index.shape)}."
        )
    if weight.shape != simplex_index.shape[1:]:
        raise ValueError(f"weight must be [{simplex_index.size(1)}], not {list(weight.shape)}.")
    if ((simplex_index < 0) | (simplex_index >= len(pos))).any():
        raise IndexError(f"simplex_index names a vertex that is not among the {len(pos)} of pos.")
