"""Table 8 of the HKConv paper, on Multi30k and UD English EWT."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from hyperform import api
from hyperform.data.named import find_treebanks
from hyperform.io.writing import write_bytes
from hyperform.options import OptionValues
from hyperform.workflows.reproduce import cells
from hyperform.workflows.reproduce.request import NOT_RUN, Request, write_markdown

_MODELS = ("hkn", "hybonet", "transformer")
_TITLE = "Table 8: BLEU on Multi30k's test2016, English to German, and probes on the test trees of UD English EWT."
# Each score's heading, and its format.
_COLUMNS = {
    "bleu": ("BLEU", "{:.1f}"),
    "uuas": ("UUAS", "{:.3f}"),
    "dspr": ("Dspr.", "{:.3f}"),
    "root": ("Root%", "{:.1%}"),
    "nspr": ("Nspr.", "{:.3f}"),
}

# The scores of one row of the table, by name. A row that has not been run has none.
Row = Mapping[str, float | None]


def table(request: Request) -> pd.DataFrame:
    """Train and probe the requested models, and write the table with every model that has a stored result."""
    request.refuse("configs", "datasets")
    for model in request.chosen_rows(_MODELS, _MODELS):
        settings = _settings(request, model)
        cells.kept(request.out, settings, partial(_train_and_probe, request, settings))
    rows = _stored_rows(request)
    lines = [[label, *(_formatted(scores, name) for name in _COLUMNS)] for label, scores in rows.items()]
    write_markdown(request, _TITLE, ["", *(heading for heading, _ in _COLUMNS.values())], lines)
    return pd.DataFrame([{"row": label.replace("`", ""), **scores} for label, scores in rows.items() if scores])


def _settings(request: Request, model: str) -> OptionValues:
    if request.quick:
        return {"dataset": "reversals", "model": model, "epochs": 2, "layers": 1, "hidden": 8}
    # The patience never runs out, so that all the models take the same number of steps.
    return {"dataset": "multi30k", "model": model, "epochs": 16, "patience": 16}


def _stored_rows(request: Request) -> dict[str, Row]:
    """A row for each model and for its untrained encoder, and last one for the linear chain, which all share."""
    rows: dict[str, Row] = {}
    linear_chain: Row = {}
    for model in _MODELS:
        cell = cells.kept(request.out, _settings(request, model), None)
        if cell is None:
            rows[f"`{model}`"] = {}
            continue
        rows[f"`{model}`"] = cell["scores"] | cell["probes"]["trained"]
        rows[f"`{model}`, untrained"] = cell["probes"]["untrained"]
        linear_chain = cell["probes"]["linear chain"]
    return rows | {"Linear chain": linear_chain}


def _formatted(scores: Row, name: str) -> str:
    if not scores:
        return NOT_RUN
    _, template = _COLUMNS[name]
    return "" if scores.get(name) is None else template.format(scores[name]).removesuffix("%")


def _train_and_probe(request: Request, settings: OptionValues) -> cells.Cell:
    inputs: OptionValues
    if request.quick:
        inputs, treebank = _generated_data(request.out)
        val_treebank = test_treebank = None
    else:
        inputs = {"data_root": request.data_root}
        treebank, val_treebank, test_treebank = find_treebanks(request.data_root)
    folder = request.out / "runs" / cells.key(settings)
    run = api.fit(out=folder, resume=True, verbose=request.verbose, **settings | inputs)
    probes = run.probe(treebank, val_treebank, test_treebank, verbose=request.verbose)
    scores = {
        "val_bleu": run.metrics["val"][0],
        "bleu": run.metrics["test_mean"],
        "parameters": run.metrics["parameters"],
        "signature": run.metrics["signature"],
    }
    return {"scores": scores, "probes": probes.replace(np.nan, None).to_dict("index")}


def _generated_data(out: Path) -> tuple[OptionValues, Path]:
    """For the quick form: sentences that translate to their reverse, and a treebank of the same sentences."""
    random = np.random.RandomState(0)
    sentences = [random.choice(list("abcdef"), random.randint(5, 9)).tolist() for _ in range(100)]
    treebank = out / "trees.conllu"
    write_bytes("\n".join(map(_star_tree, sentences)).encode(), treebank)
    source = [" ".join(words) for words in sentences]
    return {"dataset": None, "source": source, "translation": [text[::-1] for text in source]}, treebank


def _star_tree(words: list[str]) -> str:
    """A sentence in CoNLL-U whose first word is the head of all the others."""
    heads = [0] + [1] * (len(words) - 1)
    rows = enumerate(zip(words, heads, strict=True), 1)
    return "".join(f"{number}\t{word}\t_\tX\t_\t_\t{head}\t_\t_\t_\n" for number, (word, head) in rows)
