"""What the readers of meshes share: vertices up to the limit, faces, lines of words, and their faults."""

import io
import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import IO, Any

import numpy as np
import pandas as pd

from hyperform import limits

UTF16 = (b"\xff\xfe", b"\xfe\xff")
NOT_TEXT = "line 1 is not UTF-8 text. Save it again as UTF-8"
BLOCK = 100_000  # rows of a binary file that are read at once
Line = tuple[int, list[str]]  # its number and its words


class BadMesh(ValueError):
    """A file is no mesh. The message says why, and leaves naming the file to the caller."""


@dataclass
class Faces:
    corners: array = field(default_factory=lambda: array("q"))
    sizes: array = field(default_factory=lambda: array("q"))
    by_size: bool = True

    def add(self, corners: Sequence[int]) -> None:
        self.corners.extend(corners)
        self.sizes.append(len(corners))


class Vertices:
    """Coordinates as they are read, up to the limit. Vertices at one place will be joined, so they count once."""

    def __init__(self, name: object) -> None:
        self.name, self.coordinates = name, array("d")
        self.count = self.declared = self._checked = 0
        self._places = np.empty((0, 3))

    def add(self, coordinates: array) -> None:
        self.coordinates += coordinates
        self.count += len(coordinates) // 3
        if self.count - self._checked > limits.OBJECT_NODES:
            self.check()

    def add_block(self, block: np.ndarray) -> None:
        self.add(array("d", block.astype(float).tobytes()))

    def check(self) -> None:
        if self.count > limits.OBJECT_NODES:
            places = np.vstack([self._places, np.reshape(self.coordinates[3 * self._checked :], (-1, 3))])
            self._places, self._checked = pd.DataFrame(places).drop_duplicates().to_numpy(), self.count
            self.limit(len(self._places), "nodes or more")

    def limit(self, count: int, what: str) -> None:
        limits.check(self.name, count, what, limits.OBJECT_NODES, "Simplify the mesh.")


def lines_of(file: IO[bytes], first: int = 1) -> Iterator[Line]:
    """The lines that hold more than a comment. One that ends in a backslash goes on in the next."""
    held = ""
    with io.TextIOWrapper(file, "utf-8", "replace") as text:
        for number, line in enumerate(text, first):
            if number == 1 and "\0" in line:
                raise BadMesh(NOT_TEXT)
            line = held + line.partition("#")[0].replace("\ufeff", "").rstrip()
            held = line[:-1] + " " if line.endswith("\\") else ""
            if not held and (words := line.split()):
                yield number, words
    if words := held.split():
        yield number, words


def wrong(line: Line, wanted: str) -> BadMesh:
    number, words = line
    hint = ". Decimals need a point, not a comma" if any(re.fullmatch(r"-?\d+,\d+", word) for word in words) else ""
    return BadMesh(f"line {number:,} should be {wanted}, but is {' '.join(words)[:60]!r}{hint}")


def counted(rows: Iterable[Any], count: int, what: str) -> Iterator[Any]:
    """The next `count` rows, which a header has promised."""
    done = 0
    for row in islice(rows, count):
        yield row
        done += 1
    if done < count:
        raise _short(done, count, what)


def _short(done: int, count: int, what: str) -> BadMesh:
    return BadMesh(f"it ends after {done:,} of the {count:,} {what} that its header counts")


def point(line: Line, start: int) -> array:
    try:
        x, y, z = line[1][start : start + 3]  # a weight, a normal or a colour may follow
        return array("d", (float(x), float(y), float(z)))
    except ValueError:
        raise wrong(line, "a vertex of three numbers") from None


def finished(lines: Iterable[Line]) -> None:
    for number, words in lines:
        if words[0].isdigit():
            raise BadMesh(f"line {number:,} is past the vertices and faces that its header counts")


def blocks(file: IO[bytes], row: np.dtype, count: int, what: str) -> Iterator[np.ndarray]:
    for done in range(0, count, BLOCK):
        size = min(BLOCK, count - done) * row.itemsize
        if len(block := file.read(size)) < size:
            raise _short(done + len(block) // row.itemsize, count, what)
        yield np.frombuffer(block, row)
