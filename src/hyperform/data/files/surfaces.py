"""The vertices and triangles in an OBJ, OFF, PLY or STL file.

Files are read as streams, so that one past the limit is refused before it is held. Only keywords and numbers are
looked at, so comments and names may hold any bytes.
"""

import io
import re
import struct
from array import array
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import pandas as pd

from hyperform import limits
from hyperform.data.files.polygons import triangulate
from hyperform.errors import listing

_UTF16 = (b"\xff\xfe", b"\xfe\xff")
_NOT_TEXT = "line 1 is not UTF-8 text. Save it again as UTF-8"
_LONGEST_LIST = 8_000_000  # in bytes: a garbled length must not be allocated
_LONGEST_HEADER = 250_000
_BLOCK = 100_000  # rows of a binary file that are read at once
_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("colour", "<u2")])
_PLY_FORMATS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}
_PLY_TYPES = {
    **{"char": "b", "uchar": "B", "short": "h", "ushort": "H", "int": "i", "uint": "I", "float": "f", "double": "d"},
    **{"int8": "b", "uint8": "B", "int16": "h", "uint16": "H", "int32": "i", "uint32": "I", "int64": "q"},
    **{"uint64": "Q", "float16": "e", "float32": "f", "float64": "d"},
}

_Line = tuple[int, list[str]]  # its number and its words


class BadMesh(ValueError):
    """A file is no mesh. The message says why, and leaves naming the file to the caller."""


@dataclass
class _Faces:
    corners: array = field(default_factory=lambda: array("q"))
    sizes: array = field(default_factory=lambda: array("q"))
    by_size: bool = True

    def add(self, corners: Sequence[int]) -> None:
        self.corners.extend(corners)
        self.sizes.append(len(corners))


class _Vertices:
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


