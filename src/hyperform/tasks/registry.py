"""The tasks. To add one, subclass `base.Task` in a folder of its own, and give it a line here."""

from hyperform.tasks.base import Task
from hyperform.tasks.embed.objects import ObjectEmbedTask
from hyperform.tasks.embed.task import EmbedTask
from hyperform.tasks.hierarchy.task import HierarchyTask
from hyperform.tasks.links.task import LinkTask
from hyperform.tasks.steps.task import StepsTask
from hyperform.tasks.supervised.task import GraphTask, NodeTask
from hyperform.tasks.translation.task import TranslationTask

_ALL: tuple[Task, ...] = (
    NodeTask(),
    GraphTask(),
    StepsTask(),
    LinkTask(),
    HierarchyTask(),
    EmbedTask(),
    ObjectEmbedTask(),
    TranslationTask(),
)
TASKS = {task.name: task for task in _ALL}


def find_task(name: str) -> Task:
    return TASKS[name]
