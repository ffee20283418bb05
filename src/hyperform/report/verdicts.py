"""The first two questions of a report: how good the model is, and against what."""

from collections.abc import Sequence

import numpy as np

from hyperform.options import JsonObject
from hyperform.runs.commands.base import Baseline
from hyperform.runs.commands.registry import find_commands
from hyperform.runs.results import Results
from hyperform.tasks.embed import scoring as map_scores


def mean_and_deviation(scores_of_splits: Sequence[float | None]) -> str:
    """The mean of the scores that are defined, and their standard deviation if there are several."""
    values = np.array(scores_of_splits, float)
    defined = values[~np.isnan(values)]
    if not len(defined):
        return "undefined"
    deviation = f" \N{PLUS-MINUS SIGN} {defined.std(ddof=1):#.2g}" if len(defined) > 1 else ""
    return f"{defined.mean():#.4g}{deviation}"


def scores_by_metric(results: Results) -> JsonObject:
    """For each metric, its `val` and `test` scores. A task with a single metric stores those at the top level."""
    return results.metrics.get("scores") or {results.metrics["metric"]: results.metrics}


def verdict(results: Results, trivial: dict[str, list[float]]) -> tuple[str, str]:
    """A sentence on whether the model beats the best baseline that the run has, and one with the two scores.

    Both are empty if the run has no baseline.
    """
    metrics = results.metrics
    baseline = find_commands(results.task.name).best_baseline(results)
    if baseline is None and metrics["metric"] in trivial:
        baseline = Baseline("the trivial baseline", metrics["metric"], trivial[metrics["metric"]])
    if baseline is None:
        return _of_map(results)
    test = scores_by_metric(results)[baseline.metric]["test"]
    gains = np.array(test, float) - np.array(baseline.test, float)
    gains = gains[~np.isnan(gains)] * (1 if results.task.metrics[baseline.metric] else -1)
    if not len(gains):
        return "The test items have one class only, so this score is undefined.", ""
    figures = f"Its test {baseline.metric} is {mean_and_deviation(test)}, against {mean_and_deviation(baseline.test)}."
    wins = int((gains > 0).sum())
    if not wins:
        return f"The model does no better than {baseline.title}.", figures
    if gains.mean() <= 0:
        return (
            f"The model does no better than {baseline.title} on average, and wins {wins} of {len(gains)} splits.",
            figures,
        )
    splits = f" on {wins} of {len(gains)} splits" if len(gains) > 1 else ""
    return f"The model beats {baseline.title}{splits}.", figures


def _of_map(results: Results) -> tuple[str, str]:
    metrics = results.metrics
    if not map_scores.has_map_scores(metrics):
        return "", ""
    figures = f"The map's distortion is {mean_and_deviation(metrics['scores']['distortion']['test'])}"
    if "euclidean" in metrics:
        figures += f", against {mean_and_deviation(metrics['euclidean']['distortion']['test'])} in flat space"
    return map_scores.verdict(metrics), f"{figures}."
