"""Everything that a user can set. Each field is a keyword of `fit`, a key of a TOML file and a flag."""

import math
import numbers
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self, get_args, get_type_hints

from hyperform.errors import InputError, check_choice, suggestion

BASELINES = ("mlp", "gcn", "gat", "sage", "gin", "hgcn", "hybonet", "forest")
MODELS = ("hkn", "skn", "lkn", "bkn", "bkn-iso", "nkf", *BASELINES, "transformer")

# A file's name, or in Python also a DataFrame.
Source = Any
TEXTS = ("source", "translation", "val_source", "val_translation", "test_source", "test_translation")
FILES = ("data_root", "edges", "nodes", "feature_matrix", "molecules", "paths", "meshes", "tu", *TEXTS)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _setting(text: str, default: Any = None, **rules: Any) -> Any:
    """A field with its help. The rules are `choices`, the bounds `least`, `most`, `above` and `below`, and
    `predicts` for an input that `predict` takes too."""
    return field(default=default, metadata={"help": text, **rules})


class _Settings:
    """Checks each field's type and rules when an instance is made."""

    def __post_init__(self) -> None:
        hints = get_type_hints(type(self))
        for setting in fields(self):  # type: ignore[arg-type]
            if (value := getattr(self, setting.name)) is not None:
                kind = next(iter(get_args(hints[setting.name])), hints[setting.name])
                object.__setattr__(self, setting.name, _checked(flag(setting.name), value, kind, setting.metadata))

    @classmethod
    def take(cls, given: dict[str, Any]) -> Self:
        """An instance from the keys that are its own, which are removed from `given`."""
        own = {setting.name: given.pop(setting.name, None) for setting in fields(cls)}  # type: ignore[arg-type]
        return cls(**{name: value for name, value in own.items() if value is not None})


def _checked(name: str, value: Any, kind: Any, rules: Mapping[str, Any]) -> Any:
    if kind is Any:
        return value
    if kind == list[str]:
        items = [str(item) for item in value] if isinstance(value, list | tuple) else [str(value)]
        if "choices" in rules:
            items = list(dict.fromkeys(part.strip() for part in ",".join(items).split(",")))
            for item in items:
                check_choice(name, item, rules["choices"])
        return items
    accepted = {int: numbers.Integral, float: numbers.Real}.get(kind, kind)
    if not isinstance(value, accepted) or (isinstance(value, bool) and kind is not bool):
        wanted = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}[kind]
        raise InputError(f"{name} must be {wanted}, not {value!r}.")
    value = kind(value)
    if "choices" in rules:
        check_choice(name, value, rules["choices"])
    if kind in (int, float):
        for rule, words, holds in (
            ("least", "at least", value >= rules.get("least", -math.inf)),
            ("above", "above", value > rules.get("above", -math.inf)),
            ("most", "at most", value <= rules.get("most", math.inf)),
            ("below", "below", value < rules.get("below", math.inf)),
        ):
            if not holds:
                raise InputError(
                    f"{name} must be {f'{words} {rules[rule]}' if rule in rules else 'finite'}, not {value}."
                )
    return value


