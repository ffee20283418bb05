"""Finding the links of a hierarchy that look wrong, and those that look missing, by placing each term again."""

import math
import sys
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from hyperform.data.kinds.hierarchies.dataset import Hierarchy
from hyperform.learners.placer.learner import Placer

# A link is doubtful if its parent and that parent's close relatives have less than this probability together.
_DOUBTFUL_PROBABILITY = 0.05
# A link is missing if its parent has at least this probability, and is no ancestor of the term.
_MISSING_PROBABILITY = 0.5


class Finding(NamedTuple):
    """A link to look at. Its `score` is higher the less probable it is that the hierarchy is right there."""

    child: int
    parent: int
    kind: str
    score: float
    reason: str


def findings(placer: Placer) -> Iterator[Finding]:
    """Remove each term with its descendants in turn, and compare where its text would place it with where it is."""
    hierarchy = placer.hierarchy
    children, parents = hierarchy.tree.links
    count = len(hierarchy.ids)
    links = sparse.csr_array((np.ones(len(children), bool), (children, parents)), (count, count))
    terms = np.array([term for term in np.unique(children) if any(hierarchy.terms[term])], int)
    for term, probabilities in zip(terms, placer.parent_probabilities(terms), strict=True):
        yield from _findings_of(hierarchy, links, term, probabilities)


def _findings_of(hierarchy: Hierarchy, links: sparse.csr_array, term: int, probabilities: np.ndarray) -> list[Finding]:
    """A term's doubtful links or, if it has none, any missing link."""

    def name(position: int) -> str:
        return repr(hierarchy.terms[position].name or hierarchy.ids[position])

    best = int(probabilities.argmax())
    evidence = f"Its text points to {name(best)} ({probabilities[best]:.0%})"
    doubtful = []
    for parent in links[[term]].indices:
        support = probabilities[_with_close_relatives(links, parent)].sum()
        if support < _DOUBTFUL_PROBABILITY:
            reason = f"{evidence}, and not to {name(parent)} or a term next to it ({support:.1%})."
            doubtful.append(Finding(term, parent, "doubtful", _surprise(support), reason))
    if doubtful or probabilities[best] < _MISSING_PROBABILITY or hierarchy.tree.ancestors[term, best]:
        return doubtful
    # The present parents are plausible, so a missing link ranks after every doubtful one.
    support = 1 - probabilities[best] * (1 - _DOUBTFUL_PROBABILITY)
    return [Finding(term, best, "missing", _surprise(support), f"{evidence}, which is not among its ancestors.")]


def _with_close_relatives(links: sparse.csr_array, term: int) -> np.ndarray:
    """`[terms]` of bool: a term with its parents, children and siblings. Text seldom tells these apart."""
    is_above = np.zeros(links.shape[0], bool)
    is_above[[term, *links[[term]].indices]] = True
    return is_above | (links @ is_above)


def _surprise(probability: float) -> float:
    return -math.log(max(probability, sys.float_info.min))
