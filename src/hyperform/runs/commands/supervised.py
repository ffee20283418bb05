"""The commands of a run that predicts classes or regression targets."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch

from hyperform.data.dataset import Colours, Graph, Objects
from hyperform.data.kinds.registry import find_kind
from hyperform.data.read import log_notes
from hyperform.data.targets import Targets
from hyperform.errors import InputError
from hyperform.learners.base import Embedder, Learner, SupervisedLearner
from hyperform.options import JsonObject, Source
from hyperform.runs import novelty
from hyperform.runs import points as stored_points
from hyperform.runs.commands import sample
from hyperform.runs.commands.base import Commands, Query
from hyperform.runs.plan import Plan
from hyperform.runs.points import Points
from hyperform.runs.results import Results
from hyperform.tasks.supervised import scoring, tables
from hyperform.tasks.supervised.prediction import Prediction

ITEMS, SAMPLE = "items.csv", "sample.json"
# The size of the report's palette.
_MAX_COLOURS = 18
# Nodes with the ids of the run's own are those nodes if their labels agree by more than this (Cohen's kappa).
_SAME_LABELS = 0.9
# Two values of a regression target agree if they are within this share of its standard deviation.
_SAME_VALUE = 0.05


def supervised_part(learner: Learner) -> SupervisedLearner:
    """The learner itself, or its first member, for its targets and its encoding of features."""
    part = learner.find(SupervisedLearner)  # type: ignore[type-abstract]
    assert part is not None
    return part


def embedder_of(learner: Learner) -> Embedder:
    embedder = learner.find(Embedder)  # type: ignore[type-abstract]
    if embedder is None:
        raise InputError(f"This {learner.options.model} run has no embedding. For one, train with --model hkn.")
    return embedder


def parts_of_items(keys: np.ndarray, plan: Plan) -> pd.DataFrame:
    """The content of items.csv: each labelled item's `key`, and under each learner's number the part that it was in."""
    problem = plan.problem
    splits = [split._asdict() for split in problem.splits] + ([{"train": problem.items}] if plan.options.refit else [])
    columns = {"key": keys}
    for number, parts in enumerate(splits):
        columns[str(number)] = np.full(len(keys), "", dtype=object)
        for part, items in parts.items():
            columns[str(number)][items] = part
    return pd.DataFrame(columns).iloc[problem.items]


def _is_in(query: Query, *parts: str) -> np.ndarray:
    """For each row of items.csv, whether any of the query's learners had the item in one of these parts."""
    items = query.results.files[ITEMS]
    assert isinstance(items, pd.DataFrame)
    return items[list(map(str, query.numbers))].isin(parts).any(axis=1).to_numpy()


def keys_in(query: Query, *parts: str) -> np.ndarray:
    """The keys of the items that any of the query's learners had in one of these parts."""
    items = query.results.files[ITEMS]
    assert isinstance(items, pd.DataFrame)
    return items["key"].to_numpy(object)[_is_in(query, *parts)]


def shown_classes(results: Results) -> list[str]:
    """The first target's commonest classes, as many as a picture has colours for, in the order of all its classes."""
    targets = supervised_part(results.learners[0]).targets
    if not targets.classes:
        return []
    labels = results.predictions.target[results.predictions.run == 0][:: len(targets.names)]
    counts = labels.astype(object).value_counts().reindex(targets.classes[0], fill_value=0)
    commonest = set(counts.nlargest(_MAX_COLOURS).index)
    return [name for name in targets.classes[0] if name in commonest]


