"""The commands of a hierarchy's run."""

import numpy as np
import pandas as pd

from hyperform import limits
from hyperform.data.inputs import Inputs
from hyperform.data.kinds.hierarchies.dataset import Hierarchy
from hyperform.data.kinds.hierarchies.new_terms import read_new_terms
from hyperform.data.term_cells import column_ids, has_decimals, normalised
from hyperform.errors import InputError
from hyperform.learners.embedding.learner import TermEmbedding
from hyperform.learners.placer.audit import Finding, findings
from hyperform.learners.placer.learner import TERMS_FILE, Placer
from hyperform.options import Source
from hyperform.runs.commands.base import Baseline, Commands, Query
from hyperform.runs.plan import Plan
from hyperform.runs.points import Points, names_add_to_ids
from hyperform.runs.results import Results


class TermPoints(Points):
    """Points whose ids may be codes with a decimal point. Among such codes, 250.0 never stands for 250."""

    def find(self, item: str) -> int:
        if len(matches := np.flatnonzero(self.ids == item)):
            return int(matches[0])
        looks_like_float = column_ids([item]) != [normalised(item)]
        if looks_like_float and has_decimals(self.ids):
            raise self.unknown(item)
        return super().find(item)


class HierarchyCommands(Commands):
    offered = ("embed", "place", "audit", "nearest", "explore")
    report_sections = ("terms", "placing", "worst", "reconstruction", "distortion", "tree")
    file_names = checkpoint_file_names = (TERMS_FILE,)

    def input_files(self, plan: Plan) -> dict[str, object]:
        hierarchy = plan.problem.dataset
        assert isinstance(hierarchy, Hierarchy)
        return {TERMS_FILE: hierarchy.to_json()}

    def best_baseline(self, results: Results) -> Baseline | None:
        """For placing terms, the similarity of their texts. A run that has placed none has no baseline."""
        metrics = results.metrics
        if None in metrics["scores"]["mrr"]["test"]:
            return None
        metric = metrics["metric"] if metrics["metric"] in metrics["text_similarity"] else "mrr"
        return Baseline("text similarity at placing new terms", metric, metrics["text_similarity"][metric]["test"])

    def points(self, query: Query) -> Points:
        if query.has_input:
            raise InputError(
                "A hierarchy's run has the points of its own terms, and takes no input. For new terms, use place."
            )
        return self.own_points(query.results, query.numbers[0])

    def own_points(self, results: Results, number: int = 0) -> Points:
        learner = results.learners[number]
        assert isinstance(learner, TermEmbedding)
        hierarchy = learner.hierarchy
        return TermPoints(
            hierarchy.ids,
            learner.points.coordinates(),
            learner.points.curvature,
            edges=hierarchy.tree.links,
            names=[term.name for term in hierarchy.terms],
            hierarchy=hierarchy,
            colours=hierarchy.colours,
            is_map=learner.options.preserve == "distances",
        )

    def coordinates(self, points: Points, manifold: str | None) -> pd.DataFrame:
        return points.table(manifold, default="poincare")

    def embed(self, query: Query, manifold: str | None) -> pd.DataFrame:
        return self.coordinates(self.points(query), manifold)

    def audit(self, query: Query) -> pd.DataFrame:
        placer = _placer(query, "audit its links")
        ids, names = placer.hierarchy.ids, np.array([term.name for term in placer.hierarchy.terms], object)
        rows = pd.DataFrame(findings(placer), columns=Finding._fields).astype({"child": int, "parent": int})
        rows = rows.sort_values("score", ascending=False, kind="stable", ignore_index=True)
        if names_add_to_ids(ids, list(names)):
            rows.insert(4, "child_name", names[rows.child])
            rows.insert(5, "parent_name", names[rows.parent])
        return rows.assign(child=ids[rows.child], parent=ids[rows.parent])

    def place(self, query: Query, terms: Source, top: int) -> pd.DataFrame:
        placer = _placer(query, "place terms")
        hierarchy = placer.hierarchy
        inputs = Inputs.parse(query.inputs)
        ids, new_terms = read_new_terms(terms, inputs.skip_rows, inputs.delimiter)
        limits.check("--top", len(ids) * min(top, len(hierarchy.ids)), "rows", limits.PAIRS)
        names = [term.name for term in hierarchy.terms]
        rows = [
            (key, rank, hierarchy.ids[parent.position], parent.probability, names[parent.position])
            for key, parents in zip(ids, placer.best_parents(ids, new_terms, top, query.device), strict=True)
            for rank, parent in enumerate(parents, 1)
        ]
        table = pd.DataFrame(rows, columns=["id", "rank", "parent", "score", "parent_name"])
        return table if names_add_to_ids(hierarchy.ids, names) else table.drop(columns="parent_name")


def _placer(query: Query, purpose: str) -> Placer:
    assert isinstance(query.learner, TermEmbedding)
    if query.learner.placer is None:
        raise InputError(
            f"This run cannot {purpose}: it is unfinished, or has read no text. See --nodes and --text-model."
        )
    return query.learner.placer
