"""The command line. Commands import torch only when they run, so that help is instant."""

import gc
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from hyperform.cli.audit import audit
from hyperform.cli.compare import compare
from hyperform.cli.embed import embed
from hyperform.cli.evaluate import evaluate
from hyperform.cli.flags import GroupedHelp
from hyperform.cli.inspect import inspect
from hyperform.cli.place import place
from hyperform.cli.points import explore, nearest
from hyperform.cli.predict import predict
from hyperform.cli.probe import probe
from hyperform.cli.report import report
from hyperform.cli.reproduce import reproduce
from hyperform.cli.train import train
from hyperform.cli.translate import translate
from hyperform.cli.tune import tune
from hyperform.errors import InputError, printable

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
_COMMANDS_ON_SAVED_RUNS = predict, evaluate, embed, nearest, place, audit, explore, report, translate, probe
for command in (inspect, train, compare, tune, *_COMMANDS_ON_SAVED_RUNS, reproduce):
    app.command(cls=GroupedHelp)(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(version("hyperform"))
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[bool, typer.Option("--version", help="Show the version.", callback=_show_version)] = False,
) -> None:
    """Learn from the geometry of graphs, hierarchies, molecules, paths and meshes."""


def main(arguments: list[str] | None = None) -> None:
    """Run a command, by default from `sys.argv`. An InputError prints its message and exits with status 2."""
    if arguments is None:
        # We are the main program, so we may make garbage collections rare. Each of them would traverse the million
        # objects that importing torch creates.
        gc.set_threshold(100_000, 20, 100)
    try:
        app(arguments, prog_name="hyperform")
    except InputError as error:
        print("Error:", "\n".join(printable(str(line)) for line in error.args), file=sys.stderr)
        sys.exit(2)
