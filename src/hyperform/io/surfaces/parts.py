"""What the mesh parsers share: containers for vertices and faces, readers of lines and blocks, and error messages."""

import io
import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from hyperform import limits

T = TypeVar("T")

UTF16_BYTE_ORDER_MARKS = (b"\xff\xfe", b"\xfe\xff")
NOT_UTF8 = "line 1 is not UTF-8 text. Save it again as UTF-8"
BLOCK = 100_000  # The number of rows of a binary file that are read at once.


class BadMesh(ValueError):
    """A file is not a valid mesh. The message says why, and the caller adds the file's name."""


class Line(NamedTuple):
    """A line of a text file, split at whitespace."""

    number: int
    words: list[str]


@dataclass
class Faces:
    """Polygons: the vertex indices of all of them, concatenated, and the number of corners of each."""

    corners: array = field(default_factory=lambda: array("q"))
    sizes: array = field(default_factory=lambda: array("q"))

    def add(self, corners: Sequence[int]) -> None:
        self.corners.extend(corners)
        self.sizes.append(len(corners))


class Vertices:
    """Collects the coordinates of vertices, and raises an InputError soon after there are more than the limit.

    Vertices at the same position are merged later, so they count once towards the limit.

    Attributes:
        path: The file, for messages.
        coordinates: x, y and z of each vertex so far.
        count: The number of vertices so far, including duplicates.
        declared_count: The number of vertices according to the file's header, or 0 if it does not say.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.coordinates = array("d")
        self.count = 0
        self.declared_count = 0
        # The distinct positions among the first `_checked_count` vertices.
        self._distinct = np.empty((0, 3))
        self._checked_count = 0

    def add(self, coordinates: array) -> None:
        """Add one or more vertices from their flat coordinates."""
        self.coordinates += coordinates
        self.count += len(coordinates) // 3
        if self.count - self._checked_count > limits.OBJECT_NODES:
            self.check_limit()

    def add_block(self, block: np.ndarray) -> None:
        """Add the vertices of a `[..., 3]` array."""
        self.add(array("d", block.astype(float).tobytes()))

    def check_limit(self) -> None:
        """Raise an InputError if there are too many distinct vertices so far."""
        if self.count > limits.OBJECT_NODES:
            unchecked = np.reshape(self.coordinates[3 * self._checked_count :], (-1, 3))
            self._distinct = pd.DataFrame(np.vstack([self._distinct, unchecked])).drop_duplicates().to_numpy()
            self._checked_count = self.count
            self.check_count(len(self._distinct), "nodes or more")

    def check_count(self, count: int, what: str) -> None:
        """Raise an InputError if `count` exceeds the limit. `what` follows the count in the message."""
        limits.check(self.path, count, what, limits.OBJECT_NODES, "Simplify the mesh.")


def read_lines(file: IO[bytes], first_number: int = 1) -> Iterator[Line]:
    """Yield the lines that are not empty, without comments. A line that ends in a backslash continues on the next."""
    continued = ""
    with io.TextIOWrapper(file, "utf-8", "replace") as text:
        for number, raw_line in enumerate(text, first_number):
            if number == 1 and "\0" in raw_line:
                raise BadMesh(NOT_UTF8)
            line = continued + raw_line.partition("#")[0].replace("\ufeff", "").rstrip()
            if line.endswith("\\"):
                continued = line[:-1] + " "
                continue
            continued = ""
            words = line.split()
            if words:
                yield Line(number, words)
    if continued.strip():
        yield Line(number, continued.split())


def read_blocks(file: IO[bytes], row_type: np.dtype, count: int, what: str) -> Iterator[np.ndarray]:
    """Yield `count` binary rows as structured arrays of at most `BLOCK` rows. `what` names the rows in messages."""
    for start in range(0, count, BLOCK):
        size = min(BLOCK, count - start) * row_type.itemsize
        block = file.read(size)
        if len(block) < size:
            raise _truncated(start + len(block) // row_type.itemsize, count, what)
        yield np.frombuffer(block, row_type)


def take_exactly(rows: Iterable[T], count: int, what: str) -> Iterator[T]:
    """Yield the next `count` rows, which a header has declared, and raise BadMesh if there are fewer."""
    taken = 0
    for row in islice(rows, count):
        yield row
        taken += 1
    if taken < count:
        raise _truncated(taken, count, what)


def parse_point(line: Line, start: int) -> array:
    """Parse the three words from the index `start` as coordinates. A weight, a normal or a colour may follow them."""
    try:
        x, y, z = line.words[start : start + 3]
        return array("d", (float(x), float(y), float(z)))
    except ValueError:
        raise unexpected_line(line, "a vertex of three numbers") from None


def check_no_more_data(remaining_lines: Iterable[Line]) -> None:
    """Raise BadMesh if a line starts with an integer, which means that the counts in the header are too low."""
    for line in remaining_lines:
        if line.words[0].isdigit():
            raise BadMesh(f"line {line.number:,} is past the vertices and faces that its header counts")


def unexpected_line(line: Line, expected: str) -> BadMesh:
    """Build the error for a line that is not what the format requires at its place."""
    has_decimal_comma = any(re.fullmatch(r"-?\d+,\d+", word) for word in line.words)
    hint = ". Decimals need a point, not a comma" if has_decimal_comma else ""
    return BadMesh(f"line {line.number:,} should be {expected}, but is {' '.join(line.words)[:60]!r}{hint}")


def _truncated(actual_count: int, declared_count: int, what: str) -> BadMesh:
    return BadMesh(f"it ends after {actual_count:,} of the {declared_count:,} {what} that its header counts")
