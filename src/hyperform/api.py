"""`fit` and `load`, and the run that they return."""

import logging
from dataclasses import fields
from pathlib import Path
from typing import Any

import pandas as pd
from torch import nn

from hyperform.data.dataset import Dataset
from hyperform.data.read import read
from hyperform.errors import InputError
from hyperform.options import Inputs, parse
from hyperform.training import folder, predictions
from hyperform.training.console import Progress, describe
from hyperform.training.experiment import Results, conduct
from hyperform.training.member import find_device
from hyperform.training.plan import make_plan

__all__ = ["Run", "fit", "load"]

_log = logging.getLogger("hyperform")

_MOST_NAMED = 10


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
        """Each split's network."""
        return [member.network for member in self._results.members]

    def save(self, out: str | Path) -> None:
        """Write the run folder. `out` must be new or empty."""
        folder.save(self._results, Path(out))
        self.path = Path(out)

    def predict(
        self,
        data: Any = None,
        run: int | None = None,
        ensemble: bool = False,
        device: str = "auto",
        verbose: bool = False,
        **inputs: Any,
    ) -> pd.DataFrame:
        """`id`, `prediction` and `p_<class>` for each item, in input order, and `error` if any is unreadable.

        Args:
            data: As for `fit`. It may have nodes that training never saw, or be another graph.
            run: The split whose model predicts. The default is the first.
            ensemble: Average the models of all splits.
            device: A torch device.
            verbose: Print how the input was read.
            **inputs: The input's flags, such as `edges` and `nodes`.
        """
        members = self._results.members
        if ensemble and run is not None:
            raise InputError("Give --run or --ensemble, not both.")
        if not 0 <= (run or 0) < len(members):
            raise InputError(f"--run is {run}, but the splits are numbered from 0 to {len(members) - 1}.")
        taken = [setting.name for setting in fields(Inputs) if setting.metadata.get("predicts")]
        for name in inputs.keys() - taken:
            raise InputError(
                f"predict has no option {name!r}: it reads columns as training did. It takes {', '.join(taken)}."
            )
        with Progress(verbose):
            dataset = read(data, Inputs.take(inputs), self._results.layout)
            _tell_notes(dataset)
        chosen = members if ensemble else [members[run or 0]]
        decoded = [(member.targets, member.predict(dataset, find_device(device))) for member in chosen]
        return predictions.table(dataset, *predictions.averaged(decoded))

    def __repr__(self) -> str:
        scores, count = self.metrics, len(self.metrics["test"])
        mean = "undefined" if scores["test_mean"] is None else f"{scores['test_mean']:.4f}"
        spread = "" if scores["test_std"] is None else f" +- {scores['test_std']:.4f} over {count} splits"
        return f"{scores['label']}: test {scores['metric']} {mean}{spread}"


def fit(data: Any = None, out: str | Path | None = None, verbose: bool = False, **options: Any) -> Run:
    """Train, choose on validation data, and score on test data.

    Args:
        data: A data set's name, a PyG `Data`, or a list or `Dataset` of them. Leave it out to give `edges` and
            `nodes`, `molecules` or `paths`, as files or DataFrames, or the folder `meshes` or `tu`.
        out: The run folder to write. Without it nothing is written until `Run.save`.
        verbose: Print what was inferred, and show progress.
        **options: The flags of `hyperform train`, with underscores: `target="label"`, `weight_decay=0`.

    Raises:
        InputError: A file, column or option is wrong.

    >>> run = fit("disease-tree", epochs=3)
    >>> list(run.predict("disease-tree").columns)
    ['id', 'prediction', 'p_healthy', 'p_infected']
    """
    inputs, settings = parse(options)
    if out is not None:
        folder.check_free(Path(out))
    with Progress(verbose) as progress:
        dataset = read(data, inputs, task=settings.task)
        _tell_notes(dataset)
        plan = make_plan(dataset, settings)
        describe(dataset, plan)
        run = Run(conduct(dataset, plan, progress))
        if out is not None:
            run.save(out)
    return run


def load(path: str | Path) -> Run:
    """The run in a folder. Nothing in it is unpickled."""
    return Run(folder.load(Path(path)), Path(path))


def _tell_notes(dataset: Dataset) -> None:
    for features in (dataset.nodes, dataset.edges, dataset.items):
        if features is not None and (missing := features.missing()):
            dataset.notes.append(f"{missing:,} missing feature values are filled with their training means.")
    if errors := list(dataset.errors.values()):
        dataset.notes += [f"{dataset.name}, {error}" for error in errors[:_MOST_NAMED]]
        rest = ", and the column `error` of the predictions names each" if len(errors) > _MOST_NAMED else ""
        dataset.notes.append(f"{len(errors):,} of {len(dataset.ids):,} {dataset.layout.kind} could not be read{rest}.")
    for note in dataset.notes:
        _log.warning("%s", note)
