"""Phylogenies in the Newick and NEXUS formats, which DendroPy reads."""

import math
import re
from collections import Counter

from hyperform.data.inputs import Inputs
from hyperform.data.kinds.hierarchies.terms import RawHierarchy, Term
from hyperform.errors import InputError, require
from hyperform.io.access import read_text

# The label of an inner node is often the support value of its clade, such as 98 or 0.9/85.
_SUPPORT_VALUE = re.compile(r"(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?(/[\d.]+)*")
# Bootstrap support is counted out of at most this many replicates.
_MAX_SUPPORT = 1000


def read_phylogeny(inputs: Inputs) -> RawHierarchy:
    """Read the first tree of a file, with its branch lengths.

    Nodes without a name get the ids clade-1, clade-2 and so on. A repeated name gets the suffixes -2, -3 and so on.
    """
    source = inputs.hierarchy
    dendropy = require("dendropy", "hierarchies")
    text = read_text(source).strip()
    is_nexus = text[:6].upper() == "#NEXUS"
    try:
        trees = dendropy.TreeList.get(
            data=text if text.endswith(";") else f"{text};",
            schema="nexus" if is_nexus else "newick",
            preserve_underscores=True,
            # Only taxa are looked up in the translate block of NEXUS, but they may not repeat.
            suppress_leaf_node_taxa=not is_nexus,
        )
    except RecursionError:
        raise InputError(f"{source} is nested too deeply to be read. Save it as a table of child and parent.") from None
    except (dendropy.utility.error.DataParseError, ValueError) as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"{source} is not {'NEXUS' if is_nexus else 'Newick'}: {cause}") from error

    nodes = list(trees[0].preorder_node_iter()) if trees else []
    labels = {node: (node.taxon.label if node.taxon else node.label) or "" for node in nodes}
    inner_labels = [label for node, label in labels.items() if node.is_internal() and _SUPPORT_VALUE.fullmatch(label)]
    leaf_labels = [label for node, label in labels.items() if node.is_leaf()]
    are_ids = _are_ids(inner_labels, leaf_labels, all_numbered=len(inner_labels) + len(leaf_labels) == len(nodes))
    id_of = {}
    terms: dict[str, Term] = {}
    suffixes_used = Counter[str]()
    for node, label in labels.items():
        name = "" if node.is_internal() and not are_ids and _SUPPORT_VALUE.fullmatch(label) else label
        term_id = name
        while not term_id or term_id in terms:
            suffixes_used[name] += 1
            term_id = f"{name}-{suffixes_used[name] + 1}" if name else f"clade-{suffixes_used[name]}"
        id_of[node] = term_id
        terms[term_id] = Term(name.replace("_", " "))
    notes = [f"{source} has {len(trees)} trees, and the first is read."] if len(trees) > 1 else []
    written = {(id_of[node], id_of[node.parent_node]): node.edge.length for node in nodes[1:]}
    return RawHierarchy(list(written), terms, notes, _branch_lengths(written, source, notes))


def _branch_lengths(
    written: dict[tuple[str, str], float | None], source: object, notes: list[str]
) -> dict[tuple[str, str], float]:
    """The length of every branch, or of none if one is missing. Neighbour joining can give lengths under 0."""
    lengths = {link: length for link, length in written.items() if length is not None and math.isfinite(length)}
    if not any(length > 0 for length in lengths.values()):
        return {}
    if missing := len(written) - len(lengths):
        notes.append(f"{source}: {missing:,} branches have no length, so every branch counts as 1.")
        return {}
    if negative := sum(length < 0 for length in lengths.values()):
        notes.append(f"{source}: {negative:,} branch lengths are negative, and count as 0.")
    return {link: max(0.0, length) for link, length in lengths.items()}


def _are_ids(inner_labels: list[str], leaf_labels: list[str], all_numbered: bool) -> bool:
    """Whether the numbers on the inner nodes are their ids, and not support values.

    Ids are distinct integers. They must also be too large for support values, or consecutive, or like the leaves' ids
    and on every node, including the root, which has no support.
    """
    if not inner_labels or not all(map(str.isdecimal, inner_labels)):
        return False
    if len(set(inner_labels) - set(leaf_labels)) < len(inner_labels):
        return False
    numbers = list(map(int, inner_labels))
    are_consecutive = max(numbers) - min(numbers) + 1 == len(numbers) > 2 and max(numbers) != 100
    return max(numbers) > _MAX_SUPPORT or are_consecutive or (all_numbered and all(map(str.isdecimal, leaf_labels)))
