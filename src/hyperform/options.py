"""The flat options of the command line and of `fit`. `runs.plan` turns them into typed settings.

Options that only one model, task or kind of input has stand beside it, in its registry.
"""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hyperform.data.inputs import Inputs, input_groups
from hyperform.errors import InputError
from hyperform.recipes import RECIPES
from hyperform.schema import Option, Values, checked, choice, flattened, grouped, switch
from hyperform.tasks import TASKS

_WHAT = {
    "model": Option(
        str,
        "The model to train. Default: nkf+rkf for paths, nkf for meshes, hyperbolic for hierarchies, else hkn.",
        choices=RECIPES,
    ),
    "task": Option(str, "What to predict. Default: inferred from the input.", choices=TASKS),
    "objective": choice("classification regression", "Classes or amounts. Default: inferred from the target."),
    "metric": choice(
        "accuracy f1 auroc average_precision rmse mae bleu mrr hits@10 recall@20 ndcg@20 map",
        "The score that validation chooses by, and that is reported.",
    ),
    "split": choice(
        "published random kfold scaffold group",
        "How items are divided into training, validation and test. Default: the data's own split; else group with "
        "--group-column, scaffold for --molecules, and random otherwise.",
    ),
    "splits": Option(
        int, "How many splits or seeds to train on. Default: all published, 10 folds, or 1.", least=1, most=10_000
    ),
    "seed": Option(int, "The random seed of the first split. Each further split adds 1.", 0, least=0, below=2**31),
    "device": Option(str, "The torch device, such as cpu or cuda. auto takes a CUDA GPU if there is one.", "auto"),
}
_TRAINING = {
    "epochs": Option(int, "The most passes over the training data.", least=1),
    "patience": Option(int, "Stop after this many epochs without a better validation score.", least=1),
    "lr": Option(float, "The learning rate.", above=0),
    "weight_decay": Option(float, "The weight decay (L2 penalty).", least=0),
    "batch_size": Option(int, "The graphs, sampled nodes or links, or tokens in a batch, over all devices.", least=1),
    "fanout": Option(
        int, "Neighbours to sample at each layer; 0 takes all. Default: 0 if memory allows.", least=0, below=2**31
    ),
    "average": Option(float, "Keep a moving average of the weights over about this many epochs.", least=0),
    "balance": switch("Weigh each class equally in the loss. Probabilities then overstate rare classes."),
    "consistency": Option(
        float, "The weight of learning every node's confident predictions. Default: 1 where hkn propagates.", least=0
    ),
    "rotate": switch("Rotate each path or mesh at random during training."),
    "halve_every": Option(int, "Halve the learning rate each time this many epochs have passed.", least=1),
    "ensemble": Option(int, "Train this many networks on each split, and average them.", 1, least=1, most=100),
    "refit": switch("At the end, train on all labelled items. That model predicts, and has no score of its own."),
}
_FEATURES = {
    "degree_features": switch("Add statistics of each node's degree to its features, as is done when it has none."),
    "normalise": switch("Scale each node's features to the same total, as suits bags of words."),
    "total": Option(float, "With --normalise, that total. Default: the mean of the training nodes' totals.", above=0),
    "bins": Option(int, "Quantile bins for each numeric feature. Default: chosen on validation.", least=0, most=256),
    "descriptors": Option(bool, "Add RDKit's descriptors of each whole molecule to its features."),
    "lift": Option(
        list[str],
        "Coordinates to add to a path's points. Unless one is none, a single channel gets time, and latitude and "
        "longitude become a point in space.",
        choices=("time", "velocity", "lags", "none"),
    ),
    "neighbours": Option(int, "Without --edges, join each node to this many nearest nodes.", least=1, most=256),
}
_NETWORK = {
    "hidden": Option(
        int, "The width of the layers. For hkn and for a hierarchy, the dimension of the space.", least=1, below=2**31
    ),
    "layers": Option(int, "The number of layers.", least=1, most=1000),
    "dropout": Option(float, "The dropout rate inside the network.", least=0, below=1),
    "feature_dropout": Option(float, "The dropout rate on the input features.", least=0, below=1),
    "share": Option(float, "The neighbours' weight against a node's own. Default: by validation.", least=0, most=1),
    "propagate": Option(
        int, "Steps that spread the outputs over the graph, as in APPNP. Default: by the labels.", least=0, most=100
    ),
    "norm": choice("batch none", "The normalisation in each layer."),
}
_CONVOLUTION = {
    "kernel_size": Option(int, "The number of kernel points.", least=1, most=256),
    "kernel": choice("optimal random trainable", "How the kernel points are placed."),
    "correlation": choice(
        "self point",
        "What a kernel point is compared with: the mapped neighbour (self) or its relative position (point).",
    ),
    "aggr": choice("mean attention gin", "How the messages from a node's neighbours are combined."),
    "direct": switch(
        "Map each neighbour's own position, in place of its position relative to the node. For hkn on nodes, "
        "validation decides this unless --share is given."
    ),
    "curvature": Option(float, "The space has the curvature minus this number.", above=0),
    "learn_curvature": switch("Learn the curvature in training."),
    "base": choice("centroid sum", "How hkn joins a node with its neighbours. Only the sum reflects their number."),
    "placement": choice(
        "edge node",
        "Where skn, lkn, bkn and bkn-iso apply activation and dropout: edge is as published, node is faster.",
    ),
}
_READOUT = {
    "virtual_node": switch("Give each graph one more node, which is joined to all the others."),
    "readout": choice(
        "forms centroid sum chords", "How a graph's points become one vector. chords are forms on straight edges."
    ),
    "k": Option(
        list[str], "What forms integrate over, such as 0,1: 0 nodes, 1 edges, 2 triangles.", choices=("0", "1", "2")
    ),
    "forms": Option(int, "The number of forms for each k.", least=1, below=2**31),
    "form_kind": choice("shared separate low-rank", "How a form's components are computed from a point."),
    "rank": Option(int, "The number of terms in a low-rank form.", least=1, below=2**31),
    "norms": Option(
        list[str], "How integrals are totalled. sum needs oriented simplices.", choices=("sum", "l1", "l2", "squared")
    ),
    "degree": Option(int, "Integrate polynomials of up to this degree exactly. Higher is slower.", least=0, most=50),
}


