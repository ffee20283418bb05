"""The structure of a hierarchy: the parents, ancestors, depth and height of each term."""

from collections.abc import Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import chain
from typing import Self

import numpy as np
from scipy import sparse

from hyperform import limits
from hyperform.errors import InputError

ANCESTOR_PAIRS = "pairs of a term and an ancestor, or more"  # what `limits.CLOSURE` counts, for its message


@dataclass(frozen=True)
class Tree:
    """A directed acyclic graph of terms, which may have several roots, and several parents for a term.

    Attributes:
        links: `[2, E]` children and parents, without the links that others imply (the transitive reduction).
        ancestors: `[terms, terms]`, true where the column is an ancestor of the row (the transitive closure).
        parent: `[terms]`, each term's main parent, which is the one with the most ancestors, or -1 for a root. The main
            parents make a spanning forest.
        order: `[terms]`, a depth-first preorder of that forest.
        sizes: `[terms]`, the size of each term's subtree in that forest, including the term.
        heights: `[terms]`, the number of links on the longest path down to a leaf.
        depths: `[terms]`, the number of links on the longest path up to a root.
    """

    links: np.ndarray
    ancestors: sparse.csr_array
    parent: np.ndarray
    order: np.ndarray
    sizes: np.ndarray
    heights: np.ndarray
    depths: np.ndarray

    @classmethod
    def of(cls, links: np.ndarray, ids: Sequence[str] | np.ndarray, name: object) -> Self:
        """Analyse `[2, E]` links from child to parent. `ids` and `name` are for error messages.

        Raises:
            InputError: The links have a cycle, or the hierarchy exceeds the limits on its depth or size.
        """
        count = len(ids)
        parents: list[list[int]] = [[] for _ in range(count)]
        for child, parent in np.unique(links, axis=1).T.tolist():
            parents[child].append(parent)
        top_down = _topological_order(parents, ids, name)

        depths = [0] * count
        for term in top_down:
            depths[term] = 1 + max((depths[parent] for parent in parents[term]), default=-1)
        limits.check(name, max(depths), "levels", limits.DEPTH)
        limits.check(name, sum(depths), ANCESTOR_PAIRS, limits.CLOSURE)
        ancestors = _close_and_reduce(parents, top_down, name)

        main_parent = [term_parents[0] if term_parents else -1 for term_parents in parents]
        sizes = [1] * count
        heights = [0] * count
        for term in reversed(top_down):
            if parents[term]:
                sizes[main_parent[term]] += sizes[term]
            for parent in parents[term]:
                heights[parent] = max(heights[parent], heights[term] + 1)

        direct_links = [(term, parent) for term in range(count) for parent in parents[term]]
        return cls(
            links=np.array(direct_links, int).reshape(-1, 2).T,
            ancestors=ancestors,
            parent=np.array(main_parent),
            order=_preorder(main_parent, sizes, top_down),
            sizes=np.array(sizes),
            heights=np.array(heights),
            depths=np.array(depths),
        )

    def renumbered(self, order: np.ndarray) -> Self:
        """The same hierarchy, in which the term `order[n]` has the index n."""
        new_index = order.argsort()
        return type(self)(
            links=np.unique(new_index[self.links], axis=1),
            ancestors=self.ancestors[order][:, order].sorted_indices(),
            parent=np.where(self.parent < 0, -1, new_index[self.parent])[order],
            order=new_index[self.order],
            sizes=self.sizes[order],
            heights=self.heights[order],
            depths=self.depths[order],
        )

    def branches(self) -> np.ndarray:
        """`[terms]`: the top term of each term's branch, by which the report colours it.

        A branch is a largest subtree that has at most a third of all terms. The terms above the branches get -1.
        """
        tops = np.full(len(self.parent), -1)
        is_small = self.sizes <= max(1, len(tops) / 3)
        top_terms = np.flatnonzero(is_small & (~is_small[self.parent] | (self.parent < 0)))
        tops[top_terms] = top_terms
        for term in self.order[is_small[self.order] & (tops[self.order] < 0)]:
            tops[term] = tops[self.parent[term]]
        return tops


def _topological_order(parents: list[list[int]], ids: Sequence[str] | np.ndarray, name: object) -> list[int]:
    """The terms with every parent before its children. Raises an error that shows a cycle if there is one."""
    try:
        return list(TopologicalSorter(dict(enumerate(parents))).static_order())
    except CycleError as error:
        cycle = [repr(ids[term]) for term in error.args[1][::-1]]
        shown = " is under ".join(cycle if len(cycle) <= 12 else [*cycle[:6], "...", *cycle[-5:]])
        raise InputError(f"{name} has a cycle: {shown}. Remove one of these links.") from None


def _close_and_reduce(parents: list[list[int]], top_down: list[int], name: object) -> sparse.csr_array:
    """Compute the matrix of ancestors, and change `parents` in place to the transitive reduction.

    Each term's remaining parents are sorted so that the one with the most ancestors comes first.
    """
    count = len(parents)
    ancestors: list[tuple[int, ...]] = [()] * count
    pair_count = 0
    for term in top_down:
        if len(parents[term]) > 1:
            implied = set(chain.from_iterable(ancestors[parent] for parent in parents[term]))
            parents[term] = sorted(set(parents[term]) - implied, key=lambda parent: (-len(ancestors[parent]), parent))
            ancestors[term] = (*implied, *parents[term])
        elif parents[term]:
            parent = parents[term][0]
            ancestors[term] = (*ancestors[parent], parent)
        pair_count += len(ancestors[term])
        limits.check(name, pair_count, ANCESTOR_PAIRS, limits.CLOSURE)
    columns = np.fromiter(chain.from_iterable(ancestors), np.int32, pair_count)
    row_starts = np.cumsum([0, *map(len, ancestors)])
    return sparse.csr_array((np.ones(pair_count, bool), columns, row_starts), (count, count)).sorted_indices()


def _preorder(parent: list[int], sizes: list[int], top_down: list[int]) -> np.ndarray:
    """A depth-first preorder of a forest, without recursion: each term reserves a range as long as its subtree."""
    position = [0] * len(parent)
    next_free = {-1: 0}  # for each term, the position of its next child. The roots are the children of -1
    for term in top_down:
        position[term] = next_free[parent[term]]
        next_free[parent[term]] += sizes[term]
        next_free[term] = position[term] + 1
    return np.argsort(position)
