"""The three ways to train: one model, several side by side, and a search for settings."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from hyperform.api.run import Run
from hyperform.data.dataset import Dataset
from hyperform.data.read import read
from hyperform.data.writing import write_csv
from hyperform.errors import InputError
from hyperform.options import Inputs, Options, merged, parse
from hyperform.training import comparison, folder, tuning
from hyperform.training.console import Progress, describe, tell_notes
from hyperform.training.experiment import conduct
from hyperform.training.plan import make_plan


def _read(data: Any, inputs: Inputs, options: Options) -> Dataset:
    return tell_notes(read(data, inputs, task=options.task))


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
        plan = make_plan(_read(data, inputs, settings), settings)
        describe(plan)
        run = Run(conduct(plan, progress))
        if out is not None:
            run.save(out)
    return run


def compare(
    data: Any = None,
    models: str | Sequence[str | Path] = (),
    out: str | Path | None = None,
    verbose: bool = False,
    **options: Any,
) -> comparison.Comparison:
    """Train several models on the same splits, five unless the data has its own, and set each against the first.

    Args:
        data: As for `fit`.
        models: Names of models, or TOML files from `tune`. The default is ours and the baselines that suit the task.
        out: A folder for each model's run, and for comparison.csv.
        verbose: As for `fit`.
        **options: As for `fit`. Each goes to the models that it applies to.

    Returns:
        The DataFrame `table` and the sentences `verdict`, which print together.
    """
    inputs, settings = parse(options)
    names = [name.strip() for name in (models.split(",") if isinstance(models, str) else map(str, models))]
    if out is not None:
        folder.check_free(Path(out))
    with Progress(verbose) as progress:
        plans, runs = comparison.plans(_read(data, inputs, settings), settings, list(filter(None, names))), {}
        describe(first := next(iter(plans.values())))
        for name, plan in plans.items():
            runs[name] = conduct(plan, progress)
            if out is not None:
                folder.save(runs[name], Path(out) / name)
        result = comparison.compared(first, runs)
        if out is not None:
            write_csv(result.table, Path(out) / "comparison.csv")
    return result


def tune(
    data: Any = None, *, out: str | Path, trials: int = 30, verbose: bool = False, **options: Any
) -> dict[str, Any]:
    """Search for a model's settings, on the validation items of the first split or of `splits`.

    Args:
        data: As for `fit`.
        out: The folder for the study and best.toml. A study that is there goes on.
        trials: How many trials the study should have in the end.
        verbose: As for `fit`.
        **options: As for `fit`. What is given is not searched.

    Returns:
        The best settings, as options for `fit`.
    """
    if not isinstance(trials, int) or trials < 1:
        raise InputError(f"--trials must be a whole number, at least 1, not {trials!r}.")
    given = merged(options)
    inputs, settings = parse(given)
    with Progress(verbose) as progress:
        count = settings.splits or (None if settings.split == "kfold" else 1)
        plan = make_plan(_read(data, inputs, settings), replace(settings, splits=count))
        describe(plan)
        return tuning.search(plan, set(given), trials, Path(out), progress)
