"""Cleaning of labels as people write them: markers for missing values, and several spellings of one class."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from hyperform.data import measurements
from hyperform.data.targets import few_enough_for_classes
from hyperform.errors import listing
from hyperform.io import numerals
from hyperform.io.table import Table, canonical

# What programs write for a missing value.
_MISSING_MARKER = re.compile(r"NA|NaN|nan|NULL|<NA>|\\N|(?i:#?n/a|#(null!|div/0!|value!|ref!|name\?|num!))")
# What people write for a missing value, but which may also be the name of a class.
_POSSIBLY_MISSING = re.compile(r"(?i:na|nan|null|n\.?d\.?|n\.a\.|missing)|[?.]|-+")
_UNMEASURED = re.compile(r"n[./]? ?[adt]\.?|[<>]? ?(b?lo[dq]|bdl|blq|bql)|not (determined|detected|tested)", re.I)
_REGIONS = {"EU", "AS", "AF", "SA", "OC", "EMEA", "APAC", "LATAM"}
# A number with a currency, a unit or an uncertainty.
_NUMBER_WITH_UNIT = re.compile(
    r"[$€£] ?[-+]?\d[\d.,]*|[-+]?\d[\d.,]*([eE][-+]?\d+)? ?([^\d.,\s][^\d\s]{0,9}(-[123])?|(±|\+/?-|\().*)"
)


def cleaned(
    table: Table, rows: np.ndarray, objective: str | None, known: Sequence[Collection[str]]
) -> tuple[Table, list[str]]:
    """Give each class one spelling, and empty the cells that mark a missing label.

    Args:
        table: The targets.
        rows: A mask of the rows on which the decisions are based.
        objective: "classification" or "regression", if that is known.
        known: For each target, the classes of a trained run, which stay as they are. Empty in training.

    Returns:
        The cleaned targets, and notes on what was changed.
    """
    cells = table.cells.copy()
    notes = []
    for index, name in enumerate(table.header):
        counts = _value_counts(cells[rows, index])
        known_classes = known[index] if index < len(known) else ()
        missing = [text for text in _missing_markers(table, name, counts, objective) if text not in known_classes]
        labels = [] if objective == "regression" else list(counts.index.drop(missing))
        class_of = _class_names(labels, known_classes)

        replacements = dict.fromkeys(missing, "") | class_of
        codes, texts = pd.factorize(cells[:, index])
        cells[:, index] = np.array([replacements.get(text, text) for text in texts], dtype=object)[codes]

        column_notes = [_unlabelled_note(missing, counts)] if missing else []
        column_notes += _spelling_notes(class_of)
        notes += [f"{table.name}, column {name!r}: {note}" for note in column_notes]
    return replace(table, cells=cells), notes


def is_regression_target(cells: np.ndarray) -> bool:
    """Whether a column holds regression targets, judging by its cells."""
    counts = _value_counts(cells)
    return _looks_like_regression(counts, _texts_by_type(counts))


def _value_counts(cells: np.ndarray) -> pd.Series:
    """How often each text occurs, most frequent first, without the empty text."""
    return pd.Series(cells, dtype=object).value_counts().drop("", errors="ignore")


class _Texts(NamedTuple):
    """The distinct cells of a column of targets, by their type."""

    numbers: list[str]
    markers: list[str]  # what programs write for a missing value, such as NA
    unmeasured: list[str]  # such as n.d. or <LOD
    censored: list[str]  # such as >10000
    words: list[str]  # anything else


def _texts_by_type(counts: pd.Series) -> _Texts:
    texts = _Texts([], [], [], [], [])
    for text in counts.index:
        if numerals.is_number(text):
            texts.numbers.append(text)
        elif _MISSING_MARKER.fullmatch(text):
            texts.markers.append(text)
        elif _UNMEASURED.fullmatch(text) or text.lower() in numerals.MISSING:
            texts.unmeasured.append(text)
        elif measurements.is_censored(text):
            texts.censored.append(text)
        else:
            texts.words.append(text)
    return texts


def _missing_markers(table: Table, name: str, counts: pd.Series, objective: str | None) -> list[str]:
    """The texts of a column that mean "no label". Among regression targets, censored values and words are errors."""
    texts = _texts_by_type(counts)
    if objective == "regression" or (objective is None and _looks_like_regression(counts, texts)):
        word_rows = np.flatnonzero(pd.Index(table[name], dtype=object).isin(texts.words))
        if len(word_rows):
            advice = "Write the targets as plain numbers in one unit, or pass --objective classification."
            raise table.cell_error(word_rows[0], name, f"{table[name][word_rows[0]]!r} is not a number. {advice}")
        measurements.refuse_censored_cells(table, name)
        return texts.markers + texts.unmeasured
    if len(texts.numbers) > 1 and not texts.words:
        return texts.markers + texts.unmeasured
    # Among regions NA is North America, and among country codes it is Namibia.
    classes = [*texts.unmeasured, *texts.censored, *texts.words]
    are_country_codes = len(classes) > 3 and all(len(text) == 2 and text.isupper() for text in classes)
    na_is_a_place = are_country_codes or not _REGIONS.isdisjoint(classes)
    return [text for text in texts.markers if not (text == "NA" and na_is_a_place)]


def _looks_like_regression(counts: pd.Series, texts: _Texts) -> bool:
    """Whether a column is mostly measurements, which classification would turn into one class for each value."""
    with_unit = [text for text in texts.words if _NUMBER_WITH_UNIT.fullmatch(text)]
    number_cells = counts[texts.numbers].sum()
    measured_cells = number_cells + counts[with_unit].sum()
    is_mostly_words = 2 * measured_cells <= number_cells + counts[texts.words].sum()
    fraction_count = sum(not numerals.is_whole(text) for text in texts.numbers)
    if is_mostly_words and (fraction_count < 10 or few_enough_for_classes(fraction_count, measured_cells)):
        return False
    distinct_count = len(set(map(canonical, texts.numbers))) + len(with_unit)
    has_only_plain_words = texts.words and not texts.censored and not with_unit
    if has_only_plain_words and 2 * distinct_count <= measured_cells and all(map(str.isdigit, texts.numbers)):
        # Repeated integers beside some words are codes, such as those of chromosomes.
        return False
    return fraction_count > 0 or not few_enough_for_classes(distinct_count, measured_cells)


def _unlabelled_note(texts: list[str], counts: pd.Series) -> str:
    note = f"{counts[texts].sum():,} items with {listing(map(repr, texts), 4)} count as unlabelled."
    return f"{note} If that is a class, pass --exact-labels."


def _class_names(labels: list[str], known: Collection[str]) -> dict[str, str]:
    """Map each label to the name of its class: a `known` spelling if there is one, and otherwise the first in `labels`.

    Letter case, full-width letters and a final full stop are ignored in words, but not
    in codes such as the genotypes aa and Aabb.
    """

    def class_key(text: str) -> str:
        is_cased_like_word = text.islower() or text.isupper() or text.istitle() or text.capitalize() == text
        is_word = len(text) > 2 and is_cased_like_word and not re.fullmatch(r"((.)\2)+", text.lower())
        if not is_word and text.lower() != "no":
            return canonical(text)
        return unicodedata.normalize("NFKC", canonical(text)).casefold().removesuffix(".")

    names = {class_key(text): text for text in reversed([*known, *labels])}
    return {text: text if text in known else names[class_key(text)] for text in labels}


def _spelling_notes(class_of: dict[str, str]) -> Iterator[str]:
    """Notes on labels that were merged, classes that differ only in case, and classes that may mean "no label"."""
    merged = [f"{text!r} as {name!r}" for text, name in class_of.items() if canonical(text) != canonical(name)]
    if merged:
        yield f"took {listing(merged, 4)}, as they differ only in letter case or form. --exact-labels keeps them apart."
    classes = pd.Series(list(dict.fromkeys(class_of.values())), dtype=object)
    similar = classes[classes.map(str.casefold).duplicated(keep=False)]
    if len(similar):
        yield f"the classes {listing(map(repr, similar), 4)} differ only in letter case."
    suspect = [text for text in classes if _POSSIBLY_MISSING.fullmatch(text) and not (text == "-" and "+" in class_of)]
    if suspect:
        yield f"{listing(map(repr, suspect), 4)} is a class. If it means that there is no label, empty those cells."
