"""`fit`: from a user's arguments to a trained run, in a new folder or in one that was begun."""

from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from hyperform.api.run import Run, load
from hyperform.data.inputs import Inputs
from hyperform.data.read import log_notes
from hyperform.errors import InputError
from hyperform.io.destinations import check_folder
from hyperform.learners.options import Options
from hyperform.options import Source
from hyperform.runs import store, unfinished, worker
from hyperform.runs.arguments import parse
from hyperform.runs.commands.registry import find_commands
from hyperform.runs.outputs import training_fingerprints
from hyperform.runs.plan import Plan, describe, make_plan, plan_again, read_for
from hyperform.runs.results import Results
from hyperform.runs.train import train_splits
from hyperform.training import launching
from hyperform.training.processes import ProcessGroup, find_device
from hyperform.training.progress import Progress


def fit(
    data: Source = None,
    out: str | Path | None = None,
    verbose: bool = False,
    resume: bool = False,
    devices: int | None = None,
    **options: object,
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
    inputs, given = parse(options)
    folder = None if out is None else Path(out)
    earlier = None
    if resume:
        if folder is None:
            raise InputError("--resume needs --out, the folder of the run.")
        check_folder(folder)
        earlier = unfinished.earlier_options(folder, given) if unfinished.has_begun(folder) else None
    device = earlier.device if earlier else given.get("device", "auto")
    with Progress(verbose) as progress, launching.assembled(devices, device, worker.__name__) as group:
        if group.rank:
            return Run(worker.follow(group))
        if folder and earlier:
            return _resume(Trainer(data, inputs, progress, group), earlier, folder)
        if resume and data is None and not inputs.given() - {"data_root"}:
            raise InputError(f"{folder} holds no run to go on with. Give the input, and it begins.")
        if folder and not (resume and unfinished.was_only_claimed(folder)):
            store.check_free(folder)
        plan = make_plan(log_notes(read_for(data, inputs, given)), given, group.size)
        describe(plan)
        return Trainer(data, inputs, progress, group).train(plan, folder)


@dataclass(frozen=True)
class Trainer:
    """Trains plans on one input, as rank 0 of a group of processes."""

    data: Source
    inputs: Inputs
    progress: Progress
    group: ProcessGroup

    def train(self, plan: Plan, folder: Path | None, resume: bool = False) -> Run:
        """Train, and write the run folder if there is one."""
        fingerprints = training_fingerprints(self.data, self.inputs)
        stored_inputs = unfinished.stored_inputs(self.data, self.inputs)
        claim = unfinished.claimed(folder, plan, stored_inputs, fingerprints, resume) if folder else nullcontext()
        with claim as checkpoints:
            with self.group.active():
                results = train_splits(self.group.broadcast(plan), self.progress, checkpoints)
            results.source["files"] = fingerprints
            device = find_device(plan.options.device)
            results.files |= find_commands(plan.task.name).report_files(plan, results.learners[0], device)
            if folder:
                store.save(results, folder)
        return with_report(results, folder)


def with_report(results: Results, folder: Path | None) -> Run:
    """The run of some results, whose report is written if its folder lacks one."""
    run = Run(results, folder)
    if folder and not (folder / "report.html").exists():
        run.report()
    return run


def _resume(trainer: Trainer, options: Options, folder: Path) -> Run:
    """Finish the run in a folder, or open it if it is finished. Any input that is given must be the run's own."""
    is_finished = store.is_finished(folder)
    has_input = trainer.data is not None or bool(trainer.inputs.given() - {"data_root", "censored"})
    if not has_input and not is_finished:
        stored = store.read_config(folder).get("inputs")
        if not stored:
            raise InputError(f"{folder} began with data in memory. Give that again.")
        inputs = Inputs.parse(stored | {name: getattr(trainer.inputs, name) for name in trainer.inputs.given()})
        trainer = Trainer(None, inputs, trainer.progress, trainer.group)
    if has_input or not is_finished:
        dataset = log_notes(read_for(trainer.data, trainer.inputs, options.to_json()))
        plan = plan_again(dataset, options, trainer.group.size)
        unfinished.check_data(folder, plan.task.digest(plan.problem))
        describe(plan)
        if not is_finished:
            return trainer.train(plan, folder, resume=True)
    results = trainer.group.broadcast(load(folder).results)
    unfinished.tidy(folder)
    return with_report(results, folder)
