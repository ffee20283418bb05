"""The definitions of the experiments that are tables. A title such as "Table 1" refers to the HKConv paper."""

from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd

from hyperform.models.published import VARIANTS
from hyperform.options import OptionValues
from hyperform.workflows.reproduce.figures import scores_by_kernel_size
from hyperform.workflows.reproduce.grid import Grid
from hyperform.workflows.reproduce.request import Request
from hyperform.workflows.reproduce.tuned import Tuned

_WEBKB_SETS = ("cornell", "texas", "wisconsin")
_FILTERED_SETS = ("chameleon-filtered", "squirrel-filtered")
_NODE_SETS = (*_WEBKB_SETS, *_FILTERED_SETS, "chameleon", "squirrel", "actor")
_GRAPH_SETS = ("ptc-mr", "proteins", "enzymes", "imdb-binary", "imdb-multi")

# The settings that the paper's authors found for SKN. Their learning rates are left out, because they go down to 5e-4
# and do not converge in our 500 epochs.
_AUTHORS_SETTINGS: dict[str, OptionValues] = {
    "cornell": {"hidden": 64, "layers": 2, "kernel_size": 8, "dropout": 0.0},
    "texas": {"hidden": 32, "layers": 2, "kernel_size": 5, "dropout": 0.1},
    "wisconsin": {"hidden": 32, "layers": 2, "kernel_size": 4, "dropout": 0.1},
    "chameleon": {"hidden": 16, "layers": 3, "kernel_size": 6, "dropout": 0.45},
    "squirrel": {"hidden": 16, "layers": 3, "kernel_size": 4, "dropout": 0.2},
    "actor": {"hidden": 32, "layers": 4, "kernel_size": 4, "dropout": 0.05},
}


@dataclass(frozen=True)
class _AsPublished(Grid):
    """A table in which the published networks default to their authors' settings for each data set."""

    def settings(self, request: Request, row: str, column: str, compute: bool) -> OptionValues | None:
        given = super().settings(request, row, column, compute) or {}
        if given["model"] not in VARIANTS:
            return given
        # The default number of kernel points is given explicitly, so that the tables that vary it share that cell.
        return {"kernel_size": 4} | _AUTHORS_SETTINGS.get(column.removesuffix("-filtered"), {}) | given


@dataclass(frozen=True)
class _ByKernelSize(_AsPublished):
    """A table whose rows vary the number of kernel points. It is also drawn, as NAME.svg."""

    def __call__(self, request: Request) -> pd.DataFrame:
        raw = super().__call__(request)
        if len(raw):
            scores_by_kernel_size(request, raw)
        return raw


@dataclass(frozen=True)
class _Forms(Grid):
    """The table of neural k-forms.

    HIV's molecules have more chemical elements, so there a smaller network keeps to the 9,000 parameters of the
    authors' slides.
    """

    def settings(self, request: Request, row: str, column: str, compute: bool) -> OptionValues | None:
        given = super().settings(request, row, column, compute) or {}
        if (row, column) == ("nkf", "hiv"):
            return {"hidden": 26, "rank": 2, "epochs": 60} | given
        return given


def _model_rows(*models: str) -> dict[str, OptionValues]:
    """Return a row for each of these models, with its default options."""
    return {model: {"model": model} for model in models}


def _kernel_size_rows(sizes: Iterable[int]) -> dict[str, OptionValues]:
    """Return a row for SKN and for BKN with each of these numbers of kernel points."""
    return {f"{model}-k{size}": {"model": model, "kernel_size": size} for model in ("skn", "bkn") for size in sizes}


def _columns(datasets: Iterable[str], **settings: object) -> dict[str, OptionValues]:
    """Return a column for each of these data sets, all with the same options."""
    return dict.fromkeys(datasets, settings)


def _node_table(
    title: str, rows: dict[str, OptionValues], usual_rows: Iterable[str], kind: type[Grid] = _AsPublished
) -> Grid:
    """Define a table of node classification on the paper's data sets."""
    protocol = "test accuracy in %, on the first three published splits"
    return kind(
        title=f"{title}: {protocol}.",
        rows=rows,
        columns=_columns(_NODE_SETS),
        usual_rows=list(usual_rows),
        usual_columns=_WEBKB_SETS + _FILTERED_SETS,
        generated="disease-tree",
        common={"splits": 3},
    )


def _graph_table(
    title: str, rows: dict[str, OptionValues], usual_rows: Iterable[str], kind: type[Grid] = _AsPublished
) -> Grid:
    """Define a table of graph classification on the paper's data sets."""
    return kind(
        title=f"{title}: test accuracy in %, on three random splits.",
        rows=rows,
        columns=_columns(_GRAPH_SETS),
        usual_rows=list(usual_rows),
        usual_columns=("ptc-mr", "proteins"),
        generated="paths",
        common={"splits": 3},
    )


