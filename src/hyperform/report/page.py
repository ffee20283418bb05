"""report.html: one file, with no script and nothing to fetch."""

import base64
from collections.abc import Callable
from functools import cache, partial
from pathlib import PureWindowsPath

import jinja2
from matplotlib import style

from hyperform.errors import printable
from hyperform.options import flag
from hyperform.report import points, scores, simplices, timeline, verdicts
from hyperform.report.canvas import NothingToDraw, Run
from hyperform.report.failures import FAILURES
from hyperform.report.measures import MEANINGS
from hyperform.runs.commands.registry import find_commands
from hyperform.runs.results import Results, chosen_by_validation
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
    options["task"] = results.task.requested_as or results.task.name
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
        "input_name": short_name(results),
        "verdict": verdicts.verdict(results, trivial),
        "failures": FAILURES[results.task.name](results),
        "own_scores": verdicts.scores_by_metric(results),
        "meanings": MEANINGS,
        "has_map_scores": map_scores.has_map_scores(results.metrics),
        "svg": cache(partial(_base64_svg, run)),
    }
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("hyperform.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_without_control_characters,
    )
    environment.filters["spelled"] = verdicts.mean_and_deviation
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
    return printable(value) if type(value) is str else value


def short_name(results: Results) -> str:
    """The name of the run's input, without the folders above it."""
    return PureWindowsPath(results.source["name"]).name or results.source["name"]
