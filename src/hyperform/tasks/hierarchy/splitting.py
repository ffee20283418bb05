"""Choosing the leaves of a hierarchy on which the placing of new terms is scored."""

import numpy as np
import pandas as pd

from hyperform.data.dataset import Split
from hyperform.data.kinds.hierarchies.dataset import Hierarchy

SPLIT_RULES = ("group", "random")
_MOST_HELD_OUT = 500
# No more of one parent's leaves are held out as a group, so that a few large families do not decide the score.
_LARGEST_GROUP = 10


def held_out_leaves(hierarchy: Hierarchy, rule: str, seed: int) -> Split:
    """Hold out a tenth of the leaves that have text for validation, and another tenth for testing.

    A leaf that is held out by itself is easy to place beside its siblings, whereas new terms often come as a family.
    So under the rule "group" half of each part consists of whole groups of siblings. Under "random" none does.
    """
    tree, random = hierarchy.tree, np.random.RandomState(seed)
    has_text = np.array([any(term) for term in hierarchy.terms])
    leaves = random.permutation(np.flatnonzero((tree.heights == 0) & (tree.depths > 0) & has_text))
    size = min(len(leaves) // 10, _MOST_HELD_OUT)
    grouped = leaves[:0]
    if rule == "group":
        # Each parent gets a random number, by which its group is drawn.
        groups = pd.Series(random.permutation(len(hierarchy.ids))[tree.parent[leaves]], index=leaves)
        grouped = groups.groupby(groups).head(_LARGEST_GROUP).sort_values(kind="stable").index.to_numpy()
        grouped = grouped[: min(size, len(grouped)) // 2 * 2]
    single = leaves[~np.isin(leaves, grouped)][: 2 * size - len(grouped)]
    val, test = map(np.union1d, np.split(grouped, 2), np.split(single, 2))
    return Split(np.setdiff1d(np.arange(len(hierarchy.ids)), np.r_[val, test]), val, test)
