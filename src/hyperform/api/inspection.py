"""`inspect`, which for tables needs no torch."""

from typing import Any

from hyperform.data.read import with_notes
from hyperform.diagnostics import inspection, memory
from hyperform.options import parse
from hyperform.runs.plan import make_plan, read_for, task_for
from hyperform.tasks.base import find_task


def inspect(data: Any = None, **options: Any) -> inspection.Findings:
    """Say how `fit` would understand these arguments, what the graph is like, and which models to try.

    Returns:
        A dictionary that prints as text. Without a target, it speaks only of the columns and the graph.

    >>> inspect("disease-tree")["delta"]["value"]
    0.0
    """
    inputs, given = parse(options)
    dataset = with_notes(read_for(data, inputs, given, needs_target=False))
    task = find_task(given["task"]) if "task" in given else task_for(dataset, given)
    if dataset.targets is None and not task.purpose.edges_are_targets:
        return inspection.findings(dataset, {}, [])
    plan = make_plan(dataset, given)
    task, problem = plan.task, plan.problem
    found = {name: plan.options.get(name) for name in ("task", "objective", "metric", "split", "model", "fanout")}
    found |= {"parts": {part: len(items) for part, items in problem.splits[0]._asdict().items()}}
    found |= task.findings(problem) | {"memory_gb": round(memory.needed(problem, plan.settings) / 1e9, 1)}
    return inspection.findings(dataset, found, task.warnings(problem, plan.settings))
