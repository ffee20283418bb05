"""The format that an output file's name asks for."""

from enum import Enum
from pathlib import Path

from hyperform.errors import InputError, require


class Format(Enum):
    """A format that hyperform writes. The value is its usual suffix."""

    CSV = ".csv"
    TSV = ".tsv"
    PARQUET = ".parquet"
    XLSX = ".xlsx"
    WORD2VEC = ".vec"
    HTML = ".html"
    TEXT = ".txt"


# What each kind of output can be written as. The first format is also that of a name without a suffix.
TABLE = (Format.CSV, Format.TSV, Format.PARQUET, Format.XLSX)
EMBEDDING = (*TABLE, Format.WORD2VEC)
PAGE = (Format.HTML,)
SENTENCES = (Format.TEXT,)

_BY_SUFFIX: dict[str, Format] = {entry.value: entry for entry in Format if entry is not Format.TEXT}
_BY_SUFFIX |= {".tab": Format.TSV, ".pq": Format.PARQUET, ".w2v": Format.WORD2VEC, ".htm": Format.HTML}
_COMPRESSIBLE = (Format.CSV, Format.TSV, Format.WORD2VEC, Format.TEXT)
# Sentences are named by their language, as in test.de, so they take any suffix that names no other format.
_NOT_PLAIN_TEXT = ".json .jsonl .xml .tmx .xliff .xls .ods .doc .docx .pdf .npy .npz .pkl .zip .tar .bz2 .xz .zst .7z"


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def format_of(path: Path, formats: tuple[Format, ...]) -> Format:
    """The one of `formats` that the file's name asks for. Raises an InputError if it asks for another."""
    suffix = Path(path.stem if is_gzipped(path) else path.name).suffix.lower()
    chosen = _BY_SUFFIX.get(suffix)
    is_language_suffix = formats == SENTENCES and not chosen and suffix not in _NOT_PLAIN_TEXT.split()
    if suffix in ("", ".txt") or is_language_suffix:
        chosen = formats[0]
    if chosen is None or chosen not in formats:
        endings = ", ".join(entry.value for entry in formats)
        raise InputError(f"Cannot write {path}: this output has no format {suffix}. End the name in one of: {endings}")
    if is_gzipped(path) and chosen not in _COMPRESSIBLE:
        raise InputError(f"Cannot write {path}: a {chosen.value} file is not gzipped. Remove .gz from the name.")
    if chosen is Format.XLSX:
        require("openpyxl", "excel")
    return chosen
