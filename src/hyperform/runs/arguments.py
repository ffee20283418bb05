"""A user's keywords, flags and TOML file, checked and divided into those about the input and those about the model."""

import tomllib
from collections.abc import Mapping
from pathlib import Path

from hyperform.data.inputs import Inputs
from hyperform.errors import InputError, check_choice
from hyperform.learners import registry
from hyperform.options import OptionValues, check_values
from hyperform.runs.migrate.options import upgrade_config_file
from hyperform.tasks.registry import TASKS


def with_config(keywords: Mapping[str, object]) -> OptionValues:
    """The keywords that are set, over those of the TOML file that the keyword `config` names."""
    values: OptionValues = {name: value for name, value in keywords.items() if value is not None}
    if "config" not in values:
        return values
    path = Path(values.pop("config"))
    try:
        text = path.read_text(encoding="utf-8-sig")
        of_file = {name.replace("-", "_"): value for name, value in tomllib.loads(text).items()}
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot read this as a TOML file: {error}") from error
    return upgrade_config_file(of_file, text, values.get("model")) | values


def parse(keywords: Mapping[str, object]) -> tuple[Inputs, OptionValues]:
    """Check each keyword, and separate those about the input from the rest."""
    values = check_values(with_config(keywords), Inputs.model_fields | registry.all_fields())
    if "model" in values:
        check_choice("--model", values["model"], registry.model_names())
    if "task" in values:
        check_choice("--task", values["task"], TASKS)
    inputs = Inputs.parse({name: value for name, value in values.items() if name in Inputs.model_fields})
    return inputs, {name: value for name, value in values.items() if name not in Inputs.model_fields}
