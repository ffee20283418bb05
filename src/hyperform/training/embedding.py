"""The points that a model gives its items."""

import logging
from typing import Any

import numpy as np
import pandas as pd
import torch

from hyperform.data.dataset import Dataset
from hyperform.errors import InputError, check_choice
from hyperform.geometry import Space, convert
from hyperform.geometry.spaces import as_space
from hyperform.training.feeds import ObjectBatches
from hyperform.training.member import Member

_log = logging.getLogger("hyperform")


@torch.no_grad()
def embedded(member: Member, dataset: Dataset, manifold: str | None, device: torch.device) -> pd.DataFrame:
    """`id` and coordinates, by the member's first network: a node's point, or the centroid of an object's."""
    model, network = member.options.model, member.networks[0].eval()
    if model == "forest":
        raise InputError("A forest has no embedding.")
    space = space_of(network)
    if manifold is not None:
        check_choice("--manifold", manifold, ("lorentz", "poincare", "klein"))
        if space is None:
            raise InputError(f"--manifold does not apply: the vectors of {model} are Euclidean.")
    items = np.flatnonzero(dataset.readable())
    if not len(items):
        raise InputError(f"{dataset.name}: no item could be read.")
    points = points_of(network, member.feed(dataset, device), items).double()
    curvature = 0.0 if space is None else -space.c.item()
    if space is not None:
        points = convert(points, space, as_space(manifold or "lorentz", -curvature))
        _log.info("The points are in %s coordinates, at the curvature %.9g", manifold or "lorentz", curvature)
    rows = pd.DataFrame(points.cpu().numpy(), items, [f"x{axis + 1}" for axis in range(points.size(1))])
    rows = rows.reindex(range(len(dataset.ids)))
    rows.insert(0, "id", dataset.ids)
    if dataset.errors:
        rows["error"] = rows.index.map(dataset.errors)
    rows.attrs["curvature"] = curvature
    return rows


def space_of(network: Any) -> Space | None:
    return getattr(getattr(network, "encoder", network), "space", None)


@torch.no_grad()
def points_of(network: Any, feed: Any, items: np.ndarray) -> torch.Tensor:
    """Those of these objects or nodes."""
    if not isinstance(feed, ObjectBatches):
        return feed.points(getattr(network, "encoder", network), items)
    return torch.cat([network.represent(**feed.arguments(batch)) for batch in feed.batches(items, training=False)])
