"""The quadrature's relative error in the area of an equilateral geodesic triangle: python benchmarks/geodesic.py"""

import math

import torch
from torch import Tensor

from hyperform.forms import integrate

DEGREES = 3, 5, 11, 21, 41


def area_form(x: Tensor) -> Tensor:
    return (1 + x.square().sum(1)).rsqrt().view(-1, 1, 1)


if __name__ == "__main__":
    turns = torch.arange(3, dtype=torch.float64) * 2 * math.pi / 3
    print("side", *DEGREES, sep=" | ")
    for side in (0.5, 1, 2, 3, 5):
        vertices = math.sinh(side / 2) / math.sin(math.pi / 3) * torch.stack([turns.cos(), turns.sin()], 1)
        defect = math.pi - 3 * math.acos(math.cosh(side) / (1 + math.cosh(side)))
        areas = [integrate(area_form, vertices[None], degree, "lorentz").item() for degree in DEGREES]
        print(side, *(f"{abs(area / defect - 1):.0e}" for area in areas), sep=" | ")
