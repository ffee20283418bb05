"""An experiment that fills a table whose rows are models and whose columns are data sets."""

import json
import logging
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from typing import TypeAlias

import pandas as pd

from hyperform import api
from hyperform.data.named import check_named
from hyperform.options import OptionValues
from hyperform.training.loop import Diverged
from hyperform.workflows.reproduce import cells
from hyperform.workflows.reproduce.request import NOT_RUN, Request, format_scores, write_markdown

_log = logging.getLogger("hyperform")

_RAW_COLUMNS = ["row", "column", "split", "metric", "val", "test", "parameters", "seconds", "settings"]

# The cells that have been computed, by the names of their row and column.
Table: TypeAlias = dict[tuple[str, str], cells.Cell]


@dataclass(frozen=True)
class Grid:
    """A table of models and data sets. Calling it computes the requested cells and writes the table.

    A cell's options for `fit` are `common`, overridden by those of its column and then by those of its row.

    Attributes:
        title: The line above the table.
        rows: The options of each row, by its name.
        columns: The options of each column. Its name is that of its data set, unless it has the option `dataset`.
        usual_rows: The rows that are run without --full.
        usual_columns: The columns that are run without --full.
        generated: The generated data set on which --quick runs.
        common: The options of all cells.
        resumes: Whether a cell takes so long that it gets a run folder, with checkpoints.
        metric: The metric of the paper's protocol, if that is not the task's default.
    """

    title: str
    rows: Mapping[str, OptionValues]
    columns: Mapping[str, OptionValues]
    usual_rows: Collection[str]
    usual_columns: Collection[str]
    generated: str
    common: OptionValues = field(default_factory=dict)
    resumes: bool = False
    metric: str | None = None

    def __call__(self, request: Request) -> pd.DataFrame:
        """Compute the requested cells that are not stored yet, write the Markdown table, and return the raw scores."""
        self.check(request)
        rows = request.chosen_rows(self.rows, self.usual_rows)
        columns = self._chosen_columns(request)
        for column in set(columns) - self.columns.keys():
            check_named(column)
        for column, row in product(columns, rows):
            self._cell(request, row, column, compute=True)

        # The table is read last, because other processes may have filled other cells in the meantime.
        shown_columns = columns if request.quick else list(dict.fromkeys([*self.columns, *columns]))
        table: Table = {}
        for column, row in product(shown_columns, self.rows):
            cell = self._cell(request, row, column, compute=False)
            if cell:
                table[row, column] = cell
        lines = [
            [f"`{row}`", *(_format_cell(table.get((row, column))) for column in shown_columns)] for row in self.rows
        ]
        write_markdown(request, self.title, ["", *shown_columns], lines + self.footer(table, shown_columns))
        return _raw_scores(table)

    def check(self, request: Request) -> None:
        """Raise an InputError if the request has an option that does not apply to this table."""
        request.refuse("configs")

    def settings(self, request: Request, row: str, column: str, compute: bool) -> OptionValues | None:
        """Return the settings that identify a cell, which are options for `fit`.

        A subclass that must search for them does so only if `compute` is true, and otherwise may return None.
        """
        settings = {"dataset": column, **self.common, **self.columns.get(column, {}), **self.rows[row]}
        if request.quick:
            settings["splits"] = 2
            settings |= {"trees": 5} if settings["model"] == "forest" else {"epochs": 2}
        return settings

    def fit_options(self, request: Request, row: str, column: str, settings: OptionValues) -> OptionValues:
        """Return all the options with which a cell is trained. Those that this adds are not part of the cell's key."""
        options = settings | {"data_root": request.data_root}
        if self.metric:
            options["metric"] = self.metric
        return options

    def describe(self, run: api.Run, options: OptionValues) -> cells.Cell:
        """Return what a cell stores of its run, which was trained with these options."""
        return {name: run.metrics[name] for name in ("metric", "higher_is_better", "val", "test", "parameters")}

    def footer(self, table: Table, columns: list[str]) -> list[list[str]]:
        """Return any further lines for the end of the Markdown table."""
        return []

    def _chosen_columns(self, request: Request) -> list[str]:
        if request.datasets:
            return request.datasets
        if request.quick:
            return [self.generated]
        return list(self.columns if request.full else self.usual_columns)

    def _cell(self, request: Request, row: str, column: str, compute: bool) -> cells.Cell | None:
        """Return a stored cell. If it is missing, compute and store it, or return None if `compute` is false."""
        settings = self.settings(request, row, column, compute)
        if settings is None:
            return None
        train = partial(self._train, request, row, column, settings)
        return cells.kept(request.out, settings, train if compute else None)

    def _train(self, request: Request, row: str, column: str, settings: OptionValues) -> cells.Cell:
        """Train the model of one cell, and return the cell's content."""
        start = time.perf_counter()
        options = self.fit_options(request, row, column, settings)
        out = request.out / "runs" / cells.key(settings) if self.resumes else None
        _log.info("Training %s on %s", row, column)
        try:
            run = api.fit(out=out, resume=self.resumes, verbose=request.verbose, **options)
        except Diverged:
            return {"diverged": True}
        return self.describe(run, options) | {"seconds": round(time.perf_counter() - start, 1)}


def _format_cell(cell: cells.Cell | None) -> str:
    if cell is None:
        return NOT_RUN
    if "diverged" in cell:
        return "diverged"
    return format_scores(cell["test"], as_percent=cell["higher_is_better"])


def _raw_scores(table: Table) -> pd.DataFrame:
    """Return a row for each split of each cell that did not diverge."""
    records = []
    for (row, column), cell in table.items():
        if "diverged" in cell:
            continue
        settings = json.dumps(cell["settings"])
        for split, (val, test) in enumerate(zip(cell["val"], cell["test"], strict=True)):
            records.append(
                [row, column, split, cell["metric"], val, test, cell["parameters"], cell["seconds"], settings]
            )
    return pd.DataFrame(records, columns=_RAW_COLUMNS)
