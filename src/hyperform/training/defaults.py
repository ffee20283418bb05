"""What is used where the user has said nothing. All of it was developed on validation scores."""

import math
from dataclasses import fields, replace
from typing import Any

from hyperform.data.dataset import Dataset, Split
from hyperform.data.features import Encoding
from hyperform.errors import InputError
from hyperform.models.baselines import EUCLIDEAN
from hyperform.models.published import VARIANTS
from hyperform.options import Options, flag

Settings = dict[str, Any]

# These apply to every model. Any other option applies where it has a default below, be that None or False.
GENERAL = {"model", "task", "objective", "metric", "split", "splits", "seed", "device", "ensemble", "refit"}
_ANY: Settings = {"halve_every": None, "average": 0.0, "balance": False, "degree_features": False, "bins": 0}

_CONVOLUTION: Settings = {
    **{"kernel_size": 4, "kernel": "optimal", "correlation": "self", "aggr": "mean"},
    **{"direct": False, "curvature": 1.0, "learn_curvature": False},
}
_PUBLISHED: Settings = {
    "hidden": 32,
    "layers": 2,
    "dropout": 0.1,
    "placement": "edge",
    "lr": 5e-3,
    "weight_decay": 1e-4,
}
_NODES: Settings = {"layers": 2, "epochs": 500, "patience": 50, "lr": 0.01}
# Many features for few labels, as with bags of words, need strong regularisation. A few columns need little.
_WIDE: Settings = {"hidden": 64, "dropout": 0.6, "feature_dropout": 0.6, "weight_decay": 5e-3}
_NARROW: Settings = {"hidden": 32, "dropout": 0.1, "feature_dropout": 0.0, "weight_decay": 1e-5}
_NARROW_UP_TO = 32
_LABELS_A_FEATURE = 10

_WHOLE: Settings = {"fanout": 0, "batch_size": None}
FANOUT, _NODES_A_BATCH = 10, 1024

_LINKS: Settings = {
    **{"layers": 2, "hidden": 32, "dropout": 0.0, "feature_dropout": 0.0, "weight_decay": 0.0, "lr": 0.01},
    **{"epochs": 300, "patience": 30, "decoder": "fermi-dirac", "hide": 0.25},
}
_FOREST: Settings = {"trees": 500, "leaf_size": 1, "balance": False, "degree_features": False}

_OBJECTS: Settings = {"epochs": 200, "patience": 30, "lr": 3e-3, "weight_decay": 1e-5, "average": 3.0}
_POOLED: Settings = {
    **{"hidden": 32, "layers": 3, "dropout": 0.1, "feature_dropout": 0.0, "virtual_node": False, "readout": "forms"},
    **{"k": ["0", "1"], "norms": ["l1"], "forms": 32, "form_kind": "low-rank", "rank": 1, "degree": 3},
}
_NKF: Settings = {"hidden": 64, "layers": 2, "dropout": 0.1, "forms": 32, "form_kind": "shared", "rank": 4, "degree": 3}
_NKF_BY_KIND: dict[str, Settings] = {
    "graphs": {"k": ["0", "1"], "norms": ["l1"], "form_kind": "low-rank"},
    "molecules": {"k": ["0", "1"], "norms": ["l1"], "form_kind": "low-rank", "hidden": 32, "layers": 1, "forms": 16},
    "paths": {"k": ["1"], "norms": ["sum", "l1"], "degree": 5, "lr": 0.01},
    "meshes": {
        "k": ["2"],
        "norms": ["l1"],
        "degree": 1,
        "form_kind": "low-rank",
        "rank": 1,
        "lr": 0.01,
        "batch_size": 16,
    },
}


