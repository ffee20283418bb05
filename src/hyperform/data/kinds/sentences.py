"""Text for translation: files with one sentence a line."""

import html
import logging
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from hyperform.data.dataset import Dataset, Layout, Split
from hyperform.data.features import Columns
from hyperform.data.inputs import Inputs
from hyperform.data.kinds.base import InputKind, Purpose
from hyperform.errors import InputError, listing
from hyperform.io.access import decoded_lines, opened, reading, suffix
from hyperform.options import Source, flag

_log = logging.getLogger("hyperform")

# A sentence of an SGML or XML file, as WMT and IWSLT publish them.
_SEGMENT = re.compile(r"<seg\b[^>]*>(.*?)</seg>")
# The mark that subword-nmt puts after each piece of a word but the last.
_SUBWORD = re.compile(r"(?<=\S)@@(?: |$)")


class SentenceInput(InputKind):
    name = "sentences"
    tasks = ("translation",)
    flags = named_flags = ()
    has_graph = False

    def read(self, inputs: Inputs, purpose: Purpose) -> Dataset:
        files = {}
        for part in Split._fields:
            source, translation = _option_names(part)
            given = inputs.given() & {source, translation}
            if len(given) == 2:
                files[part] = getattr(inputs, source), getattr(inputs, translation)
            elif given or part == "train":
                raise InputError(f"Give both {flag(source)} and {flag(translation)}, with one sentence a line.")
        return read_corpus(files)

    def describe(self, dataset: Dataset, neighbours: int) -> str:
        return f"{len(dataset.ids):,} pairs of sentences"


@dataclass(kw_only=True)
class Corpus(Dataset):
    """A data set whose items are pairs of sentences, with their line numbers as ids. It has no nodes."""

    sources: np.ndarray  # [items] of str
    translations: np.ndarray


def _option_names(part: str) -> tuple[str, str]:
    """The two options that give the text of a part of the split, such as val_source and val_translation."""
    prefix = "" if part == "train" else f"{part}_"
    return f"{prefix}source", f"{prefix}translation"


def has_capitals(sentences: Iterable[str]) -> bool:
    return any(text != text.lower() for text in sentences)


def name_of(source: Source, role: str) -> str:
    """What messages call a text: its file's name, or for a list of sentences its `role`."""
    return str(source) if isinstance(source, str | Path) else role


def read_lines(source: Source, role: str) -> list[str]:
    """The sentences of a file or a list, with single spaces and composed accents."""
    lines = _of_file(source) if isinstance(source, str | Path) else _of_list(source, role)
    lines = [" ".join(unicodedata.normalize("NFC", line).split()) for line in lines]
    if sum(bool(_SUBWORD.search(line)) for line in lines) > len(lines) / 10:
        _log.warning("%s is cut into subwords with @@, which are joined again.", name_of(source, role))
        return [_SUBWORD.sub("", line) for line in lines]
    return lines


def _of_list(source: Source, role: str) -> list[str]:
    """The sentences of a list, an array or a column."""
    if isinstance(source, Iterable) and getattr(source, "ndim", 1) == 1:
        lines = list(source)
        if all(isinstance(line, str) for line in lines):
            return lines
    raise InputError(f"{role} must be a file's name, or a list of sentences.")


def _of_file(source: str | Path) -> list[str]:
    """The lines of a text file, or the <seg> elements of an SGML or XML file."""
    with reading(source) as path, opened(path) as file:
        lines = lines_of(file, source)
    if suffix(source) not in (".sgm", ".xml"):
        return lines
    if not (segments := _SEGMENT.findall(" ".join(lines))):
        raise InputError(f"{source} has no <seg>. If it has one sentence a line, name it .txt.")
    return list(map(html.unescape, segments))


def lines_of(file: BinaryIO, name: object) -> list[str]:
    """Decode a stream of text, and split it into lines."""
    text = "".join(decoded_lines(file, name, newline=""))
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
    for part, (source, translation) in files.items():
        source_role, translation_role = _option_names(part)
        names = [name_of(source, source_role), name_of(translation, translation_role)]
        pairs = aligned(read_lines(source, source_role), read_lines(translation, translation_role), names)
        if not any(all(pair) for pair in pairs):
            raise InputError(f"{names[0]} and {names[1]} have no line with text in both.")
        rows += [(part, str(number), *pair) for number, pair in enumerate(pairs, 1) if all(pair)]
        if half_empty := [number for number, pair in enumerate(pairs, 1) if any(pair) and not all(pair)]:
            notes.append(
                f"{names[0]} or {names[1]} is empty where the other has text, on line {listing(half_empty, 5)}. "
                "Those pairs are left out. Check that the two files are still aligned after them."
            )
    parts, ids, sources, translations = np.array(rows, dtype=object).T
    split = Split(*(np.flatnonzero(parts == part) for part in Split._fields))
    name, layout = name_of(files["train"][0], "sentences"), Layout(Columns(), kind="sentences")
    return Corpus(name, layout, ids, splits=[split], notes=notes, sources=sources, translations=translations)