def option_groups() -> dict[str, Mapping[str, Option]]:
    """Every option but those of the input, under the headings that --help shows."""
    shared = {"Model, splits and score": _WHAT, "Training": _TRAINING, "Features": _FEATURES, "Network": _NETWORK}
    shared |= {"Hyperbolic convolution": _CONVOLUTION, "Readout of whole graphs, and k-forms": _READOUT}
    return {**shared, **grouped("Task", TASKS), **grouped("Model", RECIPES)}


def known_options() -> dict[str, Option]:
    return flattened(option_groups())


def changed(options: Values) -> Values:
    """Leave out the values that their options have anyway, such as a switch that is off."""
    known = known_options()
    return {name: value for name, value in options.items() if value != known[name].default}


def merged(given: Mapping[str, Any]) -> Values:
    """The keywords that are set, over those of the TOML file that the keyword `config` names."""
    rest = {name: value for name, value in given.items() if value is not None}
    return _read_config(Path(rest.pop("config"))) | rest if "config" in rest else rest


def parse(given: Mapping[str, Any]) -> tuple[Inputs, Values]:
    """Check a user's keywords, and separate those about the input from the rest."""
    of_input = flattened(input_groups())
    values = checked(merged(given), of_input | known_options())
    inputs = Inputs(**{name: value for name, value in values.items() if name in of_input})
    return inputs, {name: value for name, value in values.items() if name not in of_input}


def _read_config(path: Path) -> Values:
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot read this as a TOML file: {error}") from error
    return {name.replace("-", "_"): value for name, value in settings.items()}
