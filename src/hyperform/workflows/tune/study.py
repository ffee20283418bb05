"""A study's search space and its folder. A stored study goes on with the options and the space that it began with."""

import math
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from hyperform.data.dataset import Dataset
from hyperform.errors import InputError
from hyperform.learners.defaults import defaults_for
from hyperform.learners.profile import Profile
from hyperform.options import OptionValues
from hyperform.runs import store
from hyperform.runs.migrate import FORMAT_VERSION
from hyperform.runs.migrate.folders import note_on_reading
from hyperform.runs.migrate.options import upgrade_study
from hyperform.runs.plan import Plan, is_off, make_plan, task_for

_CHANGED_AT_ONCE = 2
LOCKS = ".locks"
_JOURNAL = "study.jsonl"


def search_space(plan: Plan, given: Collection[str]) -> OptionValues:
    """The model's values to try, for the options that apply here and that the user has not set."""
    profile = Profile(plan.task, plan.problem)
    applicable = plan.options.applicable(profile)
    space = plan.options.search_space(profile)
    return {name: values for name, values in space.items() if values and name in applicable and name not in given}


def starts(plan: Plan, space: OptionValues) -> list[OptionValues]:
    """The first trials: the defaults, and then other likely settings, as far as they lie in the space."""
    choices = plan.options.open_choices
    first = {name: choices[name][0] if name in choices else getattr(plan.options, name) for name in space}
    changes = [{}, *({name: value} for name, values in choices.items() for value in values[1:])]
    changes += plan.options.search_starts()
    found = [{name: change.get(name, value) for name, value in first.items()} for change in changes]
    found = [settings for settings in found if all(_holds(space[name], value) for name, value in settings.items())]
    return [settings for number, settings in enumerate(found) if settings not in found[:number]]


def _holds(values: Any, value: Any) -> bool:
    return values[0] <= value <= values[1] if isinstance(values, tuple) else value in values


def neighbour(settings: OptionValues, space: OptionValues, random: np.random.Generator) -> OptionValues:
    """Change two of the settings at random, more often by a little than by a lot."""
    changed = dict(settings)
    for name in random.permutation(list(space))[:_CHANGED_AT_ONCE].tolist():
        values, old = space[name], settings[name]
        if isinstance(values, tuple):
            changed[name] = float(np.clip(old * math.exp(random.normal()), *values))
        else:
            apart = abs(np.arange(len(values)) - values.index(old))
            odds = (apart > 0) / apart.clip(1)
            changed[name] = values[random.choice(len(values), p=odds / odds.sum())]
    return changed


def study_lock(out: Path) -> FileLock:
    """The lock under which the workers of one study take turns."""
    return FileLock(out / LOCKS / "study")


def open_study(optuna: Any, dataset: Dataset, given: OptionValues, out: Path) -> tuple[Any, Plan, OptionValues]:
    """Begin a study in `out`, or open the one that is there. Returns it with its plan and its search space."""
    task = task_for(dataset, given)
    defaults: OptionValues = {"model": defaults_for(dataset.layout.kind, task.name).tuned}
    if "splits" in task.scoring_options and given.get("split") != "kfold":
        defaults["splits"] = 1
    has_begun = (out / LOCKS).is_dir() or (out / _JOURNAL).exists()
    # A new study is planned before its folder is made, so that a mistake leaves nothing behind.
    new = None if has_begun else _planned(dataset, defaults | given, given)
    if not has_begun and not (out / LOCKS).is_dir():
        store.check_free(out)
    (out / LOCKS).mkdir(parents=True, exist_ok=True)
    with study_lock(out):
        storage = _journal(optuna, out / _JOURNAL)
        if optuna.get_all_study_names(storage):
            study = optuna.load_study(study_name="hyperform", storage=storage)
            if "facts" in study.user_attrs:
                return study, *_as_stored(study, dataset, given, out)
        plan, space = new or _planned(dataset, defaults | given, given)
        direction = "maximize" if task.metrics[plan.options.metric] else "minimize"
        study = optuna.create_study(storage=storage, study_name="hyperform", direction=direction, load_if_exists=True)
        fixed = {name: value for name, value in plan.options.to_json().items() if name not in (*space, "device")}
        facts = {"format_version": FORMAT_VERSION, "data": task.digest(plan.problem), "searched": list(space)}
        study.set_user_attr("facts", facts | {"options": fixed})
    return study, plan, space


def _planned(dataset: Dataset, options: OptionValues, given: Collection[str]) -> tuple[Plan, OptionValues]:
    """The plan and the search space of a new study."""
    plan = make_plan(dataset, options)
    if space := search_space(plan, given):
        return plan, space
    if search_space(plan, ()):
        raise InputError(f"Every setting that tune searches for {plan.options.model} is given. Leave some out.")
    raise InputError(f"{plan.options.model} has no setting that tune searches here. Use train.")


def _journal(optuna: Any, path: Path) -> Any:
    files = optuna.storages.journal
    try:
        return optuna.storages.JournalStorage(files.JournalFileBackend(str(path), files.JournalFileOpenLock(str(path))))
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged: {error}") from error


def _as_stored(study: Any, dataset: Dataset, given: OptionValues, out: Path) -> tuple[Plan, OptionValues]:
    """The plan and the space of a stored study, unless the user now gives other data or options."""
    facts, cure = upgrade_study(study.user_attrs["facts"]), "Repeat its command, or choose another --out."
    if facts["format_version"] > FORMAT_VERSION:
        raise InputError(f"{out} is from a later hyperform. Upgrade hyperform.")
    fixed = facts["options"]
    for name, value in given.items():
        if name in facts["searched"]:
            raise InputError(f"{out} holds a study that searches {name}. {cure}")
        if name != "device" and value != fixed.get(name) and not (name not in fixed and is_off(name, value)):
            raise InputError(f"{out} holds a study with {name} = {fixed.get(name)}. {cure}")
    plan = make_plan(dataset, fixed | given)
    if plan.task.digest(plan.problem) != facts["data"]:
        raise InputError(
            f"{out} holds a study with other data or splits. {cure}{note_on_reading(facts['format_version'])}"
        )
    # The facts name the searched options. Their values are in every trial that has drawn them.
    space = search_space(plan, ())
    for trial in study.get_trials(False):
        for name, drawn in trial.distributions.items():
            space[name] = list(drawn.choices) if hasattr(drawn, "choices") else (drawn.low, drawn.high)
    return plan, {name: space[name] for name in facts["searched"] if name in space}
