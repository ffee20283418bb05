"""The options that say where the data are and what their columns mean."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hyperform.data.kinds import KINDS
from hyperform.schema import Option, checked, flattened, grouped, switch

NAMED = {
    "dataset": Option(str, "The name of a public or generated data set, such as cora or disease-tree.", predicts=True),
    "data_root": Option(Path, "A folder to look for named sets in. Default: $HYPERFORM_DATA.", predicts=True),
}
TABLE = {
    "target": Option(list[str], "The column to predict. Repeat it for several."),
    "exact_labels": switch("Take each label as written: NA is a class, and Active is not active."),
    "censored": Option(
        str,
        "What to do with a target that is only a bound, such as >10000: take the bound as its value, or drop the "
        "label. evaluate follows training.",
        choices=("bound", "drop"),
        predicts=True,
    ),
    "features": Option(list[str], "The feature columns, with commas. Default: all others, but none for molecules."),
    "ignore": Option(list[str], "Columns that are not features, and say nothing of the target's unit or bounds."),
    "categorical": Option(list[str], "Feature columns that hold categories, even if they look like numbers."),
    "id_column": Option(str, "The column of ids. Default: id, else the first.", predicts=True),
    "split_column": Option(str, "A column that says train, val or test. For links it is of --edges."),
    "group_column": Option(str, "A column of groups, such as patients, that a split must not divide."),
    "skip_rows": Option(int, "The number of lines above the header of the main table.", least=0, predicts=True),
    "decimal": Option(str, "The decimal mark, where 1,234 is unclear.", choices=(".", ","), predicts=True),
}
_GRAPH = {"directed": switch("An edge leads only from its source to its target: messages follow it, or links do.")}


def input_groups() -> dict[str, Mapping[str, Option]]:
    """Every option of the input, under the headings that --help shows."""
    return {"Input: a named set": NAMED, **grouped("Input", KINDS), "Columns and direction": TABLE | _GRAPH}


class Inputs:
    """The checked options of one input. Each is an attribute, which is None or False where it was not given."""

    def __init__(self, **given: Any) -> None:
        self._known = flattened(input_groups())
        self.values = checked(given, self._known)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._known:
            raise AttributeError(name)
        return self.values.get(name, self._known[name].default)

    def given(self) -> set[str]:
        return {name for name, value in self.values.items() if value is not False}

    def files(self) -> set[str]:
        """The names of the given options that point at data: files, folders, or objects in memory."""
        return {name for name in self.values if self._known[name].kind is Path}

    def changed(self, **values: Any) -> "Inputs":
        return Inputs(**self.values | values)