class SupervisedCommands(Commands):
    offered: Sequence[str] = ("predict", "evaluate", "embed", "nearest")
    report_sections: Sequence[str] = (
        *("summary", "scores", "worst", "errors", "leaderboard", "curves"),
        *("embedding", "contributions", "forms", "kernel"),
    )
    file_names: Sequence[str] = (ITEMS, SAMPLE, stored_points.FILE)
    checkpoint_file_names = (ITEMS,)

    def input_files(self, plan: Plan) -> dict[str, object]:
        return {ITEMS: parts_of_items(plan.problem.kind.item_keys(plan.problem.dataset), plan)}

    def report_files(self, plan: Plan, learner: Learner, device: torch.device) -> dict[str, object]:
        graph, embedder = plan.problem.dataset, learner.find(Embedder)  # type: ignore[type-abstract]
        assert isinstance(graph, Graph)
        if embedder is None:
            return {SAMPLE: {}}
        targets = supervised_part(learner).targets
        if isinstance(graph, Objects):
            drawn = sample.of_objects(plan.problem, learner, embedder, targets, device)
        else:
            drawn = sample.of_nodes(graph, embedder, targets, device)
        if not stored_points.are_few_enough(len(graph.ids), len(drawn["points"][0])):
            return {SAMPLE: drawn}
        return {SAMPLE: drawn, stored_points.FILE: _points_of(graph, learner, device).to_bytes()}

    def check_files(self, results: Results) -> None:
        items = results.files[ITEMS]
        assert isinstance(items, pd.DataFrame)
        if len(items.columns) <= len(results.learners):
            raise ValueError("its files differ in the number of splits")

    def title(self, results: Results) -> str:
        assert results.layout is not None
        names = supervised_part(results.learners[0]).targets.names
        more = " and more" if names[8:] else ""
        return f"{results.metrics['objective'].capitalize()} of {results.layout.kind} by {', '.join(names[:8])}{more}"

    def trivial_scores(self, results: Results) -> dict[str, list[float]]:
        return scoring.trivial_scores(results.predictions, [supervised_part(one).targets for one in results.learners])

    def predict(self, query: Query, pairs: Source, top: int | None) -> pd.DataFrame:
        refuse_link_arguments(pairs, top)
        graph = read_input(query)
        prediction = predicted(query, graph)
        rows = tables.of_items(graph, prediction)
        if isinstance(stored := query.results.files.get(novelty.FILE), bytes) and isinstance(graph, Objects):
            novelties = np.full(len(graph.ids), np.nan)
            novelties[graph.readable()] = novelty.of_readable(stored, _is_in(query, "train", "val"), graph)
            novelty.warn_of_many(graph, novelties[graph.readable()])
            rows["novelty"] = novelties.repeat(len(prediction.targets.names))
        return find_kind(graph.layout.kind).annotate(rows, graph, prediction.spread(), keys_in(query, "train"))

    def evaluate(self, query: Query, pairs: Source, target: list[str] | None) -> JsonObject:
        refuse_link_arguments(pairs, None)
        graph = read_input(query, supervised_part(query.learner).targets, target)
        prediction = predicted(query, graph)
        return scoring.evaluation(graph, prediction, query.results.options.metric, self.seen(query, graph))

    def seen(self, query: Query, graph: Graph) -> np.ndarray:
        """Which items any of the query's learners trained or validated on."""
        keys = find_kind(graph.layout.kind).item_keys(graph)
        return np.isin(keys.astype(str), keys_in(query, "train", "val").astype(str))


class _ItemCommands(SupervisedCommands):
    """The commands for nodes and for whole objects, each of which has a point if the model has an embedding."""

    def embed(self, query: Query, manifold: str | None) -> pd.DataFrame:
        embedder_of(query.learner)
        graph = read_input(query)
        rows = _points_of(graph, query.learner, query.device).table(manifold)
        return with_unreadable(rows, graph)

    def points(self, query: Query) -> Points:
        embedder_of(query.learner)
        return (
            _points_of(read_input(query), query.learner, query.device) if query.has_input else stored_points_of(query)
        )

    def explored_points(self, query: Query) -> Points:
        embedder_of(query.learner)
        targets = supervised_part(query.learner).targets
        if query.has_input:
            graph = read_input(query)
            points, rows = (
                _points_of(graph, query.learner, query.device),
                tables.of_items(graph, predicted(query, graph)),
            )
        else:
            points, rows = stored_points_of(query), query.results.predictions.query("run == 0")
        rows = rows[:: len(targets.names)]
        rows = rows[rows.prediction.notna()].reindex(columns=["target", "prediction"])
        shown = rows.astype(object).map(
            lambda cell: "" if pd.isna(cell) else cell if targets.classes else f"{cell:.4g}"
        )
        colours = Colours(targets.names[0], list(points.groups) or shown.target.tolist())
        return points._replace(
            colours=colours, classes=shown_classes(query.results), predictions=shown.prediction.tolist()
        )


class ObjectCommands(_ItemCommands):
    """The commands for whole graphs, molecules, paths and meshes, which are recognised by their content."""

    file_names = (*SupervisedCommands.file_names, novelty.FILE)

    def report_files(self, plan: Plan, learner: Learner, device: torch.device) -> dict[str, object]:
        files = super().report_files(plan, learner, device)
        return files | {novelty.FILE: novelty.content(plan)} if plan.problem.kind.has_novelty else files