def read_surface(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """`[V, 3]` vertices as the file lists them, and `[F, 3]` triangles. Too many vertices are an `InputError`."""
    found = _Vertices(path)
    try:
        if (size := path.stat().st_size) > limits.BYTES:
            raise BadMesh(f"it has {size:,} bytes, and the most is {limits.BYTES:,}")
        if not size:
            raise BadMesh("it is empty")
        with path.open("rb") as file, np.errstate(all="ignore"):
            parts = [part for part in READERS[path.suffix.lower()](file, found) if max(part.sizes, default=0) > 2]
    except OSError as error:
        raise BadMesh(f"it cannot be opened ({error.strerror})") from None
    except BadMesh:
        found.limit(found.declared, "nodes by its header")
        raise
    found.check()
    if not parts:
        raise BadMesh("it has no faces")
    vertices, triangles = np.reshape(found.coordinates, (-1, 3)), []
    for part in parts:
        corners = np.asarray(part.corners)
        if len(missing := corners[(corners < 0) | (corners >= len(vertices))]):
            number = int(missing[0]) + (path.suffix.lower() == ".obj")
            raise BadMesh(f"a face names vertex {number}, which is not among its {len(vertices):,} vertices")
        if not (np.abs(vertices[corners]) < 1e30).all():
            raise BadMesh("a vertex is not finite")
        triangles.append(triangulate(vertices, corners, np.asarray(part.sizes), part.by_size))
    return vertices, np.vstack(triangles)


def _lines(file: IO[bytes], first: int = 1) -> Iterator[_Line]:
    """The lines that hold more than a comment. One that ends in a backslash goes on in the next."""
    held = ""
    with io.TextIOWrapper(file, "utf-8", "replace") as text:
        for number, line in enumerate(text, first):
            if number == 1 and "\0" in line:
                raise BadMesh(_NOT_TEXT)
            line = held + line.partition("#")[0].replace("\ufeff", "").rstrip()
            held = line[:-1] + " " if line.endswith("\\") else ""
            if not held and (words := line.split()):
                yield number, words
    if words := held.split():
        yield number, words


def _wrong(line: _Line, wanted: str) -> BadMesh:
    number, words = line
    hint = ". Decimals need a point, not a comma" if any(re.fullmatch(r"-?\d+,\d+", word) for word in words) else ""
    return BadMesh(f"line {number:,} should be {wanted}, but is {' '.join(words)[:60]!r}{hint}")


def _counted(rows: Iterable[Any], count: int, what: str) -> Iterator[Any]:
    """The next `count` rows, which a header has promised."""
    done = 0
    for row in islice(rows, count):
        yield row
        done += 1
    if done < count:
        raise _short(done, count, what)


def _short(done: int, count: int, what: str) -> BadMesh:
    return BadMesh(f"it ends after {done:,} of the {count:,} {what} that its header counts")


def _point(line: _Line, start: int) -> array:
    try:
        x, y, z = line[1][start : start + 3]  # a weight, a normal or a colour may follow
        return array("d", (float(x), float(y), float(z)))
    except ValueError:
        raise _wrong(line, "a vertex of three numbers") from None


def _obj(file: IO[bytes], vertices: _Vertices) -> list[_Faces]:
    materials: dict[str, _Faces] = defaultdict(_Faces)
    widths: dict[str, int] = {}
    material = ""
    for line in _lines(file):
        key, *words = line[1]
        if key == "v":
            vertices.add(_point(line, 1))
        elif key == "f":
            faces = materials[material]
            try:
                indices = [int(word.partition("/")[0]) for word in words]
                faces.add([index - 1 if index > 0 else vertices.count + index for index in indices])
            except (ValueError, OverflowError):
                raise _wrong(line, "a face of whole numbers") from None
            if 0 in indices or vertices.count + min(indices, default=0) < 0:
                raise _wrong(line, "a face whose vertices count from 1, or back from the last one so far")
            width = len(" ".join(words).replace("/", " ").split())
            faces.by_size &= widths.setdefault(material, width) == width
        elif key == "usemtl":
            material = " ".join(words)
    # Stored runs depend on trimesh's order: the last material first, by size if its lines hold equally many numbers.
    return [*materials.values()][::-1]


def _off(file: IO[bytes], vertices: _Vertices) -> list[_Faces]:
    lines, faces = _lines(file), _Faces()
    count, polygons = _off_counts(lines)
    vertices.declared = count
    for line in _counted(lines, count, "vertices"):
        vertices.add(_point(line, 0))
    for line in _counted(lines, polygons, "faces"):
        try:
            size, *words = line[1]
            corners = [int(word) for word in words[: int(size)]]  # a colour may follow
            if len(corners) != int(size):
                raise ValueError
            faces.add(corners)
        except (ValueError, OverflowError):
            raise _wrong(line, "a face: a count, then as many whole numbers") from None
    _finished(line for line in lines if len(line[1]) > 3)  # edges may follow
    return [faces]


def _off_counts(lines: Iterator[_Line]) -> tuple[int, int]:
    """The numbers of vertices and of faces. They follow the keyword, even with no space, or stand without it."""
    for line in lines:
        text = " ".join(line[1])
        if re.match(r"\w*[4n]OFF|\w*OFF BINARY", text):
            raise _wrong(line, "the start of an OFF file that is text and has three dimensions")
        if counts := re.match(r"(?:[A-Za-z]*(?:OFF|off) ?)?(\d{1,18}) (\d{1,18})(?: -?\d+)*$", text):
            return int(counts[1]), int(counts[2])
        if re.match(r"(?:[A-Za-z]*OFF ?)?[-.\d]", text):
            raise _wrong(line, "the numbers of vertices, faces and edges")
    raise BadMesh("it has no OFF header with the numbers of vertices and faces")


def _finished(lines: Iterable[_Line]) -> None:
    for number, words in lines:
        if words[0].isdigit():
            raise BadMesh(f"line {number:,} is past the vertices and faces that its header counts")


def _stl(file: IO[bytes], vertices: _Vertices) -> list[_Faces]:
    start, size = file.read(84), file.seek(0, io.SEEK_END)
    count = int.from_bytes(start[80:], "little")
    # A binary file may begin with "solid" too, but its count has a zero byte.
    if size != 84 + count * _FACET.itemsize and (b"\0" not in start[80:] or start.startswith(_UTF16)):
        if size > len("vertex 0 0 0") * limits.OBJECT_NODES:
            _count_stl_text(file, _Vertices(vertices.name))
        file.seek(0)
        return [_stl_text(_lines(file), vertices)]
    if (held := (size - 84) // _FACET.itemsize) != count:
        raise BadMesh(f"its header counts {count:,} triangles, but it holds {max(held, 0):,}")
    file.seek(84)
    for block in _blocks(file, _FACET, count, "triangles"):
        vertices.add_block(block["corners"])
    return [_Faces(array("q", range(3 * count)), array("q", [3]) * count)]


def _count_stl_text(file: IO[bytes], vertices: _Vertices) -> None:
    """Check the limit in bulk. STL repeats a vertex in each of its facets, so line by line the limit is far off."""
    file.seek(0)
    while block := file.read(100 * _BLOCK) + file.readline(_BLOCK):
        if points := set(re.findall(rb"vertex[ \t]+([-+.\d][^\r\n]*)", block.lower())):
            try:
                numbers = np.loadtxt(list(points), usecols=(0, 1, 2), ndmin=2)
            except ValueError:
                return  # reading will name the line
            vertices.add_block(numbers)
    vertices.check()


def _stl_text(lines: Iterator[_Line], vertices: _Vertices) -> _Faces:
    faces, first, unfinished = _Faces(by_size=False), 0, False
    for line in lines:
        if (key := line[1][0].lower()) == "vertex":
            vertices.add(_point(line, 1))
            unfinished = True
            continue
        if vertices.count > first:
            if vertices.count < first + 3:
                raise _wrong(line, "another vertex of the facet")
            faces.add(range(first, vertices.count))
            first = vertices.count
        if key.startswith("endsolid") or (key == "end" and "solid" in map(str.lower, line[1])):
            unfinished = False
    if unfinished:
        raise BadMesh("it ends before 'endsolid', so it may be cut short")
    return faces


def _blocks(file: IO[bytes], row: np.dtype, count: int, what: str) -> Iterator[np.ndarray]:
    for done in range(0, count, _BLOCK):
        size = min(_BLOCK, count - done) * row.itemsize
        if len(block := file.read(size)) < size:
            raise _short(done + len(block) // row.itemsize, count, what)
        yield np.frombuffer(block, row)


class _Property(NamedTuple):
    name: str
    code: str  # of its type, for struct and NumPy alike
    length: str = ""  # the code of a list's length


def _ply(file: IO[bytes], vertices: _Vertices) -> list[_Faces]:
    order, elements, first = _ply_header(file)
    lines, faces = iter(()) if order else _lines(file, first), _Faces()
    for name, count, properties in elements:
        what = {"vertex": "vertices", "face": "faces"}.get(name, f"rows of {name!r}")
        rows = _binary_rows(file, order, properties) if order else _text_rows(lines, properties)
        rows = _counted(rows, count if properties else 0, what)
        numbers = {item.name: place for place, item in enumerate(properties) if not item.length}
        lists = {item.name: place for place, item in enumerate(properties) if item.length}
        if name == "vertex":
            vertices.declared = count
            if not numbers.keys() >= {*"xyz"}:
                raise BadMesh("its vertices lack one of the properties x, y and z")
            x, y, z = axes = [numbers[axis] for axis in "xyz"]
            if order and not lists:
                for block in _blocks(file, np.dtype([("", order + item.code) for item in properties]), count, what):
                    vertices.add_block(np.stack([block[f"f{axis}"] for axis in axes], 1))
            else:
                # Text is rounded to the declared precision, so it gives what the binary form does.
                code = "f" if {properties[axis].code for axis in axes} == {"f"} else "d"
                for row in rows:
                    vertices.add(array("d", array(code, (row[x], row[y], row[z]))))
        elif name == "face" and count:
            named = [lists[key] for key in lists if key in ("vertex_indices", "vertex_index") or len(lists) == 1]
            if not named:
                raise BadMesh("its faces lack the list vertex_indices")
            for row in rows:
                faces.add(_whole(row[named[0]]))
        else:
            deque(rows, 0)
    _finished(lines)
    if order and file.read(_BLOCK).strip(b"\0\t\n\r "):
        raise BadMesh("it holds more than its header counts")
    return [faces]


def _ply_header(file: IO[bytes]) -> tuple[str, list[tuple[str, int, list[_Property]]], int]:
    """The byte order, if it is binary; each element's name, count and properties; and the number of the next line."""
    start = file.read(_LONGEST_HEADER)
    if start.startswith(_UTF16):
        raise BadMesh(_NOT_TEXT)
    if not (end := re.search(rb"[\r\n][ \t]*end_header[ \t]*(\r*\n|\r|$)", start)):
        raise BadMesh("it has no PLY header that ends in 'end_header'")
    file.seek(end.end())
    order, elements = None, list[tuple[str, int, list[_Property]]]()
    for line in _lines(io.BytesIO(start[: end.start()])):
        try:
            match line[1]:
                case ["format", name, *_]:
                    order = _PLY_FORMATS[name.lower()]
                case ["element", name, count] if re.fullmatch(r"\d{1,18}", count):
                    elements.append((name, int(count), []))
                case ["property", "list", length, kind, name]:
                    elements[-1][2].append(_Property(name, _PLY_TYPES[kind], _PLY_TYPES[length]))
                case ["property", kind, name]:
                    elements[-1][2].append(_Property(name, _PLY_TYPES[kind]))
                case ["format" | "element" | "property", *_]:
                    raise LookupError
        except LookupError:
            raise _wrong(line, f"a valid {line[1][0]} of PLY") from None
    if order is None:
        raise BadMesh("its header has no 'format' line")
    return order, elements, len(start[: end.end()].splitlines()) + 1


def _text_rows(lines: Iterator[_Line], properties: list[_Property]) -> Iterator[list[Any]]:
    for line in lines:
        row: list[Any] = []
        try:
            numbers = map(float, line[1])
            for item in properties:
                # Some writers leave out the colours that they declare.
                number = next(numbers) if item.length or item.name in ("x", "y", "z") else next(numbers, 0)
                row.append([next(numbers) for _ in range(int(number))] if item.length else number)
        except (ValueError, OverflowError, StopIteration):
            raise _wrong(line, f"numbers for {listing(item.name for item in properties)}") from None
        yield row


def _binary_rows(file: IO[bytes], order: str, properties: list[_Property]) -> Iterator[list[Any]]:
    def take(count: int, code: str) -> tuple[Any, ...]:
        form = f"{order}{count}{code}"
        return struct.unpack(form, file.read(min(struct.calcsize(form), _LONGEST_LIST)))

    with suppress(struct.error):  # the file ends too soon
        while True:
            yield [take(take(1, length)[0], code) if length else take(1, code)[0] for _, code, length in properties]


def _whole(numbers: Sequence[float]) -> list[int]:
    if not all(abs(number) < 2**63 and number == int(number) for number in numbers):
        raise BadMesh(f"a face names the vertices {listing(numbers)}, which are not all whole numbers")
    return [int(number) for number in numbers]


READERS = {".obj": _obj, ".off": _off, ".ply": _ply, ".stl": _stl}
