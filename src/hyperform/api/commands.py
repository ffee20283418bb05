"""The commands that train: `fit`, `compare` and `tune`."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from hyperform.api.run import Run, load
from hyperform.io.destinations import check_folder
from hyperform.io.writing import write_table
from hyperform.data.inputs import Inputs
from hyperform.data.read import noted
from hyperform.errors import InputError
from hyperform.options import parse
from hyperform.runs import folder, unfinished, worker
from hyperform.runs.fitting import train_splits
from hyperform.runs.outputs import Fingerprint, training_fingerprints
from hyperform.runs.plan import Plan, describe, make_plan, read_for
from hyperform.runs.results import Results
from hyperform.schema import Values
from hyperform.selection import comparison, study, tuning
from hyperform.training import launching
from hyperform.training.processes import ProcessGroup, find_device
from hyperform.training.progress import Progress


def fit(
    data: Any = None,
    out: str | Path | None = None,
    verbose: bool = False,
    resume: bool = False,
    devices: int | None = None,
    **options: Any,
) -> Run:
    """Train, choose on validation data, and score on test data.

    Args:
        data: A data set's name; a graph of PyG or NetworkX, or a list of them; or a sparse adjacency matrix. Leave it
            out to give `edges` and `nodes`, `molecules` or `paths`, as files or DataFrames, or the folder `meshes`
            or `tu`; or a `hierarchy`. For translation, give `source` and `translation`, as files or lists of sentences.
        out: The run folder to write. Without it nothing is written until `Run.save`.
        verbose: Print what was inferred, and show progress.
        resume: Go on with the run in `out`, if there is one. Its files and options need not be given again.
        devices: Train in so many processes, each on a GPU or a share of the CPU. Under torchrun, leave it out.
        **options: The flags of `hyperform train`, with underscores: `target="label"`, `weight_decay=0`.

    Raises:
        InputError: A file, column or option is wrong.

    >>> run = fit("disease-tree", epochs=3)
    >>> list(run.predict("disease-tree").columns)
    ['id', 'prediction', 'p_healthy', 'p_infected']
    """
    (inputs, given), out = parse(options), None if out is None else Path(out)
    if resume and out is None:
        raise InputError("--resume needs --out, the folder of the run.")
    if out and resume:
        check_folder(out)
    earlier = unfinished.earlier_options(out, given) if out and resume and unfinished.has_begun(out) else None
    device = (earlier or given).get("device", "auto")
    with Progress(verbose) as progress, launching.assembled(devices, device, worker.__name__) as group:
        if group.rank:
            return Run(worker.follow(group))
        if out and earlier:
            return _resumed(data, inputs, earlier, out, progress, group)
        if resume and data is None and not inputs.given() - {"data_root"}:
            raise InputError(f"{out} holds no run to go on with. Give the input, and it begins.")
        if out and not (resume and unfinished.was_only_claimed(out)):
            folder.check_free(out)
        describe(plan := make_plan(noted(read_for(data, inputs, given)), given, group.size))
        stored, fingerprints = unfinished.stored_inputs(data, inputs), training_fingerprints(data, inputs)
        return _carry_out(plan, progress, group, out, stored, fingerprints)


def _carry_out(
    plan: Plan,
    progress: Progress,
    group: ProcessGroup,
    out: Path | None,
    inputs: Values | None,
    fingerprints: list[Fingerprint],
    resume: bool = False,
) -> Run:
    """Train as rank 0 of a group, and write the run folder if there is one."""
    with unfinished.claimed(out, plan, inputs, fingerprints, resume) if out else nullcontext() as checkpoints:
        with group.active():
            results = train_splits(group.broadcast(plan), progress, checkpoints)
        results.source["files"] = fingerprints
        device = find_device(plan.settings.device)
        results.files |= results.predictors[0].report_files(plan.problem, plan.visible(0), device)
        if out:
            folder.save(results, out)
    return _reported(Run(results, out))


def _resumed(data: Any, inputs: Inputs, options: Values, out: Path, progress: Progress, group: ProcessGroup) -> Run:
    finished, bare = folder.is_finished(out), data is None and not inputs.given() - {"data_root", "censored"}
    if not (bare and finished):
        stored = folder.read_config(out).get("inputs") or {}
        if bare and not stored:
            raise InputError(f"{out} began with data in memory. Give that again.")
        if bare:
            inputs = Inputs(**stored | {name: inputs.values[name] for name in inputs.given()})
        dataset = noted(read_for(data, inputs, options, edition=folder.edition(out)))
        plan = make_plan(dataset, options, group.size, out if finished else out / folder.CHECKPOINT)
        unfinished.check_data(out, plan.task.digest(plan.problem))
        describe(plan)
        if not finished:
            return _carry_out(plan, progress, group, out, None, training_fingerprints(data, inputs), resume=True)
    run = Run(group.broadcast(load(out)._results), out)
    unfinished.tidy(out)
    return _reported(run)


def _reported(run: Run) -> Run:
    if run.path and not (run.path / "report.html").exists():
        run.report()
    return run


def compare(
    data: Any = None,
    models: str | Sequence[str | Path] = (),
    out: str | Path | None = None,
    verbose: bool = False,
    resume: bool = False,
    devices: int | None = None,
    **options: Any,
) -> comparison.Comparison:
    """Train several models on the same splits, five unless the data has its own, and set each against the first.

    Args:
        data: As for `fit`.
        models: Names of models, or TOML files from `tune`. The default is ours and the baselines that suit the task.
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
    if resume and out is None:
        raise InputError("--resume needs --out, the folder of the comparison.")
    with (
        Progress(verbose) as progress,
        launching.assembled(devices, given.get("device", "auto"), worker.__name__) as group,
    ):
        if group.rank:
            return worker.follow_all(group)
        if out is not None:
            (check_folder if resume else folder.check_free)(Path(out))
        dataset, stored = noted(read_for(data, inputs, given)), unfinished.stored_inputs(data, inputs)
        fingerprints = training_fingerprints(data, inputs)
        plans, runs = comparison.plans(dataset, given, list(filter(None, names)), group.size), {}
        describe(first := next(iter(plans.values())))
        for name, plan in plans.items():
            place, own = (
                None if out is None else Path(out) / name,
                group if plan.settings.recipe.distributed else ProcessGroup(),
            )
            if place and unfinished.has_begun(place):
                runs[name] = _taken_up(plan, place, progress, own, fingerprints)
                continue
            if place and not unfinished.was_only_claimed(place):
                folder.check_free(place)
            runs[name] = _carry_out(plan, progress, own, place, stored, fingerprints)._results
        result = comparison.compared(first.problem, runs)
        if out is not None:
            write_table(result.table, Path(out) / "comparison.csv")
        return group.broadcast(result)


