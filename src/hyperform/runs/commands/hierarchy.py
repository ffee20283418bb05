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
from hyperform.learners.placer.learner import TERMS_FILE
from hyperform.options import Source
from hyperform.runs.commands.base import Commands, Query
from hyperform.runs.plan import Plan
from hyperform.runs.points import Points, names_add_to_ids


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
    offered = ("embed", "place", "nearest", "explore")
    report_sections = ("terms", "tree", "placing")
    file_names = checkpoint_file_names = (TERMS_FILE,)

    def input_files(self, plan: Plan) -> dict[str, object]:
        hierarchy = plan.problem.dataset
        assert isinstance(hierarchy, Hierarchy)
        return {TERMS_FILE: hierarchy.to_json()}

    def points(self, query: Query) -> Points:
        if query.has_input:
            raise InputError(
                "A hierarchy's run has the points of its own terms, and takes no input. For new terms, use place."
            )
        learner = _learner(query)
        hierarchy = learner.hierarchy
        embedding = learner.embed(hierarchy, np.arange(len(hierarchy.ids)), query.device)
        names = [term.name for term in hierarchy.terms]
        return TermPoints(hierarchy.ids, *embedding, edges=hierarchy.tree.links, names=names, hierarchy=hierarchy)

    def embed(self, query: Query, manifold: str | None) -> pd.DataFrame:
        return self.points(query).table(manifold)

    def place(self, query: Query, terms: Source, top: int) -> pd.DataFrame:
        learner = _learner(query)
        hierarchy = learner.hierarchy
        inputs = Inputs.parse(query.inputs)
        ids, new_terms = read_new_terms(terms, inputs.skip_rows, inputs.delimiter)
        limits.check("--top", len(ids) * min(top, len(hierarchy.ids)), "rows", limits.PAIRS)
        if learner.placer is None:
            raise InputError(
                "This run cannot place terms: it is unfinished, or has read no text. See --nodes and --text-model."
            )
        names = [term.name for term in hierarchy.terms]
        rows = [
            (key, rank, hierarchy.ids[parent.position], parent.probability, names[parent.position])
            for key, parents in zip(ids, learner.placer.best_parents(ids, new_terms, top, query.device), strict=True)
            for rank, parent in enumerate(parents, 1)
        ]
        table = pd.DataFrame(rows, columns=["id", "rank", "parent", "score", "parent_name"])
        return table if names_add_to_ids(hierarchy.ids, names) else table.drop(columns="parent_name")


def _learner(query: Query) -> TermEmbedding:
    assert isinstance(query.learner, TermEmbedding)
    return query.learner
