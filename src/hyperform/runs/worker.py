"""What a process above rank 0 does. `train --devices` starts each as `python -m hyperform.runs.worker cpu`, or cuda."""

import os
import sys
from contextlib import suppress
from typing import Any

from hyperform.errors import InputError
from hyperform.runs.plan import Plan
from hyperform.runs.results import Results
from hyperform.runs.train import train_splits
from hyperform.training import launching
from hyperform.training.processes import ProcessGroup
from hyperform.training.progress import Progress


def follow(group: ProcessGroup) -> Any:
    """Carry out the plan that rank 0 sends, or return whatever it sends instead, such as a finished run's results."""
    order: Any = group.broadcast(None)
    with group.active():
        return train_splits(order, Progress(False)) if isinstance(order, Plan) else order


def follow_all(group: ProcessGroup) -> Any:
    """Carry out plans until rank 0 sends something else than those and their results, and return that."""
    while isinstance(outcome := follow(group), Results):
        pass
    return outcome


if __name__ == "__main__":
    import lightning_fabric  # noqa: F401

    print("ready", flush=True)
    # Nobody reads the pipe any more.
    os.dup2(2, 1)
    # Rank 0 meets the same fault, or its consequence, and tells the user.
    with suppress(InputError):
        follow_all(launching.join(sys.argv[1]))
