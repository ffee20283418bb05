"""The statistics and the table of `compare`: whether runs on the same splits differ by more than noise."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import special

from hyperform.data.dataset import Split
from hyperform.data.splits import Problem
from hyperform.errors import printable
from hyperform.runs.results import Results

_BOOTSTRAP_SAMPLES = 200
# An interval that is narrower than this fraction of the scores has only the width of rounding errors.
_ROUNDING = 1e-9


def paired_interval(differences: np.ndarray, test_share: float, item_variance: float = 0.0) -> tuple[float, float]:
    """Return the 95% confidence interval of the mean of the paired differences, by the corrected resampled t-test.

    Args:
        differences: The difference between two models' scores on each split.
        test_share: Splits of one data set share their items, so the variance of their mean is more than 1 / n of
            their variance. Nadeau and Bengio (2003) add this term to 1 / n: the ratio of test to training items.
        item_variance: If all splits have the same test items, the differences vary only with the seed. This is then
            the variance that drawing other test items would add.
    """
    count = len(differences)
    mean = float(np.mean(differences))
    split_variance = np.var(differences, ddof=1) * (1 / count + test_share) if count > 1 else 0.0
    # By the Welch-Satterthwaite equation, with the items' variance taken as known.
    degrees_of_freedom = (count - 1) * (1 + item_variance / split_variance) ** 2 if split_variance else np.inf
    margin = float(special.stdtrit(degrees_of_freedom, 0.975) * np.sqrt(split_variance + item_variance))
    return mean - margin, mean + margin


def _test_share(splits: Sequence[Split]) -> float:
    """Return the `test_share` of `paired_interval` for splits whose test sets differ.

    It is r / (1 - r), where r is the correlation between the scores of two splits. Test sets may overlap more than
    random ones would, as when a large group is in all of them. Then r is taken to be the fraction that overlaps.
    """
    overlap = statistics.fmean(
        len(np.intersect1d(one.test, other.test)) / max(len(one.test), len(other.test))
        for one, other in combinations(splits, 2)
    )
    return max(len(splits[0].test) / len(splits[0].train), overlap / (1 - overlap))


def _bootstrap_scores(problem: Problem, results: Results) -> np.ndarray:
    """Score bootstrap samples of a fixed test set, and average over the seeds. All models get the same samples."""
    test = problem.splits[0].test
    samples = np.random.default_rng(0).choice(test, (_BOOTSTRAP_SAMPLES, len(test)))
    scores_by_seed = [[scorer(results.options.metric, items) for items in samples] for scorer in results.scorers]
    return np.mean(scores_by_seed, 0)


class Difference(NamedTuple):
    """The mean difference between two models' scores, and its 95% confidence interval."""

    mean: float
    low: float
    high: float


@dataclass(frozen=True)
class Pairing:
    """The scores by which one run is compared with another on the same splits. `reproduce` stores these fields.

    Attributes:
        test: The test score of each split, or None where the metric is undefined.
        test_share: The argument of `paired_interval`.
        resampled: The scores on bootstrap samples, if all splits have the same test items.
    """

    test: list[float | None]
    test_share: float
    resampled: list[float | None] | None

    @classmethod
    def of(cls, problem: Problem, results: Results) -> Self:
        """Collect the scores of a run on this problem."""
        first_test_set = np.sort(problem.splits[0].test)
        if not all(np.array_equal(np.sort(split.test), first_test_set) for split in problem.splits):
            return cls(results.metrics["test"], _test_share(problem.splits), None)
        resampled = [None if np.isnan(score) else score for score in _bootstrap_scores(problem, results).tolist()]
        return cls(results.metrics["test"], 0.0, resampled)

    @property
    def has_fixed_test_set(self) -> bool:
        return self.resampled is not None

    def differences(self, other: "Pairing") -> np.ndarray:
        """Return this run's score minus the other's, on each split where the metric is defined."""
        differences = np.array(self.test, float) - np.array(other.test, float)
        return differences[~np.isnan(differences)]

    def has_enough_splits(self, other: "Pairing") -> bool:
        """Whether the metric is defined on enough splits to estimate the noise. With a bootstrap, one is enough."""
        return len(self.differences(other)) >= (1 if self.has_fixed_test_set else 2)

    def minus(self, other: "Pairing") -> Difference | None:
        """Return the mean difference with its interval, or None if the scores cannot give an interval.

        That is so if the metric is undefined on too many test sets, or if the difference is the same on all of them.
        """
        if not self.has_enough_splits(other):
            return None
        item_variance = 0.0
        if self.has_fixed_test_set:
            resampled_differences = np.array(self.resampled, float) - np.array(other.resampled, float)
            if np.isnan(resampled_differences).all():
                return None
            item_variance = float(np.nanvar(resampled_differences))
        differences = self.differences(other)
        low, high = paired_interval(differences, self.test_share, item_variance)
        largest_score = np.nanmax(np.abs(np.array(self.test + other.test, float)))
        if high - low <= _ROUNDING * largest_score:
            return None
        return Difference(float(differences.mean()), low, high)


