"""The tables. "Table" and "Eq." refer to the HKConv paper."""

from collections.abc import Iterable
from dataclasses import dataclass

from hyperform.models.published import VARIANTS
from hyperform.options import OptionValues
from hyperform.workflows.reproduce.grid import Grid
from hyperform.workflows.reproduce.request import Request
from hyperform.workflows.reproduce.tuned import Tuned

_WEBKB, _FILTERED = ("cornell", "texas", "wisconsin"), ("chameleon-filtered", "squirrel-filtered")
_NODE_SETS = (*_WEBKB, *_FILTERED, "chameleon", "squirrel", "actor")
_GRAPH_SETS = ("ptc-mr", "proteins", "enzymes", "imdb-binary", "imdb-multi")

# What the paper's authors found for SKN. Their learning rates, down to 5e-4, do not converge in our 500 epochs.
_FOUND = {"cornell": (64, 2, 8, 0.0), "texas": (32, 2, 5, 0.1), "wisconsin": (32, 2, 4, 0.1)}
_FOUND |= {"chameleon": (16, 3, 6, 0.45), "squirrel": (16, 3, 4, 0.2), "actor": (32, 4, 4, 0.05)}
_NAMES = "hidden", "layers", "kernel_size", "dropout"
_AUTHORS = {name: dict(zip(_NAMES, values, strict=True)) for name, values in _FOUND.items()}
# An activation on each edge cannot be fused, which these sets have too many edges to afford.
_ACTIVATED_ON_NODES = (*_FILTERED, "chameleon", "squirrel", "proteins")
_ON_NODES = "the published networks have their activation on nodes"


@dataclass(frozen=True)
class _AsPublished(Grid):
    """The published networks start from their authors' settings for the data set."""

    def settings(self, request: Request, row: str, column: str, wanted: bool) -> OptionValues | None:
        given = super().settings(request, row, column, wanted) or {}
        if given["model"] not in VARIANTS:
            return given
        # The default number of kernel points is spelled out, so that the sweeps share that cell.
        start = {"kernel_size": 4, "placement": "node" if column in _ACTIVATED_ON_NODES else "edge"}
        return start | _AUTHORS.get(column.removesuffix("-filtered"), {}) | given


def _models(*models: str) -> dict[str, OptionValues]:
    return {model: {"model": model} for model in models}


def _sets(names: Iterable[str], **settings: object) -> dict[str, OptionValues]:
    return dict.fromkeys(names, settings)


def _kernel_sizes(sizes: Iterable[int]) -> dict[str, OptionValues]:
    return {f"{model}-k{size}": {"model": model, "kernel_size": size} for model in ("skn", "bkn") for size in sizes}


def _on_nodes(title: str, rows: dict[str, OptionValues], usual: Iterable[str]) -> Grid:
    title += f": test accuracy in %, on the first three published splits. On Chameleon and Squirrel, {_ON_NODES}."
    return _AsPublished(title, rows, _sets(_NODE_SETS), [*usual], _WEBKB + _FILTERED, "disease-tree", {"splits": 3})


def _on_graphs(title: str, rows: dict[str, OptionValues], usual: Iterable[str]) -> Grid:
    title += f": test accuracy in %, on three random splits. On PROTEINS, {_ON_NODES}."
    return _AsPublished(title, rows, _sets(_GRAPH_SETS), [*usual], _GRAPH_SETS[:2], "paths", {"splits": 3})


