"""Our model and its baselines, each after the same search."""

from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from hyperform import api
from hyperform.options import OptionValues
from hyperform.runs.arguments import parse, with_config
from hyperform.runs.plan import make_problem, read_for
from hyperform.workflows import comparison
from hyperform.workflows.reproduce import cells
from hyperform.workflows.reproduce.grid import Grid, Table
from hyperform.workflows.reproduce.request import NOT_RUN, Request
from hyperform.workflows.tune import tune
from hyperform.workflows.tune.search import write_settings

_TRIALS = 20
# How many splits or seeds validate each trial. The fewer nodes a set has, the more it needs.
_VALIDATING = {"cornell": 10, "texas": 10, "wisconsin": 10, "chameleon-filtered": 5, "minesweeper": 1}
_USUALLY_VALIDATING = 2


@dataclass(frozen=True)
class Tuned(Grid):
    """A table in which each cell's settings are searched first. The first row is our model."""

    def check(self, request: Request) -> None:
        pass

    def settings(self, request: Request, row: str, column: str, wanted: bool) -> OptionValues | None:
        given = super().settings(request, row, column, wanted) or {}
        name = column if row == next(iter(self.rows)) else f"{column}-{row}"
        folders = filter(None, (request.configs, request.out / "configs"))
        paths = [Path(folder) / f"{name}.toml" for folder in folders]
        if not any(map(Path.exists, paths)):
            if not wanted:
                return None
            splits, trials = (1, 2) if request.quick else (_VALIDATING.get(column, _USUALLY_VALIDATING), _TRIALS)
            options = given | {"splits": splits, "data_root": request.data_root}
            best = tune(out=request.out / "studies" / name, trials=trials, verbose=request.verbose, **options)
            how = f"The best of {trials} trials, by the mean validation score of {splits} of the splits or seeds"
            write_settings(best | {"splits": None}, how, paths[-1])
        return with_config({"config": next(filter(Path.exists, paths)), **given})

    def describe(self, run: api.Run, options: OptionValues) -> cells.Cell:
        inputs, given = parse(options)
        problem = make_problem(run.results.task, read_for(None, inputs, given), given)
        return super().describe(run, options) | {"pairing": asdict(comparison.Pairing.of(problem, run.results))}

    def footer(self, table: Table, columns: list[str]) -> list[list[str]]:
        ours, *baselines = self.rows
        line = [f"`{ours}` less the best baseline (95%)"]
        for column in columns:
            scored = {row: cell for (row, own), cell in table.items() if own == column and "pairing" in cell}
            if scored.keys() != self.rows.keys():
                line.append(NOT_RUN)
                continue
            sign = 1 if scored[ours]["higher_is_better"] else -1
            best = max(baselines, key=lambda row: sign * np.nanmean(np.array(scored[row]["test"], float)))
            found = comparison.Pairing(**scored[ours]["pairing"]).minus(comparison.Pairing(**scored[best]["pairing"]))
            spelled = "{:+.1f} ({:+.1f} to {:+.1f})" if sign > 0 else "{:+.3f} ({:+.3f} to {:+.3f})"
            line.append(
                spelled.format(*(value * (100 if sign > 0 else 1) for value in found)) if found else "undefined"
            )
        return [line]
