"""The text of terms, and the tables that hold it."""

import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from hyperform.errors import InputError, listing
from hyperform.io import read_table
from hyperform.io.access import opened, reading, suffix
from hyperform.io.table import Table
from hyperform.options import Source

_NAMES = ("name", "label", "child_name", "category_name", "title", "term", "preflabel", "lemmas", "lemma")
_SYNONYMS = ("synonyms", "synonym", "aliases", "altlabel")
_DEFINITIONS = ("definition", "def", "description", "gloss", "text")
PARENT = re.compile(r"parents?|hypernyms?|broader|super-?class|^is[ _]?a$|^pid$", re.IGNORECASE)
TEXTLESS_SUFFIXES = (".parquet", ".pq", ".xlsx", ".xlsm", ".xls", ".xlsb", ".ods", ".numbers")


class Term(NamedTuple):
    name: str = ""
    synonyms: tuple[str, ...] = ()
    definition: str = ""

    def over(self, other: "Term") -> "Term":
        """This text, and the other's where this has none."""
        return Term(self.name or other.name, self.synonyms or other.synonyms, self.definition or other.definition)


class Found(NamedTuple):
    """What a reader finds. A term that only a link names need not be among the `terms`."""

    links: list[tuple[str, str]]  # child and parent
    terms: dict[str, Term]
    notes: list[str]


def name_in(key: str) -> str:
    """The words of an id such as hunting_dog, or of the last part of a web address."""
    return (re.split("[/#]", key.rstrip("/"))[-1] if "://" in key else key).replace("_", " ")


def are_words(ids: Collection[str]) -> bool:
    """Whether most ids are names, and not codes with digits, such as SO:0000704 or dog.n.01."""
    return 2 * sum(not re.search(r"\d", name_in(key)) for key in ids) > len(ids)


def _is_name(key: str) -> bool:
    """Whether one id is a name, such as dog or vitamin B12, and not a code."""
    return are_words([key]) or any(word.isalpha() for word in key.split())


def is_path(text: str) -> bool:
    """Whether this is like a > b, and not like markup."""
    return ">" in text and not re.search(r"</?\w[^<>]*>", text)


def _words_in(cell: str) -> str:
    return " ".join(re.findall(r"[^\W\d_]{2,}", cell))


def _is_prose(cells: np.ndarray) -> bool:
    """Whether most cells have words of their own, unlike numbers, codes and a few categories."""
    cells = cells[cells != ""][:1000]
    return 2 * len(set(map(_words_in, cells)) - {""}) > len(cells)


def terms_of(table: Table, key: str, besides: Collection[str] = (), only_named: bool = False) -> list[Term]:
    """Each row's text. Without a column that is named like a definition, the other columns of words are that.

    Those that name parents, or hold paths, would give away where a held-out term belongs.
    """
    name, synonyms, definition = (
        table.find(*(each for each in names if table.find(each) not in besides))
        for names in (_NAMES, _SYNONYMS, _DEFINITIONS)
    )
    others = [column for column in table.header if column and column not in (key, name, synonyms, *besides)]
    others = [column for column in others if not PARENT.search(column) and not any(map(is_path, table[column][:1000]))]
    described = [definition] if definition else [c for c in others if not only_named and _is_prose(table[c])]
    if described and not definition:
        table.notes.append(f"{table.name}: took {listing(map(repr, described))} as the terms' definitions.")
    empty = np.full(len(table), "", object)
    rows = zip(*(table[column] if column else empty for column in (name, synonyms, *described)), strict=True)
    # Lemmas are a name and its synonyms.
    lemmas = bool(name) and str(name).lower() == "lemmas"
    found = []
    for named, listed, *texts in rows:
        names = re.split("[|;,]", named.replace("_", " ")) if lemmas else [named]
        first, *rest = map(str.strip, (*names, *re.split("[|;]", listed)))
        found.append(Term(first, tuple(filter(None, rest)), " ".join(filter(None, texts))))
    return found


def read_new_terms(source: Source) -> tuple[list[str], list[Term]]:
    """Terms to place, and their ids: from a table with a header, or from names, in a list or one a line."""
    known = {"id", *_NAMES, *_SYNONYMS, *_DEFINITIONS}
    if isinstance(source, str | Path) and suffix(source) not in TEXTLESS_SUFFIXES:
        lines = [line for _, line in read_lines(source)]
        rows = [re.split(r'\s*["\t,;|]+\s*', line.lower()) for line in lines]
        # A title may stand above a header of several columns.
        if not any(known & set(row) for place, row in enumerate(rows[:3]) if not place or len(row) > 1):
            if len(lines) > 1 and all("\t" in line or ("," in line and suffix(source) == ".csv") for line in lines):
                raise InputError(f"{source} is a table, but has none of the columns id, name and definition.")
            source = lines
    elif isinstance(source, Mapping) or (isinstance(source, list) and source and isinstance(source[0], Mapping)):
        source = pd.DataFrame(source)
    if not isinstance(source, str | Path | pd.DataFrame):
        names = list(source) if isinstance(source, Iterable) else []
        if not names or not all(isinstance(name, str) for name in names):
            raise InputError("The terms to place must be a table of them, or their names, and at least one.")
        return names, [Term(name_in(name)) for name in names]
    table = read_table(source, "terms")
    if not len(table):
        raise InputError(f"{table.name} has a header, but no term.")
    key = table.find("id", *_NAMES) or table.header[0]
    ids = list(table.filled(key, "id"))
    terms = _independent_terms(table, key)
    if blank := [repr(own) for own, term in zip(ids, terms, strict=True) if not any(term)]:
        raise InputError(f"{table.name}: {listing(blank, 5)} has no name or definition to place it by.")
    return ids, terms


def _independent_terms(table: Table, key: str) -> list[Term]:
    """Each row's text, decided by the header and that row alone, so that no term depends on the others in a table."""
    terms = terms_of(table, key, only_named=True)
    if not table.find(*_NAMES):
        named = zip(table[key], terms, strict=True)
        terms = [term.over(Term(name_in(own))) if _is_name(own) else term for own, term in named]
    if not table.find(*_DEFINITIONS):
        taken = (key, table.find(*_NAMES), table.find(*_SYNONYMS))
        columns = [table[name] for name in table.header if name and name not in taken and not PARENT.search(name)]
        for row, cells in enumerate(zip(*columns, strict=True)):
            prose = [cell for cell in cells if _words_in(cell) and not is_path(cell)]
            terms[row] = terms[row]._replace(definition=" ".join(prose))
    return terms


def read_lines(source: str | Path) -> list[tuple[int, str]]:
    """The lines that hold something but a comment, each with its number."""
    with reading(source) as path, opened(path) as file:
        lines = [(number, line.strip()) for number, line in enumerate(file, 1)]
    return [(number, line) for number, line in lines if line and not re.match(r"#(\s|$)", line)]
