"""Several models on the same splits, and whether they differ by more than noise."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from hyperform.data.dataset import Dataset
from hyperform.errors import InputError, check_choice, listing, printable
from hyperform.options import BASELINES, MODELS, Options, flag, parse
from hyperform.training import defaults, metrics
from hyperform.training.experiment import Results
from hyperform.training.plan import Plan, make_plan

_SPLITS = 5
_RESAMPLES = 200
_RIVALS = {"node": ("gcn", "sage", "mlp", "forest"), "link": ("gcn", "sage", "mlp"), "graph": ("gin", "mlp", "forest")}
# What all the models must share, whatever their own files say.
_SHARED = ("task", "objective", "metric", "split", "splits", "seed", "device")


def plans(dataset: Dataset, options: Options, models: Sequence[str]) -> dict[str, Plan]:
    """A plan for each model, or TOML file of a model's settings. Each gets those of the options that apply to it."""
    if options.model:
        raise InputError("compare takes --models, with commas between, and not --model.")
    several = options.split == "kfold" or (len(dataset.splits) > 1 and options.split in (None, "published"))
    shared = {name: getattr(options, name) for name in _SHARED}
    shared["splits"] = options.splits or (None if several and options.task != "link" else _SPLITS)
    base = make_plan(dataset, Options(**shared))
    given = _set(options)
    found, unused = {}, given.keys() - defaults.GENERAL
    for entry in models or (str(base.options.model), *_RIVALS[str(base.options.task)]):
        name, own = Path(entry).stem, _set(parse({"config": entry})[1]) if entry.endswith(".toml") else None
        if own is None:
            check_choice("Each of --models", entry, MODELS)
        if name in found:
            raise InputError(f"--models names {name} twice.")
        own = {"model": base.options.model} | own if own is not None else {"model": entry}
        applies = defaults.for_model(own["model"], base.dataset, base.splits[0]).keys() | defaults.GENERAL
        settings = {key: value for key, value in given.items() if key in applies}
        found[name], unused = make_plan(dataset, Options(**settings | own | shared)), unused - applies
    for name in sorted(unused):
        raise InputError(f"{flag(name)} applies to none of {listing(found)}.")
    if len(found) < 2:
        raise InputError("--models needs two models or more.")
    return {name: replace(plan, dataset=base.dataset) for name, plan in found.items()}


def _set(options: Options) -> dict[str, Any]:
    return {field.name: value for field in fields(options) if (value := getattr(options, field.name)) != field.default}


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
    reach = float(stats.t.ppf(0.975, freedom) * np.sqrt(of_splits + of_items))
    return mean - reach, mean + reach


def _resampled(plan: Plan, results: Results) -> np.ndarray:
    """The mean score over the seeds, on bootstrap samples of a fixed test set. The samples are the same for all."""
    test, scores = plan.splits[0].test, []
    samples = np.random.default_rng(0).choice(test, (_RESAMPLES, len(test)))
    for number, decoded in enumerate(results.decoded):
        targets = results.members[number].targets
        encoded, metric = targets.encode(plan.labels), str(plan.options.metric)
        scores.append([metrics.score(metric, encoded[items], decoded[items], targets.classes) for items in samples])
    return np.mean(scores, 0)


@dataclass(frozen=True)
class Pairing:
    """What it takes to set one run against another on the same splits."""

    test: list[float | None]
    test_share: float
    resampled: list[float | None] | None  # where the test items never change

    @classmethod
    def of(cls, plan: Plan, results: Results) -> "Pairing":
        split = plan.splits[0]
        if not all(np.array_equal(other.test, split.test) for other in plan.splits):
            return cls(results.metrics["test"], len(split.test) / len(split.train), None)
        samples = [None if np.isnan(score) else score for score in _resampled(plan, results).tolist()]
        return cls(results.metrics["test"], 0.0, samples)

    def less(self, other: "Pairing") -> tuple[float, float, float] | None:
        """The mean difference and its 95% interval, unless the metric is undefined on too many test sets."""
        differences = np.array(self.test, float) - np.array(other.test, float)
        differences, fixed = differences[~np.isnan(differences)], self.resampled is not None
        if len(differences) < 2 - fixed:
            return None
        of_items = np.nanvar(np.array(self.resampled, float) - np.array(other.resampled, float)) if fixed else 0.0
        return float(differences.mean()), *paired_interval(differences, self.test_share, float(of_items))


@dataclass(frozen=True)
class Comparison:
    """`table` has a row for each model, and `verdict` says what it shows. Printing gives both."""

    table: pd.DataFrame
    verdict: list[str]
    heading: str

    def __repr__(self) -> str:
        def shown(row: Any) -> dict[str, str]:
            spread = "" if pd.isna(row.test_std) else f" +- {row.test_std:.4f}"
            interval = "" if pd.isna(row.low) else f"{row.difference:+.4f} ({row.low:+.4f} to {row.high:+.4f})"
            return {
                **{"model": printable(row.model), "validation": f"{row.val:.4f}", "test": f"{row.test:.4f}{spread}"},
                **{"difference (95%)": interval, "parameters": f"{row.parameters:,}", "seconds": f"{row.seconds:.1f}"},
            }

        table = pd.DataFrame(map(shown, self.table.itertuples())).to_string(index=False)
        return "\n".join([self.heading, table, "", *map(printable, self.verdict)])


def compared(plan: Plan, runs: Mapping[str, Results]) -> Comparison:
    """Each run against the first. `plan` is that of any of them."""
    first, metric = next(iter(runs)), str(plan.options.metric)
    sign = 1 if metrics.METRICS[metric].higher_is_better else -1
    pairings = {name: Pairing.of(plan, results) for name, results in runs.items()}
    fixed = pairings[first].resampled is not None
    rows, verdict = [], []
    for name, results in runs.items():
        scores = results.metrics
        row = {"model": name, "val": statistics.fmean(scores["val"]), "test": scores["test_mean"]}
        row |= {"test_std": scores["test_std"], "difference": None, "low": None, "high": None}
        found = None if name == first else pairings[name].less(pairings[first])
        if name != first and not found:
            verdict.append(f"{metric} is undefined on too many test sets to set {name} against {first}.")
        elif found:
            difference, low, high = found
            row |= {"difference": difference, "low": low, "high": high}
            names = [f"the baseline {n}" if runs[n].options.model in BASELINES else n for n in (name, first)]
            winner, loser = names if sign * difference > 0 else names[::-1]
            verdict.append(
                f"The difference between {first} and {names[0]} is within noise."
                if low <= 0 <= high
                else f"{winner.replace('the b', 'The b', 1)} beats {loser}, by {abs(difference):.4f}."
            )
        rows.append(row | {"parameters": scores["parameters"], "seconds": statistics.fmean(results.seconds)})
    table = pd.DataFrame(rows).astype(dict.fromkeys(["test", "test_std", "difference", "low", "high"], float))
    verdict.append(f"To choose one, go by validation, where {table.model[(sign * table.val).idxmax()]} is best.")
    splits = f"{len(plan.splits)} {'seed' if fixed else 'split'}{'s' * (len(plan.splits) > 1)}"
    heading = f"{metric} ({'higher' if sign > 0 else 'lower'} is better) over {splits}; differences are from {first}"
    return Comparison(table, verdict, printable(heading))