_VARIANT_ROWS = {
    **_model_rows(*VARIANTS),
    **{f"{model}-point": {"model": model, "correlation": "point"} for model in VARIANTS},
}
_SIZE_ROWS: dict[str, OptionValues] = {
    **{f"width-{width}": {"model": "skn", "hidden": width} for width in (8, 16, 24, 32, 48)},
    **{f"layers-{layers}": {"model": "skn", "layers": layers} for layers in (2, 3, 4)},
}
_ABLATION_ROWS: dict[str, OptionValues] = {
    **_model_rows("skn", "bkn"),
    "skn-direct": {"model": "skn", "direct": True},
    "skn-random": {"model": "skn", "kernel": "random"},
    "skn-trainable": {"model": "skn", "kernel": "trainable"},
}
_TUNED_ROWS: dict[str, OptionValues] = {
    # With `direct`, the other correlation has no fused kernel, and would take most of the search's time.
    "hkn": {"model": "hkn", "correlation": "self"},
    **_model_rows("mlp", "gcn", "sage"),
}
_TABLE_7_ROWS = _model_rows("hkn", "gcn", "skn", "gat", "sage", "hgcn", "hybonet")

_TUNED_COLUMNS: dict[str, OptionValues] = {
    **_columns((*_WEBKB_SETS, *_FILTERED_SETS, "actor")),
    "actor-normalised": {"dataset": "actor", "normalise": True},
    # Its trials are deep networks that converge slowly, so the search keeps to narrow ones and to fewer epochs.
    "minesweeper": {"metric": "auroc", "hidden": 16, "epochs": 300},
    "cora": {"splits": 10},
}
_LINK_COLUMNS = _columns(("disease", "airport")) | {"pubmed": {"splits": 1}}
_LINK_NODE_COLUMNS = _columns(("disease-tree", "airport", "pubmed"))
_FORM_COLUMNS = _columns(("paths", "pendigits", "shrec11")) | _columns(("bace", "bbbp", "hiv"), splits=5)

GRIDS = {
    "tuned": Tuned(
        title="Tuned models: test accuracy in %, or on minesweeper AUROC, on the ten published splits or with ten "
        "seeds.",
        rows=_TUNED_ROWS,
        columns=_TUNED_COLUMNS,
        usual_rows=_TUNED_ROWS,
        usual_columns=_TUNED_COLUMNS,
        generated="disease-tree",
    ),
    "nodes": _node_table("Table 1", _VARIANT_ROWS | _model_rows("gat", "hgcn", "hybonet"), _VARIANT_ROWS),
    "sizes": _node_table("Table 2, SKN", _SIZE_ROWS, _SIZE_ROWS.keys() - {"width-8", "width-24"}),
    "node-kernels": _node_table(
        "Table 3", _kernel_size_rows(range(2, 10)), _kernel_size_rows((2, 4, 8)), _ByKernelSize
    ),
    "graphs": _graph_table(
        "Table 4", _ABLATION_ROWS | _model_rows("hkn", "gcn", "gin", "hgcn", "hybonet"), [*_ABLATION_ROWS, "gin"]
    ),
    "ogb": Grid(
        title="Table 5: test AUROC on molhiv and average precision on molpcba, in %, on the published split.",
        rows=_model_rows("hkn", "gin", "forest", "skn", "gcn", "hgcn", "hybonet"),
        columns=_columns(("molhiv", "molpcba")),
        usual_rows=["hkn", "gin", "forest"],
        usual_columns=["molhiv"],
        generated="paths",
        resumes=True,
    ),
    "graph-kernels": _graph_table(
        "Table 6", _kernel_size_rows(range(2, 10)), _kernel_size_rows((2, 4, 8)), _ByKernelSize
    ),
    "links": Grid(
        title="Table 7, links: test AUROC in %, on three random splits, or on PubMed one.",
        rows=_TABLE_7_ROWS,
        columns=_LINK_COLUMNS,
        usual_rows=["hkn", "gcn"],
        usual_columns=_LINK_COLUMNS,
        generated="disease-tree",
        common={"task": "link", "splits": 3, "decoder": "fermi-dirac"},
        metric="auroc",
    ),
    "link-nodes": Grid(
        title="Table 7, nodes: test accuracy in %, on three random splits, or on PubMed's public one with three seeds.",
        rows=_TABLE_7_ROWS,
        columns=_LINK_NODE_COLUMNS,
        usual_rows=["hkn", "gcn"],
        usual_columns=_LINK_NODE_COLUMNS,
        generated="disease-tree",
        common={"splits": 3},
    ),
    "forms": _Forms(
        title="Neural k-forms: test accuracy in %, or on molecules AUROC over five random splits.",
        rows=_model_rows("nkf", "gat", "gcn", "gin"),
        columns=_FORM_COLUMNS,
        usual_rows=["nkf"],
        usual_columns=_FORM_COLUMNS,
        generated="paths",
    ),
}
