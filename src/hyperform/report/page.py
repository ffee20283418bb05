"""report.html: one file, with no script and nothing to fetch."""

import base64
from collections.abc import Callable, Sequence
from functools import cache, partial

import jinja2
import numpy as np
from matplotlib import style

from hyperform.errors import printable
from hyperform.options import JsonObject, flag
from hyperform.report import points, scores, simplices, timeline
from hyperform.report.canvas import NothingToDraw, Run
from hyperform.runs.commands.base import Baseline
from hyperform.runs.commands.registry import find_commands
from hyperform.runs.results import chosen_by_validation
from hyperform.tasks.embed import scoring as map_scores

_PLOTS: dict[str, Callable[[Run], object]] = {
    "curves": scores.plot_curves,
    "errors": scores.plot_errors,
    "timeline": timeline.plot_timeline,
    **{view: partial(points.plot_embedding, view=view) for view in ("disk", "tsne", "umap")},
    "kernel": points.plot_kernel_points,
    "forms": simplices.plot_forms,
    "contributions": simplices.plot_contributions,
}


def page(run: Run) -> str:
    """Render the sections that the run's task names. Each is a macro of sections.html, and asks for its pictures."""
    results = run.results
    commands, learner = find_commands(results.task.name), results.learners[0]
    options = results.options.to_json() | chosen_by_validation(results.options, learner)
    trivial = commands.trivial_scores(results)
    variables = vars(results) | {
        "task": results.task,
        "sample": results.sample,
        "learner": learner,
        "report_sections": commands.report_sections,
        "title": commands.title(results),
        "targets": commands.targets(results),
        "options": {flag(name): value for name, value in options.items() if value is not False},
        "trivial": trivial,
        "verdict": partial(_verdict, results.metrics, trivial, commands.best_baseline(results)),
        "has_map_scores": map_scores.has_map_scores(results.metrics),
        "map_verdict": map_scores.verdict(results.metrics),
        "svg": cache(partial(_base64_svg, run)),
    }
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("hyperform.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_without_control_characters,
    )
    environment.filters["spelled"] = _mean_and_deviation
    # The user's own Matplotlib settings might hand their text to TeX.
    with style.context("default"):
        return environment.get_template("page.html").render(variables)


def _base64_svg(run: Run, name: str) -> str:
    """A picture as SVG in base 64, or "" if the run has no such picture."""
    try:
        return base64.b64encode(_PLOTS[name](run)._repr_svg_().encode()).decode()  # type: ignore[attr-defined]
    except NothingToDraw:
        return ""


def _without_control_characters(value: object) -> object:
    """Escape what cannot be printed in a user's text. The template's own markup is of a subclass of str, and stays."""
    return printable(value) if type(value) is str and not value.isprintable() else value


def _mean_and_deviation(scores_of_splits: Sequence[float | None]) -> str:
    """The mean of the scores that are defined, and their standard deviation if there are several."""
    values = np.array(scores_of_splits, float)
    defined = values[~np.isnan(values)]
    if not len(defined):
        return "undefined"
    deviation = f" \N{PLUS-MINUS SIGN} {defined.std(ddof=1):#.2g}" if len(defined) > 1 else ""
    return f"{defined.mean():#.4g}{deviation}"


def _verdict(metrics: JsonObject, trivial: dict[str, list[float]], baseline: Baseline | None) -> str:
    """A sentence on whether the model's test scores beat the baseline's, which by default is the trivial one."""
    baseline = baseline or Baseline("the trivial baseline", metrics["metric"], trivial[metrics["metric"]])
    gains = np.array(metrics["scores"][baseline.metric]["test"], float) - np.array(baseline.test, float)
    gains = gains[~np.isnan(gains)] * (1 if metrics["higher_is_better"] else -1)
    wins = int((gains > 0).sum())
    if not len(gains):
        return "The test items have one class only, so this score is undefined."
    if not wins:
        return f"The model does no better than {baseline.title}."
    return f"The model beats {baseline.title}" + (f" on {wins} of {len(gains)} splits." if len(gains) > 1 else ".")
