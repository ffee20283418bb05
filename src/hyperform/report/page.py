"""report.html: one file, with no script and nothing to fetch."""

import base64
from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np
from matplotlib import style

from hyperform.errors import printable
from hyperform.options import flag
from hyperform.report import points, scores, simplices
from hyperform.report.canvas import NothingToDraw
from hyperform.training import metrics
from hyperform.training.translation.translator import bleu

if TYPE_CHECKING:
    from hyperform.api import Run


def page(run: "Run") -> str:
    # The user's own Matplotlib settings might hand their text to TeX.
    with style.context("default"):
        name, options, content = (_of_translator if run.metrics["task"] == "translation" else _of_predictor)(run)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_shown,
    )
    flags = {flag(name): value for name, value in options.items() if value is not None and value is not False}
    return environment.get_template(name).render(
        content, metrics=run.metrics, source=run._results.source, options=flags
    )


def _of_predictor(run: "Run") -> tuple[str, dict[str, Any], dict[str, Any]]:
    """The template, the run's options, and what else the template shows."""
    results, trivial = run._results, scores.trivial_scores(run)
    member, first = results.members[0], run.predictions.query("run == 0")
    content = {
        "layout": results.layout,
        "targets": member.targets,
        "sample": results.sample,
        "rows": [
            (name, metrics.METRICS[name].higher_is_better, *map(_spelled, (own["val"], own["test"], trivial[name])))
            for name, own in run.metrics["scores"].items()
        ],
        "verdict": _verdict(run, trivial),
        "sizes": (first.split.value_counts() // len(member.targets.names)).to_dict(),
        "pictures": {name: svg for name, plot in _plots() if (svg := _encoded(plot, run))},
    }
    return "page.html", asdict(results.options) | member.chosen, content


def _of_translator(run: Any) -> tuple[str, dict[str, Any], dict[str, Any]]:
    options, test = run._results.translator.options, run.predictions.query("split == 'test'")
    content = {
        "trivial": bleu(test.source, test.target, options.bleu_tokenizer)[0],
        "curves": _encoded(scores.plot_curves, run),
        "examples": test.head(12).itertuples(),
    }
    return "translation.html", asdict(options), content


def _plots() -> Iterator[tuple[str, Callable[["Run"], Any]]]:
    yield from (("curves", scores.plot_curves), ("errors", scores.plot_errors))
    yield from ((view, partial(points.plot_embedding, view=view)) for view in ("disk", "tsne", "umap"))
    yield from (("kernel", points.plot_kernel_points), ("forms", simplices.plot_forms))
    yield "contributions", simplices.plot_contributions


def _encoded(plot: Callable[["Run"], Any], run: "Run") -> str:
    try:
        return base64.b64encode(plot(run)._repr_svg_().encode()).decode()
    except NothingToDraw:
        return ""


def _shown(value: Any) -> Any:
    return printable(value) if type(value) is str and not value.isprintable() else value


def _spelled(values: list[Any]) -> str:
    known = np.array(values, float)
    known = known[~np.isnan(known)]
    if not len(known):
        return "undefined"
    return f"{known.mean():#.4g}" + (f" \N{PLUS-MINUS SIGN} {known.std(ddof=1):#.2g}" if len(known) > 1 else "")


def _verdict(run: "Run", trivial: dict[str, list[float]]) -> str:
    gains = np.array(run.metrics["test"], float) - trivial[run.metrics["metric"]]
    wins, count = int((gains * (1 if run.metrics["higher_is_better"] else -1) > 0).sum()), int((gains == gains).sum())
    if not count:
        return "The test items have one class only, so this score is undefined."
    if not wins:
        return "The model does no better than the trivial baseline."
    return "The model beats the trivial baseline" + (f" on {wins} of {count} splits." if count > 1 else ".")
