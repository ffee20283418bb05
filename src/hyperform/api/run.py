"""A trained run, and all that can be done with one."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from torch import nn

from hyperform.data import links
from hyperform.data.dataset import Dataset
from hyperform.data.files import read_table
from hyperform.data.read import read
from hyperform.data.writing import write_bytes
from hyperform.errors import InputError
from hyperform.options import Inputs, Source
from hyperform.training import embedding, evaluation, folder, predictions
from hyperform.training.console import Progress, tell_notes
from hyperform.training.experiment import Results
from hyperform.training.links import likeliest
from hyperform.training.member import find_device
from hyperform.training.targets import Targets

_TOP = 10
_NO_TRANSLATOR = "This run is not a translator. Train one with --source and --translation."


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
        return [network for member in self._results.members for network in member.networks]

    def save(self, out: str | Path) -> None:
        """Write the run folder. `out` must be new or empty."""
        folder.check_free(Path(out))
        self._write(Path(out))
        self.path = Path(out)
        if self.metrics["finished"]:
            self.report()

    def report(self, out: str | Path | None = None) -> Path:
        """Write the report, one HTML file that works offline: by default report.html in the run folder."""
        if not self.metrics["finished"]:
            raise InputError("The run is unfinished, and has no scores to report. Finish it with train --resume.")
        if out is None and self.path is None:
            raise InputError("This run has no folder. Name a file for the report.")
        from hyperform.report.page import page

        path = Path(self.path or "", "report.html") if out is None else Path(out)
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
        """`id`, `prediction` and `p_<class>` for each item, in input order, and `error` if any is unreadable.

        Molecules also get `smiles`, the `nearest` training molecule and its `similarity`, and an ensemble's `spread`.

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
        numbers = self._numbers(run, ensemble)
        self._check_links(pairs=pairs, top=top)
        if top is not None and (pairs is not None or not isinstance(top, int) or top < 1):
            raise InputError("Give --pairs, or else --top with a whole number of at least 1.")
        with Progress(verbose):
            dataset = self._read(data, inputs)
            if pairs is not None:
                dataset = links.with_table(dataset, read_table(pairs, "pairs"))
            elif self._results.options.task == "link":
                members, place = [self._results.members[number] for number in numbers], find_device(device)
                dataset = links.with_pairs(dataset, likeliest(members, dataset, top or _TOP, place))
            targets, each = self._decoded(tell_notes(dataset), numbers, device)
        rows = predictions.table(dataset, targets, each.mean(0))
        if dataset.structures is None:
            return rows
        return predictions.with_trust(rows, dataset, each, self._results.keys(numbers, "train"))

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
        """The `scores` on the input's labelled `items`, and the `new_scores` on the `new_items` among them.

        An item is new if the model neither trained nor validated on it. The arguments are those of `predict`, and:

        Args:
            pairs: For links, a table of `source`, `target` and `link`, 1 or 0. The model is not shown these links.
            target: The columns of labels, where they have other names than in training.
        """
        numbers, names = self._numbers(run, ensemble), Inputs(target=target).target  # type: ignore[arg-type]
        self._check_links(pairs=pairs)
        with Progress(verbose):
            if self._results.options.task != "link":
                dataset = self._read(data, inputs, names, self._results.members[0].targets.names)
            elif pairs is None:
                raise InputError(
                    "A model of links is scored on --pairs: a table of source, target, and link as 1 or 0."
                )
            else:
                column = names[0] if names else links.TARGET
                dataset = links.with_table(self._read(data, inputs), read_table(pairs, "pairs"), column)
                dataset = links.without(dataset, np.flatnonzero(dataset.readable()))
            targets, each = self._decoded(tell_notes(dataset), numbers, device)
            seen = self._results.keys(numbers, "train", "val")
            return evaluation.scored(dataset, targets, each.mean(0), self.metrics["metric"], seen)

    def embed(
        self,
        data: Any = None,
        manifold: str | None = None,
        run: int | None = None,
        device: str = "auto",
        verbose: bool = False,
        **inputs: Any,
    ) -> pd.DataFrame:
        """`id` and `x1`, `x2`, ... for each node or object, with the space's curvature in `attrs["curvature"]`.

        `manifold` is "lorentz", the default, "poincare" or "klein". The other arguments are those of `predict`.
        """
        member = self._results.members[self._numbers(run, False)[0]]
        with Progress(verbose):
            return embedding.embedded(member, tell_notes(self._read(data, inputs)), manifold, find_device(device))

    def translate(
        self,
        source: Source,
        reference: Source = None,
        beam: int | None = None,
        device: str = "auto",
        verbose: bool = False,
    ) -> pd.DataFrame:
        """A translator's `translation` of each `source` line, in input order.

        Args:
            source: A text file with one sentence a line, or a list of sentences.
            reference: Their true translations, likewise. The result's `attrs` then hold `bleu` and its `signature`.
            beam: The hypotheses that the search keeps. The default is the run's.
            device: A torch device.
            verbose: Print how the input was read.
        """
        raise InputError(_NO_TRANSLATOR)

    def probe(
        self,
        treebank: str | Path,
        val_treebank: str | Path | None = None,
        test_treebank: str | Path | None = None,
        seed: int = 0,
        device: str = "auto",
        verbose: bool = False,
    ) -> pd.DataFrame:
        """`uuas`, `dspr`, `root` and `nspr` of probes on a translator's encoder, and on two controls.

        The treebanks are CoNLL-U files. One that is not given is a tenth of `treebank`.
        """
        raise InputError(_NO_TRANSLATOR)

    def _write(self, out: Path) -> None:
        folder.save(self._results, out)

    def _numbers(self, run: int | None, ensemble: bool) -> list[int]:
        """Which members are meant."""
        splits = len(self.metrics["test"])
        if ensemble and run is not None:
            raise InputError("Give --run or --ensemble, not both.")
        if not 0 <= (run or 0) < splits:
            raise InputError(f"--run is {run}, but the splits are numbered from 0 to {splits - 1}.")
        if ensemble:
            return list(range(splits))
        return [splits if run is None and self._results.options.refit else run or 0]

    def _check_links(self, **given: Any) -> None:
        for name, value in given.items():
            if value is not None and self._results.options.task != "link":
                raise InputError(f"--{name} is for a run with --task link.")

    def _read(
        self, data: Any, inputs: dict[str, Any], renamed: list[str] | None = None, targets: list[str] | None = None
    ) -> Dataset:
        taken = [setting.name for setting in fields(Inputs) if setting.metadata.get("predicts")]
        for name in inputs.keys() - taken:
            raise InputError(
                f"A run has no option {name!r}: it reads columns as training did. It takes {', '.join(taken)}."
            )
        return read(data, Inputs.take(inputs | {"target": renamed}), self._results.layout, targets=targets)

    def _decoded(self, dataset: Dataset, numbers: list[int], device: str) -> tuple[Targets, np.ndarray]:
        members = [self._results.members[number] for number in numbers]
        return predictions.aligned([(m.targets, m.predict(dataset, find_device(device))) for m in members])

    def __repr__(self) -> str:
        scores, count = self.metrics, len(self.metrics["test"])
        mean = "undefined" if scores["test_mean"] is None else f"{scores['test_mean']:.4f}"
        spread = "" if scores["test_std"] is None else f" +- {scores['test_std']:.4f} over {count} splits"
        return f"{scores['label']}: test {scores['metric']} {mean}{spread}"
