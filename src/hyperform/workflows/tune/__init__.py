"""`tune`: a search for a model's settings, which sees only validation scores."""

from pathlib import Path

from hyperform.data.read import noted
from hyperform.errors import InputError
from hyperform.io.destinations import check_folder
from hyperform.options import OptionValues, Source
from hyperform.runs.arguments import parse
from hyperform.runs.plan import read_for
from hyperform.training.progress import Progress
from hyperform.workflows.tune.search import search


def tune(
    data: Source = None, *, out: str | Path, trials: int = 30, verbose: bool = False, **options: object
) -> OptionValues:
    """Search for a model's settings, on the validation items of the first split or of `splits`.

    Args:
        data: As for `fit`.
        out: The folder for the study and best.toml. A study that is there goes on, with the options that it began with.
        trials: How many trials the study should have in the end.
        verbose: As for `fit`.
        **options: As for `fit`. What is given is not searched.

    Returns:
        The best settings, as options for `fit`.
    """
    if not isinstance(trials, int) or trials < 1:
        raise InputError(f"--trials must be a whole number, at least 1, not {trials!r}.")
    inputs, given = parse(options)
    check_folder(Path(out))
    with Progress(verbose) as progress:
        return search(noted(read_for(data, inputs, given)), given, trials, Path(out), progress)
