"""The tasks. To add one, subclass `base.Task` in a folder of its own, and give it a line here."""

from hyperform.tasks.base import Task
from hyperform.tasks.supervised.task import GraphTask, NodeTask

TASKS: dict[str, Task] = {task.name: task for task in (NodeTask(), GraphTask())}


def find_task(name: str) -> Task:
    return TASKS[name]


# TEMPORARY
from hyperform._wip import attempt

for _m, _c in (("links", "LinkTask"), ("hierarchy", "HierarchyTask"), ("translation", "TranslationTask")):
    if _k := attempt(f"tasks.{_m}.task", _c):
        TASKS[_k.name] = _k()
