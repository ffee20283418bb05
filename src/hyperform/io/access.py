"""Opening a user's file."""

import gzip
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any

from hyperform import limits
from hyperform.errors import InputError, listing

# Deflate packs no tighter.
_TIGHTEST = 1032
# What an archive holds beside its data.
_BESIDE = re.compile(r"(^|/)(__MACOSX/|\.[^/]*$|(readme|licen[cs]e|citation)[^/]*$|$)", re.IGNORECASE)


@contextmanager
def reading(source: str | Path) -> Iterator[Path]:
    """The path of a file within the limit. Inside the block, a fault of the file becomes a message that names it.

    For a zip, it is the path of the one file in it.
    """
    path = Path(source).expanduser()
    with _naming(source), ExitStack() as stack:
        size = path.stat().st_size
        limits.check(source, size, "bytes", limits.BYTES)
        if path.suffix.lower() == ".zip":
            path = _unzipped(source, path, Path(stack.enter_context(tempfile.TemporaryDirectory())))
        if _packed(path) and path.stat().st_size * _TIGHTEST > limits.BYTES:
            with gzip.open(path) as file:
                limits.check(source, file.seek(limits.BYTES + 1), "bytes or more when unpacked", limits.BYTES)
        try:
            yield path
        except UnicodeDecodeError as error:
            raise InputError(
                f"{source}, line {undecodable(path)}: this is not UTF-8 text. Save it as UTF-8."
            ) from error


@contextmanager
def _naming(source: object) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile) as error:
        raise InputError(f"{source}: {getattr(error, 'strerror', None) or error}.") from error


def opened(path: Path, mode: str = "rt", **options: Any) -> IO[Any]:
    """Open a file as UTF-8 text or as bytes, and unpack it if its name ends in .gz."""
    encoding = "utf-8-sig" if mode == "rt" else None
    return (gzip.open if _packed(path) else open)(path, mode, encoding=encoding, **options)  # type: ignore[return-value]


def undecodable(path: Path) -> int:
    """The number of the first line that is not UTF-8."""
    with opened(path, errors="surrogateescape") as text:
        return next((number for number, line in enumerate(text, 1) if re.search("[\udc80-\udcff]", line)), 1)


def suffix(source: object) -> str:
    """A file's suffix in lower case, before any .gz. For a zip, it is that of the one file in it."""
    if not isinstance(source, str | Path):
        return ""
    if str(source).lower().endswith(".zip"):
        with _naming(source), zipfile.ZipFile(Path(source).expanduser()) as archive:
            source = _only_file(source, archive).filename
    return Path(str(source).lower().removesuffix(".gz")).suffix


def _packed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _only_file(source: object, archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    files = [file for file in archive.infolist() if not _BESIDE.search(file.filename)]
    if len(files) != 1:
        held = listing((file.filename for file in files), 5) or "no data"
        raise InputError(f"{source} is a zip that holds {held}. Unpack it, and give the one file to read.")
    return files[0]


def _unzipped(source: object, path: Path, folder: Path) -> Path:
    with zipfile.ZipFile(path) as archive:
        file = _only_file(source, archive)
        limits.check(source, file.file_size, "bytes when unpacked", limits.BYTES)
        try:
            packed = archive.open(file.filename)
        except RuntimeError as error:
            raise InputError(f"{source} cannot be unpacked here: {error}. Unpack it first.") from error
        with packed, (path := folder / f"data{''.join(PurePosixPath(file.filename).suffixes[-2:])}").open("wb") as copy:
            shutil.copyfileobj(packed, copy)
    return path
