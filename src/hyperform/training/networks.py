"""From options to a network."""

from typing import Any

from torch import nn

from hyperform.geometry import Lorentz
from hyperform.models import HKN, PublishedHKN
from hyperform.options import Options


def label(options: Options) -> str:
    """The model's name, and whatever makes it another model than the one published under that name."""
    changes = {
        "activation on nodes": options.placement == "node",
        "direct": options.direct,
        f"{options.kernel} kernel points": options.kernel not in (None, "optimal"),
    }
    made = ", ".join(change for change, applies in changes.items() if applies)
    return f"{options.model} ({made})" if made else str(options.model)


def build(options: Options, in_channels: int, edge_dim: int | None, out_channels: int) -> nn.Module:
    """An untrained network, from options that have been through `defaults.filled`."""
    given: Any = options
    shared = {
        "in_channels": in_channels,
        "hidden_channels": given.hidden,
        "num_layers": given.layers,
        "out_channels": out_channels,
        "edge_dim": edge_dim,
        "relative": not given.direct,
        **{name: getattr(given, name) for name in ("dropout", "kernel_size", "kernel", "correlation", "aggr")},
    }
    if given.model == "hkn":
        return HKN(
            manifold=Lorentz(given.curvature, given.learn_curvature),
            share=given.share,
            feature_dropout=given.feature_dropout,
            **shared,
        )
    # A negated distance cannot take every value.
    output = "tangent" if given.objective == "regression" else None
    curvature = {"c": given.curvature, "learn_curvature": given.learn_curvature}
    return PublishedHKN(given.model, placement=given.placement, output=output, **curvature, **shared)
