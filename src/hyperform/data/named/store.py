"""Finding a public set's files: under the data root, else in the cache, else at its publisher."""

import gzip
import hashlib
import logging
import os
import shutil
import ssl
import tarfile
import tempfile
import urllib.request
import zipfile
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from typing import Generic, TypeVar

import certifi
import platformdirs

from hyperform.data.named.checksums import KNOWN
from hyperform.errors import InputError

_log = logging.getLogger("hyperform")

T = TypeVar("T")

# In a cached folder, the checksum of the files that were downloaded, and then their names.
_RECEIPT = "sha256"
_DAMAGE = OSError, ValueError, LookupError, EOFError, zlib.error, zipfile.BadZipFile, tarfile.TarError


def checksum(files: Iterable[Path]) -> str:
    """The SHA-256 of these files' contents, one after another. gzip is undone, as it records the time."""
    total = hashlib.sha256()
    try:
        for path in files:
            total.update(gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes())
    except _DAMAGE:
        return "unreadable"
    return total.hexdigest()


def _receipt_for(folder: Path, names: list[str]) -> bytes:
    return os.fsencode("\n".join([checksum(folder / name for name in names), *names]))


@dataclass(frozen=True)
class Published(Generic[T]):
    folder: str  # under the data root, and under the cache
    files: tuple[str, ...]  # what a complete folder has
    fetch: Callable[[Path], None]  # fills an empty folder
    read: Callable[[str, Path], T]  # from the set's name and its folder

    def load(self, name: str, root: Path | None) -> T:
        if root is not None and not root.is_dir():
            raise InputError(f"The data root {root} is not a folder.")
        if root is not None and self._is_complete(folder := root / self.folder):
            if not self._is_genuine(folder):
                _log.warning("%s: these are not the published files of %s. Their checksum differs.", folder, name)
            return self._read(name, folder)
        cached = Path(os.environ.get("HYPERFORM_CACHE") or platformdirs.user_cache_dir("hyperform")) / self.folder
        if self._is_sound(cached):
            try:
                return self._read(name, cached)
            except InputError as error:
                if isinstance(error.__cause__, ImportError):
                    raise
                _log.warning("%s", error)
        self._download(name, cached, root)
        return self._read(name, cached)

    def _read(self, name: str, folder: Path) -> T:
        try:
            return self.read(name, folder)
        except InputError:
            raise
        except _DAMAGE as error:
            raise InputError(f"{folder}: the files of {name} are damaged ({error}).") from error

    def _is_complete(self, folder: Path) -> bool:
        return all((folder / file).exists() for file in self.files)

    def _is_genuine(self, folder: Path) -> bool:
        """As far as we know the publisher's files."""
        return self.folder not in KNOWN or checksum(folder / file for file in self.files) == KNOWN[self.folder]

    def _is_sound(self, cached: Path) -> bool:
        receipt = (cached / _RECEIPT).read_bytes() if (cached / _RECEIPT).is_file() else None
        intact = receipt is None or receipt == _receipt_for(cached, os.fsdecode(receipt).split("\n")[1:])
        return intact and self._is_complete(cached) and self._is_genuine(cached)

    def _download(self, name: str, cached: Path, root: Path | None) -> None:
        """Nothing is replaced until all has arrived. The receipt goes first, so a stop half way shows as damage."""
        _log.info("Downloading %s to %s", name, cached)
        try:
            cached.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=cached.parent) as scratch:
                self.fetch(new := Path(scratch))
                if not (self._is_complete(new) and self._is_genuine(new)):
                    raise ValueError("the publisher's files are not those that we know")
                names = sorted(path.relative_to(new).as_posix() for path in new.rglob("*") if path.is_file())
                (new / _RECEIPT).write_bytes(_receipt_for(new, names))
                for file in (_RECEIPT, *names):
                    (cached / file).parent.mkdir(parents=True, exist_ok=True)
                    (new / file).replace(cached / file)
        except (*_DAMAGE, HTTPException) as error:
            raise InputError(
                f"Cannot download {name}: {error}. Put its files ({', '.join(self.files[:2])}, ...) in "
                f"{(root or Path('DIR')) / self.folder}{'' if root else ' and pass --data-root DIR'}."
            ) from error


def download(url: str, path: Path) -> None:
    # Python on macOS has no certificates of its own. The system's stay, as a company's proxy may need them.
    (trusted := ssl.create_default_context()).load_verify_locations(certifi.where())
    try:
        with urllib.request.urlopen(url, timeout=30, context=trusted) as response, path.open("wb") as file:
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
                _untar(packed, Path(scratch).resolve())
            for entry in (Path(scratch) / inner).iterdir():
                entry.replace(into / entry.name)

    return fetch


def _untar(packed: Path, into: Path) -> None:
    """Only plain files, and only inside `into`. tarfile's own filter needs Python 3.11.4."""
    with tarfile.open(packed) as members:
        for member in members:
            if not (path := (into / member.name).resolve()).is_relative_to(into):
                raise ValueError(f"the archive's {member.name} lies outside it")
            if member.isfile() and (content := members.extractfile(member)):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content.read())


def plain_files(folder: str, urls: list[str], read: Callable[[str, Path], T]) -> Published[T]:
    """A set whose files are used as the publisher serves them."""
    files = tuple(url.rsplit("/", 1)[1] for url in urls)

    def fetch(into: Path) -> None:
        for url, file in zip(urls, files, strict=True):
            download(url, into / file)

    return Published(folder, files, fetch, read)
