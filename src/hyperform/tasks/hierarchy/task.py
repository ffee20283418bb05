"""The task of hierarchies."""

import hashlib
import json
import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hyperform import limits
from hyperform.data.dataset import Dataset, Split
from hyperform.io.writing import read_csv
from hyperform.data.kinds.base import Purpose
from hyperform.data.kinds.hierarchies import Hierarchy
from hyperform.data.kinds.hierarchies.terms import read_new_terms
from hyperform.data.splits import Problem, Scoring
from hyperform.errors import InputError, check_choice
from hyperform.recipes.base import Settings
from hyperform.options import Source, Values
from hyperform.tasks.base import Query, Task
from hyperform.tasks.hierarchy.points import TermPoints
from hyperform.tasks.hierarchy.text_model import require_library
from hyperform.runs.points import Points

TERMS, OF_TEXT = "terms.json", "text "
_RANKS = {"mrr": lambda ranks: 1 / ranks, "accuracy": lambda ranks: ranks <= 1, "hits@10": lambda ranks: ranks <= 10}
_MOST_HELD_OUT = 500


@dataclass(frozen=True)
class HierarchySettings:
    text_model: str = "tfidf"
    no_distance: bool = False


def model_of(settings: HierarchySettings) -> str | None:
    return None if settings.text_model in ("tfidf", "none") else settings.text_model


def reads_text(hierarchy: Hierarchy, text_model: str | None) -> bool:
    return text_model != "none" and hierarchy.has_text


def has_own_names(hierarchy: Hierarchy) -> bool:
    """Whether names say more than the ids."""
    return any(term.name not in key.replace("_", " ") for key, term in zip(hierarchy.ids, hierarchy.terms, strict=True))


def measure(name: str, ranks: np.ndarray) -> float:
    return float(np.mean(_RANKS[name](ranks))) if len(ranks) and not np.isnan(ranks).any() else np.nan


