"""A study's search space and its folder. A stored study goes on with the options and the space that it began with."""

import json
import math
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from hyperform.data.dataset import EDITION, Dataset
from hyperform.errors import InputError
from hyperform.runs import folder
from hyperform.runs.plan import Plan, defaults_for, make_plan, task_for
from hyperform.schema import Values

_CHANGED_AT_ONCE = 2
FORMAT_VERSION = 2
LOCKS = ".locks"
_JOURNAL = "study.jsonl"
# The keys of a study's facts that are not options.
_OWN_FACTS = ("format_version", "data", "edition", "searched")


def search_space(plan: Plan, given: Collection[str]) -> Values:
    """The recipe's and the task's values to try, for the options that apply here and that the user has not set."""
    recipe = plan.settings.recipe
    defaults = defaults_for(plan.task, plan.problem, recipe.name)
    fixed = {name: plan.options[name] for name in given if name in plan.options}
    space = {**recipe.search_space(defaults | fixed), **plan.task.search_space}
    return {name: values for name, values in space.items() if values and name in defaults and name not in given}


def starts(plan: Plan, space: Values) -> list[Values]:
    """The first trials: the defaults, and then other likely settings, as far as they lie in the space."""
    choices = plan.settings.choices
    first = {name: choices[name][0] if name in choices else plan.options[name] for name in space}
    changes = [{}, *({name: value} for name, values in choices.items() for value in values[1:])]
    changes += plan.settings.recipe.starts.get(plan.task.name, [])
    found = [{name: change.get(name, value) for name, value in first.items()} for change in changes]
    found = [settings for settings in found if all(_holds(space[name], value) for name, value in settings.items())]
    return [settings for number, settings in enumerate(found) if settings not in found[:number]]


def _holds(values: Any, value: Any) -> bool:
    return values[0] <= value <= values[1] if isinstance(values, tuple) else value in values


def neighbour(settings: Values, space: Values, random: np.random.Generator) -> Values:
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


def edition(out: Path) -> int:
    """The edition of the rules by which the study in `out`, if there is one, read its input."""
    with suppress(OSError, ValueError, AttributeError), (out / _JOURNAL).open("rb") as journal:
        for entry in map(json.loads, journal):
            if facts := entry.get("user_attr", {}).get("facts"):
                return facts.get("edition", 1)
    return EDITION


def open_study(optuna: Any, dataset: Dataset, given: Values, out: Path) -> tuple[Any, Plan, Values]:
    """Begin a study in `out`, or open the one that is there. Returns it with its plan and its search space."""
    one_split = "splits" in task_for(dataset, given).scoring and given.get("split") != "kfold"
    plan = make_plan(dataset, ({"splits": 1} if one_split else {}) | given)
    if not (space := search_space(plan, given)):
        if not search_space(plan, ()):
            raise InputError(f"{plan.settings.recipe.name} has no setting that tune searches here. Use train.")
        raise InputError(f"Every setting that tune searches for {plan.settings.recipe.name} is given. Leave some out.")
    try:
        folder.check_free(out)
    except InputError:
        if not (out / LOCKS).is_dir() and not (out / _JOURNAL).exists():
            raise
    (out / LOCKS).mkdir(parents=True, exist_ok=True)
    with study_lock(out):
        study = _journal(optuna, out / _JOURNAL, plan.settings.higher_is_better)
        if "facts" in study.user_attrs:
            return study, *_as_stored(study, dataset, given, out)
        options = folder.options_to_json(plan.options)
        facts = {"format_version": FORMAT_VERSION, "data": plan.task.digest(plan.problem), "searched": list(space)}
        fixed = {name: options[name] for name in options if name not in (*space, "device")}
        study.set_user_attr("facts", facts | {"edition": dataset.layout.edition} | fixed)
    return study, plan, space


def _journal(optuna: Any, path: Path, higher_is_better: bool) -> Any:
    files, direction = optuna.storages.journal, "maximize" if higher_is_better else "minimize"
    try:
        backend = files.JournalFileBackend(str(path), files.JournalFileOpenLock(str(path)))
        storage = optuna.storages.JournalStorage(backend)
        return optuna.create_study(storage=storage, study_name="hyperform", direction=direction, load_if_exists=True)
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged: {error}") from error


def _as_stored(study: Any, dataset: Dataset, given: Values, out: Path) -> tuple[Plan, Values]:
    """The plan and the space of a stored study, unless the user now gives other data or options."""
    facts, cure = study.user_attrs["facts"], "Repeat its command, or choose another --out."
    if facts["format_version"] > FORMAT_VERSION:
        raise InputError(f"{out} is from a later hyperform. Upgrade hyperform.")
    if differing := [name for name, value in given.items() if name != "device" and value != facts.get(name)]:
        name = differing[0]
        what = f"that searches {name}" if name in facts["searched"] else f"with {name} = {facts.get(name)}"
        raise InputError(f"{out} holds a study {what}. {cure}")
    fixed = folder.options_from_json({name: value for name, value in facts.items() if name not in _OWN_FACTS})
    plan = make_plan(dataset, fixed | given)
    if plan.task.digest(plan.problem) != facts["data"]:
        raise InputError(f"{out} holds a study with other data or splits. {cure}")
    # The facts name the searched options. Their values are in every trial that has drawn them.
    space = search_space(plan, ())
    for trial in study.get_trials(False):
        for name, drawn in trial.distributions.items():
            space[name] = list(drawn.choices) if hasattr(drawn, "choices") else (drawn.low, drawn.high)
    return plan, {name: space[name] for name in facts["searched"] if name in space}
