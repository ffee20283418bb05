"""Inputs and comparisons that several test files share."""

import numpy as np
import pandas as pd
import torch
from hypothesis import strategies

from hyperform.geometry import Klein, Lorentz, PoincareBall, convert

MODELS = [Lorentz, PoincareBall, Klein]
seeds = strategies.integers(0, 2**16)


def points(*shape, space=None, radius=1.0, dtype=torch.float64):
    """Points in random directions, up to `radius` from the origin."""
    space = space or Lorentz()
    direction = torch.nn.functional.normalize(torch.randn(*shape, dtype=torch.float64), dim=-1)
    flat = Lorentz(space.c.item())
    return convert(flat.expmap0(direction * radius * torch.rand(*shape[:-1], 1)), flat, space).detach().to(dtype)


def perturbed(layer):
    """The layer with no parameter left at a special value, such as a bias at 0."""
    with torch.no_grad():
        for parameter in layer.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    return layer


def assert_near(actual, expected, tolerance):
    """Equal to a share of the expected tensor's norm."""
    assert actual.shape == expected.shape
    error = (actual.double() - expected.double()).norm()
    assert error <= tolerance * expected.double().norm() + 1e-14, f"relative error {error / expected.norm():.1e}"


def town(count=60, seed=0):
    """Node and edge tables: people whose club follows from their age, and who mostly know their own club."""
    random = np.random.RandomState(seed)
    club = np.arange(count) % 2
    nodes = pd.DataFrame(
        {
            "id": [f"p{number}" for number in range(count)],
            "age": (30 + 20 * club + 3 * random.normal(size=count)).round(2),
            "city": random.choice(["Oslo", "São Paulo", "Lima"], count),
            "club": np.where(club, "chess", "rowing"),
        }
    )
    source = random.randint(count, size=2 * count)
    target = (source + 2 * random.randint(1, 9, size=2 * count)) % count
    return nodes, pd.DataFrame({"source": nodes.id.to_numpy()[source], "target": nodes.id.to_numpy()[target]})
