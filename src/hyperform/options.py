"""How options are declared and checked. This module imports nothing heavy, so that --help is quick.

An option is a field of a pydantic class, which gives its type, bounds, help and default. The same name serves as a
flag of the command line, a keyword in Python, and a key of a TOML file.
"""

import numbers
from collections.abc import Mapping
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Self, TypeAlias, Union, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from hyperform.errors import InputError, listing, suggestion

# Options by name, such as {"hidden": 32}. Their types differ, and are checked when they enter an `OptionSet`.
OptionValues: TypeAlias = dict[str, Any]
# The content of a JSON file, or of a part of one.
JsonObject: TypeAlias = dict[str, Any]
# A file's name, or in Python also a DataFrame or another object in memory.
Source: TypeAlias = object

_STRICT = ConfigDict(strict=True, allow_inf_nan=False)
# What a value must be, for each type of pydantic's errors.
_REQUIREMENTS = {
    "int_type": "a whole number",
    "float_type": "a number",
    "bool_type": "true or false",
    "string_type": "text",
    "finite_number": "finite",
    "greater_than_equal": "at least {ge:.10g}",
    "greater_than": "above {gt:.10g}",
    "less_than_equal": "at most {le:.10g}",
    "less_than": "below {lt:.10g}",
}


def _as_texts(value: object) -> list[str]:
    """A list of texts, from one value, a list or an array."""
    value = value.tolist() if hasattr(value, "tolist") else value
    items = value if isinstance(value, list | tuple) else [value]
    return ["" if item is None else str(item) for item in items]


def _split_at_commas(value: object) -> list[str]:
    words = ",".join(_as_texts(value)).split(",")
    return list(dict.fromkeys(word.strip() for word in words))


# For an option that is a list. The first takes each text as it is, as a column's name may contain a comma.
ONE_OR_MORE = BeforeValidator(_as_texts)
COMMA_SEPARATED = BeforeValidator(_split_at_commas)


class OptionSet(BaseModel):
    """An immutable set of checked options."""

    model_config = ConfigDict(**_STRICT, frozen=True, extra="forbid", defer_build=True)

    @classmethod
    def parse(cls, values: Mapping[str, object]) -> Self:
        """Check these values, of which None counts as not given.

        Raises:
            InputError: An option is unknown, or its value is not allowed.
        """
        given = {name: _plain(value) for name, value in values.items() if value is not None}
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            raise _explained(error, str(error.errors()[0]["loc"][0]), cls.model_fields) from None

    def to_json(self) -> OptionValues:
        """The options that were set, without those that are None."""
        names = [*type(self).model_fields, *(self.model_extra or ())]
        values = {name: getattr(self, name) for name in names if name in self.model_fields_set}
        return {name: value for name, value in values.items() if value is not None}

    def updated(self, values: Mapping[str, object]) -> Self:
        """A copy with these options changed."""
        return self.parse({**self.to_json(), **values})


def check_values(values: Mapping[str, object], fields: Mapping[str, FieldInfo]) -> OptionValues:
    """Check each value by itself against its field. A value of None counts as not given, and is left out."""
    checked: OptionValues = {}
    for name, value in values.items():
        if value is None:
            continue
        if name not in fields:
            raise _unknown(name, fields)
        annotation: Any = Annotated[(fields[name].annotation, *fields[name].metadata, None)]
        try:
            checked[name] = TypeAdapter(annotation, config=_STRICT).validate_python(_plain(value))
        except ValidationError as error:
            raise _explained(error, name, fields) from None
    return checked


def flag(name: str) -> str:
    """An option's name as the command line spells it."""
    return "--" + name.replace("_", "-")


def value_type(field: FieldInfo) -> type:
    """The type of an option's values: bool, int, float, str, list, or object for a `Source`."""
    annotation = _without_none(field.annotation)
    return str if get_origin(annotation) is Literal else get_origin(annotation) or annotation


def choices_of(field: FieldInfo) -> tuple[str, ...]:
    """The words that an option, or each item of a list, may be. Empty if it is not limited to some words."""
    annotation = _without_none(field.annotation)
    if get_origin(annotation) is list:
        annotation = get_args(annotation)[0]
    return get_args(annotation) if get_origin(annotation) is Literal else ()


def _without_none(annotation: Any) -> Any:
    if get_origin(annotation) in (Union, UnionType):
        annotation = next(part for part in get_args(annotation) if part is not NoneType)
    return get_args(annotation)[0] if get_origin(annotation) is Annotated else annotation


def _plain(value: object) -> object:
    """Python's own number for one of NumPy's, which strict validation would refuse."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        return value
    return int(value) if isinstance(value, numbers.Integral) else float(value)


def _unknown(name: str, fields: Mapping[str, FieldInfo]) -> InputError:
    return InputError(f"There is no option {name!r}.{suggestion(name, fields)}")


def _explained(error: ValidationError, name: str, fields: Mapping[str, FieldInfo]) -> InputError:
    """Word pydantic's first complaint about an option for the user."""
    problem = error.errors()[0]
    if name not in fields:
        return _unknown(name, fields)
    if problem["type"] == "missing":
        return InputError(f"{flag(name)} is missing.")
    if choices := choices_of(fields[name]):
        requirement = f"one of {listing(choices, 50)}"
    else:
        requirement = _REQUIREMENTS.get(problem["type"], "valid").format(**problem.get("ctx", {}))
    return InputError(f"{flag(name)} must be {requirement}, not {problem['input']!r}.")
