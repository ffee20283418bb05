"""Finding a public set's files: under the data root, else in the cache, else at its publisher."""

import logging
import os
import shutil
import tarfile
import tempfile
import urllib.request
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from typing import Generic, TypeVar

import platformdirs

from hyperform.errors import InputError

_log = logging.getLogger("hyperform")

T = TypeVar("T")


@dataclass(frozen=True)
class Published(Generic[T]):
    folder: str  # under the data root, and under the cache
    files: tuple[str, ...]  # what a complete folder has
    fetch: Callable[[Path], None]  # fills an empty folder
    read: Callable[[str, Path], T]  # from the set's name and its folder

    def load(self, name: str, root: Path | None) -> T:
        folder = self._find(name, root)
        try:
            return self.read(name, folder)
        except InputError:
            raise
        except (OSError, ValueError, LookupError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(f"{folder}: the files of {name} are damaged ({error}). Replace or remove them.") from error

    def _find(self, name: str, root: Path | None) -> Path:
        if root is not None and not root.is_dir():
            raise InputError(f"The data root {root} is not a folder.")
        cached = Path(os.environ.get("HYPERFORM_CACHE") or platformdirs.user_cache_dir("hyperform")) / self.folder
        for folder in [root / self.folder, cached] if root else [cached]:
            if all((folder / file).exists() for file in self.files):
                return folder
        _log.info("Downloading %s to %s", name, cached)
        try:
            cached.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=cached.parent) as scratch:
                self.fetch(Path(scratch))
                # Each file arrives whole, so a broken download never looks complete.
                cached.mkdir(exist_ok=True)
                for entry in Path(scratch).iterdir():
                    entry.replace(cached / entry.name)
        except (OSError, HTTPException, ValueError, EOFError, zipfile.BadZipFile, tarfile.TarError) as error:
            raise InputError(
                f"Cannot download {name}: {error}. Put its files ({', '.join(self.files[:2])}, ...) in "
                f"{(root or Path('DIR')) / self.folder}{'' if root else ' and pass --data-root DIR'}."
            ) from error
        return cached


def download(url: str, path: Path) -> None:
    try:
        with urllib.request.urlopen(url, timeout=30) as response, path.open("wb") as file:
            shutil.copyfileobj(response, file)
            if (promised := response.headers.get("Content-Length")) and file.tell() != int(promised):
                raise OSError("the transfer broke off")
    except OSError as error:
        raise OSError(f"{url}: {getattr(error, 'reason', error)}") from error


def archive(url: str, inner: str) -> Callable[[Path], None]:
    """Fetches the content of one folder of a zip or tar archive."""

    def fetch(into: Path) -> None:
        with tempfile.TemporaryDirectory(dir=into) as scratch:
            download(url, packed := Path(scratch) / "archive")
            if zipfile.is_zipfile(packed):
                shutil.unpack_archive(packed, scratch, "zip")
            else:
                shutil.unpack_archive(packed, scratch, "tar", filter="data")
            for entry in (Path(scratch) / inner).iterdir():
                entry.replace(into / entry.name)

    return fetch


def plain_files(folder: str, urls: list[str], read: Callable[[str, Path], T]) -> Published[T]:
    """A set whose files are used as the publisher serves them."""
    files = tuple(url.rsplit("/", 1)[1] for url in urls)

    def fetch(into: Path) -> None:
        for url, file in zip(urls, files, strict=True):
            download(url, into / file)

    return Published(folder, files, fetch, read)
