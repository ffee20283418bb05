"""A trained run, and all that can be done with one."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd
from torch import nn

from hyperform.io.output_formats import PAGE
from hyperform.io.writing import write_bytes
from hyperform.data.inputs import Inputs
from hyperform.errors import InputError, listing
from hyperform.options import known_options
from hyperform.runs import folder, outputs, unfinished
from hyperform.runs.results import Results
from hyperform.schema import Option, Source, Values, checked
from hyperform.tasks import TASKS
from hyperform.tasks.base import Query, find_task
from hyperform.training.processes import find_device
from hyperform.training.progress import Progress

_TOP = Option(int, "", least=1)


class Run:
    """A trained model for each split, with its scores. `fit` and `load` make it."""

    def __init__(self, results: Results, path: Path | None = None) -> None:
        self._results, self.path = results, path

    @property
    def metrics(self) -> dict[str, Any]:
        """The content of metrics.json."""
        return self._results.metrics

    @property
    def predictions(self) -> pd.DataFrame:
        """The content of predictions.csv."""
        return self._results.predictions

    @property
    def history(self) -> pd.DataFrame:
        """Each epoch's losses and validation score."""
        return self._results.history

    @property
    def networks(self) -> list[nn.Module]:
        """Each split's networks, and last any that were refitted."""
        return [network for predictor in self._results.predictors for network in predictor.networks]

    def save(self, out: str | Path) -> None:
        """Write the run folder. `out` must be new or empty."""
        unfinished.save(self._results, Path(out))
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
        data: Any = None,
        run: int | None = None,
        ensemble: bool = False,
        device: str = "auto",
        verbose: bool = False,
        pairs: Source = None,
        top: int | None = None,
        **inputs: Any,
    ) -> pd.DataFrame:
        """Predict each item, in input order: `id`, `prediction`, `p_<class>`, and `error` if any is unreadable.

        Molecules also get `smiles`, the `nearest` training molecule and its `similarity`, and an ensemble's `spread`.
        Links get a `score` that orders them, their `distance`, and how many `common_neighbours` they have, `via` whom.

        Args:
            data: As for `fit`. It may have nodes that training never saw, or be another graph.
            run: The split whose model predicts. The default is the refitted model, or else the first.
            ensemble: Average the models of all splits.
            device: A torch device.
            verbose: Print how the input was read.
            pairs: For links, a table of `source` and `target` to score.
            top: For links, how many new ones to find for each node. Without `pairs` the default is 10.
            **inputs: The input's flags, such as `edges` and `nodes`.
        """
        own = {"pairs": pairs, "top": top}
        return self._command("predict", own, device, verbose, data, inputs, run=run, ensemble=ensemble)

    def evaluate(
        self,
        data: Any = None,
        run: int | None = None,
        ensemble: bool = False,
        device: str = "auto",
        verbose: bool = False,
        pairs: Source = None,
        target: str | list[str] | None = None,
        **inputs: Any,
    ) -> dict[str, Any]:
        """Score the model: `scores` on the input's labelled `items`, and `new_scores` on the `new_items` among them.

        An item is new if the model neither trained nor validated on it. The arguments are those of `predict`, and:

        Args:
            pairs: For links, a table of `source`, `target` and `link`, 1 or 0. The model is not shown these links.
            target: The columns of labels, where they have other names than in training.
        """
        own = {"pairs": pairs, "target": Inputs(target=target).target}
        return self._command("evaluate", own, device, verbose, data, inputs, run=run, ensemble=ensemble)

    def embed(
        self,
        data: Any = None,
        manifold: str | None = None,
        run: int | None = None,
        device: str = "auto",
        verbose: bool = False,
        **inputs: Any,
    ) -> pd.DataFrame:
        """Embed each node, object or term: `id`, `x1`, `x2`, ..., with the space's curvature in `attrs["curvature"]`.

        `manifold` is "lorentz", the default, "poincare" or "klein". The other arguments are those of `predict`. A
        hierarchy takes no input.
        """
        return self._command("embed", {"manifold": manifold}, device, verbose, data, inputs, run=run)

    def nearest(
        self,
        id: object,
        top: int = 10,
        data: Any = None,
        run: int | None = None,
        device: str = "auto",
        verbose: bool = False,
        **inputs: Any,
    ) -> pd.DataFrame:
        """The `top` items whose points are nearest to that of one, with their `id` and `distance`.

        They are the run's own items, under the first split's model, unless an input is given as for `predict`. A term
        of a hierarchy may also be named by its name.
        """
        own, run = {"item": str(id), "top": _TOP.checked("top", top)}, self._unless_input(run, data, inputs)
        return self._command("nearest", own, device, verbose, data, inputs, run=run)

    def explore(
        self,
        out: str | Path | None = None,
        data: Any = None,
        device: str = "auto",
        verbose: bool = False,
        **inputs: Any,
    ) -> Path:
        """Write an offline page on which to explore the items of `nearest`: by default explore.html in the run."""
        path = self._page_path(out, "explore.html", inputs.values())
        from hyperform.report.explorer import page

        points = self._command("points", {}, device, verbose, data, inputs, run=self._unless_input(None, data, inputs))
        write_bytes(page(points, Path(self._results.source["name"]).name).encode(), path)
        return path

    def _page_path(self, out: str | Path | None, default_name: str, inputs: Iterable[object] = ()) -> Path:
        """The file for an HTML page, checked before any work is done."""
        if out is None:
            if self.path is None:
                raise InputError(f"This run has no folder for {default_name}. Name a file for the page.")
            # A run folder may come from someone else, and a link in it could point to any of the user's files.
            if (out := self.path / default_name).is_symlink():
                raise InputError(f"{out} is a symbolic link. Remove it, or name the file to write with --out.")
        outputs.check_output(Path(out), PAGE, inputs, self.path, self._results.source, self._results.layout)
        return Path(out)

    def _unless_input(self, run: int | None, data: Any, inputs: Values) -> int | None:
        """Without an input the default is the first split, whose points are stored."""
        return run if data is not None or Inputs(**inputs).given() else run or 0

    def place(
        self, terms: Source, top: int = 5, run: int | None = None, device: str = "auto", verbose: bool = False
    ) -> pd.DataFrame:
        """The `top` likeliest parents in the run's hierarchy for each term: `id`, `rank`, `parent` and `score`.

        Args:
            terms: A table with `id` and text, such as `name` and `definition`; or names, in a list or one a line. A
                term whose id is in the hierarchy is placed as if it were not.
            top: How many parents to give for each. The `score` is the probability that it is the right one.
            run: The split whose model places them.
            device: A torch device, for a text model.
            verbose: Print how the input was read.
        """
        return self._command("place", {"terms": terms, "top": _TOP.checked("top", top)}, device, verbose, run=run)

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
        own = {"source": source, "reference": reference} | checked({"beam": beam}, known_options())
        return self._command("translate", own, device, verbose)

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
        own = {"treebanks": (treebank, val_treebank, test_treebank)}
        return self._command("probe", own | checked({"seed": seed}, known_options()), device, verbose)

    def _command(
        self, name: str, own: Values, device: str, verbose: bool, data: Any = None, inputs: Any = (), **which: Any
    ) -> Any:
        """Have the run's task carry out a command with its `own` arguments. `which` chooses the predictors."""
        results, own = self._results, {key: value for key, value in own.items() if value is not None}
        if name not in (commands := results.task.commands):
            offered = listing(command for command in commands if command != "points")
            raise InputError(f"A run of the task {results.task.name} has no {name}. Use {offered}.")
        if others := [key for key in own if key not in commands[name]]:
            raise InputError(f"--{others[0]} is for a run with --task {_tasks_with(name, others[0])}.")
        numbers, place = self._numbers(**which), find_device(device)
        predictors = [results.predictors[number] for number in numbers]
        for predictor in predictors:
            if any(weights.isnan().any() for weights in predictor.networks.to(place).parameters()):
                raise InputError("The model is damaged: some of its weights are NaN.")
        with Progress(verbose) as progress:
            query = Query(predictors, numbers, results.layout, results.files, place, progress, data, dict(inputs))
            return getattr(results.task, name)(query, **own)

    def _numbers(self, run: int | None = None, ensemble: bool = False) -> list[int]:
        """The places of the predictors that `run` or `ensemble` asks for."""
        splits = len(self.metrics["test"])
        if ensemble and run is not None:
            raise InputError("Give --run or --ensemble, not both.")
        if not 0 <= (run or 0) < splits:
            raise InputError(f"--run is {run}, but the splits are numbered from 0 to {splits - 1}.")
        if ensemble:
            return list(range(splits))
        return [splits if run is None and self._results.options.get("refit") else run or 0]

    def __repr__(self) -> str:
        task = self._results.task
        return "\n".join([*task.headline(self.metrics), task.score_line(self.metrics)])


def _tasks_with(command: str, argument: str) -> str:
    """Name the tasks that have this argument of a command."""
    offered = {name: find_task(name).commands.get(command) for name in TASKS}
    return " or ".join(name for name, own in offered.items() if argument in (own or ()))


def load(path: str | Path) -> Run:
    """Open the run in a folder, or if it is unfinished its best model so far. Nothing in it is unpickled."""
    path = Path(path)
    return Run(folder.load(path) if folder.is_finished(path) else unfinished.load(path), path)
