"""`reproduce`: the experiments of the HKConv and neural k-forms papers, under our evaluation protocol."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from hyperform.errors import check_choice
from hyperform.io.destinations import check_folder
from hyperform.io.writing import write_table
from hyperform.training.progress import Progress
from hyperform.workflows.reproduce import catalogue, figures, translation
from hyperform.workflows.reproduce.request import Experiment, Request, parse_names

EXPERIMENTS: dict[str, Experiment] = {
    **catalogue.GRIDS,
    "translation": translation.table,
    "gradient": figures.gradient,
    "kernel-points": figures.placed_kernel_points,
}


def folder_of(out: str | Path, quick: bool) -> Path:
    """Return the folder for an experiment's files. Those of --quick are kept apart from real results."""
    return Path(out).expanduser() / ("quick" if quick else "")


def reproduce(
    name: str,
    out: str | Path = "runs/reproduce",
    *,
    quick: bool = False,
    full: bool = False,
    rows: str | Sequence[str] = (),
    datasets: str | Sequence[str] = (),
    configs: str | Path | None = None,
    data_root: str | Path | None = None,
    verbose: bool = False,
) -> pd.DataFrame:
    """Run an experiment, and write its table NAME.md or its figure NAME.svg, and its raw scores NAME.csv.

    Args:
        name: The experiment, as on the results page.
        out: The folder, which all experiments can share. Results that it already holds are not computed again.
        quick: Only check that the experiment works: a few epochs on generated data, written to `out`/quick.
        full: Run every cell of the table, and not just its default rows and columns.
        rows: Run only these rows.
        datasets: Run only these columns, which may also be other named data sets.
        configs: For "tuned", a folder of settings to use instead of searching, such as benchmarks/configs.
        data_root: As for `fit`.
        verbose: As for `fit`.

    Returns:
        The raw scores.
    """
    check_choice("The experiment", name, EXPERIMENTS)
    folder = folder_of(out, quick)
    check_folder(folder)
    request = Request(name, folder, quick, full, parse_names(rows), parse_names(datasets), configs, data_root, verbose)
    with Progress(verbose):
        raw = EXPERIMENTS[name](request)
        write_table(raw, folder / f"{name}.csv")
    return raw