def filled(options: Options, dataset: Dataset, split: Split) -> Options:
    """The options with all that the model needs, so that a stored run does not depend on this file."""
    kind = dataset.layout.kind
    model = options.model or ("nkf" if kind in ("paths", "meshes") else "hkn")
    defaults = for_model(model, dataset, split)
    for setting in fields(options):
        if setting.name not in GENERAL | defaults.keys() and getattr(options, setting.name) != setting.default:
            raise InputError(f"{flag(setting.name)} does not apply to the model {model} on {dataset.name}.")
    if options.balance and options.objective == "regression":
        raise InputError("--balance is for classes, and this target is an amount.")
    if options.rotate and (options.bins or options.degree_features):
        raise InputError("--rotate turns coordinates, and goes with neither --bins nor --degree-features.")
    if "fanout" in defaults:
        defaults |= _sampling(options, defaults, len(split.train) // (1 if dataset.pairs is None else 2))
    unset = {name: value for name, value in defaults.items() if getattr(options, name) is None}
    return replace(options, model=model, **unset)


def _sampling(options: Options, whole: Settings, items: int) -> Settings:
    """What changes once --fanout or --batch-size asks for sampling: an epoch has many steps, and fewer are needed."""
    if options.fanout == 0 and options.batch_size:
        raise InputError("--batch-size is for sampling, which --fanout 0 turns off.")
    if not (options.fanout or options.batch_size):
        return {}
    size = options.batch_size or _NODES_A_BATCH
    more = max(1, math.ceil(items / size) * (whole.get("hide") or 1))
    epochs, patience = (math.ceil(whole[name] / more) for name in ("epochs", "patience"))
    return {"fanout": FANOUT, "batch_size": size, "epochs": max(30, epochs), "patience": max(5, patience)}


def for_model(model: str, dataset: Dataset, split: Split) -> Settings:
    """The default of each option that applies to this model on this data, beyond the general ones."""
    if model == "transformer":
        raise InputError("transformer is a baseline for translation, and takes --source and --translation.")
    if model == "nkf" and dataset.owner is None:
        raise InputError("nkf reads whole graphs, molecules, paths or meshes. For nodes and links, use hkn.")
    if dataset.pairs is not None:
        return _for_links(model, dataset)
    own = (
        _FOREST
        if model == "forest"
        else _ANY | (_for_nodes if dataset.owner is None else _for_objects)(model, dataset, split)
    )
    return own | ({"neighbours": 10} if dataset.layout.edgeless else {})


def _own(model: str, norm: str) -> Settings:
    """What only some of the stacks of layers have."""
    if model == "hkn":
        return _CONVOLUTION | {"norm": norm, "base": "centroid"}
    return {"norm": norm} if model in EUCLIDEAN else {"curvature": 1.0, "learn_curvature": False}


def _for_links(model: str, dataset: Dataset) -> Settings:
    if model == "forest":
        raise InputError("forest has no embedding to measure distances in. For links, the plain baseline is mlp.")
    common = _ANY | _WHOLE | _LINKS | {"signatures": 0 if dataset.layout.nodes else 64}
    del common["balance"]
    if model in VARIANTS:
        del common["feature_dropout"]
        return common | _CONVOLUTION | {"aggr": VARIANTS[model][2], "placement": "edge"}
    return common | _own(model, "none") | {"share": None}


def _for_nodes(model: str, dataset: Dataset, split: Split) -> Settings:
    if model in VARIANTS:
        own = {"aggr": VARIANTS[model][2], "epochs": 500, "patience": 100, "normalise": False}
        return _CONVOLUTION | _PUBLISHED | _WHOLE | own
    common = _NODES | _WHOLE | _own(model, "none") | {"share": None, "normalise": False}
    if Encoding.fit(dataset.nodes, split.train).width > max(_NARROW_UP_TO, len(split.train) / _LABELS_A_FEATURE):
        return common | _WIDE
    few = len(dataset.nodes.columns.numeric) <= _NARROW_UP_TO
    binnable = few and any(Encoding.fit(dataset.nodes, split.train, bins=16).knots)
    return common | _NARROW | {"bins": None if binnable else 0}


def _for_objects(model: str, dataset: Dataset, split: Split) -> Settings:
    layout = dataset.layout
    common = _OBJECTS | {"batch_size": 32 if len(split.train) < 4000 else 128}
    if (layout.kind == "paths" and not layout.nodes.categorical) or layout.coordinates == "own":
        common["rotate"] = False
    if model == "nkf":
        return common | _NKF | _NKF_BY_KIND[layout.kind]
    if model not in VARIANTS:
        return common | _POOLED | _own(model, "batch") | _by_family(model)
    if layout.items:
        raise InputError(f"{model} is as published, and has no place for --features of a whole molecule. Use hkn.")
    return common | _CONVOLUTION | _PUBLISHED | {"aggr": VARIANTS[model][2], "layers": 3}


def _by_family(model: str) -> Settings:
    if model == "hkn":
        return {"share": 0.5}
    return {"readout": "sum", "share": 0.0 if model in EUCLIDEAN else 0.5}


def choices(options: Options) -> dict[str, tuple[Any, ...]]:
    """The settings that validation decides, one after the other, each starting at its first value.

    The neighbours' share moves little in training, and bins help as often as they harm.
    """
    if options.model == "forest":
        return {}
    tried: dict[str, tuple[Any, ...]] = {} if options.model in (*VARIANTS, "nkf") else {"share": (0.0, 0.95)}
    tried["bins"] = (0, 16)
    return {name: values for name, values in tried.items() if getattr(options, name) is None}
