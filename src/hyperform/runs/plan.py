"""What a run will do, settled and checked before any training. Here the flat options become typed settings."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from hyperform.data.dataset import EDITION, Dataset
from hyperform.data.inputs import Inputs
from hyperform.data.kinds.base import Purpose, find_kind
from hyperform.data.read import read
from hyperform.data.splits import Problem, Scoring
from hyperform.diagnostics import memory
from hyperform.errors import InputError, listing
from hyperform.options import changed, known_options
from hyperform.recipes.base import Settings, find_recipe, from_values
from hyperform.schema import Values, flag
from hyperform.tasks.base import Task, find_task
from hyperform.data.preprocessing import lifts
from hyperform.training.settings import FANOUT, DataSettings

_log = logging.getLogger("hyperform")


@dataclass(frozen=True)
class Plan:
    task: Task
    problem: Problem
    options: Values  # all that apply, with nothing left to infer, so that a stored run depends on no default
    settings: Settings  # the same, typed
    why: str = "as asked"  # the graph is sampled, or is not

    @property
    def refit(self) -> bool:
        return self.options.get("refit", False)

    def with_options(self, options: Values) -> Self:
        return replace(self, options=self.options | options, settings=settings_of(self.options | options))

    def visible(self, number: int) -> Dataset:
        """The data set as the model of a split may see it."""
        return self.task.visible(self.problem.dataset, self.problem.splits[number])


def settings_of(options: Values) -> Settings:
    """Type a complete set of options. What validation is to choose starts at its first value."""
    task, recipe = find_task(options["task"]), find_recipe(options["model"], options["task"])
    choices = {name: values for name, values in recipe.choices.items() if name not in options}
    values = options | {name: values[0] for name, values in choices.items()}
    parts = (from_values(kind, values) for kind in (recipe.settings_class, task.settings_class, DataSettings))
    general: Values = {"higher_is_better": task.metrics[options["metric"]], "choices": choices, "options": options}
    general |= {name: values[name] for name in ("metric", "seed", "device", "objective", "ensemble") if name in values}
    return Settings(task.name, recipe, *parts, **general)


def read_for(data: Any, inputs: Inputs, given: Values, needs_target: bool = True, edition: int = EDITION) -> Dataset:
    """Read an input for training, as the task that is `given` wants it, if one is."""
    purpose = find_task(given["task"]).purpose if "task" in given else Purpose()
    purpose = replace(purpose, needs_target=needs_target, objective=given.get("objective"), edition=edition)
    return read(data, inputs, purpose)


def task_for(dataset: Dataset, given: Values) -> Task:
    kind = find_kind(dataset.layout.kind)
    if (name := given.get("task") or dataset.defaults.get("task", kind.tasks[0])) not in kind.tasks:
        raise InputError(f"--task {name} does not apply: the items of {dataset.name} are {kind.name}.")
    return find_task(name)


def pose(task: Task, dataset: Dataset, given: Values) -> Problem:
    return task.pose(dataset, Scoring(**{name: given[name] for name in Scoring._fields if name in given}))


def defaults_for(task: Task, problem: Problem, model: str) -> Values:
    """The default of each option that applies to this model on this problem. None stands for an unset one."""
    general = {name: known_options()[name].default for name in ("seed", "device")}
    general |= {"model": model, "task": task.name} | {name: getattr(problem.scoring, name) for name in task.scoring}
    own = find_recipe(model, task.name).defaults(task.name, problem.dataset, problem.splits[0].train)
    return general | task.defaults(problem.dataset) | own


def make_plan(dataset: Dataset, given: Values, processes: int = 1, stored: Path | None = None) -> Plan:
    """Plan a run from the options that the user gave. A resumed run has its task's files in the folder `stored`."""
    task = task_for(dataset, given)
    return plan_model(task, pose(task, dataset, given), given, processes, stored)


def plan_model(task: Task, problem: Problem, given: Values, processes: int = 1, stored: Path | None = None) -> Plan:
    """Plan one model on a problem that is posed already."""
    defaults = defaults_for(task, problem, model := given.get("model", problem.kind.models[0]))
    if others := [name for name in changed(given) if name not in defaults]:
        raise InputError(f"{flag(others[0])} does not apply to the model {model} on {problem.dataset.name}.")

    def planned(given: Values, why: str) -> Plan:
        values = find_recipe(model, task.name).adjusted(task.adjusted(defaults, given, problem), given)
        values = values | {name: given[name] for name in given if name in defaults}
        if DataSettings(consistency=values.get("consistency") or 0, propagate=values.get("propagate") or 0).full_batch:
            # An epoch is then one step, whether or not the graph is sampled.
            values |= {name: given.get(name, defaults[name]) for name in ("epochs", "patience")}
        options = {name: value for name, value in values.items() if value is not None}
        return Plan(task, problem, options, settings_of(options), why)

    plan = planned(given, "as asked")
    if processes > 1 and not plan.settings.recipe.distributed:
        raise InputError(f"{model} runs in one process, on all its threads.")
    if plan.options.get("fanout") == 0 and "fanout" not in given:
        room = memory.room(plan.settings.device, need := memory.needed(problem, plan.settings))
        why = f"as the whole needs about {need / 1e9:.1f} GB, and a run may take {room / 1e9:.1f}"
        why = f"so that {processes} processes can divide it" if processes > 1 else why
        plan = planned(given | ({"fanout": FANOUT} if need > room or processes > 1 else {}), why)
    memory.check(problem, plan.settings, plan.options)
    return replace(plan, problem=task.prepared(problem, plan.settings, stored))


def describe(plan: Plan) -> None:
    """Log how the input was understood and what was inferred from it, and warn of what would flatter the score."""
    problem, dataset, data = plan.problem, plan.problem.dataset, plan.settings.data
    kind, layout, split = problem.kind, dataset.layout, problem.splits[0]
    _log.info("%s: %s", dataset.name, kind.describe(dataset, data.neighbours))
    roles: dict[str, list[Any]] = {
        "Ids": [layout.id_column],
        kind.key_role[0].upper() + kind.key_role[1:]: [layout.key_column],
        "Features of the whole": layout.items.numeric + layout.items.categorical,
        "Numeric features": layout.nodes.numeric,
        "Categorical features": layout.nodes.categorical,
        "Features": ["none given, so each node's degree profile"]
        * (kind.has_graph and kind.featured and not layout.nodes),
        "Lifts": lifts.wanted(dataset, data),
        "Edge features": (layout.edges.numeric + layout.edges.categorical) * plan.settings.recipe.reads_edge_features,
        "Edge weights": [layout.edge_weight],
    }
    for role, names in roles.items():
        if any(names):
            _log.info("%s: %s", role, listing(names, 8))
    _log.info("Task: %s", plan.task.describe(problem))
    sizes = "{:,} training, {:,} validation, {:,} test".format(*map(len, split))
    unused = f", {rest:,} unlabelled or unused" if (rest := len(dataset.ids) - sum(map(len, split))) else ""
    rule = f", {problem.scoring.split}" if problem.scoring.split else ""
    _log.info("Splits: %d%s (%s%s)", len(problem.splits), rule, sizes, unused)
    _log.info("Metric: %s", plan.settings.metric)
    if "fanout" in plan.options:
        sampled = f"sampled, {data.fanout} neighbours a layer for batches of {data.batch_size:,}"
        _log.info("Graph: %s, %s", sampled if data.fanout else "whole at each step", plan.why)
    for note in plan.task.warnings(problem, plan.settings):
        dataset.notes.append(note)
        _log.warning("%s", note)
