"""The experiment `tuned`, which compares hkn with its baselines after giving each the same hyperparameter search."""

import tomllib
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from hyperform import api
from hyperform.options import OptionValues
from hyperform.runs.arguments import parse, with_config
from hyperform.runs.plan import make_problem, read_for
from hyperform.workflows.comparison import Pairing
from hyperform.workflows.reproduce import cells
from hyperform.workflows.reproduce.grid import Grid, Table
from hyperform.workflows.reproduce.request import NOT_RUN, Request
from hyperform.workflows.tune import tune
from hyperform.workflows.tune.settings import write_settings

_TRIALS = 20
# The number of splits or seeds on which each trial is validated. The fewer nodes a set has, the more it needs.
_VALIDATION_SPLITS = {"cornell": 10, "texas": 10, "wisconsin": 10, "chameleon-filtered": 5, "minesweeper": 1}
_DEFAULT_VALIDATION_SPLITS = 2


@dataclass(frozen=True)
class Tuned(Grid):
    """A table in which the settings of each cell are searched first. The first row is ours, the others baselines."""

    def check(self, request: Request) -> None:
        """Accept every option, including --configs."""

    def settings(self, request: Request, row: str, column: str, compute: bool) -> OptionValues | None:
        """Read a cell's tuned settings from --configs or from an earlier search, or else search for them."""
        given = super().settings(request, row, column, compute) or {}
        path = self._config_path(request, row, column)
        if not path.exists():
            if not compute:
                return None
            _search(request, column, given, path)
        # Reading a file of an earlier release adds options that preserve its meaning. They are no part of the cell's
        # key, so that the cells which that release stored are still found.
        options = with_config({"config": path, **given})
        in_file = {name.replace("-", "_") for name in tomllib.loads(path.read_text("utf-8-sig"))}
        return {name: value for name, value in options.items() if name in in_file or name in given}

    def fit_options(self, request: Request, row: str, column: str, settings: OptionValues) -> OptionValues:
        """Also pass the file of settings, so that `fit` adds the options that `settings` has left out."""
        return super().fit_options(request, row, column, settings) | {"config": self._config_path(request, row, column)}

    def _config_path(self, request: Request, row: str, column: str) -> Path:
        """Return a cell's file in --configs if that exists, and otherwise the file that its search writes."""
        is_our_model = row == next(iter(self.rows))
        name = f"{column}.toml" if is_our_model else f"{column}-{row}.toml"
        if request.configs and Path(request.configs, name).exists():
            return Path(request.configs, name)
        return request.out / "configs" / name

    def describe(self, run: api.Run, options: OptionValues) -> cells.Cell:
        """Also store the scores from which the footer computes its intervals."""
        inputs, given = parse(options)
        problem = make_problem(run.results.task, read_for(None, inputs, given), given)
        return super().describe(run, options) | {"pairing": asdict(Pairing.of(problem, run.results))}

    def footer(self, table: Table, columns: list[str]) -> list[list[str]]:
        our_row = next(iter(self.rows))
        differences = [self._difference_from_best_baseline(table, column) for column in columns]
        return [[f"`{our_row}` less the best baseline (95%)", *differences]]

    def _difference_from_best_baseline(self, table: Table, column: str) -> str:
        """Format our model's test score minus that of the best baseline on one data set, with its 95% interval."""
        column_cells = [table.get((row, column), {}) for row in self.rows]
        if not all("pairing" in cell for cell in column_cells):
            return NOT_RUN
        ours, *baselines = column_cells
        sign = 1 if ours["higher_is_better"] else -1
        best = max(baselines, key=lambda cell: sign * np.nanmean(np.array(cell["test"], float)))
        difference = Pairing(**ours["pairing"]).minus(Pairing(**best["pairing"]))
        if difference is None:
            return "undefined"
        mean, low, high = difference
        if ours["higher_is_better"]:
            return f"{100 * mean:+.1f} ({100 * low:+.1f} to {100 * high:+.1f})"
        return f"{mean:+.3f} ({low:+.3f} to {high:+.3f})"


def _search(request: Request, column: str, given: OptionValues, path: Path) -> None:
    """Tune the options of a cell that are not `given`, and write the best settings to the TOML file `path`."""
    splits = 1 if request.quick else _VALIDATION_SPLITS.get(column, _DEFAULT_VALIDATION_SPLITS)
    trials = 2 if request.quick else _TRIALS
    options = given | {"splits": splits, "data_root": request.data_root}
    best = tune(out=request.out / "studies" / path.stem, trials=trials, verbose=request.verbose, **options)
    comment = f"The best of {trials} trials, by the mean validation score of {splits} of the splits or seeds"
    # The number of splits is left out, so that the cell is scored on all of them.
    write_settings(best | {"splits": None}, comment, path)
