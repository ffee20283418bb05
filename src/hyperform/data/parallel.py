"""Text for translation: files with one sentence a line."""

import html
import logging
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from hyperform.data.files.access import opened, reading, suffix
from hyperform.errors import InputError, listing
from hyperform.options import Source

_log = logging.getLogger("hyperform")

_SEGMENT = re.compile(r"<seg\b[^>]*>(.*?)</seg>")
_SUBWORD = re.compile(r"(?<=\S)@@(?: |$)")


class Pair(NamedTuple):
    line: int  # from 1
    source: str
    translation: str


@dataclass
class Corpus:
    name: str
    parts: dict[str, list[Pair]]  # train, and val and test where they are given
    notes: list[str] = field(default_factory=list)
    defaults: dict[str, Any] = field(default_factory=dict)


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
    """Line with line. Only empty lines may be left over."""
    count = min(len(sources), len(translations))
    if any(sources[count:] + translations[count:]):
        raise InputError(
            f"{names[0]} has {len(sources):,} lines, and {names[1]} has {len(translations):,}. "
            "Each line of one must be translated by the same line of the other."
        )
    return list(zip(sources, translations, strict=False))


def read_corpus(files: dict[str, tuple[Source, Source]]) -> Corpus:
    """From each part's source and translation."""
    corpus = Corpus(name_of(files["train"][0], "sentences"), {})
    for part, sides in files.items():
        roles = [("" if part == "train" else f"{part}_") + side for side in ("source", "translation")]
        names = list(map(name_of, sides, roles))
        lines = aligned(read_lines(sides[0], roles[0]), read_lines(sides[1], roles[1]), names)
        corpus.parts[part] = [Pair(number, *pair) for number, pair in enumerate(lines, 1) if all(pair)]
        if not corpus.parts[part]:
            raise InputError(f"{names[0]} and {names[1]} have no line with text in both.")
        if halves := [number for number, pair in enumerate(lines, 1) if any(pair) and not all(pair)]:
            corpus.notes.append(
                f"{names[0]} or {names[1]} is empty where the other has text, on line {listing(halves, 5)}. "
                "Those pairs are left out. Check that the two files are still in step after them."
            )
    return corpus