@dataclass(frozen=True)
class Inputs(_Settings):
    """Where the data are, and what their columns mean."""

    dataset: str | None = _setting("A named data set, such as cora or disease-tree.", predicts=True)
    data_root: Source = _setting("A folder of named sets, only read. Default: HYPERFORM_DATA.", predicts=True)
    edges: Source = _setting("A table of edges, with the columns source and target; or GraphML.", predicts=True)
    nodes: Source = _setting("A table of nodes: an id, features and the target.", predicts=True)
    feature_matrix: Source = _setting(
        "The nodes' features, a row each: .npy, which is memory-mapped, or a sparse .npz.", predicts=True
    )
    molecules: Source = _setting("A table with a column of SMILES, or an SDF file.", predicts=True)
    paths: Source = _setting("A table with a row for each point: an id, coordinates and the target.", predicts=True)
    meshes: Source = _setting("A folder with a folder of meshes for each class.", predicts=True)
    tu: Source = _setting("A folder of graphs in the TU format.", predicts=True)
    source: Source = _setting("Translation: a text file, with one sentence a line.")
    translation: Source = _setting("The translations of --source, line by line.")
    val_source: Source = _setting("Sentences to validate on. Default: some of --source.")
    val_translation: Source = _setting("Their translations.")
    test_source: Source = _setting("Sentences to test on. Default: some of --source.")
    test_translation: Source = _setting("Their translations.")
    target: list[str] | None = _setting("The column to predict. Repeat it for several.")
    features: list[str] | None = _setting(
        "The feature columns, with commas between. Default: all others; for molecules none."
    )
    ignore: list[str] | None = _setting("Columns that are not features.")
    categorical: list[str] | None = _setting("Feature columns that hold categories, even if they are numbers.")
    id_column: str | None = _setting("The column of ids. Default: id, else the first.", predicts=True)
    split_column: str | None = _setting("A column that says train, val or test.")
    group_column: str | None = _setting("A column whose equal values stay on one side of a split.")
    graph_column: str | None = _setting("The column that says which graph a node is in.", predicts=True)
    smiles_column: str | None = _setting("The column of SMILES. Default: smiles.", predicts=True)
    time_column: str | None = _setting("The column that orders a path. Default: time, t or step.", predicts=True)
    coordinates: str | None = _setting(
        "Meshes: heat-kernel signatures, which bending leaves alone, or their own. Default: intrinsic.",
        choices=("intrinsic", "own"),
    )
    edge_weight: str | None = _setting("The edge table's column of weights. Default: weight, if it is there.")
    edge_features: list[str] | None = _setting("The edge table's feature columns.")
    directed: bool = _setting("Pass messages only from source to target.", False)
    skip_rows: int | None = _setting("Lines above the header of the main table.", least=0, predicts=True)
    decimal: str | None = _setting("The decimal mark, where it is in doubt.", choices=(".", ","), predicts=True)

    def given(self) -> set[str]:
        return {name for name, value in vars(self).items() if value is not None and value is not False}


