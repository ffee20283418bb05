"""Regression targets that are not plain numbers in one unit: censored values such as >10000, and mixed units."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from hyperform.errors import listing
from hyperform.io import numerals
from hyperform.io.table import Table

_SIGN = (
    "<<|>>|[<>]=?|=[<>]|[~\N{ALMOST EQUAL TO}\N{LESS-THAN OR EQUAL TO}\N{GREATER-THAN OR EQUAL TO}"
    "\N{LESS-THAN OVER EQUAL TO}\N{GREATER-THAN OVER EQUAL TO}\N{LESS-THAN OR SLANTED EQUAL TO}"
    "\N{GREATER-THAN OR SLANTED EQUAL TO}\N{FULLWIDTH LESS-THAN SIGN}\N{FULLWIDTH GREATER-THAN SIGN}]"
)
_BOUND = re.compile(rf"(?:{_SIGN})\s*([-+\N{{MINUS SIGN}}]?[.,]?\d.*)")
# Beyond a limit of detection or quantification whose value the cell does not state.
_UNSTATED_BOUND = re.compile(rf"(?:{_SIGN})?\s*([abul]?lo[dq]|bdl|blq|bql)", re.IGNORECASE)
_BOUND_RELATION = re.compile(rf"['\"]?\s*(?:{_SIGN})\s*['\"]?")
_EXACT_RELATION = re.compile(r"['\"]?\s*={0,2}\s*['\"]?")

_RELATION_WORDS = {"relation", "qualifier", "operator", "modifier", "comparator"}
_UNIT_WORDS = {"unit", "units", "uom"}
_ROLE_WORDS = {*_RELATION_WORDS, *_UNIT_WORDS, "value"}
# Concentrations, masses, times, lengths, temperatures, energies and percentages, in lower case.
_COMMON_UNIT = re.compile(
    r"([pnumck]?(mol|m|g|l|s)|(nano|micro|milli)\s?molar|%|pp[mb]|min|hr?|°[cf]|kcal|kj)([ ./].*)?"
)

_CENSORED_ADVICE = "Pass --censored bound to take each bound as the value, or --censored drop to leave them unlabelled."


def is_censored(text: str) -> bool:
    """Whether a cell gives a bound in place of a value, as >10000 and <LOD do."""
    return bool(_BOUND.fullmatch(text) or _UNSTATED_BOUND.fullmatch(text))


def refuse_censored_cells(targets: Table, column: str) -> None:
    """Raise an InputError that names --censored if any cell of the column is censored."""
    rows = _censored_rows(targets[column])
    if len(rows):
        cause = f"{targets[column][rows[0]]!r} is a bound, not an exact value ({len(rows):,} such cells)."
        raise targets.cell_error(rows[0], column, f"{cause} {_CENSORED_ADVICE}")


def with_censored_cells_resolved(targets: Table, censored: str) -> tuple[Table, list[str]]:
    """Replace each censored cell by its bound, or empty it if `censored` is "drop". Also returns notes on that."""
    resolved = replace(targets, cells=targets.cells.copy())
    notes = []
    for column in targets.header:
        cells = resolved[column]
        rows = _censored_rows(cells)
        for row in rows:
            if censored == "drop":
                cells[row] = ""
            elif bound := _BOUND.fullmatch(cells[row]):
                cells[row] = bound[1]
            else:
                advice = "Write the limit as a number, as in <0.5, or pass --censored drop."
                raise targets.cell_error(row, column, f"{cells[row]!r} does not state its bound. {advice}")
        if len(rows):
            notes.append(_censoring_note(targets, column, len(rows), censored))
    return resolved, notes


def relation_columns(items: Table, target: str, targets: Sequence[str], ignored: Collection[str]) -> list[str]:
    """The columns of signs such as = and > that may qualify a target, and that mark at least one value as a bound."""
    candidates = [
        name
        for name, cells in zip(items.header, items.cells.T, strict=True)
        if name not in (*targets, *ignored) and (_RELATION_WORDS & _words(name) or _holds_only_relations(cells))
    ]
    # A column that is named after another column still counts, because a target such as pIC50 is derived from one.
    paired = [name for name in candidates if is_named_after(name, target)]
    unclaimed = [name for name in candidates if not any(is_named_after(name, other) for other in targets)]
    return [name for name in paired or unclaimed if _marks_bound(items[name]).any()]


def with_relation_resolved(
    targets: Table, target: str, items: Table, relation: str, censored: str | None
) -> tuple[Table, list[str]]:
    """Apply `censored` to the values of a target that the column `relation` of `items` marks as bounds."""
    rows = np.flatnonzero(_marks_bound(items[relation]) & _has_value(targets[target]))
    if not len(rows):
        return targets, []
    if censored is None:
        cause = f"{items[relation][rows[0]]} marks the value of {target!r} as a bound ({len(rows):,} such rows)."
        unrelated = f"If the column is not about the target, pass --ignore {relation!r}."
        raise items.cell_error(rows[0], relation, f"{cause} {_CENSORED_ADVICE} {unrelated}")
    cells = targets[target].copy()
    if censored == "drop":
        cells[rows] = ""
    return targets.with_column(target, cells), [_censoring_note(targets, target, len(rows), censored)]


def checked_unit(
    targets: Table, target: str, items: Table, ignored: Collection[str], trained_unit: str | None, regression: bool
) -> tuple[str | None, list[str]]:
    """Find the unit of a target in a column of units, and check that all its labelled rows have that unit.

    Returns:
        The unit, if a column gives one, and notes on columns with mixed units that may not be about the target.

    Raises:
        InputError: The labelled rows have several units, or a different one from `trained_unit`.
    """
    candidates = [
        name for name in items.header if _UNIT_WORDS & _words(name) and name not in (*targets.header, *ignored)
    ]
    paired = [name for name in candidates if is_named_after(name, target)]
    unit = None
    notes = []
    # Classes are often derived from measurements in several units, so only a column named after them counts.
    for name in paired or (candidates if regression else []):
        rows = np.flatnonzero(_has_value(targets[target]) & _has_value(items[name]))
        if not len(rows) or numerals.share_of_numbers(items[name]) > 0.5:
            continue
        spellings = {_normalised_unit(text): text for text in pd.unique(items[name][rows])}
        has_common_unit = any(map(_COMMON_UNIT.fullmatch, spellings))
        if not paired and (_qualifies_another_column(name, target, items) or not has_common_unit):
            if len(spellings) > 1:
                cause = f"has several units: {listing(map(repr, spellings.values()), 5)}"
                notes.append(f"{items.name}, column {name!r} {cause}. If they are the target's, convert it to one.")
            continue
        unit = trained_unit or unit or items[name][rows[0]]
        other_units = [text for key, text in spellings.items() if key != _normalised_unit(unit)]
        if other_units:
            row = rows[np.argmax(items[name][rows] == other_units[0])]
            if trained_unit:
                cause = (
                    f"{target!r} is in {other_units[0]!r}, but the model was trained on {unit!r}. Convert the values."
                )
            else:
                units = listing(map(repr, [unit, *other_units]), 5)
                cause = (
                    f"{target!r} has mixed units: {units}. Convert the values to one unit, or keep the rows of one. "
                    f"If the column is not about the target, pass --ignore {name!r}."
                )
            raise items.cell_error(row, name, cause)
    return unit, notes


def _qualifies_another_column(qualifier: str, target: str, items: Table) -> bool:
    """Whether a column of units is named after some column of values other than the target."""
    qualifier_words = _RELATION_WORDS | _UNIT_WORDS
    value_columns = (name for name in items.header if name != target and not qualifier_words & _words(name))
    return any(is_named_after(qualifier, name) for name in value_columns)


def is_named_after(qualifier: str, column: str) -> bool:
    """Whether a name pairs a column of relations or units with a column of values: Standard Units, Standard Value."""
    stem = _words(qualifier) - _ROLE_WORDS
    column_stem = _words(column) - _ROLE_WORDS
    if stem:
        return stem <= column_stem
    # A plain Units or Relation goes with a plain Value.
    return "value" in _words(column) and not column_stem


def _words(name: str) -> set[str]:
    """The lower-case words of a column name, which may be in snake case or camel case."""
    return set(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z\d])(?=[A-Z][a-z])", " ", name).casefold()))


def _normalised_unit(text: str) -> str:
    return text.strip("'\" ").casefold().replace("\N{GREEK SMALL LETTER MU}", "u")


def _matches(cells: np.ndarray, test: Callable[[str], object]) -> np.ndarray:
    """A mask of the cells that pass a test, which runs once for each distinct text."""
    codes, texts = pd.factorize(cells)
    return np.array([bool(test(text)) for text in texts], bool)[codes]


def _censored_rows(cells: np.ndarray) -> np.ndarray:
    return np.flatnonzero(_matches(cells, is_censored))


def _marks_bound(cells: np.ndarray) -> np.ndarray:
    return _matches(cells, _BOUND_RELATION.fullmatch)


def _has_value(cells: np.ndarray) -> np.ndarray:
    return _matches(cells, lambda text: text.lower() not in numerals.MISSING)


def _holds_only_relations(cells: np.ndarray) -> bool:
    def is_relation(text: str) -> bool:
        return (
            bool(_BOUND_RELATION.fullmatch(text) or _EXACT_RELATION.fullmatch(text)) or text.lower() in numerals.MISSING
        )

    # The first rows rule out most columns cheaply.
    return all(map(is_relation, cells[:100])) and all(map(is_relation, pd.unique(cells)))


def _censoring_note(targets: Table, column: str, count: int, censored: str) -> str:
    if censored == "drop":
        effect = "are unlabelled, so the model and its score cover only the exact values"
    else:
        effect = "are taken to equal their bounds, in training and in the score"
    return f"{targets.name}, column {column!r}: {count:,} censored values {effect}."
