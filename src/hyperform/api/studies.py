"""What starts from data: a look at it, one model, several side by side, and a search for settings."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from hyperform.api.loading import load, run_of
from hyperform.api.run import Run
from hyperform.data.dataset import Dataset
from hyperform.data.read import read
from hyperform.data.writing import write_table
from hyperform.errors import InputError
from hyperform.options import Inputs, Options, merged, parse
from hyperform.report.sample import sample_of
from hyperform.training import comparison, folder, inspection, launching, tuning, unfinished
from hyperform.training.console import Progress, describe, tell_notes, with_notes
from hyperform.training.plan import Plan, make_plan
from hyperform.training.teams import Team
from hyperform.training.translation import folder as translation_folder
from hyperform.training.translation import plan as translation

AnyPlan = Plan | translation.TranslationPlan


def _read(data: Any, inputs: Inputs, options: Options) -> Dataset:
    return tell_notes(read(data, inputs, task=options.task))


def _planned(data: Any, inputs: Inputs, options: Options, team: Team, resumed: Path | None = None) -> AnyPlan:
    plan: AnyPlan
    if translation.is_asked(data, inputs, options):
        if resumed and options.task != "translation":
            raise InputError(f"{resumed} began with other data, which were not text. Choose another --out.")
        vocabulary = translation_folder.read_vocabulary(resumed) if resumed else None
        plan = translation.make_plan(data, inputs, options, vocabulary)
    else:
        plan = make_plan(_read(data, inputs, options), options, team.size)
    if resumed:
        unfinished.check_data(resumed, plan.digest())
    describe(plan) if isinstance(plan, Plan) else plan.describe()
    return plan


def _trained(
    plan: AnyPlan, progress: Progress, team: Team, out: Path | None, inputs: dict[str, Any] | None, resume: bool = False
) -> Run:
    begin: Any = unfinished.begin if isinstance(plan, Plan) else translation_folder.begin
    with unfinished.claimed(out, partial(begin, plan), inputs, resume) if out else nullcontext() as journal:
        results = launching.carry_out(team.shared(plan), team, progress, journal)
        if isinstance(plan, Plan):
            results.sample = sample_of(plan, results.members[0])
        run = run_of(results, out)
        if out:
            run._write(out)
    return _reported(run)


def _reported(run: Run) -> Run:
    if run.path and not (run.path / "report.html").exists():
        run.report()
    return run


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
            or `tu`. For translation, give `source` and `translation`, as files or lists of sentences.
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
    given, out = merged(options), None if out is None else Path(out)
    inputs, settings = parse(given)
    if resume and out is None:
        raise InputError("--resume needs --out, the folder of the run.")
    earlier = unfinished.earlier_options(out, settings, given) if out and resume and unfinished.has_begun(out) else None
    with Progress(verbose) as progress, launching.assembled(devices, (earlier or settings).device) as team:
        if team.rank:
            return run_of(launching.follow(team))
        if out and earlier:
            return _resumed(data, inputs, earlier, out, progress, team)
        if out and not (resume and unfinished.was_only_claimed(out)):
            folder.check_free(out)
        plan = _planned(data, inputs, settings, team)
        return _trained(plan, progress, team, out, unfinished.stored_inputs(data, inputs))


def _resumed(data: Any, inputs: Inputs, options: Options, out: Path, progress: Progress, team: Team) -> Run:
    finished, bare = folder.is_finished(out), data is None and not inputs.given() - {"data_root"}
    if not (bare and finished):
        stored = folder.read_config(out).get("inputs") or {}
        if bare and not stored:
            raise InputError(f"{out} began with data in memory. Give that again.")
        inputs = replace(Inputs(**stored), data_root=inputs.data_root or stored.get("data_root")) if bare else inputs
        plan = _planned(data, inputs, options, team, resumed=out)
        if not finished:
            return _trained(plan, progress, team, out, None, resume=True)
    run = run_of(team.shared(load(out)._results), out)
    unfinished.tidy(out)
    return _reported(run)


def inspect(data: Any = None, **options: Any) -> inspection.Findings:
    """How `fit` would understand these arguments, what the graph is like, and which models to try.

    Returns:
        A dictionary that prints as text. Without a target, it speaks only of the columns and the graph.

    >>> inspect("disease-tree")["delta"]["value"]
    0.0
    """
    inputs, settings = parse(options)
    dataset = with_notes(read(data, inputs, task=settings.task, labelled=False))
    known = dataset.targets is not None or "link" in (settings.task, dataset.defaults.get("task"))
    return inspection.findings(dataset, make_plan(dataset, settings) if known else None)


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
            place = None if out is None else Path(out) / name
            runs[name] = _trained(plan, progress, Team(), place, unfinished.stored_inputs(data, inputs))._results
        result = comparison.compared(first, runs)
        if out is not None:
            write_table(result.table, Path(out) / "comparison.csv")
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
