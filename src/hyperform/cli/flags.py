"""Flags made from the fields in `hyperform.options`, so that each setting is declared once."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import Field
from typing import Annotated, Any

import typer

from hyperform.options import flag

Command = Callable[..., None]


def with_flags(settings: Iterable[Field[Any]]) -> Callable[[Command], Command]:
    """Give a command a flag for each setting. Its `**keywords` get None for those that were not passed."""

    def decorate(command: Command) -> Command:
        own = inspect.signature(command).parameters.values()
        parameters = [*(p for p in own if p.kind != p.VAR_KEYWORD), *map(_parameter, settings)]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return decorate


def _parameter(setting: Field[Any]) -> inspect.Parameter:
    text, kind = setting.metadata["help"], str if setting.type is Any else setting.type
    if setting.default not in (None, False) or type(setting.default) is int:
        text += f" Default: {setting.default}."
    if "choices" in setting.metadata:
        text += f" One of: {' '.join(setting.metadata['choices'])}"
    option = typer.Option(flag(setting.name), help=text, show_default=False)
    annotation = Annotated[kind | None, option]  # type: ignore[valid-type]
    return inspect.Parameter(setting.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
