"""Opening a user's file."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from hyperform import limits
from hyperform.errors import InputError

# Deflate packs no tighter.
_TIGHTEST = 1032


@contextmanager
def reading(source: str | Path) -> Iterator[Path]:
    """The path of a file within the limit. Inside the block, a fault of the file becomes a message that names it."""
    path = Path(source).expanduser()
    try:
        size = path.stat().st_size
        limits.check(source, size, "bytes", limits.BYTES)
        if _packed(path) and size * _TIGHTEST > limits.BYTES:
            with gzip.open(path) as file:
                limits.check(source, file.seek(limits.BYTES + 1), "bytes or more when unpacked", limits.BYTES)
        yield path
    except UnicodeDecodeError as error:
        raise InputError(f"{source} is not UTF-8 text. Save it again as UTF-8.") from error
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{source}: {getattr(error, 'strerror', None) or error}.") from error


def opened(path: Path, mode: str = "rt", **options: Any) -> IO[Any]:
    """Open a file as UTF-8 text or as bytes, and unpack it if its name ends in .gz."""
    encoding = "utf-8-sig" if mode == "rt" else None
    return (gzip.open if _packed(path) else open)(path, mode, encoding=encoding, **options)  # type: ignore[return-value]


def suffix(source: object) -> str:
    """A file's suffix in lower case, before any .gz."""
    return Path(str(source).lower().removesuffix(".gz")).suffix if isinstance(source, str | Path) else ""


def _packed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"
