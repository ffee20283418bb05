"""From options to a network."""

from typing import Any

from torch import nn

from hyperform.errors import InputError
from hyperform.geometry import Lorentz
from hyperform.models import HKN, NKF, PublishedHKN
from hyperform.models.encoder import Encoder
from hyperform.models.head import Head
from hyperform.models.pooled import Pooled
from hyperform.options import Options
from hyperform.training.preparation import Preparation


def label(options: Options) -> str:
    """The model's name, and whatever makes it another model than the one published under that name."""
    changes = {
        "activation on nodes": options.placement == "node",
        "direct": options.direct,
        f"{options.kernel} kernel points": options.kernel not in (None, "optimal"),
    }
    made = ", ".join(change for change, applies in changes.items() if applies)
    return f"{options.model} ({made})" if made else str(options.model)


def build(options: Options, inputs: Preparation, out_channels: int) -> nn.Module:
    """An untrained network, from options that have been through `defaults.filled`."""
    given: Any = options
    if given.task == "node":
        return _encoder(given, inputs, out_channels)
    if given.model == "nkf":
        readouts, forms = _readouts(given, inputs, inputs.in_channels), _forms(given) | {"num_layers": given.layers}
        try:
            return NKF(
                inputs.in_channels, given.hidden, out_channels, readouts, given.dropout, inputs.graph_dim, **forms
            )
        except ValueError as error:
            raise InputError(f"{error} On the command line that is --form-kind low-rank.") from error
    if given.model != "hkn":
        return Pooled(_encoder(given, inputs, out_channels), None)
    head = Head(given.hidden, given.hidden, out_channels, given.dropout, inputs.graph_dim)
    return Pooled(_encoder(given, inputs, None), head)


def _forms(given: Any) -> dict[str, Any]:
    return {"num_forms": given.forms, "kind": given.form_kind, "rank": given.rank, "degree": given.degree}


def _readouts(given: Any, inputs: Preparation, dimension: int) -> dict[int, list[str]]:
    """Points are summed. Other simplices take the norms, and if they are oriented also the signed sum."""
    readouts = {}
    for k in sorted(map(int, given.k)):
        if k > dimension:
            raise InputError(f"--k {k} needs at least {k} coordinates, and there are {dimension}.")
        if k not in inputs.simplices:
            raise InputError(f"--k {k} needs triangles, which this input does not have.")
        readouts[k] = [norm for norm in given.norms if norm != "sum" or k in inputs.oriented] if k else ["sum"]
        if not readouts[k]:
            raise InputError(f"--norms sum needs an orientation, which these {k}-simplices lack. Add l1 or l2.")
    return readouts


def _encoder(given: Any, inputs: Preparation, out_channels: int | None) -> Encoder:
    shared = {
        "in_channels": inputs.in_channels,
        "hidden_channels": given.hidden,
        "num_layers": given.layers,
        "out_channels": out_channels,
        "edge_dim": inputs.edge_dim,
        "relative": not given.direct,
        **{name: getattr(given, name) for name in ("dropout", "kernel_size", "kernel", "correlation", "aggr")},
    }
    if given.model == "hkn":
        space = Lorentz(given.curvature, given.learn_curvature)
        return HKN(manifold=space, share=given.share, feature_dropout=given.feature_dropout, **shared)
    # A negated distance cannot take every value.
    output = "tangent" if given.objective == "regression" else None
    curvature = {"c": given.curvature, "learn_curvature": given.learn_curvature}
    return PublishedHKN(given.model, placement=given.placement, output=output, **curvature, **shared)
