"""Three learned 1-forms tell three classes of paths apart: python examples/paths.py [FOLDER]

This is the experiment of Maggs, Hacker and Rieck. A path's three integrals are its logits, and nothing else is
learned, so each form becomes a field that its own class travels along.
"""

import sys
from pathlib import Path

import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch_geometric.data import Batch

from hyperform.forms import Chain
from hyperform.nn import NeuralKForm

CLASSES = ["anticlockwise", "clockwise", "outward"]


def random_path(label: int) -> Chain:
    along, (start, size, length) = torch.linspace(0, 1, 20), torch.rand(3)
    turn = [1, -1, 0][label] * (1 + 1.5 * length)
    radius = 0.5 + 0.7 * size if turn else 0.2 + along * (0.7 + 0.5 * size)
    points = torch.view_as_real(radius * torch.exp(1j * (2 * torch.pi * start + turn * along)))
    return Chain.from_path(points + 0.015 * torch.randn(20, 2).cumsum(0), y=label)


@torch.no_grad()
def draw_fields(row: list[Axes], form: NeuralKForm, when: str) -> None:
    """In the plane, f dx + g dy is the vector field (f, g)."""
    grid = torch.cartesian_prod(*[torch.linspace(-1.3, 1.3, 13)] * 2)
    for label, (axes, field) in enumerate(zip(row, form(grid).unbind(1), strict=True)):
        axes.quiver(*grid.T, *field.T, color=f"C{label}")
        axes.set(title=f"Form {label + 1}, {when}", aspect=1)


def main(folder: Path) -> float:
    torch.manual_seed(0)
    train, test = (Batch.from_data_list([random_path(n % 3) for n in range(count)]) for count in (150, 150))
    form, figure = NeuralKForm(2, k=1, num_forms=3, hidden_channels=32), Figure((14, 7), layout="constrained")
    draw_fields([figure.add_subplot(2, 4, place) for place in (2, 3, 4)], form, "at the start")

    optimizer = torch.optim.Adam(form.parameters(), lr=0.01)
    for _ in range(100):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(train.integrate(form), train.y).backward()
        optimizer.step()
    draw_fields([figure.add_subplot(2, 4, place) for place in (6, 7, 8)], form, "learned")

    integrals = test.integrate(form).detach()
    plane, space = figure.add_subplot(2, 4, 1), figure.add_subplot(2, 4, 5, projection="3d")
    for path in test[:30]:
        plane.plot(*path.pos.T, color=f"C{int(path.y)}", marker="o", markevery=[-1], markersize=3)
    for label, name in enumerate(CLASSES):
        space.scatter(*integrals[test.y == label].T, label=name)
    plane.set(title="Paths, with a dot at the end", aspect=1)
    space.set(title="Held-out paths as their three integrals")
    space.legend(loc="upper left")
    figure.savefig(folder / "paths.png", dpi=80)
    return (integrals.argmax(1) == test.y).float().mean().item()


if __name__ == "__main__":
    print(f"Held-out accuracy: {main(Path(*sys.argv[1:])):.3f}. See paths.png.")
