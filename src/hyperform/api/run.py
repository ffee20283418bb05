"""A trained run, and all that can be done with one."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
from pydantic import Field
from torch import nn

from hyperform.data.inputs import Inputs
from hyperform.errors import InputError
from hyperform.io.output_formats import PAGE
from hyperform.io.writing import write_bytes
from hyperform.learners.ensemble import Ensemble
from hyperform.learners.options import SEED_LIMIT
from hyperform.options import JsonObject, OptionSet, OptionValues, Source
from hyperform.runs import outputs, store, unfinished
from hyperform.runs.alignment import aligned
from hyperform.runs.commands.base import Query
from hyperform.runs.commands.registry import find_commands
from hyperform.runs.results import Results
from hyperform.training.processes import find_device
from hyperform.training.progress import Progress

_log = logging.getLogger("hyperform")


class _Arguments(OptionSet):
    """The numbers that commands take."""

    top: int = Field(1, ge=1)
    beam: int | None = Field(None, ge=1, le=64)
    seed: int = Field(0, ge=0, lt=SEED_LIMIT)


class Run:
    """A trained model for each split, with its scores. `fit` and `load` make it."""

    def __init__(self, results: Results, path: Path | None = None) -> None:
        self.results = results
        self.path = path
        self._commands = find_commands(results.options.task)

    @property
    def metrics(self) -> JsonObject:
        """The content of metrics.json."""
        return self.results.metrics

    @property
    def predictions(self) -> pd.DataFrame:
        """The content of predictions.csv."""
        return self.results.predictions

    @property
    def history(self) -> pd.DataFrame:
        """Each epoch's losses and validation score."""
        return self.results.history

    @property
    def networks(self) -> list[nn.Module]:
        """Each split's networks, and last any that were refitted."""
        return [network for learner in self.results.learners for part in learner.walk() for network in part.networks]

    def save(self, out: str | Path) -> None:
        """Write the run folder. `out` must be new or empty."""
        unfinished.save(self.results, Path(out))
        self.path = Path(out)
        if self.metrics["finished"]:
            self.report()

    def report(self, out: str | Path | None = None) -> Path:
        """Write the report, one HTML file that works offline: by default report.html in the run folder."""
        if not self.metrics["finished"]:
            raise InputError("The run is unfinished, and has no scores to report. Finish it with train --resume.")
        path = self._page_path(out, "report.html")
        from hyperform.report.page import page

        write_bytes(page(self).encode(), path)
        return path

    def predict(
        self,
        data: Source = None,
        run: int | None = None,
        ensemble: bool = False,
        device: str = "auto",
        verbose: bool = False,
        pairs: Source = None,
        top: int | None = None,
        segments: bool = False,
        **inputs: object,
    ) -> pd.DataFrame:
        """Predict each item, in input order: `id`, `prediction`, `p_<class>`, and `error` if any is unreadable.

        Molecules also get `smiles`, the `nearest` training molecule and its `similarity`, and an ensemble's `spread`.
        Paths and meshes get their `novelty`. Under the task steps there is a row for each point, with its `time`.
        Links get a `score` that orders them, their `distance`, and how many `common_neighbours` they have, `via` whom.

        Args:
            data: As for `fit`. It may have nodes that training never saw, or be another graph.
            run: The split whose model predicts. The default is the refitted model, or else the first.
            ensemble: Average the models of all splits.
            device: A torch device.
            verbose: Print how the input was read.
            pairs: For links, a table of `source` and `target` to score.
            top: For links, how many new ones to find for each node. Without `pairs` the default is 10.
            segments: For the task steps, give a row for each stretch of one class, with its `start` and `end`.
            **inputs: The input's flags, such as `edges` and `nodes`.
        """
        with self._query(device, verbose, data, inputs, run, ensemble) as query:
            return self._commands.segments(query) if segments else self._commands.predict(query, pairs, top)

    def evaluate(
        self,
        data: Source = None,
        run: int | None = None,
        ensemble: bool = False,
        device: str = "auto",
        verbose: bool = False,
        pairs: Source = None,
        target: str | list[str] | None = None,
        **inputs: object,
    ) -> JsonObject:
        """Score the model: `scores` on the input's labelled `items`, and `new_scores` on the `new_items` among them.

        An item is new if the model neither trained nor validated on it. The arguments are those of `predict`, and:

        Args:
            pairs: For links, a table of `source`, `target` and `link`, 1 or 0. The model is not shown these links.
            target: The columns of labels, where they have other names than in training.
        """
        with self._query(device, verbose, data, inputs, run, ensemble) as query:
            return self._commands.evaluate(query, pairs, Inputs.parse({"target": target}).target)

    def embed(
        self,
        data: Source = None,
        manifold: str | None = None,
        run: int | None = None,
        device: str = "auto",
        verbose: bool = False,
        align_to: "Run | str | Path | None" = None,
        **inputs: object,
    ) -> pd.DataFrame:
        """Embed each node, object or term: `id`, `x1`, `x2`, ..., with the space's curvature in `attrs["curvature"]`.

        A hierarchy, and a map of free points, take no input. The other arguments are those of `predict`, and:

        Args:
            manifold: The coordinates: "poincare", "lorentz", "klein", or "tangent" for the tangent space at the origin.
                The default is "poincare" for hierarchies and maps, and otherwise "lorentz".
            align_to: An earlier run, or its folder. The points are turned and moved, as a whole, to match its points.
        """
        with self._query(device, verbose, data, inputs, run) as query:
            if align_to is None:
                rows = self._commands.embed(query, manifold)
            else:
                earlier = align_to if isinstance(align_to, Run) else load(align_to)
                with earlier._query(device, verbose=False, run=0) as earlier_query:
                    reference = earlier._commands.points(earlier_query)
                rows = self._commands.coordinates(aligned(self._commands.points(query), reference), manifold)
            if curvature := rows.attrs["curvature"]:
                _log.info("The points are in %s coordinates, at the curvature %.9g", rows.attrs["manifold"], curvature)
        return rows

    def nearest(
        self,
        id: object,
        top: int = 10,
        data: Source = None,
        run: int | None = None,
        device: str = "auto",
        verbose: bool = False,
        side: str | None = None,
        **inputs: object,
    ) -> pd.DataFrame:
        """The `top` items whose points are nearest to that of one, with their `id` and `distance`.

        They are the run's own items, under the first split's model, unless an input is given as for `predict`. A run
        that embeds paths or meshes without labels takes the item from that input, and its neighbours from its own.

        Args:
            id: An item's id, or a term's name, synonym or alternative id. With a list of them, the table has the
                neighbours of each, and a first column `query`.
            side: In a bipartite graph, "source" or "target" lists only the items of that side.
        """
        top = _Arguments.parse({"top": top}).top
        with self._query(device, verbose, data, inputs, self._unless_input(run, data, inputs)) as query:
            points, among = self._commands.points(query), self._commands.neighbour_candidates(query)
        if isinstance(id, str) or not isinstance(id, Iterable):
            return points.nearest(str(id), top, side, among)
        tables = {item: points.nearest(item, top, side, among) for item in map(str, id)}
        if not tables:
            raise InputError("nearest needs at least one item.")
        return pd.concat(tables, names=["query", None]).reset_index("query").reset_index(drop=True)

    def explore(
        self,
        out: str | Path | None = None,
        data: Source = None,
        device: str = "auto",
        verbose: bool = False,
        **inputs: object,
    ) -> Path:
        """Write an offline page on which to explore the items of `nearest`: by default explore.html in the run."""
        path = self._page_path(out, "explore.html", inputs.values())
        from hyperform.report.explorer import page

        with self._query(device, verbose, data, inputs, self._unless_input(None, data, inputs)) as query:
            points = self._commands.explored_points(query)
        write_bytes(page(points, Path(self.results.source["name"]).name).encode(), path)
        return path

    def _page_path(self, out: str | Path | None, default_name: str, inputs: Iterable[object] = ()) -> Path:
        """The file for an HTML page, checked before any work is done."""
        if out is None:
            if self.path is None:
                raise InputError(f"This run has no folder for {default_name}. Name a file for the page.")
            # A run folder may come from someone else, and a link in it could point to any of the user's files.
            if (out := self.path / default_name).is_symlink():
                raise InputError(f"{out} is a symbolic link. Remove it, or name the file to write with --out.")
        outputs.check_output(Path(out), PAGE, inputs, self.path, self.results.source, self.results.layout)
        return Path(out)

    def _unless_input(self, run: int | None, data: Source, inputs: OptionValues) -> int | None:
        """Without an input the default is the first split, whose points are stored."""
        return run if data is not None or Inputs.parse(inputs).given() else run or 0

    def place(
        self,
        terms: Source,
        top: int = 5,
        run: int | None = None,
        device: str = "auto",
        verbose: bool = False,
        skip_rows: int | None = None,
        delimiter: str | None = None,
    ) -> pd.DataFrame:
        """The `top` likeliest parents in the run's hierarchy for each term: `id`, `rank`, `parent` and `score`.

        Args:
            terms: A table with `id` and text, such as `name` and `definition`; or names, in a list or one a line. A
                term whose id is in the hierarchy is placed as if it were not.
            top: How many parents to give for each. The `score` is the probability that it is the right one.
            run: The split whose model places them.
            device: A torch device, for a text model.
            verbose: Print how the input was read.
            skip_rows: The number of lines above the header of a file of terms.
            delimiter: What separates its cells, if that is not detected.
        """
        top = _Arguments.parse({"top": top}).top
        with self._query(device, verbose, run=run, inputs={"skip_rows": skip_rows, "delimiter": delimiter}) as query:
            return self._commands.place(query, terms, top)

    def audit(
        self, top: int | None = None, run: int | None = None, device: str = "auto", verbose: bool = False
    ) -> pd.DataFrame:
        """The links of the run's hierarchy that look wrong or missing, the most suspect first.

        The columns are `child`, `parent`, `kind` ("doubtful" or "missing"), `score` and `reason`.

        Args:
            top: How many links to list. The default is all that are found.
            run: The split whose model judges them.
            device: A torch device.
            verbose: Print what is done.
        """
        top = None if top is None else _Arguments.parse({"top": top}).top
        with self._query(device, verbose, run=run) as query:
            return self._commands.audit(query)[:top]

    def translate(
        self,
        source: Source,
        reference: Source = None,
        beam: int | None = None,
        device: str = "auto",
        verbose: bool = False,
    ) -> pd.DataFrame:
        """Translate each line, in input order: the columns are `source` and `translation`.

        Args:
            source: A text file with one sentence a line, or a list of sentences.
            reference: Their true translations, likewise. The result's `attrs` then hold `bleu` and its `signature`.
            beam: The hypotheses that the search keeps. The default is the run's.
            device: A torch device.
            verbose: Print how the input was read.
        """
        beam = _Arguments.parse({"beam": beam}).beam
        with self._query(device, verbose) as query:
            return self._commands.translate(query, source, reference, beam)

    def probe(
        self,
        treebank: str | Path,
        val_treebank: str | Path | None = None,
        test_treebank: str | Path | None = None,
        seed: int = 0,
        device: str = "auto",
        verbose: bool = False,
    ) -> pd.DataFrame:
        """Measure the syntax in a translator's encoder and in two controls: `uuas`, `dspr`, `root` and `nspr`.

        The treebanks are CoNLL-U files. One that is not given is a tenth of `treebank`.
        """
        seed = _Arguments.parse({"seed": seed}).seed
        with self._query(device, verbose) as query:
            return self._commands.probe(query, (treebank, val_treebank, test_treebank), seed)

    @contextmanager
    def _query(
        self,
        device: str,
        verbose: bool,
        data: Source = None,
        inputs: OptionValues | None = None,
        run: int | None = None,
        ensemble: bool = False,
    ) -> Iterator[Query]:
        """Gather what a command needs, and show its log while the block runs."""
        numbers = self._numbers(run, ensemble)
        learners = [self.results.learners[number] for number in numbers]
        learner = learners[0] if len(learners) == 1 else Ensemble(learners[0].options, learners)
        networks = [network for part in learner.walk() for network in part.networks]
        if any(weights.isnan().any() for network in networks for weights in network.parameters()):
            raise InputError("The model is damaged: some of its weights are NaN.")
        with Progress(verbose) as progress:
            yield Query(self.results, learner, numbers, find_device(device), progress, data, inputs or {})

    def _numbers(self, run: int | None, ensemble: bool) -> list[int]:
        """The positions of the learners that `run` or `ensemble` asks for."""
        splits = len(self.metrics["test"])
        if ensemble and run is not None:
            raise InputError("Give --run or --ensemble, not both.")
        if not 0 <= (run or 0) < splits:
            raise InputError(f"--run is {run}, but the splits are numbered from 0 to {splits - 1}.")
        if ensemble:
            return list(range(splits))
        return [splits if run is None and self.results.options.refit else run or 0]

    def __repr__(self) -> str:
        task = self.results.task
        return "\n".join([*task.headline(self.metrics), task.score_line(self.metrics)])


def load(path: str | Path) -> Run:
    """Open the run in a folder, or if it is unfinished its best model so far. Nothing in it is unpickled."""
    path = Path(path)
    return Run(store.load(path) if store.is_finished(path) else unfinished.load(path), path)
