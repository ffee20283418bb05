"""An experiment whose rows are models, and whose columns are data sets."""

import json
import logging
import time
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from typing import Any

import pandas as pd

from hyperform import api
from hyperform.data.named import check_named
from hyperform.options import OptionValues
from hyperform.training.loop import Diverged
from hyperform.workflows.reproduce import cells
from hyperform.workflows.reproduce.request import NOT_RUN, Request, summarised, write_markdown

_log = logging.getLogger("hyperform")

_RAW = ["row", "column", "split", "metric", "val", "test", "parameters", "seconds", "settings"]
# What makes a model quick, if not fewer epochs.
_QUICK = {"forest": {"trees": 5}}

Table = dict[tuple[str, str], cells.Cell]


@dataclass(frozen=True)
class Grid:
    """A cell's options for `fit` are `common`, under its column's, under its row's."""

    title: str
    rows: Mapping[str, OptionValues]
    columns: Mapping[str, OptionValues]  # a column's name is its data set's, unless it has the setting `dataset`
    usual_rows: Collection[str]
    usual_columns: Collection[str]
    generated: str  # the data set of the quick form
    common: OptionValues = field(default_factory=dict)
    resumes: bool = False  # a cell takes so long that it has a run folder, with checkpoints
    metric: str | None = None  # that of the paper's protocol, where it is not the task's default

    def __call__(self, request: Request) -> pd.DataFrame:
        self.check(request)
        usual = [self.generated] if request.quick else self.columns if request.full else self.usual_columns
        rows, columns = request.chosen_rows(self.rows, self.usual_rows), request.datasets or list(usual)
        shown = columns if request.quick else list(dict.fromkeys([*self.columns, *columns]))
        for column in set(columns) - self.columns.keys():
            check_named(column)
        for column, row in product(columns, rows):
            self._cell(request, row, column, wanted=True)
        # Read last, since other processes may have filled other cells meanwhile.
        found = {(row, column): self._cell(request, row, column, False) for column, row in product(shown, self.rows)}
        table = {place: cell for place, cell in found.items() if cell}
        lines = [[f"`{row}`", *(_spelled(table.get((row, column))) for column in shown)] for row in self.rows]
        write_markdown(request, self.title, ["", *shown], [*lines, *self.footer(table, shown)])
        return pd.DataFrame(_raw(table), columns=_RAW)

    def check(self, request: Request) -> None:
        request.refuse("configs")

    def settings(self, request: Request, row: str, column: str, wanted: bool) -> OptionValues | None:
        """A cell's options for `fit`, or None where they would take a search to find and the cell is not `wanted`."""
        settings = {"dataset": column, **self.common, **self.columns.get(column, {}), **self.rows[row]}
        if request.quick:
            settings |= {"splits": 2} | _QUICK.get(settings["model"], {"epochs": 2})
        return settings

    def describe(self, run: api.Run, options: OptionValues) -> cells.Cell:
        """What a cell keeps of its run."""
        return {name: run.metrics[name] for name in ("metric", "higher_is_better", "val", "test", "parameters")}

    def footer(self, table: Table, columns: list[str]) -> list[list[str]]:
        return []

    def _cell(self, request: Request, row: str, column: str, wanted: bool) -> cells.Cell | None:
        if (settings := self.settings(request, row, column, wanted)) is None:
            return None
        measure = partial(self._measured, request, settings, f"{row} on {column}")
        return cells.kept(request.out, settings, measure if wanted else None)

    def _measured(self, request: Request, settings: OptionValues, title: str) -> cells.Cell:
        start, options = time.perf_counter(), dict[str, Any](settings, data_root=request.data_root)
        if self.metric:
            options["metric"] = self.metric
        out = request.out / "runs" / cells.key(settings) if self.resumes else None
        _log.info("Training %s", title)
        try:
            run = api.fit(out=out, resume=self.resumes, verbose=request.verbose, **options)
        except Diverged:
            return {"diverged": True}
        return self.describe(run, options) | {"seconds": round(time.perf_counter() - start, 1)}


def _spelled(cell: cells.Cell | None) -> str:
    if cell is None or "diverged" in cell:
        return "diverged" if cell else NOT_RUN
    return summarised(cell["test"], 100 if cell["higher_is_better"] else 1)


def _raw(table: Table) -> Iterator[list[Any]]:
    for place, cell in table.items():
        for split, scores in enumerate(zip(cell.get("val", ()), cell.get("test", ()), strict=True)):
            rest = cell["parameters"], cell["seconds"], json.dumps(cell["settings"])
            yield [*place, split, cell["metric"], *scores, *rest]
