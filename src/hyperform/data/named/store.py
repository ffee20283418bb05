"""Finding the files of a public data set: under the data root, else in the cache, else by downloading them."""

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

# The name of a file in each cached folder. It holds the checksum of the downloaded files, and then their names.
_MANIFEST = "sha256"
# What reading a damaged file can raise.
_DAMAGE_ERRORS = OSError, ValueError, LookupError, EOFError, zlib.error, zipfile.BadZipFile, tarfile.TarError


def checksum(files: Iterable[Path]) -> str:
    """Return the SHA-256 of the files' concatenated contents. Gzip is undone first, because it records a timestamp."""
    digest = hashlib.sha256()
    try:
        for path in files:
            content = path.read_bytes()
            digest.update(gzip.decompress(content) if path.suffix == ".gz" else content)
    except _DAMAGE_ERRORS:
        return "unreadable"
    return digest.hexdigest()


def _manifest_of(folder: Path, names: list[str]) -> bytes:
    """Compute the content of the manifest for these files of a folder."""
    return os.fsencode("\n".join([checksum(folder / name for name in names), *names]))


def _matches_manifest(folder: Path) -> bool:
    """Whether the downloaded files are unchanged. A folder without a manifest passes."""
    path = folder / _MANIFEST
    if not path.is_file():
        return True
    manifest = path.read_bytes()
    names = os.fsdecode(manifest).split("\n")[1:]
    return manifest == _manifest_of(folder, names)


@dataclass(frozen=True)
class Published(Generic[T]):
    """A public data set: where its files are kept, and how to download and read them.

    Attributes:
        folder: The path of its folder, relative to the data root and to the cache.
        files: The files or subfolders that a complete folder has.
        fetch: Downloads the set into an empty folder.
        read: Reads the set, given its name and its folder.
    """

    folder: str
    files: tuple[str, ...]
    fetch: Callable[[Path], None]
    read: Callable[[str, Path], T]

    def load(self, name: str, root: Path | None) -> T:
        """Read the set from the data root if it is complete there, and else from the cache.

        A cached copy that is missing or damaged is downloaded again. Nothing is ever written under the data root.
        """
        if root is not None:
            if not root.is_dir():
                raise InputError(f"The data root {root} is not a folder.")
            folder = root / self.folder
            if self._is_complete(folder):
                if not self._has_known_checksum(folder):
                    _log.warning("%s: these are not the published files of %s. Their checksum differs.", folder, name)
                return self._read(name, folder)

        cached = Path(os.environ.get("HYPERFORM_CACHE") or platformdirs.user_cache_dir("hyperform")) / self.folder
        if _matches_manifest(cached) and self._is_complete(cached) and self._has_known_checksum(cached):
            try:
                return self._read(name, cached)
            except InputError as error:
                # Downloading again would not supply a missing package.
                if isinstance(error.__cause__, ImportError):
                    raise
                _log.warning("%s", error)
        self._download(name, cached, root)
        return self._read(name, cached)

    def _read(self, name: str, folder: Path) -> T:
        """Call `read`, and report damaged files as an InputError."""
        try:
            return self.read(name, folder)
        except InputError:
            raise
        except _DAMAGE_ERRORS as error:
            raise InputError(f"{folder}: the files of {name} are damaged ({error}).") from error

    def _is_complete(self, folder: Path) -> bool:
        return all((folder / file).exists() for file in self.files)

    def _has_known_checksum(self, folder: Path) -> bool:
        """Whether the files have the checksum of the publisher's files. A set without a recorded checksum passes."""
        return self.folder not in KNOWN or checksum(folder / file for file in self.files) == KNOWN[self.folder]

    def _download(self, name: str, cached: Path, root: Path | None) -> None:
        """Download the set into a temporary folder, verify it, and only then move its files into the cache."""
        _log.info("Downloading %s to %s", name, cached)
        try:
            cached.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=cached.parent) as temporary:
                staging = Path(temporary)
                self.fetch(staging)
                if not (self._is_complete(staging) and self._has_known_checksum(staging)):
                    raise ValueError("the downloaded files are incomplete, or their checksum is not the expected one")
                names = sorted(path.relative_to(staging).as_posix() for path in staging.rglob("*") if path.is_file())
                (staging / _MANIFEST).write_bytes(_manifest_of(staging, names))
                # The manifest is moved first, so that an interruption half way is later detected as damage.
                for file in (_MANIFEST, *names):
                    (cached / file).parent.mkdir(parents=True, exist_ok=True)
                    (staging / file).replace(cached / file)
        except (*_DAMAGE_ERRORS, HTTPException) as error:
            destination = root / self.folder if root else f"{Path('DIR', self.folder)} and pass --data-root DIR"
            raise InputError(
                f"Cannot download {name}: {error}. Put its files ({', '.join(self.files[:2])}, ...) in {destination}."
            ) from error


def download(url: str, path: Path) -> None:
    """Download one file. Raises an OSError that names the address if that fails."""
    # Python on macOS has no certificates of its own, so certifi's are added. The system's certificates stay trusted,
    # because a company's proxy may need them.
    context = ssl.create_default_context()
    context.load_verify_locations(certifi.where())
    try:
        with urllib.request.urlopen(url, timeout=30, context=context) as response, path.open("wb") as file:
            shutil.copyfileobj(response, file)
            expected_size = response.headers.get("Content-Length")
            if expected_size and file.tell() != int(expected_size):
                raise OSError("the transfer was interrupted")
    except OSError as error:
        raise OSError(f"{url}: {getattr(error, 'reason', error)}") from error


def archive(url: str, inner_folder: str) -> Callable[[Path], None]:
    """Return a `fetch` function that downloads a zip or tar archive, and keeps the content of one folder in it."""

    def fetch(into: Path) -> None:
        with tempfile.TemporaryDirectory(dir=into) as temporary:
            unpacked = Path(temporary).resolve()
            archive_file = unpacked / "archive"
            download(url, archive_file)
            if zipfile.is_zipfile(archive_file):
                shutil.unpack_archive(archive_file, unpacked, "zip")
            else:
                _extract_tar(archive_file, unpacked)
            for entry in (unpacked / inner_folder).iterdir():
                entry.replace(into / entry.name)

    return fetch


def _extract_tar(archive_file: Path, into: Path) -> None:
    """Extract only regular files, and refuse a path outside `into`. tarfile's filter for that needs Python 3.11.4."""
    with tarfile.open(archive_file) as tar:
        for member in tar:
            path = (into / member.name).resolve()
            if not path.is_relative_to(into):
                raise ValueError(f"the archive's {member.name} lies outside it")
            content = tar.extractfile(member) if member.isfile() else None
            if content:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content.read())


def plain_files(folder: str, urls: list[str], read: Callable[[str, Path], T]) -> Published[T]:
    """Describe a set whose files are kept exactly as the publisher serves them, under the names in their addresses."""
    files = tuple(url.rsplit("/", 1)[1] for url in urls)

    def fetch(into: Path) -> None:
        for url, file in zip(urls, files, strict=True):
            download(url, into / file)

    return Published(folder, files, fetch, read)
