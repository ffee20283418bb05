"""The error for a user's mistake, and the phrases that such messages share."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches
from importlib import import_module
from typing import Any


class InputError(ValueError):
    """A file, column or option is wrong. The message says which, and how to mend it."""


def listing(names: Iterable[object], most: int = 12) -> str:
    """Names joined by commas, cut short when there are many."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def suggestion(name: str, known: Iterable[str]) -> str:
    """A question that offers the closest known name, or nothing if none is close."""
    close = get_close_matches(name, list(known), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""


def check_choice(argument: str, value: object, choices: Collection[str]) -> None:
    """Raise unless `value` is one of `choices`."""
    if value not in choices:
        raise InputError(f"{argument} must be one of {listing(choices, 50)}, not {value!r}.")


def require(module: str, extra: str) -> Any:
    """A module that comes with one of our extras."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        package = module.partition(".")[0]
        raise InputError(f"This needs {package}, of the extra '{extra}'. Run: pip install {package}") from error


def printable(text: str) -> str:
    """Text for a terminal: control characters in a user's names are spelled out, not obeyed."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)
