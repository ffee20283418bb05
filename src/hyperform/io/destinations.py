"""Where output goes: checking that a path can be written, and replacing a file only once the new one is complete."""

import errno
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hyperform.errors import InputError

# A partial file keeps only this much of the stem, so that its name is valid wherever the final name is.
_STEM_LENGTH = 40


def is_stream(path: Path) -> bool:
    """Whether the path is a FIFO, a device or an open descriptor such as /dev/stdout, which must not be replaced."""
    if not path.exists() or path.is_dir():
        return False
    return not path.is_file() or path.parent in (Path("/dev"), Path("/dev/fd"), Path("/proc/self/fd"))


def check_file(path: Path) -> None:
    """Raise an InputError if a file cannot be written at this path. Nothing is created."""
    with _reporting_failure(f"Cannot write {path}"):
        target = _link_target(path)
        exists = _nearest_existing(target) == target
        if path.is_dir():
            raise OSError(errno.EISDIR, "it is a folder. Name a file")
        if exists and not os.access(path, os.W_OK):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
        if not is_stream(path):
            tempfile.TemporaryFile(dir=_nearest_existing(target.parent)).close()


def check_folder(path: Path) -> None:
    """Raise an InputError if files cannot be written into this folder, which need not exist. Nothing is created."""
    with _reporting_failure(f"Cannot write to {path}"):
        tempfile.TemporaryFile(dir=_nearest_existing(path.absolute())).close()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a partial file to write, which replaces `path` once it is complete and on the disk.

    A symbolic link stays in place, and the file that it points to is replaced. An existing file keeps its permissions.
    A stream, such as a FIFO, receives the content of the complete file.
    """
    with _reporting_failure(f"Cannot write {path}"):
        if is_stream(path):
            with tempfile.TemporaryDirectory() as folder:
                partial = Path(folder, path.name)
                yield partial
                with partial.open("rb") as content, path.open("ab") as stream:
                    shutil.copyfileobj(content, stream)
            return
        target = _link_target(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.parent / f".{target.stem[:_STEM_LENGTH]}-{os.getpid()}{target.suffix[:16]}"
        try:
            exists = target.exists()
            if exists:
                # The new content of a private file must not be readable by others while it is written.
                partial.touch(0o600)
            yield partial
            with partial.open("r+b") as file:
                os.fsync(file)
            if exists:
                _copy_permissions(target, partial)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)


def final_name(path: Path) -> str:
    """The name that a partial file left behind by `replacing` was to take, or "" for any other file."""
    match = re.fullmatch(r"\.(.+)-\d+(\.\w+)", path.name)
    return match[1] + match[2] if match else ""


def _link_target(path: Path) -> Path:
    """The file that a symbolic link points to, or the path itself if it is not a link."""
    return Path(os.path.realpath(path)) if path.is_symlink() else path


def _nearest_existing(path: Path) -> Path:
    """The path or its nearest ancestor that exists. Raises OSError if a name below that ancestor is not valid."""
    ancestor = next(ancestor for ancestor in (path, *path.parents) if os.path.lexists(ancestor))
    for name in path.relative_to(ancestor).parts:
        with suppress(FileNotFoundError):
            (ancestor / name).lstat()
    return ancestor


def _copy_permissions(source: Path, copy: Path) -> None:
    """Give `copy` the mode of `source`, and also its group and owner if we are allowed to."""
    if os.name == "posix":
        # Only root may give a file away, and other users may only choose one of their own groups.
        with suppress(PermissionError):
            os.chown(copy, -1, source.stat().st_gid)
            os.chown(copy, source.stat().st_uid, -1)
    shutil.copymode(source, copy)


@contextmanager
def _reporting_failure(message: str) -> Iterator[None]:
    """Turn an OSError inside the block into an InputError that starts with `message`."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{message}: {error.strerror or error}.") from error
