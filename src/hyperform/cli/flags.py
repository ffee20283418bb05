"""Flags made from the declared options, so that each is declared once, and the help that lists them."""

import inspect
from collections.abc import Callable, Collection, Mapping
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from pydantic.fields import FieldInfo
from typer.core import TyperCommand

from hyperform.data.inputs import SENTENCES, Inputs, group_of
from hyperform.learners import registry
from hyperform.learners.options import Options, SupervisedOptions
from hyperform.options import choices_of, flag, value_type

if TYPE_CHECKING:
    from typer._click import HelpFormatter

Command = Callable[..., None]
Config = Annotated[Path | None, typer.Option(help="A TOML file of options, which flags override.")]
Devices = Annotated[int | None, typer.Option(help="Train in this many processes on this machine.")]

_GENERAL, _FEATURES, _OF_MODELS = "Model, splits and score", "Features", "Options of the models"
# Some defaults turn these switches on, so each has a flag that turns it off.
_ON_BY_DEFAULT = ("direct", "textbook")
_MORE_HELP = (
    "For a model's own options, add --model NAME before --help. For those of the tasks link, hierarchy, embed or "
    "translation, add --task NAME. --help-all lists every option."
)


def training_flags(without: Collection[str] = ()) -> Callable[[Command], Command]:
    """Give a command a flag for every option of the input and of the models."""
    fields = Inputs.model_fields | registry.all_fields()
    return _with_flags({name: field for name, field in fields.items() if name not in without})


def input_flags(command: Command) -> Command:
    """Give a command on a saved run a flag for each option that says where its new input is."""
    return _with_flags({name: Inputs.model_fields[name] for name in Inputs.of_new_input()})(command)


def _with_flags(fields: Mapping[str, FieldInfo]) -> Callable[[Command], Command]:
    """The command's `**keywords` get None for the flags that were not passed."""

    def decorate(command: Command) -> Command:
        declared = inspect.signature(command).parameters.values()
        parameters = [parameter for parameter in declared if parameter.kind != parameter.VAR_KEYWORD]
        parameters += [_parameter(name, field) for name, field in fields.items()]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return decorate


def _parameter(name: str, field: FieldInfo) -> inspect.Parameter:
    kind = {object: str, list: list[str]}.get(value_type(field), value_type(field))
    spelling = f"{flag(name)}/{flag('no_' + name)}" if name in _ON_BY_DEFAULT else flag(name)
    option = typer.Option(spelling, help=_help(name, field), show_default=False, rich_help_panel=_heading(name))
    annotation = Annotated[kind | None, option]  # type: ignore[valid-type]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _help(name: str, field: FieldInfo) -> str:
    choices = {"model": registry.model_names(), "task": registry.task_names()}.get(name) or choices_of(field)
    return f"{field.description} One of: {' '.join(choices)}" if choices else field.description or ""


def _heading(name: str) -> str:
    if name in Inputs.model_fields:
        return group_of(name).heading
    # Most models, and so most users, have epochs.
    if name in Options.model_fields or name == "epochs":
        return _GENERAL
    return _FEATURES if name in SupervisedOptions.model_fields else _OF_MODELS


class GroupedHelp(TyperCommand):
    """A command whose --help lists its flags under their headings, and those of a model or a task only on request."""

    def parse_args(self, ctx: typer.Context, args: list[str]) -> list[str]:  # type: ignore[override]
        # Help is printed before any other flag is parsed, so it looks at the words themselves.
        ctx.meta["words"] = [part for word in args for part in word.split("=", 1)]
        return super().parse_args(ctx, ["--help" if word == "--help-all" else word for word in args])

    def format_options(self, ctx: typer.Context, formatter: "HelpFormatter") -> None:  # type: ignore[override]
        words = ctx.meta.get("words", [])
        requested = _requested_fields(words)
        shows_sentences = "--help-all" in words or "translation" in words
        sections: dict[str, list[tuple[str, str]]] = {}
        is_shortened = False
        for parameter in self.get_params(ctx):
            record = parameter.get_help_record(ctx)
            if record is None:
                continue
            usual = "Arguments" if parameter.param_type_name == "argument" else "Options"
            heading = getattr(parameter, "rich_help_panel", None) or usual
            if heading == _OF_MODELS and parameter.name in requested:
                record = record[0], _help(parameter.name, requested[parameter.name])
            elif heading == _OF_MODELS or (heading == SENTENCES.heading and not shows_sentences):
                is_shortened = True
                continue
            sections.setdefault(heading, []).append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records)
        if is_shortened:
            formatter.write_paragraph()
            formatter.write_text(_MORE_HELP)


def _requested_fields(words: list[str]) -> dict[str, FieldInfo]:
    """The options of the models that --model and --task name, or with --help-all those of all models."""
    if "--help-all" in words:
        return registry.all_fields()
    following = dict(pairwise(words))
    model, task = following.get("--model"), following.get("--task")
    if model is None and task is None:
        return {}
    # Without a task, the first that has the model is meant.
    tasks = [task] if task else [name for name, models in registry.MODELS.items() if model in models][:1]
    fields: dict[str, FieldInfo] = {}
    for models in (registry.MODELS.get(name, {}) for name in tasks):
        for options in (options for name, options in models.items() if model in (None, name)):
            fields = options.model_fields | fields
    return fields
