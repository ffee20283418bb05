"""Opening a user's file: size limits, gzip and zip, and error messages that name the file."""

import gzip
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, cast

from hyperform import limits
from hyperform.errors import InputError, listing
from hyperform.options import Source

# The highest compression ratio that the deflate algorithm can reach.
_MAX_COMPRESSION_RATIO = 1032
# The entries of an archive that are not data: macOS metadata, hidden files, documentation and folders.
_NOT_DATA = re.compile(r"(^|/)(__MACOSX/|\.[^/]*$|(readme|licen[cs]e|citation)[^/]*$|$)", re.IGNORECASE)


@contextmanager
def reading(source: Source) -> Iterator[Path]:
    """Check a file's size against the limit, and yield its path.

    For a zip archive, the path is that of a temporary copy of the only data file in it. Inside the block, errors of
    I/O, decompression and decoding become an InputError that names the file.
    """
    path = Path(cast("str | Path", source)).expanduser()
    with _reporting_errors(source), ExitStack() as stack:
        limits.check(source, path.stat().st_size, "bytes", limits.BYTES)
        if path.suffix.lower() == ".zip":
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            path = _extract_data_file(source, path, folder)
        if _is_gzipped(path) and path.stat().st_size * _MAX_COMPRESSION_RATIO > limits.BYTES:
            with gzip.open(path) as file:
                # Seeking stops at the end of the content, so this measures it without holding it in memory.
                unpacked_size = file.seek(limits.BYTES + 1)
            limits.check(source, unpacked_size, "bytes or more when unpacked", limits.BYTES)
        try:
            yield path
        except UnicodeDecodeError as error:
            line = first_undecodable_line(path)
            raise InputError(f"{source}, line {line}: this is not UTF-8 text. Save it as UTF-8.") from error


@contextmanager
def _reporting_errors(source: Source) -> Iterator[None]:
    """Turn errors of I/O and decompression into an InputError that names the file."""
    try:
        yield
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile) as error:
        raise InputError(f"{source}: {getattr(error, 'strerror', None) or error}.") from error


def opened(path: Path, mode: str = "rt", errors: str | None = None, newline: str | None = None) -> IO:
    """Open a file as UTF-8 text (mode "rt") or as bytes (mode "rb"), and decompress it if its name ends in .gz."""
    encoding = "utf-8-sig" if mode == "rt" else None
    if _is_gzipped(path):
        return cast(IO, gzip.open(path, mode, encoding=encoding, errors=errors, newline=newline))
    return path.open(mode, encoding=encoding, errors=errors, newline=newline)


def first_undecodable_line(path: Path) -> int:
    """Return the number of the first line that is not valid UTF-8."""
    with opened(path, errors="surrogateescape") as text:
        for number, line in enumerate(text, 1):
            if re.search("[\udc80-\udcff]", line):
                return number
    return 1


def suffix(source: Source) -> str:
    """Return a file's suffix in lower case, ignoring .gz. For a zip archive, return the suffix of its data file.

    A source that is not a file's name has the suffix "".
    """
    if not isinstance(source, str | Path):
        return ""
    name = str(source)
    if name.lower().endswith(".zip"):
        with _reporting_errors(source), zipfile.ZipFile(Path(source).expanduser()) as archive:
            name = _only_data_file(source, archive).filename
    return Path(name.lower().removesuffix(".gz")).suffix


def _is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _only_data_file(source: Source, archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    """Return the archive's data file, or raise an InputError unless there is exactly one."""
    entries = [entry for entry in archive.infolist() if not _NOT_DATA.search(entry.filename)]
    if len(entries) != 1:
        contents = listing((entry.filename for entry in entries), 5) or "no data"
        raise InputError(f"{source} is a zip that holds {contents}. Unpack it, and give the one file to read.")
    return entries[0]


def _extract_data_file(source: Source, path: Path, folder: Path) -> Path:
    """Extract the data file of the zip archive at `path` into `folder`, and return the path of the copy."""
    with zipfile.ZipFile(path) as archive:
        entry = _only_data_file(source, archive)
        limits.check(source, entry.file_size, "bytes when unpacked", limits.BYTES)
        try:
            content = archive.open(entry.filename)
        except RuntimeError as error:
            raise InputError(f"{source} cannot be unpacked here: {error}. Unpack it first.") from error
        suffixes = "".join(PurePosixPath(entry.filename).suffixes[-2:])
        extracted = folder / f"data{suffixes}"
        with content, extracted.open("wb") as copy:
            shutil.copyfileobj(content, copy)
    return extracted
