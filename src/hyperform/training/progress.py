"""What a person watching a run sees. All of it goes to standard error."""

import logging
import math
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

from rich import progress as bars
from rich.console import Console

from hyperform.errors import printable
from hyperform.training.loop import Epoch, Report

_log = logging.getLogger("hyperform")

# A logger serves all threads. Here is its user's level, once for each block that has set another.
_own_levels: dict[logging.Logger, list[int]] = {}
_levels_lock = threading.Lock()
# Where this thread's log is shown, if it is.
_console: ContextVar[Console | None] = ContextVar("console", default=None)


@contextmanager
def log_level(logger: logging.Logger, level: int) -> Iterator[None]:
    """Set a logger's level for the block. Of blocks that overlap, the last to end puts the user's level back."""
    with _levels_lock:
        own = _own_levels.setdefault(logger, [])
        own.append(own[0] if own else logger.level)
        logger.setLevel(level)
    try:
        yield
    finally:
        with _levels_lock:
            if len(own) == 1:
                logger.setLevel(own[0])
            own.pop()


def _passes(record: logging.LogRecord) -> bool:
    """Show a verbose thread's record in place of passing it up. Any other thread's passes as if none were verbose."""
    if console := _console.get():
        console.out(printable(record.getMessage()), highlight=False)
        for handler in _log.handlers:
            if record.levelno >= handler.level:
                handler.handle(record)
        return False
    with _levels_lock:
        own = _own_levels.get(_log) or [_log.level]
        return record.levelno >= (own[0] or logging.root.level)


_log.addFilter(_passes)


class Progress:
    """Shows this thread's part of the library's log and a bar for each training, or if not `verbose` nothing."""

    def __init__(self, verbose: bool) -> None:
        self.verbose, self.console = verbose, Console(stderr=True)

    def __enter__(self) -> "Progress":
        self._undo = ExitStack()
        # Where one Progress is inside another, the outer one shows the log.
        if self.verbose and not _console.get():
            self._undo.enter_context(log_level(_log, logging.INFO))
            self._undo.callback(_console.reset, _console.set(self.console))
        return self

    def __exit__(self, *error: object) -> None:
        self._undo.close()

    @contextmanager
    def epochs(self, title: str, most: int, watch: Report | None) -> Iterator[Report]:
        """Show a bar for one training. The function that is yielded takes each epoch, and passes it on to `watch`."""
        columns = "{task.description}", bars.BarColumn(), bars.MofNCompleteColumn(), "{task.fields[scores]}"
        hidden = not (self.verbose and self.console.is_terminal)
        with bars.Progress(*columns, console=self.console, transient=True, disable=hidden) as bar:
            task = bar.add_task(title, total=most, scores="")

            def report(epoch: Epoch) -> None:
                validation = "" if math.isnan(epoch.val) else f", validation {epoch.val:.4f}"
                bar.update(task, completed=epoch.epoch, scores=f"loss {epoch.train_loss:.3f}{validation}")
                if watch:
                    watch(epoch)

            yield report