@dataclass(frozen=True)
class Comparison:
    """The result of `compare`. Printing it shows all three attributes.

    Attributes:
        table: A row for each model. Any further metrics of the task follow the column `seconds`.
        verdict: Sentences that say what the table shows.
        heading: A line that names the metric and the number of splits.
    """

    table: pd.DataFrame
    verdict: list[str]
    heading: str

    def __repr__(self) -> str:
        table = pd.DataFrame([self._formatted(row) for row in self.table.to_dict("records")])
        return "\n".join([self.heading, table.to_string(index=False), "", *map(printable, self.verdict)])

    def _formatted(self, row: dict) -> dict[str, str]:
        """Format one row of the table for printing."""
        cells = {"model": printable(row["model"])}
        difference = "" if pd.isna(row["difference"]) else f"{row['difference']:+.4f}"
        if "val" not in row:
            score = list(row)[1]
            cells[score] = _mean_and_deviation(row[score], row[f"{score}_std"])
            cells["difference"] = difference
        else:
            interval = "" if pd.isna(row["low"]) else f" ({row['low']:+.4f} to {row['high']:+.4f})"
            cells["validation"] = f"{row['val']:.4f}"
            cells["test"] = _mean_and_deviation(row["test"], row["test_std"])
            cells["difference (95%)"] = difference + interval
        columns = list(row)
        for metric in columns[columns.index("seconds") + 1 :]:
            cells[metric] = f"{row[metric]:.4f}"
        cells["parameters"] = f"{row['parameters']:,}"
        cells["seconds"] = "" if pd.isna(row["seconds"]) else f"{row['seconds']:.1f}"
        return cells


def _mean_and_deviation(mean: float, deviation: float) -> str:
    return f"{mean:.4f}" if pd.isna(deviation) else f"{mean:.4f} +- {deviation:.4f}"


def compared(problem: Problem, runs: Mapping[str, Results]) -> Comparison:
    """Compare each run on a problem with the first one, which is the reference. The keys are the runs' names."""
    reference = next(iter(runs))
    metric = runs[reference].options.metric
    if metric in runs[reference].task.unsplit_metrics:
        return _compared_without_interval(runs, str(metric))
    higher_is_better = runs[reference].metrics["higher_is_better"]
    pairings = {name: Pairing.of(problem, results) for name, results in runs.items()}

    rows = []
    verdict = []
    for name, results in runs.items():
        difference = Difference(np.nan, np.nan, np.nan)
        if name != reference:
            difference, sentence = _judge(name, reference, runs, pairings)
            verdict.append(sentence)
        rows.append(_table_row(name, results, difference))
    table = pd.DataFrame(rows).astype({"test": float, "test_std": float})
    best_row = table.val.idxmax() if higher_is_better else table.val.idxmin()
    verdict.append(f"To choose one, go by validation, where {table.model[best_row]} is best.")

    repeats = _counted(len(problem.splits), "seed" if pairings[reference].has_fixed_test_set else "split")
    direction = "higher" if higher_is_better else "lower"
    heading = f"{metric} ({direction} is better) over {repeats}; differences are from {reference}"
    return Comparison(table, verdict, printable(heading))


