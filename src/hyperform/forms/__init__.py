"""Differential forms, and their integrals over chains of simplices.

A set of L k-forms on R^n is represented by a function from `[P, n]` points to `[P, L, C(n, k)]` components, which must
treat each point independently of the others. The components are in the order of `basis(n, k)`.
"""

from hyperform.forms.chain import Chain
from hyperform.forms.clique_complex import triangles
from hyperform.forms.exterior import basis, exterior_derivative, wedge
from hyperform.forms.integration import integrate, integrate_singular
from hyperform.forms.quadrature import quadrature
from hyperform.forms.readouts import readout

__all__ = [
    "Chain",
    "basis",
    "exterior_derivative",
    "integrate",
    "integrate_singular",
    "quadrature",
    "readout",
    "triangles",
    "wedge",
]
