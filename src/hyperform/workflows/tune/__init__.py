"""`tune`: a hyperparameter search, which sees only validation scores."""

from pathlib import Path

from hyperform.data.read import log_notes
from hyperform.errors import InputError, require
from hyperform.io.destinations import check_folder
from hyperform.options import OptionValues, Source
from hyperform.runs.arguments import parse
from hyperform.runs.plan import read_for
from hyperform.training.progress import Progress


def tune(
    data: Source = None, *, out: str | Path, trials: int = 30, verbose: bool = False, **options: object
) -> OptionValues:
    """Search for a model's best settings, on the validation items of the first split, or of `splits` splits.

    Args:
        data: As for `fit`.
        out: The folder for the study and best.toml. If it holds a study, that continues with its original options.
        trials: The total number of trials, including any that the study already has.
        verbose: As for `fit`.
        **options: As for `fit`. An option that is given is not searched.

    Returns:
        The best settings, as options for `fit`.
    """
    if not isinstance(trials, int) or trials < 1:
        raise InputError(f"--trials must be a whole number, at least 1, not {trials!r}.")
    inputs, given = parse(options)
    check_folder(Path(out))
    # The search is imported late, because it imports Optuna, which is an optional dependency.
    require("optuna", "tune")
    from hyperform.workflows.tune.search import search

    with Progress(verbose) as progress:
        dataset = log_notes(read_for(data, inputs, given))
        return search(dataset, given, trials, Path(out), progress)
