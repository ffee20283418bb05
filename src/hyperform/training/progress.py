"""What a person watching a run sees. All of it goes to standard error."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from hyperform.errors import printable
from hyperform.training.loop import Epoch, Report

_log = logging.getLogger("hyperform")


class Progress(logging.Handler):
    """Shows the library's log and a bar for each training, or if not `verbose` nothing."""

    def __init__(self, verbose: bool) -> None:
        super().__init__()
        self.verbose, self.console = verbose, Console(stderr=True)

    def __enter__(self) -> "Progress":
        self._before = _log.level, _log.propagate
        # Where one Progress is inside another, the outer one shows the log.
        if self.verbose and not any(isinstance(handler, Progress) for handler in _log.handlers):
            _log.addHandler(self)
            _log.setLevel(logging.INFO)
            _log.propagate = False
        return self

    def __exit__(self, *error: object) -> None:
        _log.removeHandler(self)
        _log.setLevel(self._before[0])
        _log.propagate = self._before[1]

    def emit(self, record: logging.LogRecord) -> None:
        self.console.out(printable(record.getMessage()), highlight=False)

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
