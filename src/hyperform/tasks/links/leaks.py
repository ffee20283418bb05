"""What would make the score of a split of links misleading."""

import re

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from hyperform.data.dataset import Links, Split
from hyperform.data.structure import adjacency
from hyperform.tasks.links import pairs, ranking
from hyperform.tasks.links.space import PairSpace, without_loops

# The shares of the test links from which a warning is due: with an end that training never links, and reversed.
_MOST_CUT_OFF, _MOST_REVERSED = 0.1, 0.7
_USERS_AND_ITEMS = re.compile(r"(user|customer|buyer|visitor).* (item|product|movie|artist|book|song|track)", re.I)


def split_warnings(dataset: Links, split: Split) -> list[str]:
    space, warnings = PairSpace.of(dataset), []
    shown = np.concatenate([split.train, split.val]) if dataset.pairs.carried else split.train
    known, tested = pairs.link_ends(dataset, shown), pairs.link_ends(dataset, split.test)
    cut_off = (~np.isin(tested, known)).any(0).mean()
    if cut_off > _MOST_CUT_OFF:
        warnings.append(
            f"The split cuts nodes off: {cut_off:.0%} of the test links have an end with no training link. "
            "A model can tell such links by their degrees alone, which makes its scores optimistic."
        )
    sources = np.unique(tested[0] if space.ordered else tested)
    sampled = ranking.sample_sources(sources, len(space.targets))
    if len(sampled) < len(sources):
        warnings.append(f"Test links are ranked for a sample of {len(sampled):,} of their {len(sources):,} sources.")
    reversed_share = np.isin(space.numbers(tested[::-1]), space.numbers(known)).mean() if space.directed else 0
    if reversed_share > _MOST_REVERSED:
        warnings.append(
            f"{reversed_share:.0%} of the test links are the reverse of a training link, which makes them easy. "
            "If each link is listed both ways, leave out --directed."
        )
    if dataset.sides is None and _looks_bipartite(dataset):
        warnings.append(
            "The graph looks bipartite. If its links join two sets, such as users and items, pass --bipartite."
        )
    return warnings


def _looks_bipartite(dataset: Links) -> bool:
    """Whether the columns name users and items, no source is a target, or there are many cycles and none is odd."""
    edges, nodes = without_loops(dataset.edge_index), len(dataset.nodes)
    columns = " ".join(dataset.layout.tables.get("edges", {}).get("ends", []))
    if _USERS_AND_ITEMS.match(columns) or not np.isin(edges[0], edges[1]).any():
        return True
    graph = adjacency(edges, nodes)
    components = csgraph.connected_components(graph, directed=False)[0]
    # The bipartite double cover has two copies of each component that has no odd cycle.
    double_cover = sparse.block_array([[None, graph], [graph, None]])
    has_no_odd_cycle = csgraph.connected_components(double_cover, directed=False)[0] == 2 * components
    return bool(has_no_odd_cycle and graph.nnz // 2 > 1.1 * nodes)