def _table_row(name: str, results: Results, difference: Difference) -> dict[str, object]:
    metrics = results.metrics
    return {
        "model": name,
        "val": statistics.fmean(metrics["val"]),
        "test": metrics["test_mean"],
        "test_std": metrics["test_std"],
        "difference": difference.mean,
        "low": difference.low,
        "high": difference.high,
        "parameters": metrics["parameters"],
        "seconds": statistics.fmean(results.seconds),
        **{metric: statistics.fmean(metrics["scores"][metric]["test"]) for metric in results.task.compared_too},
    }


def _judge(
    name: str, reference: str, runs: Mapping[str, Results], pairings: Mapping[str, Pairing]
) -> tuple[Difference, str]:
    """Return one run's difference from the reference, with NaN for what is unknown, and a sentence about it."""
    pairing = pairings[name]
    if not pairing.has_enough_splits(pairings[reference]):
        metric = runs[reference].options.metric
        sentence = f"{metric} is undefined on too many test sets to compare {name} with {reference}."
        return Difference(np.nan, np.nan, np.nan), sentence
    difference = pairing.minus(pairings[reference])
    if difference is None:
        mean = float(pairing.differences(pairings[reference]).mean())
        return Difference(mean, np.nan, np.nan), _verdict_without_interval(name, reference, mean)

    def described(run: str, article: str = "the") -> str:
        return f"{article} baseline {run}" if runs[run].options.is_baseline else run

    if difference.low <= 0 <= difference.high:
        return difference, f"The difference between {reference} and {described(name)} is within noise."
    is_better = (difference.mean > 0) == runs[reference].metrics["higher_is_better"]
    winner, loser = (name, reference) if is_better else (reference, name)
    return difference, f"{described(winner, 'The')} beats {described(loser)}, by {abs(difference.mean):.4f}."


def _verdict_without_interval(name: str, reference: str, difference: float) -> str:
    """Describe a difference that does not vary, so that its uncertainty cannot be estimated."""
    if abs(difference) < _ROUNDING:
        return f"The scores are the same, so the difference between {reference} and {name} is within noise."
    return (
        f"{name} differs from {reference} by {difference:+.4f} on every sample of the test items, "
        "so there is no estimate of the noise, and no interval."
    )


def _compared_without_interval(runs: Mapping[str, Results], metric: str) -> Comparison:
    """List scores that belong to the whole data set. With no test items to resample there is no interval."""
    task = next(iter(runs.values())).task
    if metric in task.reconstruction_metrics:
        column, title = "reconstruction", f"reconstruction {metric}"
        verdict = (
            "Nothing is held out: these scores say how well each model fits its training data, and have no interval."
        )
    else:
        column, title = "test", metric
        verdict = "These scores are of held-out pairs from the whole data set, and have no interval."
    rows = []
    for name, results in runs.items():
        scores = task.unsplit_scores(results.metrics, metric)
        rows.append(
            {
                "model": name,
                column: statistics.fmean(scores),
                f"{column}_std": np.std(scores, ddof=1) if len(scores) > 1 else np.nan,
                "parameters": results.metrics["parameters"],
                "seconds": statistics.fmean(results.seconds),
            }
        )
    table = pd.DataFrame(rows)
    table.insert(3, "difference", table[column][1:] - table[column][0])
    direction = "higher" if task.metrics[metric] else "lower"
    seeds = _counted(len(scores), "seed")
    heading = f"{title} ({direction} is better) over {seeds}; differences are from {table.model[0]}"
    return Comparison(table, [verdict], printable(heading))


def _counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"
