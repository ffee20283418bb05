"""Opening a user's file: size limits, gzip and zip, decoding, and error messages that name the file."""

import gzip
import io
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from typing import BinaryIO, cast

from hyperform import limits
from hyperform.errors import InputError, listing
from hyperform.options import Source

# The highest compression ratio that the deflate algorithm can reach.
_MAX_COMPRESSION_RATIO = 1032
# The entries of an archive that are not data: macOS metadata, hidden files, documentation and folders.
_NOT_DATA = re.compile(r"(^|/)(__MACOSX/|\.[^/]*$|(readme|licen[cs]e|citation)[^/]*$|$)", re.IGNORECASE)
# What the error handler "surrogateescape" puts in place of a byte that is not UTF-8.
_UNDECODABLE = re.compile("[\udc80-\udcff]")


@contextmanager
def reading(source: Source) -> Iterator[Path]:
    """Check a file's size against the limit, and yield its path.

    For a zip archive, the path is that of a temporary copy of the only data file in it. Inside the block, errors of
    I/O and decompression become an InputError that names the file.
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
        yield path


@contextmanager
def _reporting_errors(source: Source) -> Iterator[None]:
    """Turn errors of I/O and decompression into an InputError that names the file."""
    try:
        yield
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile) as error:
        raise InputError(f"{source}: {getattr(error, 'strerror', None) or error}.") from error


def opened(path: Path) -> BinaryIO:
    """Open a file for reading bytes, and decompress it if its name ends in .gz."""
    return cast(BinaryIO, gzip.open(path)) if _is_gzipped(path) else path.open("rb")


@contextmanager
def text_lines(source: Source, newline: str | None = None) -> Iterator[Iterator[str]]:
    """Open a user's text file, and yield its lines. `newline` is as in Python's `open`."""
    with reading(source) as path, opened(path) as file:
        yield decoded_lines(file, source, newline)


def read_text(source: Source, newline: str | None = None) -> str:
    """The whole text of a user's file."""
    with text_lines(source, newline) as lines:
        return "".join(lines)


def decoded_lines(file: BinaryIO, name: object, newline: str | None = None) -> Iterator[str]:
    """Decode a stream as UTF-8, and close it. The first line that is in another encoding raises an InputError."""
    with io.TextIOWrapper(file, "utf-8-sig", "surrogateescape", newline) as text:
        for number, line in enumerate(text, 1):
            # UTF-16 is valid UTF-8 if it has no byte-order mark, but it is full of zero bytes.
            if "\0" in line or (not line.isascii() and _UNDECODABLE.search(line)):
                raise InputError(f"{name}, line {number}: this is not UTF-8 text. Save the file again as UTF-8.")
            yield line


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