def _taken_up(
    plan: Plan, place: Path, progress: Progress, group: ProcessGroup, fingerprints: list[Fingerprint]
) -> Results:
    """Finish one run of a comparison, or open it. Its time of training is not known."""
    unset = dict.fromkeys(unfinished.earlier_options(place, {}))
    unfinished.earlier_options(place, unset | folder.options_to_json(plan.options))
    unfinished.check_data(place, plan.task.digest(plan.problem))
    if folder.is_finished(place):
        results, device = _reported(load(place))._results, find_device(plan.settings.device)
        splits = enumerate(zip(results.predictors, plan.problem.splits, strict=False))
        results.predicted = [own.predict_split(plan.visible(number), split, device) for number, (own, split) in splits]
    else:
        results = _carry_out(plan, progress, group, place, None, fingerprints, resume=True)._results
    results.seconds = [math.nan]
    return results


def tune(
    data: Any = None, *, out: str | Path, trials: int = 30, verbose: bool = False, **options: Any
) -> dict[str, Any]:
    """Search for a model's settings, on the validation items of the first split or of `splits`.

    Args:
        data: As for `fit`.
        out: The folder for the study and best.toml. A study that is there goes on, with the options that it began with.
        trials: How many trials the study should have in the end.
        verbose: As for `fit`.
        **options: As for `fit`. What is given is not searched.

    Returns:
        The best settings, as options for `fit`.
    """
    if not isinstance(trials, int) or trials < 1:
        raise InputError(f"--trials must be a whole number, at least 1, not {trials!r}.")
    inputs, given = parse(options)
    check_folder(Path(out))
    with Progress(verbose) as progress:
        dataset = noted(read_for(data, inputs, given, edition=study.edition(Path(out))))
        return tuning.search(dataset, given, trials, Path(out), progress)
