"""What follows a fit from outside: the progress bars, the checkpoints, and a function that sees each epoch."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

from hyperform.options import JsonObject
from hyperform.training.checkpoints import Checkpoint, Checkpoints
from hyperform.training.loop import Report
from hyperform.training.progress import Progress


@dataclass(frozen=True)
class Monitor:
    """By default nothing is shown and nothing is written.

    `run`, `member` and `chosen` tell the trainings of a run apart, so that each finds its own checkpoint.

    Attributes:
        run: The number of the split.
        member: The position in an ensemble.
        chosen: The values that this training has for the options that are left to validation.
        watch: Is called after each epoch, and may raise an exception to stop the fit.
    """

    progress: Progress = field(default_factory=lambda: Progress(verbose=False))
    title: str = "Training"
    checkpoints: Checkpoints | None = None
    run: int = 0
    member: int = 0
    chosen: Mapping[str, object] = field(default_factory=dict)
    watch: Report | None = None

    def checkpoint(self, record: JsonObject | None = None) -> Checkpoint:
        """This training's checkpoint, which has an `earlier` state if the run was stopped during or after it.

        Args:
            record: The `options` and the JSON `state` of the learner whose tensors the checkpoint will hold. With
                it, an unfinished run can predict.
        """
        if self.checkpoints is None:
            return Checkpoint()
        facts = {"run": self.run, "position": self.member, "chosen": dict(self.chosen), "learner": record}
        return self.checkpoints.find(facts)

    def epochs(self, most: int) -> AbstractContextManager[Report]:
        """Show a progress bar for at most so many epochs, and give the function that takes each epoch."""
        parts = [self.title, *(f"{name} {value}" for name, value in self.chosen.items())]
        if self.member:
            parts.append(f"network {self.member + 1}")
        return self.progress.epochs(", ".join(parts), most, self.watch)
