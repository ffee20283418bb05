"""The Polygon File Format, as text or binary."""

import io
import re
import struct
from array import array
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import IO, Any, NamedTuple

import numpy as np

from hyperform.errors import listing
from hyperform.io.surfaces.parts import (
    BLOCK,
    NOT_TEXT,
    UTF16,
    BadMesh,
    Faces,
    Line,
    Vertices,
    blocks,
    counted,
    finished,
    lines_of,
    wrong,
)

_LONGEST_LIST = 8_000_000  # in bytes: a garbled length must not be allocated
_LONGEST_HEADER = 250_000
_PLY_FORMATS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}
_PLY_TYPES = {
    **{"char": "b", "uchar": "B", "short": "h", "ushort": "H", "int": "i", "uint": "I", "float": "f", "double": "d"},
    **{"int8": "b", "uint8": "B", "int16": "h", "uint16": "H", "int32": "i", "uint32": "I", "int64": "q"},
    **{"uint64": "Q", "float16": "e", "float32": "f", "float64": "d"},
}


class _Property(NamedTuple):
    name: str
    code: str  # of its type, for struct and NumPy alike
    length: str = ""  # the code of a list's length


def read_ply(file: IO[bytes], vertices: Vertices) -> list[Faces]:
    order, elements, first = _ply_header(file)
    lines, faces = iter(()) if order else lines_of(file, first), Faces()
    for name, count, properties in elements:
        what = {"vertex": "vertices", "face": "faces"}.get(name, f"rows of {name!r}")
        rows = _binary_rows(file, order, properties) if order else _text_rows(lines, properties)
        rows = counted(rows, count if properties else 0, what)
        numbers = {item.name: place for place, item in enumerate(properties) if not item.length}
        lists = {item.name: place for place, item in enumerate(properties) if item.length}
        if name == "vertex":
            vertices.declared = count
            if not numbers.keys() >= {*"xyz"}:
                raise BadMesh("its vertices lack one of the properties x, y and z")
            x, y, z = axes = [numbers[axis] for axis in "xyz"]
            if order and not lists:
                for block in blocks(file, np.dtype([("", order + item.code) for item in properties]), count, what):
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
    finished(lines)
    if order and file.read(BLOCK).strip(b"\0\t\n\r "):
        raise BadMesh("it holds more than its header counts")
    return [faces]


def _ply_header(file: IO[bytes]) -> tuple[str, list[tuple[str, int, list[_Property]]], int]:
    """The byte order, if it is binary; each element's name, count and properties; and the number of the next line."""
    start = file.read(_LONGEST_HEADER)
    if start.startswith(UTF16):
        raise BadMesh(NOT_TEXT)
    if not (end := re.search(rb"[\r\n][ \t]*end_header[ \t]*(\r*\n|\r|$)", start)):
        raise BadMesh("it has no PLY header that ends in 'end_header'")
    file.seek(end.end())
    order, elements = None, list[tuple[str, int, list[_Property]]]()
    for line in lines_of(io.BytesIO(start[: end.start()])):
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
            raise wrong(line, f"a valid {line[1][0]} of PLY") from None
    if order is None:
        raise BadMesh("its header has no 'format' line")
    return order, elements, len(start[: end.end()].splitlines()) + 1


def _text_rows(lines: Iterator[Line], properties: list[_Property]) -> Iterator[list[Any]]:
    for line in lines:
        row: list[Any] = []
        try:
            numbers = map(float, line[1])
            for item in properties:
                # Some writers leave out the colours that they declare.
                number = next(numbers) if item.length or item.name in ("x", "y", "z") else next(numbers, 0)
                row.append([next(numbers) for _ in range(int(number))] if item.length else number)
        except (ValueError, OverflowError, StopIteration):
            raise wrong(line, f"numbers for {listing(item.name for item in properties)}") from None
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
