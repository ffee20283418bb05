"""Table 8 of the HKConv paper, on Multi30k and UD English EWT."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hyperform import api
from hyperform.data.named import find_treebanks
from hyperform.io.writing import write_bytes
from hyperform.options import OptionValues
from hyperform.workflows.reproduce import cells
from hyperform.workflows.reproduce.request import NOT_RUN, Request, write_markdown

_MODELS = ("hkn", "hybonet", "transformer")
# Each score's heading, and its format.
_SCORES = {"bleu": ("BLEU", "{:.1f}"), "uuas": ("UUAS", "{:.3f}"), "dspr": ("Dspr.", "{:.3f}")}
_SCORES |= {"root": ("Root%", "{:.1%}"), "nspr": ("Nspr.", "{:.3f}")}
_TITLE = "Table 8: BLEU on Multi30k's test2016, English to German, and probes on the test trees of UD English EWT."


def table(request: Request) -> pd.DataFrame:
    request.refuse("configs", "datasets")
    for model in request.chosen_rows(_MODELS, _MODELS):
        settings = _settings(request, model)
        cells.kept(request.out, settings, partial(_measured, request, settings))
    scores, chain = dict[str, dict[str, Any]](), dict[str, Any]()
    for model in _MODELS:
        cell = cells.kept(request.out, _settings(request, model), None)
        scores[f"`{model}`"] = {**cell["scores"], **cell["probes"]["trained"]} if cell else {}
        if cell:
            scores[f"`{model}`, untrained"], chain = cell["probes"]["untrained"], cell["probes"]["linear chain"]
    scores["Linear chain"] = chain
    lines = [[row, *(_spelled(own, name) for name in _SCORES)] for row, own in scores.items()]
    write_markdown(request, _TITLE, ["", *(heading for heading, _ in _SCORES.values())], lines)
    return pd.DataFrame([{"row": row.replace("`", ""), **own} for row, own in scores.items() if own])


def _settings(request: Request, model: str) -> OptionValues:
    if request.quick:
        return {"dataset": "reversals", "model": model, "epochs": 2, "layers": 1, "hidden": 8}
    # No patience runs out, so that all take the same steps.
    return {"dataset": "multi30k", "model": model, "epochs": 16, "patience": 16}


def _spelled(scores: dict[str, Any], name: str) -> str:
    if scores.get(name) is None:
        return "" if scores else NOT_RUN
    return _SCORES[name][1].format(scores[name]).removesuffix("%")


def _measured(request: Request, settings: OptionValues) -> cells.Cell:
    inputs, treebanks = _generated(request.out) if request.quick else ({}, find_treebanks(request.data_root))
    options: OptionValues = settings | (inputs or {"data_root": request.data_root})
    run = api.fit(out=request.out / "runs" / cells.key(settings), resume=True, verbose=request.verbose, **options)
    files: OptionValues = dict(zip(("treebank", "val_treebank", "test_treebank"), treebanks, strict=False))
    probes, metrics = run.probe(**files, verbose=request.verbose), run.metrics
    scores = {"val_bleu": metrics["val"][0], "bleu": metrics["test_mean"]}
    scores |= {name: metrics[name] for name in ("parameters", "signature")}
    return {"scores": scores, "probes": probes.replace(np.nan, None).to_dict("index")}


def _generated(out: Path) -> tuple[OptionValues, list[Path]]:
    """Sentences to be written backwards, and trees in which every word hangs on the first."""
    random = np.random.RandomState(0)
    sentences = [random.choice(list("abcdef"), random.randint(5, 9)) for _ in range(100)]
    trees = (
        "".join(f"{place}\t{word}\t_\tX\t_\t_\t{int(place > 1)}\t_\t_\t_\n" for place, word in enumerate(words, 1))
        for words in sentences
    )
    write_bytes("\n".join(trees).encode(), path := out / "trees.conllu")
    source = [" ".join(words) for words in sentences]
    return {"dataset": None, "source": source, "translation": [text[::-1] for text in source]}, [path]