_VARIANTS = _models(*VARIANTS) | {f"{model}-point": {"model": model, "correlation": "point"} for model in VARIANTS}
_SIZES = {f"width-{width}": {"model": "skn", "hidden": width} for width in (8, 16, 24, 32, 48)} | {
    f"layers-{layers}": {"model": "skn", "layers": layers} for layers in (2, 3, 4)
}
_ABLATIONS: dict[str, OptionValues] = _models("skn", "bkn") | {
    "skn-direct": {"model": "skn", "direct": True},
    "skn-random": {"model": "skn", "kernel": "random"},
    "skn-trainable": {"model": "skn", "kernel": "trainable"},
}
_TUNED_SETS: dict[str, OptionValues] = _sets((*_WEBKB, *_FILTERED, "actor")) | {
    "actor-normalised": {"dataset": "actor", "normalise": True},
    # Its trials are deep and slow to settle, so the search keeps to narrow networks and fewer epochs.
    "minesweeper": {"metric": "auroc", "hidden": 16, "epochs": 300},
    "cora": {"splits": 10},
}
_LINK_SETS = _sets(("disease", "airport")) | {"pubmed": {"splits": 1}}
_FORM_SETS = _sets(("paths", "pendigits", "shrec11")) | _sets(("bace", "bbbp", "hiv"), splits=5)


@dataclass(frozen=True)
class _Forms(Grid):
    """HIV's molecules have more elements, so a smaller network keeps to the slides' 9,000 parameters."""

    def settings(self, request: Request, row: str, column: str, wanted: bool) -> OptionValues | None:
        smaller = {"hidden": 26, "rank": 2, "epochs": 60} if (row, column) == ("nkf", "hiv") else {}
        return smaller | (super().settings(request, row, column, wanted) or {})


GRIDS = {
    "tuned": Tuned(
        "Tuned models: test accuracy in %, or on minesweeper AUROC, on the ten published splits or with ten seeds.",
        # With `direct`, the other correlation has no fused kernel, and would take most of the time.
        rows := {"hkn": {"model": "hkn", "correlation": "self"}} | _models("mlp", "gcn", "sage"),
        _TUNED_SETS,
        rows,
        _TUNED_SETS,
        "disease-tree",
    ),
    "nodes": _on_nodes("Table 1", _VARIANTS | _models("gat", "hgcn", "hybonet"), _VARIANTS),
    "sizes": _on_nodes("Table 2, SKN", _SIZES, _SIZES.keys() - {"width-8", "width-24"}),
    "node-kernels": _on_nodes("Table 3", _kernel_sizes(range(2, 10)), _kernel_sizes((2, 4, 8))),
    "graphs": _on_graphs("Table 4", _ABLATIONS | _models("hkn", "gcn", "gin", "hgcn", "hybonet"), [*_ABLATIONS, "gin"]),
    "ogb": Grid(
        "Table 5: test AUROC on molhiv and average precision on molpcba, in %, on the published split.",
        _models("hkn", "gin", "forest", "skn", "gcn", "hgcn", "hybonet"),
        _sets(("molhiv", "molpcba")),
        ["hkn", "gin", "forest"],
        ["molhiv"],
        "paths",
        resumes=True,
    ),
    "graph-kernels": _on_graphs("Table 6", _kernel_sizes(range(2, 10)), _kernel_sizes((2, 4, 8))),
    "links": Grid(
        "Table 7, links: test AUROC in %, on three random splits, or on PubMed one.",
        rows := _models("hkn", "gcn", "skn", "gat", "sage", "hgcn", "hybonet"),
        _LINK_SETS,
        ["hkn", "gcn"],
        _LINK_SETS,
        "disease-tree",
        {"task": "link", "splits": 3, "decoder": "fermi-dirac"},
        metric="auroc",
    ),
    "link-nodes": Grid(
        "Table 7, nodes: test accuracy in %, on three random splits, or on PubMed's public one with three seeds.",
        rows,
        _sets(("disease-tree", "airport", "pubmed")),
        ["hkn", "gcn"],
        ("disease-tree", "airport", "pubmed"),
        "disease-tree",
        {"splits": 3},
    ),
    "forms": _Forms(
        "Neural k-forms: test accuracy in %, or on molecules AUROC over five random splits.",
        _models("nkf", "gat", "gcn", "gin"),
        _FORM_SETS,
        ["nkf"],
        _FORM_SETS,
        "paths",
    ),
}
