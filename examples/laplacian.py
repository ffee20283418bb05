"""Smooth 1-forms that integrate to eigenvectors of a complex's 1-Laplacian: python examples/laplacian.py [FOLDER]

The complex is an annulus. Its one hole gives the eigenvalue 0, whose form circles the hole.
"""

import sys
from pathlib import Path

import torch
from matplotlib.figure import Figure

from hyperform.forms import Chain
from hyperform.nn import NeuralKForm

RINGS, SPOKES, FORMS = 4, 20, 3


def annulus() -> Chain:
    ring, spoke = torch.cartesian_prod(torch.arange(RINGS), torch.arange(SPOKES)).T
    pos = torch.view_as_real(torch.polar(0.5 * 1.3**ring, 2 * torch.pi * (spoke + ring / 2) / SPOKES))
    here, beside = ((ring * SPOKES + (spoke + step) % SPOKES)[:-SPOKES] for step in (0, 1))
    faces = torch.stack([here, here + SPOKES, beside]), torch.stack([beside, here + SPOKES, beside + SPOKES])
    return Chain(pos, torch.cat(faces, 1))


def boundary_matrix(chain: Chain, faces: torch.Tensor) -> torch.Tensor:
    """A row for each of `faces`, and a column for each simplex of the chain."""
    rows = {tuple(face): row for row, face in enumerate(faces.T.tolist())}
    matrix = torch.zeros(len(rows), chain.simplex_index.size(1))
    for column, simplex in enumerate(chain.simplex_index.T):
        rim = Chain(chain.pos, simplex.unsqueeze(1)).boundary()
        matrix[[rows[tuple(face)] for face in rim.simplex_index.T.tolist()], column] = rim.weight
    return matrix


def main(folder: Path) -> float:
    torch.manual_seed(0)
    surface = annulus()
    sides = torch.stack([surface.simplex_index.flatten(), surface.simplex_index.roll(1, 0).flatten()])
    edges = Chain.from_graph(surface.pos, sides)
    down = boundary_matrix(edges, torch.arange(len(surface.pos)).unsqueeze(0))
    up = boundary_matrix(surface, edges.simplex_index)
    values, vectors = (part[..., :FORMS] for part in torch.linalg.eigh(down.T @ down + up @ up.T))

    form = NeuralKForm(2, k=1, num_forms=FORMS, act="silu")
    optimizer = torch.optim.Adam(form.parameters(), lr=0.01)
    for _ in range(400):
        optimizer.zero_grad()
        error = (edges.integration_matrix(form) - vectors).square().sum(0)
        error.sum().backward()
        optimizer.step()

    figure = Figure((13, 4.6), layout="constrained")
    centres = surface.simplices.mean(1)
    for axes, value, field in zip(figure.subplots(1, FORMS), values, form(centres).detach().unbind(1), strict=True):
        axes.triplot(*surface.pos.T, triangles=surface.simplex_index.T, color="lightgrey", zorder=0)
        axes.quiver(*centres.T, *field.T)
        axes.set(title=f"Eigenvalue {value.abs():.3f}", aspect=1)
    figure.savefig(folder / "laplacian.png", dpi=80)
    return 1 - error.max().item()


if __name__ == "__main__":
    print(f"The forms explain at least {main(Path(*sys.argv[1:])):.1%} of each eigenvector. See laplacian.png.")
