"""The third question of a report: where the model fails. Each function here answers it for one task."""

import base64
from collections.abc import Callable, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

import numpy as np
import pandas as pd

from hyperform.data.kinds.registry import find_kind
from hyperform.learners.embedding.learner import TermEmbedding
from hyperform.runs.commands.supervised import ITEMS, supervised_part
from hyperform.runs.results import Results

_MAX_ROWS = 10
# A class is named as the weakest only among those with at least this many test items, if there are any.
_MIN_ITEMS_OF_CLASS = 5


class Failures(NamedTuple):
    """A summary in a sentence or two, and a table of the first split's worst test items.

    Attributes:
        pictures: For each row of the table, a drawing of its item as SVG in base 64, if the items can be drawn.
    """

    summary: str
    caption: str = ""
    table: pd.DataFrame = pd.DataFrame()
    pictures: Sequence[str] = ()


def _test_rows(results: Results) -> pd.DataFrame:
    rows = results.predictions
    rows = rows[(rows.run == 0) & (rows.split == "test")]
    return rows.astype(dict.fromkeys(rows.select_dtypes("category").columns, object))


def _of_items(results: Results) -> Failures:
    rows = _test_rows(results).dropna(subset="target")
    is_classification = bool(supervised_part(results.learners[0]).targets.classes)
    failures = _of_classes(rows) if is_classification else _of_values(rows)
    if "target_name" in rows and len(failures.table):
        failures.table.insert(1, "Target", rows.target_name)
    return failures._replace(pictures=_pictures(results, failures.table.index))


def _of_steps(results: Results) -> Failures:
    """Single steps say little, so the plot along time takes the place of the table."""
    return Failures(_of_items(results).summary)


def _of_classes(rows: pd.DataFrame) -> Failures:
    is_wrong = rows.target != rows.prediction
    if not is_wrong.any():
        return Failures(f"None of the {len(rows):,} test predictions is wrong.")
    wrong = rows[is_wrong]
    summary = f"{len(wrong):,} of {len(rows):,} test predictions are wrong."
    names = rows.target_name + " = " + rows.target if "target_name" in rows else rows.target
    by_class = is_wrong.groupby(names).agg(["sum", "size", "mean"]).query("sum > 0")
    common = by_class[by_class["size"] >= _MIN_ITEMS_OF_CLASS]
    weakest = (common if len(common) else by_class)["mean"].idxmax()
    mistaken_for = wrong.prediction[names[is_wrong] == weakest].mode()[0]
    summary += (
        f" The weakest class is \N{LEFT DOUBLE QUOTATION MARK}{weakest}\N{RIGHT DOUBLE QUOTATION MARK}: "
        f"{by_class['sum'][weakest]:,} of its {by_class['size'][weakest]:,} are missed, most often as "
        f"\N{LEFT DOUBLE QUOTATION MARK}{mistaken_for}\N{RIGHT DOUBLE QUOTATION MARK}."
    )
    confidence = wrong[[name for name in wrong if name.startswith("p_")]].max(axis=1).nlargest(_MAX_ROWS)
    worst = wrong.loc[confidence.index]
    table = {"Item": worst.id, "True": worst.target, "Predicted": worst.prediction, "Probability": confidence.round(3)}
    return Failures(summary, "The wrong predictions that the model was surest of.", pd.DataFrame(table))


def _of_values(rows: pd.DataFrame) -> Failures:
    errors = (rows.prediction - rows.target).abs()
    # Targets may have different units.
    scales = rows.target.groupby(rows.target_name).transform("std").fillna(1) if "target_name" in rows else 1
    worst = rows.loc[(errors / scales).nlargest(_MAX_ROWS).index]
    if worst.empty:
        return Failures("No test item has a label.")
    first = worst.iloc[0]
    of_target = errors[rows.target_name == first.target_name] if "target_name" in rows else errors
    name = f" of {first.target_name}" if "target_name" in rows else ""
    summary = (
        f"A tenth of the test predictions{name} are off by more than {of_target.quantile(0.9):.3g}. The worst is "
        f"{first.id}, predicted as {first.prediction:.4g} where it is {first.target:.4g}."
    )
    true, predicted = (worst[column].map("{:.4g}".format) for column in ("target", "prediction"))
    return Failures(
        summary, "The largest errors.", pd.DataFrame({"Item": worst.id, "True": true, "Predicted": predicted})
    )


def _pictures(results: Results, rows: pd.Index) -> list[str]:
    """Draw the items of these rows of the predictions, if their kind of input can draw an item from its stored key."""
    assert results.layout is not None
    keys, predictions = results.files[ITEMS], results.predictions
    assert isinstance(keys, pd.DataFrame)
    # items.csv has a row for each labelled item, and the predictions have one for each of its targets.
    labelled = predictions.index[(predictions.run == 0) & ~predictions.split.isin(["unlabelled", "unreadable"])]
    rows_per_item = len(labelled) // len(keys)
    items = labelled.get_indexer(rows) // rows_per_item
    drawings = [find_kind(results.layout.kind).svg(key) for key in keys["key"].iloc[items]]
    return [base64.b64encode(svg.encode()).decode() for svg in drawings] if all(drawings) else []


