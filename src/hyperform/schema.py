"""How options are declared, and how a model, task or kind of input is registered. This imports nothing heavy."""

import math
import numbers
import pkgutil
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hyperform.errors import InputError, check_choice, suggestion

# A file's name, or in Python also a DataFrame or another object in memory.
Source = Any
# Values by name, such as the options {"hidden": 32}.
Values = dict[str, Any]

_WANTED = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}


def flag(name: str) -> str:
    """An option's name as the command line spells it."""
    return "--" + name.replace("_", "-")


@dataclass(frozen=True)
class Option:
    """Something that a user can set: as a flag, a keyword of `fit`, or a key of a TOML file."""

    kind: Any  # int, float, bool, str, list[str], or Path for a `Source`
    help: str
    default: Any = None  # None leaves it to the data, the task or the model
    choices: Collection[str] = ()
    least: float = -math.inf
    above: float = -math.inf
    most: float = math.inf
    below: float = math.inf
    predicts: bool = False  # an option of the input that predict, evaluate and embed take too

    def checked(self, name: str, value: Any) -> Any:
        """Convert a user's value to this option's type, and refuse it if it breaks a rule."""
        if self.kind is Path:
            return value
        if self.kind == list[str]:
            value = value.tolist() if hasattr(value, "tolist") else value
            listed = value if isinstance(value, list | tuple) else [value]
            items = ["" if item is None else str(item) for item in listed]
            if self.choices:
                items = list(dict.fromkeys(part.strip() for part in ",".join(items).split(",")))
                for item in items:
                    check_choice(flag(name), item, self.choices)
            return items
        accepted = {int: numbers.Integral, float: numbers.Real}.get(self.kind, self.kind)
        if not isinstance(value, accepted) or (isinstance(value, bool) and self.kind is not bool):
            raise InputError(f"{flag(name)} must be {_WANTED[self.kind]}, not {value!r}.")
        value = self.kind(value)
        if self.choices:
            check_choice(flag(name), value, self.choices)
        if self.kind in (int, float):
            for words, bound, holds in (
                ("at least", self.least, value >= self.least),
                ("above", self.above, value > self.above),
                ("at most", self.most, value <= self.most),
                ("below", self.below, value < self.below),
            ):
                if not holds:
                    rule = f"{words} {bound}" if math.isfinite(bound) else "finite"
                    raise InputError(f"{flag(name)} must be {rule}, not {value}.")
        return value


def switch(text: str) -> Option:
    """An option that is off unless it is given."""
    return Option(bool, text, False)


def choice(values: str, text: str) -> Option:
    """An option that takes one of some words, which are given with spaces between."""
    return Option(str, text, choices=values.split())


def checked(given: Mapping[str, Any], known: Mapping[str, Option]) -> Values:
    """Check each value against its option. A value of None counts as not given, and is left out."""
    values = {name: value for name, value in given.items() if value is not None}
    if unknown := [name for name in values if name not in known]:
        raise InputError(f"There is no option {unknown[0]!r}.{suggestion(unknown[0], known)}")
    return {name: known[name].checked(name, value) for name, value in values.items()}


class Entry:
    """One line of a registry: a class, as "module:Class", and the options that it alone has.

    The class is imported only when it is used, so that --help is instant and a command loads only what it needs.
    A model whose networks differ wholly between tasks names a class for each.
    """

    def __init__(self, *classes: str, **options: Option) -> None:
        self.classes, self.options = classes, options

    def load(self, name: str) -> list[Any]:
        """Make an instance of each class, which is told the name that it is registered under."""
        return [pkgutil.resolve_name(path)(name) for path in self.classes]


def grouped(heading: str, registry: Mapping[str, Entry]) -> dict[str, Mapping[str, Option]]:
    """The options of a registry's entries, each entry's under a heading for --help."""
    return {f"{heading}: {name}": entry.options for name, entry in registry.items() if entry.options}


def flattened(groups: Mapping[str, Mapping[str, Option]]) -> dict[str, Option]:
    return {name: option for group in groups.values() for name, option in group.items()}
