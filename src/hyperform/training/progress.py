"""The log messages and progress bars that a verbose call shows. All of them go to standard error.

Verbosity belongs to a call, but a logger's level is shared by all threads. So while any call is verbose, the level is
lowered, and a filter makes the logger behave in all other threads as if it still had the user's level.
"""

import logging
import math
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Self

import rich.progress
from rich.console import Console

from hyperform.errors import printable
from hyperform.training.loop import Epoch, Report

_log = logging.getLogger("hyperform")

# The level that the user gave each logger, repeated once for each `log_level` block that is overriding it.
_user_levels: dict[logging.Logger, list[int]] = {}
_levels_lock = threading.Lock()
# The console that shows this thread's log messages, if the thread is in a verbose call.
_console: ContextVar[Console | None] = ContextVar("console", default=None)


@contextmanager
def log_level(logger: logging.Logger, level: int) -> Iterator[None]:
    """Set a logger's level for the block. If blocks overlap, the last one to end restores the user's level."""
    with _levels_lock:
        saved = _user_levels.setdefault(logger, [])
        saved.append(saved[0] if saved else logger.level)
        logger.setLevel(level)
    try:
        yield
    finally:
        with _levels_lock:
            if len(saved) == 1:
                logger.setLevel(saved[0])
            saved.pop()


def _filter_record(record: logging.LogRecord) -> bool:
    """The filter of the library's logger, which returns whether the record is to be handled as usual.

    In a verbose thread, the record is printed and given to the logger's own handlers, but does not propagate. In any
    other thread, it is handled only if it reaches the user's level.
    """
    console = _console.get()
    if console:
        console.out(printable(record.getMessage()), highlight=False)
        for handler in _log.handlers:
            if record.levelno >= handler.level:
                handler.handle(record)
        return False
    with _levels_lock:
        saved = _user_levels.get(_log)
        user_level = saved[0] if saved else _log.level
        return record.levelno >= (user_level or logging.root.level)


_log.addFilter(_filter_record)


class Progress:
    """A context in which this thread's log messages are shown, with a bar for each training, if it is `verbose`."""

    def __init__(self, verbose: bool) -> None:
        self.verbose = verbose
        self.console = Console(stderr=True)

    def __enter__(self) -> Self:
        self._cleanup = ExitStack()
        # If one Progress is inside another, the outer one shows the log.
        if self.verbose and not _console.get():
            self._cleanup.enter_context(log_level(_log, logging.INFO))
            token = _console.set(self.console)
            self._cleanup.callback(_console.reset, token)
        return self

    def __exit__(self, *error: object) -> None:
        self._cleanup.close()

    @contextmanager
    def epochs(self, title: str, most: int, watch: Report | None) -> Iterator[Report]:
        """Show a bar for a training of at most `most` epochs.

        Yields the callback that receives each epoch, updates the bar, and passes the epoch on to `watch`.
        """
        with rich.progress.Progress(
            "{task.description}",
            rich.progress.BarColumn(),
            rich.progress.MofNCompleteColumn(),
            "{task.fields[scores]}",
            console=self.console,
            transient=True,
            disable=not (self.verbose and self.console.is_terminal),
        ) as bar:
            task = bar.add_task(title, total=most, scores="")

            def report(epoch: Epoch) -> None:
                validation = "" if math.isnan(epoch.val) else f", validation {epoch.val:.4f}"
                bar.update(task, completed=epoch.epoch, scores=f"loss {epoch.train_loss:.3f}{validation}")
                if watch:
                    watch(epoch)

            yield report
