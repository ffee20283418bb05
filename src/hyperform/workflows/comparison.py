"""Whether several runs on the same splits differ by more than noise."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import special

from hyperform.data.dataset import Split
from hyperform.data.splits import Problem
from hyperform.errors import printable
from hyperform.runs.results import Results

_RESAMPLES = 200
# An interval that is narrower than this share of its scores has only the width of rounding errors.
_ROUNDING = 1e-9


def paired_interval(differences: np.ndarray, test_share: float, of_items: float = 0.0) -> tuple[float, float]:
    """The 95% interval of the mean of the splits' differences.

    Splits of one data set share their items, so the variance of their mean is not that of one over n. Nadeau and
    Bengio (2003) add `test_share`, the ratio of test to training items. Where the test items never change, the
    differences show only the seeds' variance, and `of_items` is what drawing other items would add.
    """
    count, mean = len(differences), float(np.mean(differences))
    of_splits = np.var(differences, ddof=1) * (1 / count + test_share) if count > 1 else 0.0
    # Welch and Satterthwaite's degrees of freedom, with the items' variance taken as known.
    freedom = (count - 1) * (1 + of_items / of_splits) ** 2 if of_splits else np.inf
    reach = float(special.stdtrit(freedom, 0.975) * np.sqrt(of_splits + of_items))
    return mean - reach, mean + reach


def _test_share(splits: Sequence[Split]) -> float:
    """The `test_share` of `paired_interval` for test sets that differ.

    It is r / (1 - r), where r is the correlation between two splits' scores. Test sets that have more items in common
    than random ones, as when a large group is in all of them, are correlated by the share of those items.
    """
    overlap = statistics.fmean(
        len(np.intersect1d(one.test, other.test)) / max(len(one.test), len(other.test))
        for one, other in combinations(splits, 2)
    )
    return max(len(splits[0].test) / len(splits[0].train), overlap / (1 - overlap))


def _resampled(problem: Problem, results: Results) -> np.ndarray:
    """The mean score over the seeds, on bootstrap samples of a fixed test set. All models get the same samples."""
    test, scores = problem.splits[0].test, []
    samples = np.random.default_rng(0).choice(test, (_RESAMPLES, len(test)))
    for score in results.scorers:
        scores.append([score(results.options.metric, items) for items in samples])
    return np.mean(scores, 0)


@dataclass(frozen=True)
class Pairing:
    """The scores by which one run is compared with another on the same splits. `reproduce` stores these fields."""

    test: list[float | None]
    test_share: float
    resampled: list[float | None] | None  # where the test items never change

    @classmethod
    def of(cls, problem: Problem, results: Results) -> "Pairing":
        split = problem.splits[0]
        if not all(np.array_equal(np.sort(other.test), np.sort(split.test)) for other in problem.splits):
            return cls(results.metrics["test"], _test_share(problem.splits), None)
        samples = [None if np.isnan(score) else score for score in _resampled(problem, results).tolist()]
        return cls(results.metrics["test"], 0.0, samples)

    def differences(self, other: "Pairing") -> np.ndarray:
        """The difference in score on each split where the metric is defined."""
        differences = np.array(self.test, float) - np.array(other.test, float)
        return differences[~np.isnan(differences)]

    def minus(self, other: "Pairing") -> tuple[float, float, float] | None:
        """The mean difference and its 95% interval, or None if the scores cannot give an interval.

        That is so if the metric is undefined on too many test sets, or if the difference is the same on all of them.
        """
        differences, of_items = self.differences(other), 0.0
        if len(differences) < (2 if self.resampled is None else 1):
            return None
        if self.resampled is not None:
            resampled = np.array(self.resampled, float) - np.array(other.resampled, float)
            if np.isnan(resampled).all():
                return None
            of_items = float(np.nanvar(resampled))
        low, high = paired_interval(differences, self.test_share, of_items)
        if high - low <= _ROUNDING * np.nanmax(np.abs(np.array(self.test + other.test, float))):
            return None
        return float(differences.mean()), low, high


@dataclass(frozen=True)
class Comparison:
    """`table` has a row for each model, and `verdict` says what it shows. Printing gives both."""

    table: pd.DataFrame
    verdict: list[str]
    heading: str

    def __repr__(self) -> str:
        def with_spread(mean: float, std: float) -> str:
            return f"{mean:.4f}" if pd.isna(std) else f"{mean:.4f} +- {std:.4f}"

        def shown(row: pd.Series) -> dict[str, str]:
            difference = "" if pd.isna(row.difference) else f"{row.difference:+.4f}"
            if "reconstruction" in self.table:
                scores = {"reconstruction": with_spread(row.reconstruction, row.reconstruction_std)}
                scores["difference"] = difference
            else:
                interval = "" if pd.isna(row.low) else f" ({row.low:+.4f} to {row.high:+.4f})"
                scores = {"validation": f"{row.val:.4f}", "test": with_spread(row.test, row.test_std)}
                scores["difference (95%)"] = difference + interval
            seconds = "" if pd.isna(row.seconds) else f"{row.seconds:.1f}"
            return {"model": printable(row.model), **scores, "parameters": f"{row.parameters:,}", "seconds": seconds}

        further = self.table.loc[:, "seconds":].iloc[:, 1:].map("{:.4f}".format)
        rows = pd.DataFrame(map(shown, self.table.itertuples()))
        table = pd.concat([rows.iloc[:, :-2], further, rows.iloc[:, -2:]], axis=1).to_string(index=False)
        return "\n".join([self.heading, table, "", *map(printable, self.verdict)])


def compared(problem: Problem, runs: Mapping[str, Results]) -> Comparison:
    """Set each run on a problem against the first."""
    first, metric = next(iter(runs)), next(iter(runs.values())).options.metric
    if metric in runs[first].task.reconstruction_metrics:
        return _compared_by_reconstruction(runs, str(metric))
    sign = 1 if runs[first].metrics["higher_is_better"] else -1
    pairings = {name: Pairing.of(problem, results) for name, results in runs.items()}
    fixed = pairings[first].resampled is not None
    rows, verdict = [], []
    for name, results in runs.items():
        scores = results.metrics
        row = {"model": name, "val": statistics.fmean(scores["val"]), "test": scores["test_mean"]}
        row |= {"test_std": scores["test_std"], "difference": None, "low": None, "high": None}
        found = None if name == first else pairings[name].minus(pairings[first])
        if name != first and not found:
            differences = pairings[name].differences(pairings[first])
            if len(differences) < (1 if fixed else 2):
                verdict.append(f"{metric} is undefined on too many test sets to set {name} against {first}.")
            else:
                row["difference"] = float(differences.mean())
                verdict.append(_without_interval(first, name, row["difference"]))
        elif found:
            difference, low, high = found
            row |= {"difference": difference, "low": low, "high": high}
            names = ["the baseline " * runs[n].options.is_baseline + n for n in (name, first)]
            winner, loser = names if sign * difference > 0 else names[::-1]
            beats = f"{winner.replace('the b', 'The b', 1)} beats {loser}, by {abs(difference):.4f}."
            level = f"The difference between {first} and {names[0]} is within noise."
            verdict.append(level if low <= 0 <= high else beats)
        row |= {"parameters": scores["parameters"], "seconds": statistics.fmean(results.seconds)}
        rows.append(
            row | {name: statistics.fmean(scores["scores"][name]["test"]) for name in results.task.compared_too}
        )
    table = pd.DataFrame(rows).astype(dict.fromkeys(["test", "test_std", "difference", "low", "high"], float))
    verdict.append(f"To choose one, go by validation, where {table.model[(sign * table.val).idxmax()]} is best.")
    splits = f"{len(problem.splits)} {'seed' if fixed else 'split'}{'s' * (len(problem.splits) > 1)}"
    heading = f"{metric} ({'higher' if sign > 0 else 'lower'} is better) over {splits}; differences are from {first}"
    return Comparison(table, verdict, printable(heading))


def _without_interval(first: str, name: str, difference: float) -> str:
    """The verdict on a difference that does not vary, so that its uncertainty cannot be estimated."""
    if abs(difference) < _ROUNDING:
        return f"The scores are the same, so the difference between {first} and {name} is within noise."
    return (
        f"{name} differs from {first} by {difference:+.4f} on every sample of the test items, "
        "so there is no estimate of the noise, and no interval."
    )


def _compared_by_reconstruction(runs: Mapping[str, Results], metric: str) -> Comparison:
    """List scores on the training data. With no held-out items there is no interval, and so no winner."""
    rows = []
    for name, results in runs.items():
        scores = results.task.reconstruction_scores(results.metrics, metric)
        rows.append(
            {
                "model": name,
                "reconstruction": statistics.fmean(scores),
                "reconstruction_std": statistics.stdev(scores) if len(scores) > 1 else np.nan,
                "parameters": results.metrics["parameters"],
                "seconds": statistics.fmean(results.seconds),
            }
        )
    table = pd.DataFrame(rows)
    table.insert(3, "difference", table.reconstruction[1:] - table.reconstruction[0])
    direction = "higher" if results.metrics["higher_is_better"] else "lower"
    seeds = "1 seed" if len(scores) == 1 else f"{len(scores)} seeds"
    heading = f"reconstruction {metric} ({direction} is better) over {seeds}; differences are from {table.model[0]}"
    verdict = "Nothing is held out: these scores say how well each model fits its training data, and have no interval."
    return Comparison(table, [verdict], printable(heading))
