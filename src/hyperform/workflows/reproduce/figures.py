"""Figures 1 and 3 of the HKConv paper."""

import math

import numpy as np
import pandas as pd
import torch
from matplotlib.collections import LineCollection
from matplotlib.patches import Circle
from torch import Tensor

from hyperform.geometry import PoincareBall, kernel_points
from hyperform.io.writing import write_bytes
from hyperform.report.canvas import BLUE, GREY, ORANGE, Picture, panels
from hyperform.report.projection import geodesics
from hyperform.workflows.reproduce.request import Request

_AROUND = 8


def gradient(request: Request) -> pd.DataFrame:
    """Appendix C: the pull of Eq. 5's first term on eight points of a circle, as the circle grows."""
    request.refuse("configs", "datasets", "rows")
    space, rows = PoincareBall(), []
    angles = torch.arange(_AROUND, dtype=torch.float64) * (2 * math.pi / _AROUND)
    for radius in np.arange(1, 21) / 2:
        x = (math.tanh(radius / 2) * torch.stack([angles.cos(), angles.sin()], 1)).requires_grad_()
        apart = space.dist(x.unsqueeze(1), x)[~torch.eye(_AROUND, dtype=torch.bool)]
        (by_ball,), x = torch.autograd.grad(apart.reciprocal().sum(), x), x.detach()
        steepest = space.riemannian_gradient(x, by_ball)
        length = space.inner(x, steepest, steepest).sum().sqrt().item()
        # A radial step of length 1 moves the Lorentz coordinates by cosh(radius).
        rows.append({"radius": radius, "riemannian": length, "lorentz_coordinates": length / math.cosh(radius)})
    raw, (figure, (axes,)) = pd.DataFrame(rows), panels(1, 5.6, 3.6)
    axes.semilogy(raw.radius, raw.lorentz_coordinates, color=BLUE, label="In Lorentz coordinates")
    axes.semilogy(raw.radius, raw.riemannian, color=ORANGE, label="Riemannian")
    axes.set(xlabel="Distance from the origin", ylabel="Norm of the gradient")
    axes.legend(frameon=False)
    _save(figure, request)
    return raw


def placed_kernel_points(request: Request) -> pd.DataFrame:
    """Five and ten kernel points of the plane, and the five translated, with the geodesics from one to the rest."""
    request.refuse("configs", "datasets", "rows")
    space = PoincareBall()
    five, ten = (kernel_points(count, 2, space).double() for count in (5, 10))
    sets: dict[str, Tensor] = {"K = 5": five, "K = 5, translated": space.translate(five.new_tensor([0.4, 0.2]), five)}
    sets["K = 10"] = ten
    (figure, places), rows = panels(len(sets), 2.8, 3.2, aspect=1), []
    for axes, (title, points) in zip(places, sets.items(), strict=True):
        flat = points.numpy()
        axes.add_patch(Circle((0, 0), 1, fill=False, edgecolor=GREY))
        ends = np.stack(np.broadcast_arrays(flat[-1], flat[:-1]), 1)
        axes.add_collection(LineCollection(list(geodesics(ends)), colors=ORANGE, linewidths=0.8, zorder=1))
        axes.scatter(*flat.T, 30, BLUE, zorder=2)
        axes.set(xlim=(-1.02, 1.02), ylim=(-1.02, 1.02), title=title)
        axes.set_axis_off()
        rows += [(title, *point) for point in flat]
    _save(figure, request)
    return pd.DataFrame(rows, columns=["panel", "x1", "x2"])


def _save(figure: Picture, request: Request) -> None:
    write_bytes(figure._repr_svg_().encode(), request.out / f"{request.name}.svg")