@dataclass(frozen=True)
class Options(_Settings):
    """What to train, and how. A setting left at None takes the model's default."""

    model: str | None = _setting("The model. Default: nkf for paths and meshes, else hkn.", choices=MODELS)
    task: str | None = _setting(
        "What is predicted. Default: from the input.", choices=("node", "link", "graph", "translation")
    )
    objective: str | None = _setting("Default: from the target.", choices=("classification", "regression"))
    metric: str | None = _setting(
        "The score that is reported and stops training. Default: from the target.",
        choices=("accuracy", "f1", "auroc", "average_precision", "rmse", "mae", "bleu"),
    )
    split: str | None = _setting(
        "Default: the data's own; else group with --group-column, scaffold for your molecules, and random.",
        choices=("published", "random", "kfold", "scaffold", "group"),
    )
    splits: int | None = _setting(
        "How many splits or seeds. Default: all that are published, 10 folds, else 1.", least=1
    )
    seed: int = _setting("The first split's seed.", 0, least=0, below=2**31)
    device: str = _setting("A torch device. auto takes a CUDA GPU if there is one.", "auto")

    epochs: int | None = _setting("The most passes over the training data.", least=1)
    patience: int | None = _setting("Stop after this many epochs without a better validation score.", least=1)
    lr: float | None = _setting("The learning rate.", above=0)
    weight_decay: float | None = _setting("The weight decay.", least=0)
    batch_size: int | None = _setting("A batch over all devices: graphs, sampled nodes or links, or tokens.", least=1)
    fanout: int | None = _setting(
        "Sample so many neighbours at each layer; 0 takes the whole graph. Default: by the memory that it needs.",
        least=0,
        below=2**31,
    )
    average: float | None = _setting("Keep a moving average of the weights, over about so many epochs.", least=0)
    balance: bool = _setting("Weigh each class equally in the loss. Probabilities then overstate rare ones.", False)
    rotate: bool = _setting("Turn each path or mesh at random in training.", False)
    halve_every: int | None = _setting("Halve the learning rate every so many epochs.", least=1)
    ensemble: int = _setting("Train so many networks on each split, and average them.", 1, least=1, most=100)
    refit: bool = _setting("End by training on all labelled items. That model predicts, and has no score.", False)

    degree_features: bool = _setting("Add the degree profile to the features, as when there are none.", False)
    normalise: bool = _setting("Nodes: scale each one's features to the same total, as suits bags of words.", False)
    bins: int | None = _setting(
        "Quantile bins for each numeric feature. Default: chosen on validation.", least=0, most=256
    )
    neighbours: int | None = _setting("Without --edges: join each node to so many nearest ones.", least=1, most=256)
    signatures: int | None = _setting("Links: so many random features, made from each node's id.", least=0, most=1024)
    hidden: int | None = _setting("The width: for hkn the dimension of its space.", least=1)
    layers: int | None = _setting("The depth.", least=1)
    dropout: float | None = _setting("The dropout rate.", least=0, below=1)
    feature_dropout: float | None = _setting("The dropout rate of the features.", least=0, below=1)
    kernel_size: int | None = _setting("The number of kernel points.", least=1, most=256)
    kernel: str | None = _setting("How kernel points are placed.", choices=("optimal", "random", "trainable"))
    correlation: str | None = _setting("self is Eq. 10, and point Eq. 9.", choices=("self", "point"))
    aggr: str | None = _setting("How neighbours are averaged.", choices=("mean", "attention", "gin"))
    direct: bool = _setting("Map each neighbour itself, and not its position relative to the node.", False)
    curvature: float | None = _setting("The c of the curvature -c.", above=0)
    learn_curvature: bool = _setting("Learn the curvature.", False)
    share: float | None = _setting("The neighbours' share. Default: chosen on validation.", least=0, most=1)
    base: str | None = _setting(
        "hkn: how a node and its neighbours are joined. The sum also tells of degrees.", choices=("centroid", "sum")
    )
    placement: str | None = _setting(
        "Published models: activation and dropout on each edge, as printed, or on each node, which is faster.",
        choices=("edge", "node"),
    )

    norm: str | None = _setting("The normalisation in each layer.", choices=("batch", "none"))
    virtual_node: bool = _setting("Give each graph one more node, which is joined to all the others.", False)
    readout: str | None = _setting(
        "How a graph's points become one vector. chords are forms over straight simplices, not geodesic ones.",
        choices=("forms", "centroid", "sum", "chords"),
    )
    k: list[str] | None = _setting("The degrees of the forms, with commas between.", choices=("0", "1", "2"))
    forms: int | None = _setting("How many forms of each degree.", least=1)
    form_kind: str | None = _setting("How a form is made.", choices=("shared", "separate", "low-rank"))
    rank: int | None = _setting("The terms of a low-rank form.", least=1)
    norms: list[str] | None = _setting(
        "How integrals are read out. The signed sum is taken only of oriented simplices.",
        choices=("sum", "l1", "l2", "squared"),
    )
    degree: int | None = _setting("The polynomial degree that the quadrature is exact for.", least=0, most=50)

    decoder: str | None = _setting("Links: the loss on distances.", choices=("fermi-dirac", "margin"))
    hide: float | None = _setting(
        "Links: the share that each step hides from the encoder, and predicts.", least=0, most=0.5
    )
    trees: int | None = _setting("forest: the number of trees.", least=1, most=10_000)
    leaf_size: int | None = _setting("forest: the fewest items in a leaf.", least=1)

    vocabulary: int | None = _setting("Translation: the most subword pieces, for both languages.", least=5, most=10**6)
    max_length: int | None = _setting("Translation: the most pieces in a sentence.", least=1, most=2048)
    heads: int | None = _setting("Translation: the heads of attention.", least=1)
    feed_forward: int | None = _setting("Translation: the width of the feed-forward block.", least=1)
    warmup: float | None = _setting("Translation: the share of steps in which the rate rises to --lr.", least=0, most=1)
    clip: float | None = _setting("Translation: the greatest norm of the gradient; 0 for any.", least=0)
    label_smoothing: float | None = _setting("Translation: the label smoothing.", least=0, below=1)
    beam: int | None = _setting("Translation: the hypotheses that the search keeps.", least=1, most=64)
    bleu_tokenizer: str | None = _setting(
        "Translation: how sacreBLEU cuts text; none if it is tokenised.", choices=("13a", "none", "intl", "zh", "char")
    )


def merged(given: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords that are set, over those of the TOML file that the keyword `config` names."""
    rest = {name: value for name, value in given.items() if value is not None}
    return _read_config(Path(rest.pop("config"))) | rest if "config" in rest else rest


def parse(given: Mapping[str, Any]) -> tuple[Inputs, Options]:
    rest = merged(given)
    inputs, options = Inputs.take(rest), Options.take(rest)
    for name in rest:
        known = [setting.name for group in (Inputs, Options) for setting in fields(group)]
        raise InputError(f"There is no option {name!r}.{suggestion(name, known)}")
    return inputs, options


def _read_config(path: Path) -> dict[str, Any]:
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot read this as a TOML file: {error}") from error
    return {name.replace("-", "_"): value for name, value in settings.items()}
