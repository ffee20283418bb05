"""From a run folder, or from results in memory, to a `Run`."""

from pathlib import Path
from typing import Any

from hyperform.api.run import Run
from hyperform.api.translation import TranslationRun
from hyperform.training import folder, unfinished
from hyperform.training.experiment import Results
from hyperform.training.translation import folder as translation_folder


def run_of(results: Any, path: Path | None = None) -> Run:
    return (Run if isinstance(results, Results) else TranslationRun)(results, path)


def load(path: str | Path) -> Run:
    """The run in a folder, or if it is unfinished its best model so far. Nothing in it is unpickled."""
    if translation_folder.holds_translator(path := Path(path)):
        return run_of(translation_folder.load(path), path)
    return run_of(folder.load(path) if folder.is_finished(path) else unfinished.load(path), path)
