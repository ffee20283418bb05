"""A readout that gives one vector for each graph, path or mesh, from the integrals of learned forms."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.utils import scatter

from hyperform.errors import check_choice
from hyperform.forms import integrate, readout
from hyperform.forms.chain import undirected_edges
from hyperform.forms.readouts import READOUTS
from hyperform.geometry.spaces import Space, as_space
from hyperform.nn.neural_form import NeuralKForm
from hyperform.nn.pool import centroid_pool


class FormPool(nn.Module):
    """Integrates neural forms over an object's nodes, edges and faces, and reduces each form's integrals by a readout.

    An edge between equal points integrates to 0 whatever the weights, so 1-forms alone cannot tell benzene
    from methane. Forms of degree 0 can.

    Args:
        in_channels: The dimension of the nodes' space.
        readouts: For each k, the kinds of `hyperform.forms.readout` that are taken. Edges are directed if the
            signed "sum" is among those of k = 1. Otherwise each undirected edge counts once.
        num_forms: The number of forms of each k.
        degree: The polynomial degree that the quadrature integrates exactly.
        manifold: The space that the nodes are points of. Without it the simplices are flat.
        **form_options: The other arguments of `NeuralKForm`.

    Shapes:
        - `x`: `[N, in_channels]`. `edge_index`: `[2, E]`. `edge_weight`: `[E]` coefficients of the edges.
        - `face`: `[k + 1, F]` simplices for a k above 1, or a list of such tensors for several k.
        - `ring`: `[3, R]`, used instead of triangles. A column holds the two nodes of one edge of a ring, in the ring's
          direction, and an id of the ring. Each ring is filled with triangles from its edges to its centroid.
        - Output: `[graphs, out_channels]`.

    >>> FormPool(3, {0: ["sum"], 1: ["l1", "l2"]}, 8)(torch.randn(4, 3), torch.tensor([[0, 1], [1, 2]])).shape
    torch.Size([1, 24])
    """

    def __init__(
        self,
        in_channels: int,
        readouts: Mapping[int, Sequence[str]],
        num_forms: int = 16,
        degree: int = 5,
        manifold: str | Space | None = None,
        **form_options: Any,
    ) -> None:
        super().__init__()
        self.readouts = {k: [kinds] if isinstance(kinds, str) else list(kinds) for k, kinds in readouts.items()}
        if not self.readouts or not all(self.readouts.values()):
            raise ValueError("readouts must name at least one k, and for each at least one kind.")
        for kinds in self.readouts.values():
            for kind in kinds:
                check_choice("A readout", kind, READOUTS)
        self.degree = degree
        self.out_channels = num_forms * sum(len(kinds) for kinds in self.readouts.values())
        self.space = None if manifold is None else as_space(manifold)
        self.forms = nn.ModuleDict({str(k): NeuralKForm(in_channels, k, num_forms, **form_options) for k in readouts})

    def reset_parameters(self) -> None:
        for form in self.forms.values():
            form.reset_parameters()  # type: ignore[operator]

    def matrices(
        self,
        x: Tensor,
        edge_index: Tensor | None = None,
        edge_weight: Tensor | None = None,
        face: Tensor | Sequence[Tensor] | None = None,
        ring: Tensor | None = None,
    ) -> dict[int, tuple[Tensor, Tensor]]:
        """Return for each k the `[k + 1, S]` simplices, and the forms' `[S, num_forms]` integrals over them."""
        edges_are_undirected = 1 in self.readouts and "sum" not in self.readouts[1]
        if edge_index is not None and edges_are_undirected:
            edge_index, edge_weight = undirected_edges(edge_index, len(x), edge_weight)
        simplices = {0: torch.arange(len(x), device=x.device).unsqueeze(0)}
        faces = [face] if isinstance(face, Tensor) else face or []
        for index in [edge_index, *faces]:
            if index is not None:
                simplices[len(index) - 1] = index
        points = x
        if ring is not None and 2 in self.readouts:
            points, simplices[2] = self._fill_rings(x, ring)

        matrices = {}
        for k in self.readouts:
            if k not in simplices:
                raise ValueError(f"{k}-forms need {'edge_index' if k == 1 else 'face'}, of shape [{k + 1}, S].")
            if k == 0:
                vertices = x.unsqueeze(1)
            else:
                vertices = points.index_select(0, simplices[k].T.flatten()).unflatten(0, (-1, k + 1))
            matrix = integrate(self.forms[str(k)], vertices, self.degree, self.space)
            if k == 1 and edge_weight is not None:
                matrix = matrix * edge_weight.unsqueeze(1)
            matrices[k] = simplices[k], matrix
        return matrices

    def _fill_rings(self, x: Tensor, ring: Tensor) -> tuple[Tensor, Tensor]:
        """Return `x` with each ring's centroid appended, and the `[3, R]` triangles from its edges to that centroid."""
        start, end, ring_id = ring
        _, ring_number = ring_id.unique(return_inverse=True)
        if self.space is None:
            centres = scatter(x[start], ring_number, reduce="mean")
        else:
            centres = centroid_pool(x[start], ring_number, manifold=self.space)
        return torch.cat([x, centres]), torch.stack([start, end, len(x) + ring_number])

    def forward(
        self,
        x: Tensor,
        edge_index: Tensor | None = None,
        batch: Tensor | None = None,
        batch_size: int | None = None,
        edge_weight: Tensor | None = None,
        face: Tensor | Sequence[Tensor] | None = None,
        ring: Tensor | None = None,
    ) -> Tensor:
        """Return `[graphs, out_channels]`: all readouts of all degrees, concatenated."""
        return self._read(self.matrices(x, edge_index, edge_weight, face, ring), batch, batch_size)

    def _read(self, matrices: dict[int, tuple[Tensor, Tensor]], batch: Tensor | None, batch_size: int | None) -> Tensor:
        """Apply the readouts to the result of `matrices`. A simplex belongs to the graph of its first vertex."""
        if batch is not None and batch_size is None:
            batch_size = int(batch.max()) + 1 if batch.numel() else 0
        columns = [
            readout(matrix, kind, None if batch is None else batch[index[0]], batch_size)
            for k, (index, matrix) in matrices.items()
            for kind in self.readouts[k]
        ]
        return torch.cat(columns, 1)