def _of_links(results: Results) -> Failures:
    rows = results.predictions
    training = rows[(rows.run == 0) & (rows.split == "train") & (rows.target == "1")]
    links = _test_rows(results).query("target == '1'")
    assert results.layout is not None
    sources, targets = training.source_id.astype(object), training.target_id.astype(object)
    if not results.layout.bipartite:
        sources = targets = pd.concat([sources, targets])
    source_degrees = links.source_id.map(sources.value_counts()).fillna(0).astype(int)
    target_degrees = links.target_id.map(targets.value_counts()).fillna(0).astype(int)
    has_sparse_end = np.minimum(source_degrees, target_degrees) <= 1

    lowest_first = links.sort_values("p_1", kind="stable").index
    hits = results.metrics["scores"].get("hits@10", {}).get("test", [None])[0]
    summary = "" if hits is None else f"{1 - hits:.0%} of the test links are not among the first ten suggestions. "
    if has_sparse_end.any():
        summary += (
            f"Of the tenth that score lowest, {has_sparse_end[lowest_first[: 1 + len(links) // 10]].mean():.0%} have "
            f"an end with at most one training link, against {has_sparse_end.mean():.0%} of all."
        )
    table = {
        "Source": links.source_id,
        "Target": links.target_id,
        "Probability": links.p_1.map("{:.2g}".format),
        "Their training links": source_degrees.astype(str) + " and " + target_degrees.astype(str),
    }
    caption = "Missed links: the true test links that the model found least likely."
    return Failures(summary.strip(), caption, pd.DataFrame(table).loc[lowest_first[:_MAX_ROWS]])


def _of_terms(results: Results) -> Failures:
    learner, rows = results.learners[0], _test_rows(results).dropna(subset="rank")
    assert isinstance(learner, TermEmbedding)
    if rows.empty:
        return Failures("No terms were held out to be placed, so nothing here says how well new terms would be placed.")
    wrong = rows[rows["rank"] > 1]
    if wrong.empty:
        return Failures(f"Each of the {len(rows):,} held-out terms got a true parent as its first proposal.")
    summary = (
        f"For {len(wrong):,} of {len(rows):,} held-out terms the first proposal is not a true parent, and for "
        f"{(rows['rank'] > 10).sum():,} none of the first ten is."
    )
    worst = wrong.nlargest(_MAX_ROWS, "rank")
    columns = {"Term": worst.id, "True parent": worst.target, "Proposed": worst.prediction}
    table = pd.DataFrame(columns).map(learner.hierarchy.name_of).assign(Rank=worst["rank"].map("{:,.0f}".format))
    return Failures(summary, "The held-out terms whose true parent was ranked lowest, with its rank.", table)


def _of_map(results: Results) -> Failures:
    rows = _test_rows(results).dropna(subset="distortion")
    if rows.empty:
        return Failures("Too few pairs are held out to say where the map is wrong.")
    worst = rows.nlargest(_MAX_ROWS, "distortion")
    summary = (
        f"For a tenth of the test items, distances are off by more than {rows.distortion.quantile(0.9):.0%} on "
        f"average. The worst is {worst.id.iloc[0]}, with {worst.distortion.iloc[0]:.0%}."
    )
    table = {"Item": worst.id, "Distortion": worst.distortion.round(3), "Neighbours kept": worst.neighbours.round(1)}
    return Failures(summary, "The test items whose distances to the others are kept worst.", pd.DataFrame(table))


def _of_sentences(results: Results) -> Failures:
    rows = _test_rows(results).fillna("")
    pairs = zip(rows.target, rows.prediction, strict=True)
    overlap = pd.Series([SequenceMatcher(None, one.split(), other.split()).ratio() for one, other in pairs], rows.index)
    worst = rows.loc[overlap.nsmallest(_MAX_ROWS).index]
    summary = f"{(overlap < 0.25).mean():.0%} of the test translations have under a quarter of their words right."
    table = pd.DataFrame({"Source": worst.source, "Reference": worst.target, "Translation": worst.prediction})
    return Failures(summary, "The translations that share the fewest words with their references.", table)


def _of_unlabelled(results: Results) -> Failures:
    worst = results.predictions.nlargest(_MAX_ROWS, "novelty")
    summary = f"Without labels no error can be counted. The most unusual item is {worst.id.iloc[0]}."
    caption = "The most unusual items. Novelty is the share of all items that are closer to their nearest neighbour."
    return Failures(summary, caption, pd.DataFrame({"Item": worst.id, "Novelty": worst.novelty.round(3)}))


FAILURES: dict[str, Callable[[Results], Failures]] = {
    "node": _of_items,
    "graph": _of_items,
    "steps": _of_steps,
    "link": _of_links,
    "hierarchy": _of_terms,
    "embed": _of_map,
    "embed-objects": _of_unlabelled,
    "translation": _of_sentences,
}
