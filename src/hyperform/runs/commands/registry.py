"""The commands of each task."""

from hyperform.runs.commands.base import Commands
from hyperform.runs.commands.hierarchy import HierarchyCommands
from hyperform.runs.commands.links import LinkCommands
from hyperform.runs.commands.maps import MapCommands
from hyperform.runs.commands.objects import ObjectEmbedCommands
from hyperform.runs.commands.steps import StepCommands
from hyperform.runs.commands.supervised import NodeCommands, ObjectCommands
from hyperform.runs.commands.translation import TranslationCommands

COMMANDS: dict[str, Commands] = {
    "node": NodeCommands(),
    "graph": ObjectCommands(),
    "steps": StepCommands(),
    "link": LinkCommands(),
    "hierarchy": HierarchyCommands(),
    "embed": MapCommands(),
    "embed-objects": ObjectEmbedCommands(),
    "translation": TranslationCommands(),
}


def find_commands(task: str) -> Commands:
    return COMMANDS[task]
