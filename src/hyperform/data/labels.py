"""Labels as people write them: marks for what is missing, and two spellings of one class."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from hyperform.data import measurements
from hyperform.data.targets import are_few
from hyperform.errors import listing
from hyperform.io import numerals
from hyperform.io.table import Table, canonical

# What programs write for a missing value, and what people do, which may also be the name of a class.
_ABSENT = re.compile(r"NA|NaN|nan|NULL|<NA>|\\N|(?i:#?n/a|#(null!|div/0!|value!|ref!|name\?|num!))")
_DOUBTFUL = re.compile(r"(?i:na|nan|null|n\.?d\.?|n\.a\.|missing)|[?.]|-+")
_UNMEASURED = re.compile(r"n[./]? ?[adt]\.?|[<>]? ?(b?lo[dq]|bdl|blq|bql)|not (determined|detected|tested)", re.I)
_REGIONS = {"EU", "AS", "AF", "SA", "OC", "EMEA", "APAC", "LATAM"}
_WITH_UNIT = re.compile(
    r"[$€£] ?[-+]?\d[\d.,]*|[-+]?\d[\d.,]*([eE][-+]?\d+)? ?([^\d.,\s][^\d\s]{0,9}(-[123])?|(±|\+/?-|\().*)"
)


def cleaned(
    table: Table, rows: np.ndarray, objective: str | None, known: Sequence[Collection[str]]
) -> tuple[Table, list[str]]:
    """The targets with each class in one spelling and "" where there is no label, and notes on what that changed.

    Only `rows` are judged. The classes that a run has `known` for each target stay as they are.
    """
    cells, notes = table.cells.copy(), list[str]()
    for place, name in enumerate(table.header):
        counts = pd.Series(cells[rows, place], dtype=object).value_counts().drop("", errors="ignore")
        own = known[place] if place < len(known) else ()
        absent = [text for text in _absent(table, name, counts, objective) if text not in own]
        said = [_left_out(absent, counts)] if absent else []
        names = [text for text in counts.index.drop(absent) if objective != "regression"]
        spelling = _one_spelling(names, own)
        said += _doubts(spelling)
        changes = dict.fromkeys(absent, "") | spelling
        codes, texts = pd.factorize(cells[:, place])
        cells[:, place] = np.array([changes.get(text, text) for text in texts], dtype=object)[codes]
        notes += [f"{table.name}, column {name!r}: {note}" for note in said]
    return replace(table, cells=cells), notes


def is_regression_target(cells: np.ndarray) -> bool:
    """Whether a column holds regression targets, judging by its cells."""
    counts = pd.Series(cells, dtype=object).value_counts().drop("", errors="ignore")
    kinds = _sorted_texts(counts)
    return _are_amounts(counts[kinds.numbers], counts[kinds.words], bool(kinds.censored))


class _Texts(NamedTuple):
    """The distinct cells of a column of targets, by what they are."""

    numbers: list[str]
    marks: list[str]  # what programs write for a missing value
    unmeasured: list[str]
    censored: list[str]
    words: list[str]


def _sorted_texts(counts: pd.Series) -> _Texts:
    kinds = _Texts([], [], [], [], [])
    for text in counts.index:
        if numerals.is_number(text):
            kinds.numbers.append(text)
        elif _ABSENT.fullmatch(text):
            kinds.marks.append(text)
        elif _UNMEASURED.fullmatch(text) or text.lower() in numerals.MISSING:
            kinds.unmeasured.append(text)
        else:
            (kinds.censored if measurements.is_censored(text) else kinds.words).append(text)
    return kinds


def _absent(table: Table, name: str, counts: pd.Series, objective: str | None) -> list[str]:
    """The texts of a column that are no label. Among regression targets, bounds and other text are refused."""
    numbers, marks, unmeasured, censored, words = _sorted_texts(counts)
    if objective == "regression" or (
        objective is None and _are_amounts(counts[numbers], counts[words], bool(censored))
    ):
        if len(rows := np.flatnonzero(pd.Index(table[name], dtype=object).isin(words))):
            cure = "Write the targets as plain numbers in one unit, or pass --objective classification."
            raise table.mistake(rows[0], name, f"{table[name][rows[0]]!r} is not a number. {cure}")
        measurements.refuse_censored_cells(table, name)
        return marks + unmeasured
    rest = [*unmeasured, *censored, *words]
    if len(numbers) > 1 and not words:
        return marks + unmeasured
    # Among regions NA is North America, and among countries Namibia.
    place = _REGIONS & set(rest) or (len(rest) > 3 and all(len(text) == 2 and text.isupper() for text in rest))
    return [text for text in marks if text != "NA" or not place]


def _are_amounts(numbers: pd.Series, words: pd.Series, bounded: bool) -> bool:
    """Whether a column with these counts of its numbers and of its words would give a class for each measurement."""
    measured = words[[bool(_WITH_UNIT.fullmatch(text)) for text in words.index]]
    total, decimals = numbers.sum() + measured.sum(), sum(not numerals.is_whole(text) for text in numbers.index)
    if 2 * total <= numbers.sum() + words.sum() and (decimals < 10 or are_few(decimals, total)):
        return False
    count = len(set(map(canonical, numbers.index))) + len(measured)
    if len(words) and not bounded and not len(measured) and 2 * count <= total and all(map(str.isdigit, numbers.index)):
        return False  # codes, such as those of chromosomes
    return not are_few(count, total) or not all(map(numerals.is_whole, numbers.index))


def _left_out(texts: list[str], counts: pd.Series) -> str:
    note = f"{counts[texts].sum():,} items with {listing(map(repr, texts), 4)} count as unlabelled."
    return f"{note} If that is a class, pass --exact-labels."


def _one_spelling(texts: list[str], known: Collection[str]) -> dict[str, str]:
    """For each label its class's name: a known one, else the first. In a code, such as aa or Aabb, the case counts."""

    def key(text: str) -> str:
        is_word = len(text) > 2 and (text.islower() or text.isupper() or text.istitle() or text.capitalize() == text)
        is_word = is_word and not re.fullmatch(r"((.)\2)+", text.lower())
        return canonical(text).casefold() if is_word or text.lower() == "no" else canonical(text)

    names = {key(text): text for text in reversed([*known, *texts])}
    return {text: text if text in known else names[key(text)] for text in texts}


def _doubts(spelling: dict[str, str]) -> Iterator[str]:
    merged = [f"{text!r} as {name!r}" for text, name in spelling.items() if canonical(text) != canonical(name)]
    if merged:
        yield f"took {listing(merged, 4)}, as they differ only in letter case. --exact-labels keeps them apart."
    names = pd.Series(list(dict.fromkeys(spelling.values())), dtype=object)
    if len(alike := names[names.map(str.casefold).duplicated(keep=False)]):
        yield f"the classes {listing(map(repr, alike), 4)} differ only in letter case."
    if marks := [text for text in names if _DOUBTFUL.fullmatch(text) and not (text == "-" and "+" in spelling)]:
        yield f"{listing(map(repr, marks), 4)} is a class. If it means that there is no label, empty those cells."
