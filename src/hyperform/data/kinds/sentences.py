"""Text for translation: files with one sentence a line."""

import html
import logging
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from hyperform.data.dataset import Dataset, Layout, Split
from hyperform.data.features import Columns
from hyperform.data.inputs import Inputs
from hyperform.data.kinds.base import InputKind, Purpose
from hyperform.data.vocabulary import Vocabulary
from hyperform.errors import InputError, listing
from hyperform.io.access import opened, reading, suffix
from hyperform.options import Source, flag

_log = logging.getLogger("hyperform")

_SEGMENT = re.compile(r"<seg\b[^>]*>(.*?)</seg>")
_SUBWORD = re.compile(r"(?<=\S)@@(?: |$)")


class SentenceInput(InputKind):
    name = "sentences"
    tasks = ("translation",)
    flags = named_flags = ()
    has_graph = False

    def read(self, inputs: Inputs, purpose: Purpose) -> Dataset:
        files = {}
        for part in ("train", "val", "test"):
            source, translation = names = roles_of(part)
            if inputs.given() >= set(names):
                files[part] = getattr(inputs, source), getattr(inputs, translation)
            elif part == "train" or inputs.given() & set(names):
                raise InputError(f"Give both {flag(source)} and {flag(translation)}, with one sentence a line.")
        return read_corpus(files)

    def describe(self, dataset: Dataset, neighbours: int) -> str:
        return f"{len(dataset.ids):,} pairs of sentences"


@dataclass(kw_only=True)
class Corpus(Dataset):
    """A data set whose items are pairs of sentences, with their line numbers as ids. It has no nodes."""

    sources: np.ndarray  # [items] of str
    translations: np.ndarray
    # The translation task adds these: the subwords, and for each training item its two sentences' pieces.
    vocabulary: Vocabulary = field(default_factory=lambda: Vocabulary(b""))
    pieces: dict[int, tuple[list[int], list[int]]] = field(default_factory=dict)


def roles_of(part: str) -> list[str]:
    """The names of the two options that give a part's text."""
    return [("" if part == "train" else f"{part}_") + side for side in ("source", "translation")]


def has_capitals(sentences: Iterable[str]) -> bool:
    return any(text != text.lower() for text in sentences)


def name_of(source: Source, role: str) -> str:
    return str(source) if isinstance(source, str | Path) else role


def read_lines(source: Source, role: str) -> list[str]:
    """The sentences of a file or a list, with single spaces and composed accents."""
    given: Any = _of_file(source) if isinstance(source, str | Path) else source
    lines = list(given) if isinstance(given, Iterable) and getattr(given, "ndim", 1) == 1 else [given]
    if not all(isinstance(line, str) for line in lines):
        raise InputError(f"{role} must be a file's name, or a list of sentences.")
    lines = [" ".join(unicodedata.normalize("NFC", line).split()) for line in lines]
    if sum(bool(_SUBWORD.search(line)) for line in lines) > len(lines) / 10:
        _log.warning("%s is cut into subwords with @@, which are joined again.", name_of(source, role))
        return [_SUBWORD.sub("", line) for line in lines]
    return lines


def _of_file(source: str | Path) -> list[str]:
    with reading(source) as path, opened(path, "rb") as file:
        lines = lines_of(file.read(), source)
    if suffix(source) not in (".sgm", ".xml"):
        return lines
    if not (segments := _SEGMENT.findall(" ".join(lines))):
        raise InputError(f"{source} has no <seg>. If it has one sentence a line, name it .txt.")
    return list(map(html.unescape, segments))


def lines_of(content: bytes, name: object) -> list[str]:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{name}, line {line}, is not UTF-8 text. Save it again as UTF-8.") from error
    if "\0" in text:
        raise InputError(f"{name} is not UTF-8 text. Save it again as UTF-8.")
    # WMT's files have carriage returns inside sentences, so one ends a line only where nothing else does.
    end = "\n" if "\n" in text else "\r"
    return text.removesuffix(end).split(end) if text else []


def aligned(sources: list[str], translations: list[str], names: list[str]) -> list[tuple[str, str]]:
    """Pair each line with its translation. If one text is longer, its extra lines must be empty."""
    count = min(len(sources), len(translations))
    if any(sources[count:] + translations[count:]):
        raise InputError(
            f"{names[0]} has {len(sources):,} lines, and {names[1]} has {len(translations):,}. "
            "Each line of one must be translated by the same line of the other."
        )
    return list(zip(sources, translations, strict=False))


def read_corpus(files: dict[str, tuple[Source, Source]]) -> Corpus:
    """Read the source and translation of "train", and of "val" and "test" where they are given."""
    rows, notes = [], []
    for part, sides in files.items():
        roles = roles_of(part)
        names = list(map(name_of, sides, roles))
        lines = aligned(read_lines(sides[0], roles[0]), read_lines(sides[1], roles[1]), names)
        if not any(map(all, lines)):
            raise InputError(f"{names[0]} and {names[1]} have no line with text in both.")
        rows += [(part, str(number), *pair) for number, pair in enumerate(lines, 1) if all(pair)]
        if halves := [number for number, pair in enumerate(lines, 1) if any(pair) and not all(pair)]:
            notes.append(
                f"{names[0]} or {names[1]} is empty where the other has text, on line {listing(halves, 5)}. "
                "Those pairs are left out. Check that the two files are still in step after them."
            )
    parts, ids, sources, translations = np.array(rows, dtype=object).T
    split = Split(*(np.flatnonzero(parts == part) for part in Split._fields))
    name, layout = name_of(files["train"][0], "sentences"), Layout(Columns(), kind="sentences")
    return Corpus(name, layout, ids, splits=[split], notes=notes, sources=sources, translations=translations)
