"""The labelled pairs of a graph, and their split by time or by the user's column."""

from dataclasses import replace

import numpy as np

from hyperform.data.dataset import Graph, Links, Split, target_table
from hyperform.errors import InputError
from hyperform.tasks.links import pairs
from hyperform.tasks.links.space import NonLinks, PairSpace

_TRAIN, _VAL, _TEST = range(3)
# A random split deals the items to the parts in this order, which gives 85/5/10.
RANDOM_PATTERN = (_TRAIN, _VAL, _TRAIN, _TEST, *[_TRAIN] * 9, _TEST, *[_TRAIN] * 6)
# A split by time has the same shares.
_VALIDATED_FROM, _TESTED_FROM = 0.85, 0.9
# One link in so many validates. So a graph needs this many links, and as many non-links.
_VALIDATE_ONE_IN = 20


def labelled_pairs(graph: Graph, seed: int, use_own_split: bool) -> Links:
    """The graph with its links, and as many random non-links, as labelled items.

    With `use_own_split`, the times or the parts of the edges, if they have any, become the data set's split.
    """
    space, random = PairSpace.of(graph), np.random.default_rng(seed)
    links = space.links(graph.edge_index)
    non_links = NonLinks(space, links)
    if min(len(links), non_links.count) < _VALIDATE_ONE_IN:
        raise InputError(
            f"{graph.name} has {len(links):,} pairs of nodes with a link and {non_links.count:,} without. "
            f"--task link needs {_VALIDATE_ONE_IN} of each."
        )
    negatives = np.sort(random.choice(non_links.count, min(non_links.count, len(links)), replace=False))
    dataset = pairs.with_pairs(graph, np.hstack([space.pairs(links), non_links.take(negatives)]))
    labels = target_table(graph.name, np.repeat([1, 0], [len(links), len(negatives)]), [pairs.TARGET])
    dataset = replace(dataset, targets=labels, defaults={"objective": "classification"})
    if use_own_split and (graph.edge_time is not None or graph.edge_part is not None):
        return _with_own_split(dataset, links, random)
    return dataset


def _with_own_split(dataset: Links, links: np.ndarray, random: np.random.Generator) -> Links:
    """Split the links by their edges' parts or times, and the non-links at random in the same shares."""
    if dataset.edge_part is None:
        parts = _parts_by_time(dataset, links)
    else:
        parts = _parts_as_given(dataset, links)
        # A link's rows in a later part would add to its weight.
        link_of_edge = links.searchsorted(PairSpace.of(dataset).numbers(dataset.edge_index)).clip(max=len(links) - 1)
        is_loop = dataset.edge_index[0] == dataset.edge_index[1]
        last_part = np.where(is_loop, _TRAIN, parts[link_of_edge])
        dataset = pairs.keep_edges(dataset, np.flatnonzero(dataset.edge_part <= last_part))
    has_validation = bool((parts == _VAL).any())
    if not has_validation:
        parts[random.permutation(np.flatnonzero(parts == _TRAIN))[::_VALIDATE_ONE_IN]] = _VAL
    evenly_spaced = np.linspace(0, len(links) - 1, len(dataset.ids) - len(links)).astype(int)
    parts = np.append(parts, random.permutation(np.sort(parts)[evenly_spaced]))
    split = Split(*(np.flatnonzero(parts == part) for part in (_TRAIN, _VAL, _TEST)))
    test_sees_validation = dataset.edge_time is not None or not has_validation
    return replace(dataset, splits=[split], pairs=dataset.pairs._replace(carried=test_sees_validation))


def _least_of_each_link(graph: Graph, links: np.ndarray, edge_values: np.ndarray) -> np.ndarray:
    """For each of these links, whose numbers are ascending, the least value among its edges."""
    numbers = PairSpace.of(graph).numbers(graph.edge_index)
    counts = np.isin(numbers, links) & (graph.edge_index[0] != graph.edge_index[1])
    least = np.full(len(links), np.inf)
    np.minimum.at(least, links.searchsorted(numbers[counts]), edge_values[counts])
    return least


def first_times(graph: Graph, links: np.ndarray) -> np.ndarray:
    """When each of these links, whose numbers are ascending, was first made."""
    assert graph.edge_time is not None
    return _least_of_each_link(graph, links, graph.edge_time)


def _parts_by_time(graph: Graph, links: np.ndarray) -> np.ndarray:
    """Each link's part, by when it was first made. Links with the same time are in the same part."""
    times, time_of_link, counts = np.unique(first_times(graph, links), return_inverse=True, return_counts=True)
    if len(times) < 3:
        raise InputError(f"{graph.name}: a split by time needs links of three different times or more.")
    made_by = counts.cumsum()
    first_tested = np.clip(made_by.searchsorted(_TESTED_FROM * len(links)) + 1, 2, len(times) - 1)
    first_validated = np.clip(made_by.searchsorted(_VALIDATED_FROM * len(links)) + 1, 1, first_tested - 1)
    return np.digitize(time_of_link, [first_validated, first_tested])


def _parts_as_given(graph: Graph, links: np.ndarray) -> np.ndarray:
    """Each link's part, by the user's column. A link in several parts is in the earliest, and an empty cell trains."""
    assert graph.edge_part is not None
    parts = graph.edge_part.clip(_TRAIN)
    first, last = _least_of_each_link(graph, links, parts), -_least_of_each_link(graph, links, -parts)
    if repeated := int((first != last).sum()):
        graph.notes.append(f"{graph.name}: {repeated:,} links are in two parts of the split, and count in the earlier.")
    return first.astype(int)


def with_validation(dataset: Links, train: np.ndarray, val: np.ndarray, seed: int) -> tuple[Links, np.ndarray]:
    """Validation items, and a graph that lacks their links.

    If `val` is empty, as in a refit, a twentieth of the training links is held out, the latest if they have times, with
    as many non-links.
    """
    if len(val):
        return dataset, val
    count = 1 + len(train) // (2 * _VALIDATE_ONE_IN)
    shuffled = np.random.default_rng(seed).permutation(train)
    is_link = pairs.are_links(dataset, shuffled)
    links, non_links = shuffled[is_link], shuffled[~is_link]
    if dataset.edge_time is not None:
        links = np.sort(links)
        numbers = PairSpace.of(dataset).numbers(dataset.pairs.ends[:, links])
        links = links[first_times(dataset, numbers).argsort()]
    val = np.append(links[-count:], non_links[:count])
    return pairs.hide_items(dataset, val), val
