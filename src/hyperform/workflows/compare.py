"""`compare`: several models on the same splits."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

from hyperform.api.run import load
from hyperform.api.train import Trainer, with_report
from hyperform.data.dataset import Dataset
from hyperform.data.read import log_notes
from hyperform.data.splits import Scoring
from hyperform.errors import InputError, check_choice, listing
from hyperform.io.destinations import check_folder
from hyperform.io.writing import write_table
from hyperform.learners import registry
from hyperform.learners.defaults import defaults_for
from hyperform.learners.profile import Profile
from hyperform.options import OptionValues, Source, flag
from hyperform.runs import store, unfinished, worker
from hyperform.runs.arguments import parse
from hyperform.runs.plan import Plan, describe, is_off, make_problem, plan_model, read_for, task_for
from hyperform.runs.results import Results
from hyperform.runs.train import evaluate_split
from hyperform.training import launching
from hyperform.training.processes import ProcessGroup
from hyperform.training.progress import Progress
from hyperform.workflows.comparison import Comparison, compared

# What all the models must share, whatever their own files say.
_SHARED = ("task", "device", *Scoring._fields)


def compare(
    data: Source = None,
    models: str | Sequence[str | Path] = (),
    out: str | Path | None = None,
    verbose: bool = False,
    resume: bool = False,
    devices: int | None = None,
    **options: object,
) -> Comparison:
    """Train several models on the same splits, five unless the data has its own, and set each against the first.

    Args:
        data: As for `fit`.
        models: Names of models, or TOML files from `tune`. The default is `train`'s model and its baselines.
        out: A folder for each model's run, and for comparison.csv.
        verbose: As for `fit`.
        resume: Go on with the comparison in `out`, given the same input and options. More models may be named.
        devices: As for `fit`. A model that runs in one process runs in the first.
        **options: As for `fit`. Each goes to the models that it applies to.

    Returns:
        The DataFrame `table` and the sentences `verdict`, which print together.
    """
    inputs, given = parse(options)
    names = [name.strip() for name in (models.split(",") if isinstance(models, str) else map(str, models))]
    folder = None if out is None else Path(out)
    if resume and folder is None:
        raise InputError("--resume needs --out, the folder of the comparison.")
    device = given.get("device", "auto")
    with Progress(verbose) as progress, launching.assembled(devices, device, worker.__name__) as group:
        if group.rank:
            return cast(Comparison, worker.follow_all(group))
        if folder:
            (check_folder if resume else store.check_free)(folder)
            given = _earlier_metric(folder) | given
        dataset = log_notes(read_for(data, inputs, given))
        planned = plans(dataset, given, [name for name in names if name], group.size, folder)
        first = next(iter(planned.values()))
        describe(first)
        runs = {}
        for name, plan in planned.items():
            trainer = Trainer(data, inputs, progress, group if plan.options.distributed else ProcessGroup())
            runs[name] = _train_or_resume(trainer, plan, folder / name if folder else None)
        comparison = compared(first.problem, runs)
        if folder:
            write_table(comparison.table, folder / "comparison.csv")
        return group.broadcast(comparison)


def plans(
    dataset: Dataset, given: OptionValues, models: Sequence[str], processes: int, folder: Path | None
) -> dict[str, Plan]:
    """Plan each model, or TOML file of a model's options. Each gets those of the given options that apply to it.

    A model whose run has begun in the `folder` keeps the options that it began with, whatever the defaults are now.
    """
    if "model" in given:
        raise InputError("compare takes --models, with commas between, and not --model.")
    task = task_for(dataset, given)
    given = task.compared_by(given) | given
    problem = make_problem(task, dataset, {"splits": task.splits_to_compare(dataset, given.get("split"))} | given)
    profile, defaults = Profile(task, problem), defaults_for(dataset.layout.kind, task.name)
    planned = {}
    unused = {name for name, value in given.items() if not is_off(name, value)}
    for entry in models or (defaults.model, *defaults.compared):
        if entry.endswith(".toml"):
            of_file = {name: value for name, value in parse({"config": entry})[1].items() if name not in _SHARED}
            of_model = {"model": defaults.tuned} | of_file
        else:
            check_choice("Each of --models", entry, registry.model_names())
            of_model = {"model": entry}
        name = Path(entry).stem
        if name in planned:
            raise InputError(f"--models names {name} twice.")
        options_class = registry.options_class(of_model["model"], task.name)
        applicable = options_class.applicable(profile)
        shared = {key: value for key, value in given.items() if key in applicable}
        # A file lists the switches that are off too. Those must not keep a shared flag from its model.
        values = of_model | shared | {key: value for key, value in of_model.items() if not is_off(key, value)}
        if folder and unfinished.has_begun(folder / name):
            planned[name] = Plan(task, problem, unfinished.earlier_options(folder / name, values))
        else:
            planned[name] = plan_model(task, problem, values, processes if options_class.distributed else 1)
        unused -= set(applicable)
    if unused:
        raise InputError(f"{flag(min(unused))} applies to none of {listing(planned)}.")
    if len(planned) < 2:
        raise InputError("--models needs two models or more.")
    return planned


def _earlier_metric(folder: Path) -> OptionValues:
    """A comparison that has begun goes on by its own metric, whatever the default is now."""
    begun = [run for run in sorted(folder.glob("*/")) if unfinished.has_begun(run)]
    return {"metric": store.read_header(begun[0]).options.metric} if begun else {}


def _train_or_resume(trainer: Trainer, plan: Plan, folder: Path | None) -> Results:
    """Train one model of a comparison, finish it, or open it. The time of a training that had begun is not known."""
    if folder is None or not unfinished.has_begun(folder):
        if folder and not unfinished.was_only_claimed(folder):
            store.check_free(folder)
        return trainer.train(plan, folder).results
    unfinished.check_data(folder, plan.task.digest(plan.problem))
    if not store.is_finished(folder):
        return replace(trainer.train(plan, folder, resume=True).results, seconds=[math.nan])
    results = with_report(load(folder).results, folder).results
    splits = range(len(plan.problem.splits))
    scorers = [evaluate_split(plan, number, results.learners[number]).score for number in splits]
    return replace(results, scorers=scorers, seconds=[math.nan])
