"""Two learned 2-forms tell bowls from saddles: python examples/surfaces.py [FOLDER]

The picture colours each triangle by what it adds to the logit of "bowl" over that of "saddle".
"""

import sys
from pathlib import Path

import torch
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure
from torch_geometric.data import Batch

from hyperform.forms import Chain
from hyperform.nn import NeuralKForm

SIDE = 8


def random_surface(label: int) -> Chain:
    u, v = torch.cartesian_prod(*[torch.linspace(-1, 1, SIDE)] * 2).T
    height = (0.2 + 0.4 * torch.rand(1)) * (u**2 + [1, -1][label] * v**2)
    ground = torch.view_as_real(torch.complex(u, v) * torch.exp(2j * torch.pi * torch.rand(1)))
    pos = torch.cat([ground, (height - height.mean()).unsqueeze(1)], 1) + 0.02 * torch.randn(SIDE**2, 3)
    corner = torch.arange(SIDE**2).view(SIDE, SIDE)[:-1, :-1].flatten()
    faces = [
        torch.stack([corner, corner + second, corner + third]) for second, third in ((SIDE, SIDE + 1), (SIDE + 1, 1))
    ]
    return Chain(pos, torch.cat(faces, 1), y=label)


def main(folder: Path) -> float:
    torch.manual_seed(0)
    train, test = (Batch.from_data_list([random_surface(n % 2) for n in range(60)]) for _ in range(2))
    form = NeuralKForm(3, k=2, num_forms=2, hidden_channels=32)
    optimizer = torch.optim.Adam(form.parameters(), lr=0.01)
    for _ in range(60):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(train.integrate(form, degree=2), train.y).backward()
        optimizer.step()

    figure = Figure((10, 5), layout="constrained")
    for place, (surface, name) in enumerate(zip(test[:2], ("A bowl", "A saddle"), strict=True), start=1):
        bowl, saddle = surface.integration_matrix(form).detach().T
        axes = figure.add_subplot(1, 2, place, projection="3d", title=f"{name}: {(bowl - saddle).sum():+.1f} in all")
        triangles = axes.plot_trisurf(*surface.pos.T, triangles=surface.simplex_index.T, cmap="coolwarm")
        triangles.set(array=(bowl - saddle).numpy(), norm=CenteredNorm())
    figure.savefig(folder / "surfaces.png", dpi=80)
    return (test.integrate(form).argmax(1) == test.y).float().mean().item()


if __name__ == "__main__":
    print(f"Held-out accuracy: {main(Path(*sys.argv[1:])):.3f}. See surfaces.png.")
