"""The options of neural k-forms, which nkf is made of and which the graph networks take as a readout."""

import math
from collections.abc import Iterator, Sequence
from typing import Annotated, Literal

from pydantic import Field

from hyperform.errors import InputError
from hyperform.learners.network.options import NetworkOptions
from hyperform.learners.options import ON_OBJECTS, Workload
from hyperform.options import COMMA_SEPARATED, OptionValues

# `integrate` keeps the state of about this many points for the backward pass, and of the others only the vertices.
_POINTS_KEPT = 150_000
# The seconds of a step for each point of the quadrature.
_QUADRATURE_POINT = 3e-6


class FormOptions(NetworkOptions):
    """The forms that are integrated over an object's simplices. The fields' defaults stand for no forms at all."""

    k: Annotated[list[Literal["0", "1", "2"]], COMMA_SEPARATED, ON_OBJECTS] = Field(
        [], description="What forms integrate over, such as 0,1: 0 nodes, 1 edges, 2 triangles."
    )
    forms: Annotated[int, ON_OBJECTS] = Field(0, ge=1, lt=2**31, description="The number of forms for each k.")
    form_kind: Annotated[Literal["shared", "separate", "low-rank"], ON_OBJECTS] = Field(
        "shared", description="How a form's components are computed from a point."
    )
    rank: Annotated[int, ON_OBJECTS] = Field(1, ge=1, lt=2**31, description="The number of terms in a low-rank form.")
    norms: Annotated[list[Literal["sum", "l1", "l2", "squared"]], COMMA_SEPARATED, ON_OBJECTS] = Field(
        [], description="How integrals are totalled. sum needs oriented simplices."
    )
    degree: Annotated[int, ON_OBJECTS] = Field(
        0, ge=0, le=50, description="Integrate polynomials of up to this degree exactly. Higher is slower."
    )

    @property
    def reads_triangles(self) -> bool:
        return "2" in self.k

    def form_arguments(self) -> OptionValues:
        """The keyword arguments of `FormPool` that say how its forms are made."""
        return {"num_forms": self.forms, "kind": self.form_kind, "rank": self.rank, "degree": self.degree}

    def readouts(self, dimension: int, oriented: Sequence[int], with_nodes: bool = False) -> dict[int, list[str]]:
        """The norms to take for each k. The values of 0-forms are summed, and other integrals only if oriented."""
        degrees = {*map(int, self.k), *([0] if with_nodes else [])}
        readouts: dict[int, list[str]] = {}
        for k in sorted(degrees):
            if k > dimension:
                raise InputError(f"--k {k} needs at least {k} coordinates, and there are {dimension}.")
            readouts[k] = [norm for norm in self.norms if norm != "sum" or k in oriented] if k else ["sum"]
            if not readouts[k]:
                raise InputError(f"--norms sum needs an orientation, which these {k}-simplices lack. Add l1 or l2.")
        return readouts

    def memory_of_forms(self, dimension: int, layers: int, load: Workload, geodesic: bool = False) -> float:
        """The bytes of forms on a space of this dimension, each a network of so many layers, and of their head."""
        width = self.hidden
        covector = dimension if self.form_kind == "low-rank" else 0
        weights = activations = 0.0
        for k, networks, terms in self._sizes(dimension):
            weights += networks * width * (dimension + (layers - 1) * width)
            weights += terms * (width + k * covector) + self.forms * width
            simplices = (load.nodes, load.edges, load.faces)[k]
            points = min(simplices * self._points_per_simplex(k), _POINTS_KEPT)
            corners = (k + 1) * dimension
            # A flat simplex has one frame, so its terms are computed once and not at each point.
            frames = points if geodesic else points / self._points_per_simplex(k)
            activations += 8 * points * networks * width * layers + frames * (8 * (k + 1) * terms + 20 * corners)
            activations += simplices * (10 * corners + 16 * self.forms)
        return activations + self.memory_of_weights(weights)

    def work_of_forms(self, load: Workload) -> float:
        """About how many seconds the forms add to a step."""
        simplices = (load.nodes, load.edges, load.faces)
        return _QUADRATURE_POINT * sum(simplices[k] * self._points_per_simplex(k) for k in map(int, self.k))

    def _points_per_simplex(self, k: int) -> int:
        return max(1, k) * (self.degree // 2 + 1) ** k

    def _sizes(self, dimension: int) -> Iterator[tuple[int, int, int]]:
        """Each k, with the number of its networks, and of the terms of all its forms."""
        for k in map(int, self.k):
            terms = self.rank if self.form_kind == "low-rank" and k else math.comb(dimension, k)
            yield k, terms if self.form_kind == "separate" else 1, terms * self.forms
