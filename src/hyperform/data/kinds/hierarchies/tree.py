"""The structure of a hierarchy: who is above whom."""

from collections.abc import Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import chain
from typing import Self

import numpy as np
from scipy import sparse

from hyperform import limits
from hyperform.errors import InputError


@dataclass(frozen=True)
class Tree:
    """Terms may have several parents, and there may be several roots. Each term's `parent` makes a forest of them."""

    links: np.ndarray  # [2, E]: child and parent, without the links that others imply
    ancestors: sparse.csr_array  # [terms, terms]
    parent: np.ndarray  # [terms]: the one with the most ancestors, or -1
    order: np.ndarray  # [terms]: a walk of that forest, with each term before all that are under it
    sizes: np.ndarray  # [terms]: how many are under each in that forest, itself included
    heights: np.ndarray  # [terms]: the longest way down, in links
    depths: np.ndarray  # [terms]: and up

    @classmethod
    def of(cls, links: np.ndarray, ids: Sequence[str] | np.ndarray, name: object) -> Self:
        """Refuse a cycle, and a hierarchy past the limits."""
        count = len(ids)
        parents: list[list[int]] = [[] for _ in range(count)]
        for child, parent in np.unique(links, axis=1).T.tolist():
            parents[child].append(parent)
        try:
            downwards = list(TopologicalSorter(dict(enumerate(parents))).static_order())
        except CycleError as error:
            cycle = [repr(ids[term]) for term in error.args[1][::-1]]
            shown = " is under ".join(cycle if len(cycle) <= 12 else [*cycle[:6], "...", *cycle[-5:]])
            raise InputError(f"{name} has a cycle: {shown}. Remove one of these links.") from None

        depths = [0] * count
        for term in downwards:
            depths[term] = 1 + max((depths[parent] for parent in parents[term]), default=-1)
        limits.check(name, max(depths), "levels", limits.DEPTH)
        limits.check(name, sum(depths), "pairs of a term and an ancestor, or more", limits.CLOSURE)
        above: list[tuple[int, ...]] = [()] * count
        pairs = 0
        for term in downwards:
            if len(own := parents[term]) > 1:
                implied = set(chain.from_iterable(above[parent] for parent in own))
                own[:] = sorted(set(own) - implied, key=lambda parent: (-len(above[parent]), parent))
                above[term] = (*implied, *own)
            elif own:
                above[term] = (*above[own[0]], own[0])
            pairs += len(above[term])
            limits.check(name, pairs, "pairs of a term and an ancestor, or more", limits.CLOSURE)

        sizes, heights = [1] * count, [0] * count
        for term in downwards[::-1]:
            for place, parent in enumerate(parents[term]):
                sizes[parent] += sizes[term] * (not place)
                heights[parent] = max(heights[parent], heights[term] + 1)
        main, places, free = [own[0] if own else -1 for own in parents], [0] * count, {-1: 0}
        for term in downwards:
            places[term] = free[main[term]]
            free[main[term]], free[term] = places[term] + sizes[term], places[term] + 1
        rows = np.fromiter(chain.from_iterable(above), np.int32, pairs), np.cumsum([0, *map(len, above)])
        ancestors = sparse.csr_array((np.ones(pairs, bool), *rows), (count, count)).sorted_indices()
        direct = np.array([(term, parent) for term, own in enumerate(parents) for parent in own], int).reshape(-1, 2).T
        return cls(direct, ancestors, np.array(main), np.argsort(places), *map(np.array, (sizes, heights, depths)))

    def renumbered(self, order: np.ndarray) -> Self:
        """The same hierarchy, in which the term `order[n]` has the number n."""
        numbers = order.argsort()
        return type(self)(
            links=np.unique(numbers[self.links], axis=1),
            ancestors=self.ancestors[order][:, order].sorted_indices(),
            parent=np.where(self.parent < 0, -1, numbers[self.parent])[order],
            order=numbers[self.order],
            sizes=self.sizes[order],
            heights=self.heights[order],
            depths=self.depths[order],
        )

    def branches(self) -> np.ndarray:
        """`[terms]`: the head of each one's branch, for colours. Large branches are divided, and their stems get -1."""
        heads = np.full(len(self.parent), -1)
        small = self.sizes <= max(1, len(heads) / 3)
        for term in np.flatnonzero(small & (~small[self.parent] | (self.parent < 0))):
            heads[term] = term
        for term in self.order[small[self.order] & (heads[self.order] < 0)]:
            heads[term] = heads[self.parent[term]]
        return heads
