"""The figures of the HKConv paper: its kernel points, their gradient, and the score against their number."""

import math

import numpy as np
import pandas as pd
import torch
from matplotlib.collections import LineCollection
from matplotlib.patches import Circle

from hyperform.geometry import PoincareBall, kernel_points
from hyperform.io.writing import write_bytes
from hyperform.report.canvas import BLUE, GREY, ORANGE, Picture, panels
from hyperform.report.projection import geodesics
from hyperform.workflows.reproduce.request import Request

_POINTS_ON_CIRCLE = 8


def gradient(request: Request) -> pd.DataFrame:
    """Plot the gradient of the first term of Eq. 5 for eight points on a circle, against its radius (Appendix C)."""
    request.refuse("configs", "datasets", "rows")
    rows = []
    for radius in np.arange(1, 21) / 2:
        norm = _riemannian_gradient_norm(radius)
        # A radial step of length 1 changes the Lorentz coordinates by cosh(radius).
        rows.append({"radius": radius, "riemannian": norm, "lorentz_coordinates": norm / math.cosh(radius)})
    raw = pd.DataFrame(rows)
    figure, (axes,) = panels(1, 5.6, 3.6)
    axes.semilogy(raw.radius, raw.lorentz_coordinates, color=BLUE, label="In Lorentz coordinates")
    axes.semilogy(raw.radius, raw.riemannian, color=ORANGE, label="Riemannian")
    axes.set(xlabel="Distance from the origin", ylabel="Norm of the gradient")
    axes.legend(frameon=False)
    _save(figure, request)
    return raw


def _riemannian_gradient_norm(radius: float) -> float:
    """Return the norm of the gradient of the sum of reciprocal distances, for evenly spaced points on a circle."""
    space = PoincareBall()
    angles = torch.arange(_POINTS_ON_CIRCLE, dtype=torch.float64) * (2 * math.pi / _POINTS_ON_CIRCLE)
    points = math.tanh(radius / 2) * torch.stack([angles.cos(), angles.sin()], 1)
    variables = points.clone().requires_grad_()
    off_diagonal = ~torch.eye(_POINTS_ON_CIRCLE, dtype=torch.bool)
    distances = space.dist(variables.unsqueeze(1), variables)[off_diagonal]
    (euclidean_gradient,) = torch.autograd.grad(distances.reciprocal().sum(), variables)
    riemannian_gradient = space.riemannian_gradient(points, euclidean_gradient)
    return space.inner(points, riemannian_gradient, riemannian_gradient).sum().sqrt().item()


def placed_kernel_points(request: Request) -> pd.DataFrame:
    """Plot five kernel points in the Poincare disk, the same five translated, and ten.

    Each panel also shows the geodesics from its last point to the others.
    """
    request.refuse("configs", "datasets", "rows")
    space = PoincareBall()
    five = kernel_points(5, 2, space).double()
    points_by_title = {
        "K = 5": five.numpy(),
        "K = 5, translated": space.translate(five.new_tensor([0.4, 0.2]), five).numpy(),
        "K = 10": kernel_points(10, 2, space).double().numpy(),
    }
    figure, all_axes = panels(len(points_by_title), 2.8, 3.2, aspect=1)
    rows = []
    for axes, (title, points) in zip(all_axes, points_by_title.items(), strict=True):
        axes.add_patch(Circle((0, 0), 1, fill=False, edgecolor=GREY))
        ends = np.array([(points[-1], other) for other in points[:-1]])
        axes.add_collection(LineCollection(list(geodesics(ends)), colors=ORANGE, linewidths=0.8, zorder=1))
        axes.scatter(points[:, 0], points[:, 1], s=30, c=BLUE, zorder=2)
        axes.set(xlim=(-1.02, 1.02), ylim=(-1.02, 1.02), title=title)
        axes.set_axis_off()
        rows += [(title, x, y) for x, y in points]
    _save(figure, request)
    return pd.DataFrame(rows, columns=["panel", "x1", "x2"])


def scores_by_kernel_size(request: Request, raw: pd.DataFrame) -> None:
    """Plot the mean test score and its deviation against K, from the raw scores of rows that are named like skn-k4."""
    names = raw["row"].str.extract(r"(?P<model>.*)-k(?P<size>\d+)").astype({"size": int})
    by_column = pd.concat([raw, names], axis=1).groupby("column", sort=False)
    figure, all_axes = panels(by_column.ngroups, 3.2, 2.5, xlabel="Kernel points K", ylabel="Test accuracy, %")
    for axes, (column, rows) in zip(all_axes, by_column, strict=True):
        for (model, of_model), colour in zip(rows.groupby("model", sort=False), (BLUE, ORANGE), strict=False):
            scores = 100 * of_model.groupby("size").test.agg(["mean", "std"])
            axes.plot(scores["mean"], "o-", color=colour, markersize=3, label=model.upper())
            low, high = scores["mean"] - scores["std"], scores["mean"] + scores["std"]
            axes.fill_between(scores.index, low, high, color=colour, alpha=0.15, linewidth=0)
        axes.set_title(column, fontsize=10)
        axes.locator_params("x", integer=True)
    all_axes[0].legend(frameon=False)
    _save(figure, request)


def _save(figure: Picture, request: Request) -> None:
    write_bytes(figure._repr_svg_().encode(), request.out / f"{request.name}.svg")