class NodeCommands(_ItemCommands):
    def seen(self, query: Query, graph: Graph) -> np.ndarray:
        """Which nodes any of the query's learners trained or validated on.

        Any two graphs may be numbered alike, so the key of a node whose id is a number has its features in it too.
        Features may be rounded or updated, though. So the ids decide alone if the labels show the nodes to be the same.
        """
        seen = super().seen(query, graph)
        targets = supervised_part(query.learner).targets
        if graph.targets is None or graph.targets.header != targets.names:
            return seen
        stored = _labels_of_seen_nodes(query)
        has_id = pd.Index(graph.ids).isin(stored.index)
        labels = (targets.class_names if targets.classes else targets.encode)(graph.targets)[has_id, 0]
        pairs = pd.DataFrame({"now": labels, "then": stored[graph.ids[has_id]].to_numpy()}).dropna()
        if pairs.empty:
            return seen
        if targets.classes:
            agreement = (pairs.now == pairs.then).mean()
            by_chance = np.square(pairs.then.value_counts(normalize=True)).sum()
        else:
            agreement = ((pairs.now - pairs.then.astype(float)).abs() < _SAME_VALUE * targets.scale[0]).mean()
            by_chance = 0
        return seen | has_id if agreement - by_chance > _SAME_LABELS * (1 - by_chance) else seen


def _labels_of_seen_nodes(query: Query) -> pd.Series:
    """The first target of each node that the query's learners trained or validated on, by its id."""
    rows, splits = query.results.predictions, len(query.results.metrics["test"])
    # The refitted learner comes after the splits', and has trained on the test items too.
    parts = ["train", "val"] if query.numbers[0] < splits else ["train", "val", "test"]
    rows = rows[rows.run.isin([number % splits for number in query.numbers]) & rows.split.isin(parts)]
    rows = rows.drop_duplicates("id")
    return pd.Series(rows.target.to_numpy(object), rows.id.to_numpy(object))


def stored_points_of(query: Query) -> Points:
    content = query.results.files.get(stored_points.FILE)
    if not isinstance(content, bytes) or query.numbers != [0]:
        raise InputError("The run has not stored these points. Give it the input too, as for embed.")
    return Points.from_bytes(content)


def refuse_link_arguments(pairs: Source, top: int | None) -> None:
    if pairs is not None or top is not None:
        raise InputError(f"{'--top' if pairs is None else '--pairs'} is for a run with --task link.")


def read_input(query: Query, targets: Targets | None = None, renamed: list[str] | None = None) -> Graph:
    """Read the query's input, and log its notes, with those on categories that the model has not learned."""
    graph = query.read(targets, renamed)
    assert isinstance(graph, Graph)
    graph.notes += supervised_part(query.learner).preparation.unknown(graph)
    log_notes(graph)
    return graph


def predicted(query: Query, graph: Graph) -> Prediction:
    """The prediction for every item, with NaN for those that could not be read."""
    items = np.flatnonzero(graph.readable())
    return query.learner.predict(graph, items, query.device).scattered(items, len(graph.ids))


def points_of_readable(graph: Graph, learner: Learner, device: torch.device) -> Points:
    """The points of all the items that could be read."""
    items = np.flatnonzero(graph.readable())
    if not len(items):
        raise InputError(f"{graph.name}: no item could be read.")
    return Points(graph.ids[items], *embedder_of(learner).embed(graph, items, device))


def _points_of(graph: Graph, learner: Learner, device: torch.device) -> Points:
    """`points_of_readable` with the items' classes. The points of one graph's nodes come with its edges."""
    points = points_of_readable(graph, learner, device)
    targets = supervised_part(learner).targets
    if targets.classes and graph.targets is not None and graph.targets.header == targets.names:
        labels = targets.class_names(graph.targets)[graph.readable(), 0]
        points = points._replace(groups=[label or "" for label in labels])
    if not isinstance(graph, Objects) and graph.edge_index.shape[1] <= stored_points.MOST_EDGES:
        points = points._replace(edges=graph.edge_index)
    return points


def with_unreadable(rows: pd.DataFrame, graph: Graph) -> pd.DataFrame:
    """A table of the readable items' points, with an empty row and an `error` for each of the others."""
    if not graph.errors:
        return rows
    every = rows.set_axis(np.flatnonzero(graph.readable())).reindex(range(len(graph.ids)))
    every = every.assign(id=graph.ids, error=every.index.map(graph.errors))
    every.attrs = rows.attrs
    return every