class HierarchyTask(Task):
    settings_class = HierarchySettings
    predicted_by = f"{__package__}.predictor:HierarchyPredictor"
    purpose = Purpose(edges_are_targets=True)
    scoring = ("metric", "splits")
    metrics = dict.fromkeys((*_RANKS, "map"), True)
    reconstruction_metrics = ("map",)
    baselines = ("euclidean",)
    commands = {"embed": ("manifold",), "place": ("terms", "top"), "nearest": ("item", "top"), "points": ()}
    report_sections = ("terms", "tree", "placing")
    input_files = (TERMS,)
    columns = ("run", "id", "split", "target", "prediction", "rank", "text_rank")

    def pose(self, dataset: Any, scoring: Scoring) -> Problem:
        """A tenth of the leaves that have text are held out to validate, and a tenth to test."""
        tree, everything, splits = dataset.tree, np.arange(len(dataset.ids)), []
        leaves = np.flatnonzero((tree.heights == 0) & (tree.depths > 0) & list(map(any, dataset.terms)))
        count = min(len(leaves) // 10, _MOST_HELD_OUT)
        for number in range(scoring.splits or 1):
            held = np.random.RandomState(scoring.seed + number).permutation(leaves)[: 2 * count]
            splits.append(Split(np.setdiff1d(everything, held), np.sort(held[:count]), np.sort(held[count:])))
        check_choice("For a hierarchy, --metric", scoring.metric or "map", self.metrics)
        metric = scoring.metric or ("mrr" if count else "map")
        return Problem(dataset, everything, splits, Scoring(metric=metric, splits=len(splits), seed=scoring.seed))

    def adjusted(self, defaults: Values, given: Values, problem: Problem) -> Values:
        unscored = given.get("text_model") == "none" or not len(problem.splits[0].test)
        if unscored and given.get("metric", "map") != "map":
            cause = "which needs ten leaves with text, and a --text-model"
            raise InputError(f"--metric {given['metric']} scores the placing of terms, {cause}.")
        if name := model_of(HierarchySettings(given.get("text_model", "none"))):
            require_library()
            if (folder := Path(name).expanduser()).is_dir():
                # A run is used from other folders too.
                given["text_model"] = str(folder.absolute())
        return defaults | ({"metric": "map"} if unscored else {})

    def metrics_of(self, objective: str) -> list[str]:
        return [*self.metrics, *(OF_TEXT + name for name in _RANKS)]

    def summarised(self, metrics: dict[str, Any], settings: list[Settings]) -> dict[str, Any]:
        """The scores of the text alone stand apart, under `text_similarity`."""
        scores = dict(metrics["scores"])
        plain = {name: scores.pop(OF_TEXT + name) for name in _RANKS if metrics["finished"]}
        return {key: metrics[key] for key in metrics if key != "objective"} | {
            "scores": scores,
            "text_similarity": plain,
        }

    def headline(self, metrics: dict[str, Any]) -> list[str]:
        def spelled(scores: dict[str, Any]) -> str:
            return ", ".join(f"{name} {np.mean(scores[name]['test']):.4f}" for name in _RANKS)

        if not metrics["finished"]:
            return []
        lines = []
        if metrics["metric"] != "map":
            reconstruction = statistics.fmean(self.reconstruction_scores(metrics, "map"))
            lines += [f"Reconstruction of all links by the points: map {reconstruction:.4f}"]
        if None not in metrics["scores"]["mrr"]["test"]:
            lines += [f"Placing held-out leaves: {spelled(metrics['scores'])}"]
            lines += [f"By the similarity of their text alone: {spelled(metrics['text_similarity'])}"]
        return lines

    def score_line(self, metrics: dict[str, Any]) -> str:
        if metrics["metric"] != "map":
            return super().score_line(metrics)
        if not metrics["finished"]:
            return f"{metrics['label']}: reconstruction map undefined"
        scores = self.reconstruction_scores(metrics, "map")
        spread = f" +- {statistics.stdev(scores):.4f} over {len(scores)} seeds" if len(scores) > 1 else ""
        return f"{metrics['label']}: reconstruction map {statistics.fmean(scores):.4f}{spread} (no link is held out)"

    def compared_by(self) -> Values:
        """The models differ only in their points."""
        return {"metric": "map", "text_model": "none"}

    def describe(self, problem: Problem) -> str:
        return "a point for each term" + ", and a parent for new terms" * _hierarchy(problem.dataset).has_text

    def digest(self, problem: Problem) -> str:
        held_out = [part.tolist() for split in problem.splits for part in split[1:]]
        return hashlib.sha256(json.dumps([_hierarchy(problem.dataset).to_json(), held_out]).encode()).hexdigest()

    def files(self, problem: Problem, refit: bool) -> dict[str, Any]:
        return {TERMS: _hierarchy(problem.dataset).to_json()}

    def read_predictions(self, path: Path, predictors: list[Any], files: dict[str, Any]) -> pd.DataFrame:
        return read_csv(path, ("id", "split", "target", "prediction"))

    def trivial_scores(self, rows: pd.DataFrame, predictors: list[Any]) -> dict[str, list[float]]:
        return {}

    def points(self, query: Query) -> Points:
        if query.has_input:
            raise InputError(
                "A hierarchy's run has the points of its own terms, and takes no input. For new terms, use place."
            )
        hierarchy, points = query.predictors[0].hierarchy, query.predictors[0].points
        found = TermPoints(hierarchy.ids, points.coordinates(), float(points.hyperbolic), hierarchy.tree.links)
        return found._replace(names=[term.name for term in hierarchy.terms], hierarchy=hierarchy)

    def embed(self, query: Query, manifold: str | None = None) -> pd.DataFrame:
        return self.points(query).table(manifold)

    def place(self, query: Query, terms: Source = None, top: int = 5) -> pd.DataFrame:
        ids, new = read_new_terms(terms)
        limits.check("--top", len(ids) * min(top, len(query.files[TERMS]["id"])), "rows", limits.PAIRS)
        return query.predictors[0].place(ids, new, top, query.device)


def _hierarchy(dataset: Dataset) -> Hierarchy:
    assert isinstance(dataset, Hierarchy)
    return dataset
