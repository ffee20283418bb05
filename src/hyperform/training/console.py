"""What a person watching a run sees. All of it goes to standard error."""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from hyperform.data.dataset import Dataset
from hyperform.errors import listing, printable
from hyperform.training import leaks
from hyperform.training.loop import Epoch
from hyperform.training.plan import Plan

_log = logging.getLogger("hyperform")

_MOST_NAMED = 10


class Progress(logging.Handler):
    """Shows the library's log and a bar for each training, or if not `verbose` nothing."""

    def __init__(self, verbose: bool) -> None:
        super().__init__()
        self.verbose, self.console = verbose, Console(stderr=True)

    def __enter__(self) -> "Progress":
        self._before = _log.level, _log.propagate
        # Inside another, that one shows the log.
        if self.verbose and not any(isinstance(handler, Progress) for handler in _log.handlers):
            _log.addHandler(self)
            _log.setLevel(logging.INFO)
            _log.propagate = False
        return self

    def __exit__(self, *error: object) -> None:
        _log.removeHandler(self)
        _log.setLevel(self._before[0])
        _log.propagate = self._before[1]

    def emit(self, record: logging.LogRecord) -> None:
        self.console.out(printable(record.getMessage()), highlight=False)

    @contextmanager
    def epochs(self, title: str, most: int, watch: Callable[[Epoch], None] | None) -> Iterator[Callable[[Epoch], None]]:
        columns = "{task.description}", bars.BarColumn(), bars.MofNCompleteColumn(), "{task.fields[scores]}"
        hidden = not (self.verbose and self.console.is_terminal)
        with bars.Progress(*columns, console=self.console, transient=True, disable=hidden) as bar:
            task = bar.add_task(title, total=most, scores="")

            def report(epoch: Epoch) -> None:
                validation = "" if math.isnan(epoch.val) else f", validation {epoch.val:.4f}"
                bar.update(task, completed=epoch.epoch, scores=f"loss {epoch.train_loss:.3f}{validation}")
                if watch:
                    watch(epoch)

            yield report


def tell_notes(dataset: Dataset) -> Dataset:
    for note in with_notes(dataset).notes:
        _log.warning("%s", note)
    return dataset


def with_notes(dataset: Dataset) -> Dataset:
    """With notes on what was filled in or could not be read."""
    for features in (dataset.nodes, dataset.edges, dataset.items):
        if features is not None and (missing := features.missing()):
            dataset.notes.append(f"{missing:,} missing feature values are filled with their training means.")
        if features is not None and (empty := sum(int((column == "").sum()) for column in features.categories)):
            dataset.notes.append(f"{empty:,} empty cells among categories count as a category of their own.")
    if errors := list(dataset.errors.values()):
        dataset.notes += [f"{dataset.name}, {error}" for error in errors[:_MOST_NAMED]]
        rest = ", and the column `error` of the predictions names each" if len(errors) > _MOST_NAMED else ""
        kind = "pairs" if dataset.pairs else dataset.layout.kind
        dataset.notes.append(f"{len(errors):,} of {len(dataset.ids):,} {kind} could not be read{rest}.")
    return dataset


def describe(plan: Plan) -> None:
    """Log how the input was understood and what was inferred from it, and warn of what would flatter the score."""
    options, dataset, layout, targets = plan.options, plan.dataset, plan.dataset.layout, plan.targets(0)
    kind = "directed" if layout.directed else "undirected"
    whole = "" if dataset.owner is None else f"{len(dataset.ids):,} {layout.kind} with "
    cells = (
        f"{dataset.edge_index.shape[1]:,} {kind} edges"
        if dataset.faces is None
        else f"{dataset.faces.shape[1]:,} faces"
    )
    cells = f"each joined to its {options.neighbours} nearest" if layout.edgeless else cells
    _log.info("%s: %s%s nodes, %s", dataset.name, whole, f"{len(dataset.nodes):,}", cells)
    key = {"molecules": "SMILES", "paths": "Time"}.get(layout.kind, "Graphs")
    roles = {
        "Ids": [layout.id_column] if layout.id_column else [],
        key: [layout.key_column] if layout.key_column else [],
        "Features of the whole": layout.items.numeric + layout.items.categorical,
        "Numeric features": layout.nodes.numeric,
        "Categorical features": layout.nodes.categorical,
        "Features": [] if layout.nodes else ["none given, so each node's degree profile"],
        "Edge features": [] if options.model == "nkf" else layout.edges.numeric + layout.edges.categorical,
        "Edge weights": [layout.edge_weight] if layout.edge_weight else [],
    }
    for role, names in roles.items():
        if names:
            _log.info("%s: %s", role, listing(names, 8))
    classes = f" (classes: {listing(targets.classes[0], 8)})" if len(targets.classes) == 1 else ""
    task = f"{options.task} {options.objective} of {listing(targets.names, 8)}{classes}"
    _log.info("Task: %s", "link prediction, against random pairs without a link" if options.task == "link" else task)
    sizes = "{:,} training, {:,} validation, {:,} test".format(*map(len, plan.splits[0]))
    rest = len(dataset.ids) - sum(map(len, plan.splits[0]))
    unused = f", {rest:,} unlabelled or unused" if rest else ""
    _log.info("Splits: %d, %s (%s%s)", len(plan.splits), options.split, sizes, unused)
    _log.info("Metric: %s", options.metric)
    if options.fanout:
        how = f"{options.fanout} neighbours a layer for batches of {options.batch_size:,}"
        _log.info("Graph: sampled, %s, %s", how, plan.why)
    elif options.fanout == 0:
        _log.info("Graph: whole at each step, %s", plan.why)
    for note in leaks.warnings(plan):
        dataset.notes.append(note)
        _log.warning("%s", note)
