"""From options to a network."""

from typing import Any

from torch import nn

from hyperform.errors import InputError
from hyperform.geometry import Lorentz
from hyperform.models import HKN, NKF, PublishedHKN
from hyperform.models.baselines import EUCLIDEAN, Euclidean, HyperbolicGCN
from hyperform.models.forest import Forest
from hyperform.models.head import Head
from hyperform.models.links import Linked
from hyperform.models.pooled import Pooled
from hyperform.models.published import VARIANTS
from hyperform.nn import FormPool
from hyperform.options import Options
from hyperform.training.preparation import Preparation


def label(options: Options) -> str:
    """The model's name, and whatever makes it another model than the one published under that name."""
    changes = {
        "activation on nodes": options.placement == "node",
        "direct": options.direct,
        f"ensemble of {options.ensemble}": options.ensemble > 1,
        f"{options.kernel} kernel points": options.kernel not in (None, "optimal"),
    }
    made = ", ".join(change for change, applies in changes.items() if applies)
    return f"{options.model} ({made})" if made else str(options.model)


def build(options: Options, inputs: Preparation, out_channels: int) -> nn.Module:
    """An untrained network, from options that have been through `defaults.filled`."""
    given: Any = options
    if given.model == "forest":
        return Forest(out_channels, logarithm=given.objective == "classification")
    if given.task == "link":
        return Linked(_encoder(given, inputs, None))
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
    if given.model in VARIANTS:
        return Pooled(_encoder(given, inputs, out_channels), "centroid", None)
    encoder, pool, width = _encoder(given, inputs, None), given.readout, given.hidden
    if pool in ("forms", "chords"):
        space, readouts = encoder.space if pool == "forms" else None, _readouts(given, inputs, width)
        pool = FormPool(width, readouts, manifold=space, hidden_channels=width, num_layers=1, **_forms(given))
        width = pool.out_channels
    head = Head(width, given.hidden, out_channels, given.dropout, inputs.graph_dim)
    return Pooled(encoder, pool, head, given.virtual_node)


def _forms(given: Any) -> dict[str, Any]:
    return {"num_forms": given.forms, "kind": given.form_kind, "rank": given.rank, "degree": given.degree}


def _readouts(given: Any, inputs: Preparation, dimension: int) -> dict[int, list[str]]:
    """Points are summed. Other simplices take the norms, and if they are oriented also the signed sum."""
    readouts = {}
    # On an embedding, 0-forms are always taken: an edge between equal points integrates to 0.
    for k in sorted({*map(int, given.k), *([] if given.model == "nkf" else [0])}):
        if k > dimension:
            raise InputError(f"--k {k} needs at least {k} coordinates, and there are {dimension}.")
        readouts[k] = [norm for norm in given.norms if norm != "sum" or k in inputs.oriented] if k else ["sum"]
        if not readouts[k]:
            raise InputError(f"--norms sum needs an orientation, which these {k}-simplices lack. Add l1 or l2.")
    return readouts


def _encoder(given: Any, inputs: Preparation, out_channels: int | None) -> Any:
    sizes = inputs.in_channels, given.hidden, given.layers, out_channels, given.dropout
    if given.model in EUCLIDEAN:
        return Euclidean(
            given.model, *sizes, given.feature_dropout, given.norm == "batch", inputs.edge_dim, given.share
        )
    space = Lorentz(given.curvature, given.learn_curvature)
    if given.model in ("hgcn", "hybonet"):
        return HyperbolicGCN(given.model, *sizes, given.feature_dropout, space, given.share)
    conv = {name: getattr(given, name) for name in ("kernel_size", "kernel", "correlation", "aggr")}
    conv |= {"edge_dim": inputs.edge_dim, "relative": not given.direct}
    if given.model == "hkn":
        norm = "batch_norm" if given.norm == "batch" else None
        block = conv | {"share": given.share, "base": given.base}
        return HKN(*sizes, manifold=space, feature_dropout=given.feature_dropout, norm=norm, **block)
    # A negated distance cannot take every value.
    output = "tangent" if given.objective == "regression" else None
    return PublishedHKN(given.model, *sizes, given.placement, output, given.curvature, given.learn_curvature, **conv)
