"""The command `hyperform reproduce`."""

from pathlib import Path
from typing import Annotated

import typer

from hyperform.errors import printable

# The keys of `EXPERIMENTS`, which are repeated here because importing them would make --help slow.
_NAMES = (
    "tuned nodes sizes node-kernels graphs ogb graph-kernels links link-nodes forms translation gradient kernel-points"
)


def reproduce(
    name: Annotated[str, typer.Argument(help=f"The experiment. One of: {_NAMES}")],
    out: Annotated[Path, typer.Option(help="The output folder. Results in it are reused.")] = Path("runs/reproduce"),
    quick: Annotated[bool, typer.Option("--quick", help="Only check that it works, on generated data.")] = False,
    full: Annotated[bool, typer.Option("--full", help="Run the whole table, not just its default part.")] = False,
    rows: Annotated[str, typer.Option(help="Run only these rows of the table, separated by commas.")] = "",
    datasets: Annotated[str, typer.Option(help="Run on these named data sets, separated by commas.")] = "",
    configs: Annotated[Path | None, typer.Option(help="For tuned: a folder of settings, to skip the search.")] = None,
    data_root: Annotated[Path | None, typer.Option(help="A folder of named sets. Default: HYPERFORM_DATA.")] = None,
) -> None:
    """Run one of the papers' experiments, and write its table or figure and its raw scores."""
    from hyperform.workflows.reproduce import folder_of
    from hyperform.workflows.reproduce import reproduce as run_experiment

    run_experiment(
        name,
        out,
        quick=quick,
        full=full,
        rows=rows,
        datasets=datasets,
        configs=configs,
        data_root=data_root,
        verbose=True,
    )
    written = sorted(folder_of(out, quick).glob(f"{name}.*"))
    for path in written:
        if path.suffix == ".md":
            print(path.read_text(encoding="utf-8").replace("±", "+-"))
    print(printable(f"Wrote {' and '.join(map(str, written))}"))
