"""The commands of each task."""

from hyperform.runs.commands.base import Commands
from hyperform.runs.commands.supervised import NodeCommands, ObjectCommands

COMMANDS: dict[str, Commands] = {"node": NodeCommands(), "graph": ObjectCommands()}


def find_commands(task: str) -> Commands:
    return COMMANDS[task]


# TEMPORARY
from hyperform._wip import attempt

for _t, _m, _c in (
    ("link", "links", "LinkCommands"),
    ("hierarchy", "hierarchy", "HierarchyCommands"),
    ("translation", "translation", "TranslationCommands"),
):
    if _k := attempt(f"runs.commands.{_m}", _c):
        COMMANDS[_t] = _k()
