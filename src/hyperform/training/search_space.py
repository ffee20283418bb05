"""The settings that `tune` may try."""

import math
from typing import Any

import numpy as np

from hyperform.training import defaults
from hyperform.training.plan import Plan

# The HKConv paper's search comes first. A tuple is a range on a logarithmic scale, and a list the values to try.
_SPACE: dict[str, Any] = {
    "lr": (3e-4, 3e-2),
    "weight_decay": [0.0, 1e-5, 1e-4, 1e-3, 5e-3, 1e-2, 3e-2],
    "dropout": [0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7],
    "layers": [1, 2, 3, 4, 5, 8],
    "hidden": [16, 32, 64, 128],
    "kernel_size": [2, 3, 4, 5, 6, 7, 8, 9],
    "correlation": ["self", "point"],
    "feature_dropout": [0.0, 0.2, 0.4, 0.6],
    "share": [0.0, 0.5, 0.95],
    "direct": [False, True],
    "base": ["centroid", "sum"],
    "bins": [0, 16],
    "norm": ["none", "batch"],
    "learn_curvature": [False, True],
    "virtual_node": [False, True],
    "readout": ["forms", "centroid", "sum"],
    "forms": [16, 32, 64],
    "decoder": ["fermi-dirac", "margin"],
    "hide": [0.1, 0.25, 0.5],
    "neighbours": [3, 5, 10, 20],
    "leaf_size": [1, 2, 3, 5, 10, 20],
}
_CHANGED_AT_ONCE = 2

# Three kinds of node task that the defaults do not suit. Each needs several changes at once, which small steps miss.
_NODE_STARTS: list[dict[str, Any]] = [
    # A node's own features say most.
    {"share": 0.0, "direct": True, "feature_dropout": 0.0, "weight_decay": 1e-2},
    # What its neighbours are, and how many, says most.
    {"share": 0.95, "direct": True, "base": "sum", "hidden": 32},
    # The answer takes many steps over the graph.
    {"share": 0.0, "direct": True, "layers": 8, "hidden": 16, "norm": "batch", "kernel_size": 2},
]


def search_space(plan: Plan, given: set[str]) -> dict[str, Any]:
    """What applies to the plan's model, and the user has not set."""
    applies = defaults.for_model(str(plan.options.model), plan.dataset, plan.splits[0])
    space = {name: values for name, values in _SPACE.items() if name in applies and name not in given}
    if plan.options.bins is not None:
        space.pop("bins", None)
    if "placement" in applies and "layers" in space:
        # The published networks count their linear layer.
        space["layers"] = space["layers"][1:]
    return space


def starts(plan: Plan, space: dict[str, Any]) -> list[dict[str, Any]]:
    """The first trials: the defaults, and then other likely settings, as far as they are searched."""
    choices = defaults.choices(plan.options)
    first = {name: choices[name][0] if name in choices else getattr(plan.options, name) for name in space}
    changes = [{}, *({name: value} for name, values in choices.items() for value in values[1:])]
    if plan.dataset.owner is None and plan.dataset.pairs is None:
        changes += _NODE_STARTS
    found = [{name: change.get(name, value) for name, value in first.items()} for change in changes]
    return [settings for number, settings in enumerate(found) if settings not in found[:number]]


def neighbour(settings: dict[str, Any], space: dict[str, Any], random: np.random.Generator) -> dict[str, Any]:
    """The settings with two of them changed, more often by a little than by a lot."""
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
