"""Differential forms, and their integrals over chains of simplices.

A k-form on R^n, or L of them at once, is any function `[P, n] -> [P, L, C(n, k)]` that treats each point by
itself. Its components are in the order of `basis(n, k)`.
"""

from hyperform.forms.chain import Chain
from hyperform.forms.exterior import basis, exterior_derivative, wedge
from hyperform.forms.integration import integrate, integrate_singular
from hyperform.forms.lifting import triangles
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
