"""hyperform reproduce"""

from pathlib import Path
from typing import Annotated, Any

import typer

from hyperform.errors import printable

_NAMES = (
    "tuned nodes sizes node-kernels graphs ogb graph-kernels links link-nodes forms translation gradient kernel-points"
)


def reproduce(
    name: Annotated[str, typer.Argument(help=f"The experiment. One of: {_NAMES}")],
    out: Annotated[Path, typer.Option(help="The output folder. Results in it are kept.")] = Path("runs/reproduce"),
    quick: Annotated[bool, typer.Option("--quick", help="Only show that it works, on generated data.")] = False,
    full: Annotated[bool, typer.Option("--full", help="Run the whole table, not just its usual part.")] = False,
    rows: Annotated[str, typer.Option(help="Run only these rows of the table, with commas between.")] = "",
    datasets: Annotated[str, typer.Option(help="Run on these named data sets, with commas between.")] = "",
    configs: Annotated[Path | None, typer.Option(help="For tuned: a folder of settings, to skip the search.")] = None,
    data_root: Annotated[Path | None, typer.Option(help="A folder of named sets. Default: HYPERFORM_DATA.")] = None,
) -> None:
    """Run one of the papers' experiments, and write its table or figure and its raw scores."""
    from hyperform import experiments
    from hyperform.io.destinations import check_folder

    check_folder(experiments.folder_of(out, quick))
    chosen: dict[str, Any] = {"quick": quick, "full": full, "rows": rows, "datasets": datasets}
    experiments.reproduce(name, out, configs=configs, data_root=data_root, verbose=True, **chosen)
    written = sorted(experiments.folder_of(out, quick).glob(f"{name}.*"))
    for table in (path for path in written if path.suffix == ".md"):
        print(table.read_text(encoding="utf-8").replace("±", "+-"))
    print(printable(f"Wrote {' and '.join(map(str, written))}"))
