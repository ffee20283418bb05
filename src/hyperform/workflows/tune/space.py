"""The search space of a study, the settings of its first trials, and random steps within it."""

import math
from collections.abc import Collection
from typing import TypeAlias

import numpy as np

from hyperform.learners.profile import Profile
from hyperform.options import OptionValues
from hyperform.runs.plan import Plan

# For each option, either the bounds of a log-uniform range or a list of values in their natural order.
SearchSpace: TypeAlias = dict[str, tuple[float, float] | list]

_OPTIONS_CHANGED_PER_STEP = 2


def search_space(plan: Plan, given: Collection[str]) -> SearchSpace:
    """Return the model's search space, for the options that apply to these data and that the user has not `given`."""
    profile = Profile(plan.task, plan.problem)
    applicable = plan.options.applicable(profile)
    space = plan.options.search_space(profile)
    return {name: values for name, values in space.items() if values and name in applicable and name not in given}


def starts(plan: Plan, space: SearchSpace) -> list[OptionValues]:
    """Return the distinct settings of the first trials, leaving out any that are not in the space.

    They are the defaults, then each other value of an option that `train` would choose on validation, and then the
    model's further starting points.
    """
    choices = plan.options.open_choices
    defaults = {name: choices[name][0] if name in choices else getattr(plan.options, name) for name in space}
    changes: list[OptionValues] = [{}]
    changes += [{name: value} for name, values in choices.items() for value in values[1:]]
    changes += plan.options.search_starts()
    distinct = []
    for change in changes:
        settings = {name: change.get(name, default) for name, default in defaults.items()}
        if _is_in_space(settings, space) and settings not in distinct:
            distinct.append(settings)
    return distinct


def _is_in_space(settings: OptionValues, space: SearchSpace) -> bool:
    for name, values in space.items():
        is_allowed = values[0] <= settings[name] <= values[1] if isinstance(values, tuple) else settings[name] in values
        if not is_allowed:
            return False
    return True


def perturbed(settings: OptionValues, space: SearchSpace, random: np.random.Generator) -> OptionValues:
    """Return a copy of the settings in which two random options have changed, more often by a little than by a lot."""
    changed = dict(settings)
    for name in random.permutation(list(space))[:_OPTIONS_CHANGED_PER_STEP].tolist():
        values = space[name]
        if isinstance(values, tuple):
            low, high = values
            changed[name] = float(np.clip(settings[name] * math.exp(random.normal()), low, high))
        else:
            # Each other value is drawn with a probability that is inversely proportional to its distance in the list.
            distances = abs(np.arange(len(values)) - values.index(settings[name]))
            weights = (distances > 0) / distances.clip(1)
            changed[name] = values[random.choice(len(values), p=weights / weights.sum())]
    return changed
