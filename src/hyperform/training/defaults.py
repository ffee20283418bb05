"""What is used where the user has said nothing. All of it was developed on validation scores."""

from dataclasses import replace
from typing import Any

from hyperform.data.dataset import Dataset, Split
from hyperform.data.features import Encoding
from hyperform.errors import InputError
from hyperform.models.published import VARIANTS
from hyperform.options import Options, flag

_CONVOLUTION = {"kernel_size": 4, "kernel": "optimal", "correlation": "self", "aggr": "mean", "curvature": 1.0}
_HKN = {**_CONVOLUTION, "hidden": 64, "layers": 2, "epochs": 500, "patience": 50, "lr": 0.01}
_PUBLISHED = {
    **_CONVOLUTION,
    **{"hidden": 32, "layers": 2, "dropout": 0.1, "placement": "edge", "bins": 0},
    **{"epochs": 500, "patience": 100, "lr": 5e-3, "weight_decay": 1e-4},
}

# Many features for few labels, as with bags of words, need strong regularisation. A few columns need little.
_WIDE = {"dropout": 0.6, "feature_dropout": 0.6, "weight_decay": 5e-3, "bins": 0}
_NARROW = {"dropout": 0.1, "feature_dropout": 0.0, "weight_decay": 1e-5, "hidden": 32}
_NARROW_UP_TO = 32
_LABELS_A_FEATURE = 10


def filled(options: Options, dataset: Dataset, split: Split) -> Options:
    """The options with all that the model needs, so that a stored run does not depend on this file."""
    model = options.model or "hkn"
    for name in ["placement"] if model == "hkn" else ["share", "feature_dropout"]:
        if getattr(options, name) is not None:
            raise InputError(f"{flag(name)} does not apply to the model {model}.")
    defaults: dict[str, Any]
    if model == "hkn":
        width = Encoding.fit(dataset.nodes, split.train).width
        defaults = _HKN | (_NARROW if width <= max(_NARROW_UP_TO, len(split.train) / _LABELS_A_FEATURE) else _WIDE)
    else:
        defaults = _PUBLISHED | {"aggr": VARIANTS[model][2]}
    if options.bins is None and not _can_be_binned(dataset, split):
        defaults["bins"] = 0
    unset: dict[str, Any] = {name: value for name, value in defaults.items() if getattr(options, name) is None}
    return replace(options, model=model, **unset)


def _can_be_binned(dataset: Dataset, split: Split) -> bool:
    few = len(dataset.nodes.columns.numeric) <= _NARROW_UP_TO
    return few and any(Encoding.fit(dataset.nodes, split.train, bins=16).knots)


def choices(options: Options) -> dict[str, tuple[Any, ...]]:
    """The settings that validation decides, one after the other, each starting at its first value.

    The neighbours' share moves little in training, and bins help as often as they harm.
    """
    tried: dict[str, tuple[Any, ...]] = {"share": (0.0, 0.95), "bins": (0, 16)} if options.model == "hkn" else {}
    return {name: values for name, values in tried.items() if getattr(options, name) is None}
