"""nkf: neural k-forms on the nodes' own features, with no message passing."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from hyperform.data.dataset import Dataset
from hyperform.errors import InputError
from hyperform.recipes.base import Shape, Workload
from hyperform.recipes.network import NetworkRecipe, NetworkSettings
from hyperform.schema import Values

if TYPE_CHECKING:
    from torch import nn

_USUAL: Values = {
    **{"hidden": 64, "layers": 2, "dropout": 0.1},
    **{"k": ["0", "1"], "norms": ["l1"], "forms": 32, "form_kind": "low-rank", "rank": 4, "degree": 3},
}
_BY_KIND: dict[str, Values] = {
    "molecules": {"hidden": 32, "layers": 1, "forms": 16},
    "paths": {"k": ["1"], "norms": ["sum", "l1"], "form_kind": "shared", "degree": 5, "lr": 0.01},
    "meshes": {"k": ["2"], "rank": 1, "degree": 1, "lr": 0.01, "batch_size": 16},
}
_FEW = 64
# `integrate` keeps the state of about this many points for the backward pass, and of the others only the vertices.
_POINTS_KEPT = 150_000


@dataclass(frozen=True)
class FormSettings:
    """The defaults stand for no forms at all."""

    k: Sequence[str] = ()
    norms: Sequence[str] = ()
    forms: int = 0
    form_kind: str = "shared"
    rank: int = 1
    degree: int = 0

    def arguments(self) -> dict[str, Any]:
        """The keyword arguments of `FormPool` that say how its forms are made."""
        return {"num_forms": self.forms, "kind": self.form_kind, "rank": self.rank, "degree": self.degree}

    def readouts(self, dimension: int, oriented: Sequence[int], also: Sequence[int] = ()) -> dict[int, list[str]]:
        """The norms for each k, and for those in `also`. Nodes are summed, and other simplices only if oriented."""
        readouts = {}
        for k in sorted({*map(int, self.k), *also}):
            if k > dimension:
                raise InputError(f"--k {k} needs at least {k} coordinates, and there are {dimension}.")
            readouts[k] = [norm for norm in self.norms if norm != "sum" or k in oriented] if k else ["sum"]
            if not readouts[k]:
                raise InputError(f"--norms sum needs an orientation, which these {k}-simplices lack. Add l1 or l2.")
        return readouts

    def _sizes(self, dimension: int) -> Iterator[tuple[int, int, int]]:
        """Each k, with the number of its networks, and of the terms of all its forms."""
        for k in map(int, self.k if self.forms else ()):
            terms = self.rank if self.form_kind == "low-rank" and k else math.comb(dimension, k)
            yield k, terms if self.form_kind == "separate" else 1, terms * self.forms

    def weights(self, dimension: int, width: int, layers: int) -> float:
        """Those of forms on a space of this dimension, and of the head that reads their integrals."""
        covector = dimension * (self.form_kind == "low-rank")
        return sum(
            networks * width * (dimension + (layers - 1) * width) + terms * (width + k * covector) + self.forms * width
            for k, networks, terms in self._sizes(dimension)
        )

    def memory(self, dimension: int, width: int, layers: int, load: Workload, geodesic: bool = False) -> float:
        total = 0.0
        for k, networks, terms in self._sizes(dimension):
            simplices, rule = (load.nodes, load.edges, load.faces)[k], max(1, k) * (self.degree // 2 + 1) ** k
            points, corners = min(simplices * rule, _POINTS_KEPT), (k + 1) * dimension
            # A flat simplex has one frame, so its terms are found once and not at each point.
            frames = points if geodesic else points / rule
            total += 8 * points * networks * width * layers + frames * (8 * (k + 1) * terms + 20 * corners)
            total += simplices * (10 * corners + 16 * self.forms)
        return total


@dataclass(frozen=True, kw_only=True)
class NKFSettings(NetworkSettings):
    form: FormSettings


class NKFRecipe(NetworkRecipe):
    tasks = ("graph",)
    scope = "nkf reads whole graphs, molecules, paths or meshes."
    settings_class = NKFSettings
    reads_edge_features = False

    def defaults(self, task: str, dataset: Dataset, train: np.ndarray) -> Values:
        # With a step or two an epoch, patience runs out before the batch norm has found the integrals' means.
        small = {"batch_size": 8} if len(train) <= _FEW else {}
        return super().defaults(task, dataset, train) | _USUAL | small | _BY_KIND.get(dataset.layout.kind, {})

    def build(self, settings: NKFSettings, shape: Shape) -> nn.Module:
        from hyperform.models import NKF

        sizes = shape.in_channels, settings.hidden, shape.out_channels or 0
        readouts, forms = settings.form.readouts(shape.in_channels, shape.oriented), settings.form.arguments()
        try:
            return NKF(*sizes, readouts, settings.dropout, shape.graph_dim, num_layers=settings.layers, **forms)
        except ValueError as error:
            raise InputError(f"{error} On the command line that is --form-kind low-rank.") from error

    def memory(self, settings: NKFSettings, load: Workload) -> float:
        return settings.form.memory(load.features, settings.hidden, settings.layers, load)

    def weights(self, settings: NKFSettings, features: int) -> float:
        return settings.form.weights(features, settings.hidden, settings.layers)
