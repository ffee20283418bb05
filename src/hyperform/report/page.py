"""report.html: one file, with no script and nothing to fetch."""

import base64
from functools import cache, partial
from typing import Any

import jinja2
import numpy as np
from matplotlib import style

from hyperform.errors import printable
from hyperform.learners.base import SupervisedLearner
from hyperform.options import flag
from hyperform.report import points, scores, simplices
from hyperform.report.canvas import NothingToDraw, Run
from hyperform.runs.commands.registry import find_commands
from hyperform.runs.results import chosen_by_validation

_PLOTS: dict[str, Any] = {
    "curves": scores.plot_curves,
    "errors": scores.plot_errors,
    **{view: partial(points.plot_embedding, view=view) for view in ("disk", "tsne", "umap")},
    "kernel": points.plot_kernel_points,
    "forms": simplices.plot_forms,
    "contributions": simplices.plot_contributions,
}


def page(run: Run) -> str:
    """Render the sections that the run's task names. Each is a macro of sections.html, and asks for its pictures."""
    results, task = run.results, run.results.task
    loader = jinja2.PackageLoader(__package__, ".")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, finalize=_shown)
    environment.filters["spelled"] = _spelled
    commands, learner = find_commands(task.name), results.learners[0]
    options = results.options.to_json() | chosen_by_validation(results.options, learner)
    trivial = commands.trivial_scores(results)
    flags = {flag(name): value for name, value in options.items() if value is not False}
    supervised = learner.find(SupervisedLearner)  # type: ignore[type-abstract]
    content = vars(results) | {"task": task, "sample": results.sample, "learner": learner}
    content |= {"report_sections": commands.report_sections, "title": commands.title(results)}
    content["targets"] = supervised.targets if supervised else None
    content |= {"options": flags, "trivial": trivial, "verdict": partial(_verdict, results.metrics, trivial)}
    # The user's own Matplotlib settings might hand their text to TeX.
    with style.context("default"):
        return environment.get_template("page.html").render(content, svg=cache(partial(_encoded, run)))


def _encoded(run: Run, name: str) -> str:
    """A picture as SVG in base 64, or "" if the run has no such picture."""
    try:
        return base64.b64encode(_PLOTS[name](run)._repr_svg_().encode()).decode()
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


def _verdict(metrics: dict[str, Any], trivial: dict[str, list[float]]) -> str:
    # A metric of the task's own, such as a rank, has its own section.
    name = metrics["metric"] if metrics["metric"] in trivial else "auroc"
    gains = (
        np.array(metrics["scores"][name]["test"] if name != metrics["metric"] else metrics["test"], float)
        - trivial[name]
    )
    wins, count = int((gains * (1 if metrics["higher_is_better"] else -1) > 0).sum()), int((gains == gains).sum())
    if not count:
        return "The test items have one class only, so this score is undefined."
    if not wins:
        return "The model does no better than the trivial baseline."
    return "The model beats the trivial baseline" + (f" on {wins} of {count} splits." if count > 1 else ".")
