"""What a run will do, settled and checked before any training."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace

from hyperform.data.dataset import Dataset, Graph
from hyperform.data.inputs import Inputs
from hyperform.data.kinds.base import Purpose
from hyperform.data.kinds.registry import find_kind
from hyperform.data.read import read
from hyperform.data.splits import Problem, Scoring
from hyperform.errors import InputError, listing
from hyperform.learners import planning, registry
from hyperform.learners.defaults import defaults_for
from hyperform.learners.options import Options
from hyperform.learners.profile import Profile
from hyperform.options import OptionValues, Source, flag
from hyperform.tasks.base import Task
from hyperform.tasks.registry import find_task

_log = logging.getLogger("hyperform")

# These say only how long and how fast to train. A default model that has no epochs can do without them.
_SCHEDULE = ("epochs", "patience", "lr", "weight_decay", "average", "halve_every", "batch_size")


@dataclass(frozen=True)
class Plan:
    task: Task
    problem: Problem
    options: Options
    why: str = "as asked"  # the graph is sampled, or is not

    def visible(self, number: int) -> Dataset:
        """The data set as the learner of a split may see it."""
        return self.task.visible(self.problem.dataset, self.problem.splits[number])


def read_for(data: Source, inputs: Inputs, given: OptionValues, needs_target: bool = True) -> Dataset:
    """Read an input for training, as the task that is `given` wants it, if one is."""
    purpose = find_task(given["task"]).purpose if "task" in given else Purpose(may_lack_target=True)
    needs_target = needs_target and purpose.needs_target
    return read(data, inputs, replace(purpose, needs_target=needs_target, objective=given.get("objective")))


def task_for(dataset: Dataset, given: OptionValues) -> Task:
    kind = find_kind(dataset.layout.kind)
    name = given.get("task") or dataset.defaults.get("task", kind.tasks[0])
    for task in map(find_task, kind.tasks):
        if name in (task.name, task.requested_as):
            return task
    raise InputError(f"--task {name} does not apply: the items of {dataset.name} are {kind.name}.")


def make_problem(task: Task, dataset: Dataset, given: OptionValues) -> Problem:
    return task.make_splits(dataset, Scoring(**{name: given[name] for name in Scoring._fields if name in given}))


def is_off(name: str, value: object) -> bool:
    """Whether an option asks for nothing, so that it may be given to a model that it does not apply to."""
    return value is False or (name, value) in (("ensemble", 1), ("lift", ["none"]))


def first_conflict(given: Mapping[str, object], stored: OptionValues) -> str | None:
    """The first given option that differs from those which a run or a study began with. The device may differ."""
    for name, value in given.items():
        had_no_effect = name not in stored and (is_off(name, value) or (name in _SCHEDULE and "epochs" not in stored))
        is_same_task = name == "task" and name in stored and value == find_task(stored[name]).requested_as
        if name != "device" and not is_same_task and value != stored.get(name) and not had_no_effect:
            return name
    return None


def make_plan(dataset: Dataset, given: OptionValues, processes: int = 1, default_model: str | None = None) -> Plan:
    """Plan a run from the options that the user gave. `default_model` takes the place of `train`'s default."""
    task = task_for(dataset, given)
    return plan_model(task, make_problem(task, dataset, given), given, processes, default_model)


def plan_model(
    task: Task, problem: Problem, given: OptionValues, processes: int = 1, default_model: str | None = None
) -> Plan:
    """Plan one model on a problem that has its splits already."""
    profile = Profile(task, problem)
    model = given.get("model") or default_model or defaults_for(profile.kind, task.name).model
    options_class = registry.options_class(model, task.name)
    applicable = options_class.applicable(profile)
    for name in (name for name, value in given.items() if name not in applicable and not is_off(name, value)):
        others = [other for other, kind in registry.MODELS[task.name].items() if name in kind.applicable(profile)]
        cause = f"{flag(name)} does not apply to the model {model} on {problem.dataset.name}"
        cure = f" It applies to --model {listing(others, 6)}." if others else ""
        if "model" in given or name not in _SCHEDULE or (not others and "epochs" in applicable):
            raise InputError(f"{cause}.{cure}")
        _log.warning("%s, and is ignored.%s", cause, cure)
    given = {name: value for name, value in given.items() if name in applicable}
    return Plan(task, problem, *planning.plan_options(options_class, model, profile, given, processes))


def plan_again(dataset: Dataset, options: Options, processes: int = 1) -> Plan:
    """Plan a run with the options that it began with, whatever the defaults are now."""
    task = task_for(dataset, options.to_json())
    problem = make_problem(task, dataset, options.to_json())
    planning.check_fits(Profile(task, problem), options, processes)
    return Plan(task, problem, options)


def describe(plan: Plan) -> None:
    """Log how the input was understood and what was inferred from it, and warn of what would inflate the score."""
    task, problem, options = plan.task, plan.problem, plan.options
    dataset = problem.dataset
    _log.info("%s: %s", dataset.name, problem.kind.describe(dataset, options.feature_settings().neighbours))
    for role, names in _roles(dataset, options).items():
        if any(names):
            _log.info("%s: %s", role, listing(names, 8))
    _log.info("Task: %s", task.describe(problem))
    if options.metric in task.reconstruction_metrics:
        _log.info("Metric: reconstruction %s, for which nothing is held out", options.metric)
    elif options.metric in task.unsplit_metrics:
        _log.info("Metric: %s", options.metric)
    else:
        sizes = "{:,} training, {:,} validation, {:,} test".format(*task.split_sizes(problem))
        if (unused := len(dataset.ids) - sum(map(len, problem.splits[0]))) > 0:
            sizes += f", {unused:,} unlabelled or unused"
        rule = f", {problem.scoring.split}" if problem.scoring.split else ""
        _log.info("Splits: %d%s (%s)", len(problem.splits), rule, sizes)
        _log.info("Metric: %s", options.metric)
    if "fanout" in options.to_json() and options.distributed:
        batching = options.batching()
        how = "whole at each step"
        if batching.fanout:
            how = f"sampled, {batching.fanout} neighbours a layer for batches of {batching.size:,}"
        _log.info("Graph: %s, %s", how, plan.why)
    for note in task.warnings(problem):
        dataset.notes.append(note)
        _log.warning("%s", note)


def _roles(dataset: Dataset, options: Options) -> dict[str, list[str | None]]:
    """The names of the columns in each role."""
    if not isinstance(dataset, Graph):
        return {}
    from hyperform.data.preprocessing import lifts

    layout, kind = dataset.layout, find_kind(dataset.layout.kind)
    uses_degrees = kind.featured and not layout.nodes and not find_task(options.task).purpose.is_map
    edge_features = layout.edges.numeric + layout.edges.categorical
    return {
        "Ids": [layout.id_column],
        kind.key_role[0].upper() + kind.key_role[1:]: [layout.key_column],
        "Features of the whole": [*layout.items.numeric, *layout.items.categorical],
        "Numeric features": [*layout.nodes.numeric],
        "Categorical features": [*layout.nodes.categorical],
        "Features": ["none given, so each node's degree profile"] if uses_degrees else [],
        "Lifts": [*lifts.wanted(dataset, options.feature_settings())],
        "Edge features": [*edge_features] if options.reads_edge_features else [],
        "Edge weights": [layout.edge_weight],
    }
