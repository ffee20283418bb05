"""Flags made from the declared options, so that each is declared once."""

import inspect
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from hyperform.data.inputs import input_groups
from hyperform.options import option_groups
from hyperform.schema import Option, flag

Command = Callable[..., None]
Config = Annotated[Path | None, typer.Option(help="A TOML file of options, which flags override.")]
Devices = Annotated[int | None, typer.Option(help="Train in this many processes on this machine.")]


def training_flags(without: Collection[str] = ()) -> Callable[[Command], Command]:
    """Give a command a flag for every option of the input and of training."""
    return _with_flags(input_groups() | option_groups(), lambda name, _: name not in without)


def input_flags(command: Command) -> Command:
    """Give a command on a saved run a flag for each option that says where its new input is."""
    return _with_flags(input_groups(), lambda _, option: option.predicts)(command)


def _with_flags(
    groups: Mapping[str, Mapping[str, Option]], wanted: Callable[[str, Option], bool]
) -> Callable[[Command], Command]:
    """The command's `**keywords` get None for the flags that were not passed."""

    def decorate(command: Command) -> Command:
        parameters = [p for p in inspect.signature(command).parameters.values() if p.kind != p.VAR_KEYWORD]
        for heading, options in groups.items():
            parameters += [
                _parameter(name, option, heading) for name, option in options.items() if wanted(name, option)
            ]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return decorate


def _parameter(name: str, option: Option, heading: str) -> inspect.Parameter:
    text, kind = option.help, str if option.kind is Path else option.kind
    if option.default is not None and option.kind is not bool:
        text += f" Default: {option.default}."
    if option.choices:
        text += f" One of: {' '.join(option.choices)}"
    declared = typer.Option(flag(name), help=text, show_default=False, rich_help_panel=heading)
    annotation = Annotated[kind | None, declared]  # type: ignore[valid-type]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


class GroupedHelp(TyperCommand):
    """A command whose plain --help lists its flags under their headings, which Typer does only through Rich."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                usual = "Arguments" if parameter.param_type_name == "argument" else "Options"
                sections.setdefault(getattr(parameter, "rich_help_panel", None) or usual, []).append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records)
