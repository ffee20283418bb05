"""What the processes above rank 0 do in distributed training: they train the plans that rank 0 broadcasts.

`train --devices` starts each of them as `python -m hyperform.runs.worker cpu`, or with `cuda`.
"""

import os
import sys
from contextlib import suppress

from hyperform.errors import InputError
from hyperform.runs.plan import Plan
from hyperform.runs.results import Results
from hyperform.runs.train import train_splits
from hyperform.training import launching
from hyperform.training.processes import ProcessGroup
from hyperform.training.progress import Progress


def follow(group: ProcessGroup) -> Results:
    """Take part in the training of one run, and return its results."""
    results = _handle_message(group)
    assert isinstance(results, Results)
    return results


def follow_all(group: ProcessGroup) -> object:
    """Take part in several runs, until rank 0 sends something that is neither a plan nor results. Return that."""
    outcome = _handle_message(group)
    while isinstance(outcome, Results):
        outcome = _handle_message(group)
    return outcome


def _handle_message(group: ProcessGroup) -> object:
    """Receive one message from rank 0. If it is a plan, train it and return the results, and else return the message.

    Rank 0 sends something other than a plan when there is nothing to train, such as the results of a finished run.
    """
    message: object = group.broadcast(None)
    if not isinstance(message, Plan):
        return message
    with group.active():
        return train_splits(message, Progress(verbose=False))


if __name__ == "__main__":
    # The slow imports come before the signal that this process is ready.
    import lightning_fabric  # noqa: F401

    print("ready", flush=True)
    # Rank 0 reads only that line from the pipe, so further output goes to standard error.
    os.dup2(2, 1)
    # Rank 0 meets the same error, or its consequence, and reports it to the user.
    with suppress(InputError):
        follow_all(launching.join(sys.argv[1]))
