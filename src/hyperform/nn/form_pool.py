"""One vector for each graph, path or mesh, from the integrals of learned forms."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.utils import scatter

from hyperform.errors import check_choice
from hyperform.forms import integrate, readout
from hyperform.forms.chain import each_edge_once
from hyperform.forms.readouts import READOUTS
from hyperform.geometry.spaces import Space, as_space
from hyperform.nn.neural_form import NeuralKForm
from hyperform.nn.pool import centroid_pool


class FormPool(nn.Module):
    """Integrates neural forms over an object's nodes, edges and faces, and reads each column out.

    An edge between equal points integrates to 0 whatever the weights, so 1-forms alone cannot tell benzene
    from methane. Forms of degree 0 can.

    Args:
        in_channels: The dimension of the nodes' space.
        readouts: For each k, the kinds of `hyperform.forms.readout` that are taken. Edges are directed if the
            signed "sum" is among those of k = 1. Otherwise each undirected edge counts once.
        num_forms: The number of forms of each k.
        degree: That of the quadrature.
        manifold: The hyperbolic space that the nodes are points of. Without it the simplices are flat.
        **form_options: The other arguments of `NeuralKForm`.

    Shapes:
        - `x`: `[N, in_channels]`. `edge_index`: `[2, E]`. `edge_weight`: `[E]` coefficients of the edges.
        - `face`: `[k + 1, F]` simplices for a k above 1, or a list of such for several.
        - `ring`: `[3, R]` in place of triangles: each edge of each ring, head to tail, and a number for its ring.
          A ring is filled with a cone from its centroid.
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
        for kind in (kind for kinds in self.readouts.values() for kind in kinds):
            check_choice("A readout", kind, READOUTS)
        self.degree, self.out_channels = degree, num_forms * sum(map(len, self.readouts.values()))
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
        """For each k, the simplices `[k + 1, S]` and their integration matrix `[S, num_forms]`."""
        if edge_index is not None and "sum" not in self.readouts.get(1, ["sum"]):
            edge_index, edge_weight = each_edge_once(edge_index, len(x), edge_weight)
        given = [torch.arange(len(x), device=x.device).unsqueeze(0), edge_index]
        given += [face] if isinstance(face, Tensor) else face or []
        simplices = {len(index) - 1: index for index in given if index is not None}
        result, points = {}, x
        if ring is not None and 2 in self.readouts:
            number = ring[2].unique(return_inverse=True)[1]
            centres = (
                scatter(x[ring[0]], number, reduce="mean")
                if self.space is None
                else centroid_pool(x[ring[0]], number, manifold=self.space)
            )
            points, simplices[2] = torch.cat([x, centres]), torch.stack([ring[0], ring[1], len(x) + number])
        for k in self.readouts:
            if k not in simplices:
                raise ValueError(f"{k}-forms need {'edge_index' if k == 1 else 'face'}, of shape [{k + 1}, S].")
            vertices = (
                points.index_select(0, simplices[k].T.flatten()).unflatten(0, (-1, k + 1)) if k else x.unsqueeze(1)
            )
            matrix = integrate(self.forms[str(k)], vertices, self.degree, self.space)
            matrix = matrix * edge_weight.unsqueeze(1) if k == 1 and edge_weight is not None else matrix
            result[k] = simplices[k], matrix
        return result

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
        return self._read(self.matrices(x, edge_index, edge_weight, face, ring), batch, batch_size)

    def _read(self, matrices: dict[int, tuple[Tensor, Tensor]], batch: Tensor | None, batch_size: int | None) -> Tensor:
        if batch is not None and batch_size is None:
            batch_size = int(batch.max()) + 1 if batch.numel() else 0
        columns = [
            readout(matrix, kind, None if batch is None else batch[index[0]], batch_size)
            for k, (index, matrix) in matrices.items()
            for kind in self.readouts[k]
        ]
        return torch.cat(columns, 1)
