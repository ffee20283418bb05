"""The exception for a user's mistake, and helpers that word its messages."""

import re
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from importlib import import_module
from types import ModuleType

# Control codes, line separators, what reverses the direction of later text, and what XML or UTF-8 cannot hold.
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


class InputError(ValueError):
    """A file, column or option is wrong. The message says which one, and how to fix it. Each argument is a line."""

    def __str__(self) -> str:
        return "\n".join(map(str, self.args))


def listing(names: Iterable[object], most: int = 12) -> str:
    """Join the first `most` names with commas, and say how many more there are."""
    texts = [str(name) for name in names]
    remainder = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + remainder


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return " Did you mean ...?" with the known name that is closest to `name`, or "" if none is close."""
    matches = get_close_matches(name, list(known), n=1)
    return f" Did you mean {matches[0]!r}?" if matches else ""


def check_choice(argument: str, value: object, choices: Collection[str]) -> None:
    """Raise an InputError unless `value` is one of `choices`."""
    if value not in choices:
        raise InputError(f"{argument} must be one of {listing(choices, 50)}, not {value!r}.")


def require(module: str, extra: str) -> ModuleType:
    """Import a module of an optional dependency, or raise an InputError that says how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        package = module.partition(".")[0]
        raise InputError(f"This needs {package}, of the extra '{extra}'. Run: pip install {package}") from error


def printable(text: str) -> str:
    """Escape control characters, so that a name from a user's file cannot send commands to the terminal.

    The spaces and joiners of ordinary writing, such as the no-break space and Persian's half-space, are kept.
    """
    return _CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], text)
