"""The parser of the Polygon File Format (PLY), as text or binary.

The header declares elements, such as "vertex" and "face". Each element is a table with a number of rows and a list of
properties. A property is a number, or a list of numbers that is preceded by its length.
"""

import io
import re
import struct
from array import array
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import IO, NamedTuple

import numpy as np

from hyperform.errors import listing
from hyperform.io.surfaces.parts import (
    BLOCK,
    NOT_UTF8,
    UTF16_BYTE_ORDER_MARKS,
    BadMesh,
    Faces,
    Line,
    Vertices,
    check_no_more_data,
    read_blocks,
    read_lines,
    take_exactly,
    unexpected_line,
)

# A corrupt length of a list must not make us allocate more than this.
_MAX_LIST_BYTES = 8_000_000
_MAX_HEADER_BYTES = 250_000
_BYTE_ORDERS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}
# The code of each of PLY's types, which both struct and NumPy understand.
_TYPE_CODES = {
    "char": "b",
    "int8": "b",
    "uchar": "B",
    "uint8": "B",
    "short": "h",
    "int16": "h",
    "ushort": "H",
    "uint16": "H",
    "int": "i",
    "int32": "i",
    "uint": "I",
    "uint32": "I",
    "int64": "q",
    "uint64": "Q",
    "float16": "e",
    "float": "f",
    "float32": "f",
    "double": "d",
    "float64": "d",
}

# A value for each property of an element: a number, or a sequence of numbers for a list.
_Row = list


class _Property(NamedTuple):
    name: str
    type_code: str
    length_code: str = ""  # For a list, the type code of its length.


class _Element(NamedTuple):
    name: str
    row_count: int
    properties: list[_Property]


class _Header(NamedTuple):
    byte_order: str  # "<" or ">", or "" for a text file
    elements: list[_Element]
    line_count: int


def read_ply(file: IO[bytes], vertices: Vertices) -> Faces:
    """Add the file's vertices to `vertices`, and return its faces. Other elements are read and discarded."""
    header = _read_header(file)
    byte_order = header.byte_order
    lines = iter(()) if byte_order else read_lines(file, header.line_count + 1)
    faces = Faces()
    for name, row_count, properties in header.elements:
        what = {"vertex": "vertices", "face": "faces"}.get(name, f"rows of {name!r}")
        rows = _binary_rows(file, byte_order, properties) if byte_order else _text_rows(lines, properties)
        rows = take_exactly(rows, row_count if properties else 0, what)
        if name == "vertex":
            vertices.declared_count = row_count
            axes = _coordinate_columns(properties)
            if byte_order and not any(column.length_code for column in properties):
                # Binary rows of a fixed size can be read in bulk. NumPy names their fields f0, f1 and so on.
                row_type = np.dtype([("", byte_order + column.type_code) for column in properties])
                for block in read_blocks(file, row_type, row_count, what):
                    vertices.add_block(np.stack([block[f"f{axis}"] for axis in axes], 1))
            else:
                # Text is rounded to the declared precision, so that it gives the same values as the binary format.
                precision = "f" if {properties[axis].type_code for axis in axes} == {"f"} else "d"
                x, y, z = axes
                for row in rows:
                    vertices.add(array("d", array(precision, (row[x], row[y], row[z]))))
        elif name == "face" and row_count:
            corner_column = _corner_column(properties)
            for row in rows:
                faces.add(_as_indices(row[corner_column]))
        else:
            for _ in rows:
                pass
    check_no_more_data(lines)
    if byte_order and file.read(BLOCK).strip(b"\0\t\n\r "):
        raise BadMesh("it holds more than its header counts")
    return faces


def _coordinate_columns(properties: list[_Property]) -> list[int]:
    """Return the indices of the properties x, y and z of a vertex."""
    scalars = {column.name: index for index, column in enumerate(properties) if not column.length_code}
    if not all(axis in scalars for axis in "xyz"):
        raise BadMesh("its vertices lack one of the properties x, y and z")
    return [scalars[axis] for axis in "xyz"]


def _corner_column(properties: list[_Property]) -> int:
    """Return the index of the property that lists a face's vertices: the list with the usual name, or the only list."""
    lists = {column.name: index for index, column in enumerate(properties) if column.length_code}
    for name, index in lists.items():
        if name in ("vertex_indices", "vertex_index") or len(lists) == 1:
            return index
    raise BadMesh("its faces lack the list vertex_indices")


def _read_header(file: IO[bytes]) -> _Header:
    """Parse the header, and leave the file at the first byte after it."""
    start = file.read(_MAX_HEADER_BYTES)
    if start.startswith(UTF16_BYTE_ORDER_MARKS):
        raise BadMesh(NOT_UTF8)
    last_line = re.search(rb"[\r\n][ \t]*end_header[ \t]*(\r*\n|\r|$)", start)
    if not last_line:
        raise BadMesh("it has no PLY header that ends in 'end_header'")
    file.seek(last_line.end())
    byte_order = None
    elements: list[_Element] = []
    for line in read_lines(io.BytesIO(start[: last_line.start()])):
        try:
            match line.words:
                case ["format", name, *_]:
                    byte_order = _BYTE_ORDERS[name.lower()]
                case ["element", name, count] if re.fullmatch(r"\d{1,18}", count):
                    elements.append(_Element(name, int(count), []))
                case ["property", "list", length_type, value_type, name]:
                    elements[-1].properties.append(_Property(name, _TYPE_CODES[value_type], _TYPE_CODES[length_type]))
                case ["property", value_type, name]:
                    elements[-1].properties.append(_Property(name, _TYPE_CODES[value_type]))
                case ["format" | "element" | "property", *_]:
                    raise LookupError
        except LookupError:
            raise unexpected_line(line, f"a valid {line.words[0]} of PLY") from None
    if byte_order is None:
        raise BadMesh("its header has no 'format' line")
    return _Header(byte_order, elements, line_count=len(start[: last_line.end()].splitlines()))


def _text_rows(lines: Iterator[Line], properties: list[_Property]) -> Iterator[_Row]:
    """Parse each line as a row of an element with these properties."""
    for line in lines:
        row: _Row = []
        numbers = map(float, line.words)
        try:
            for column in properties:
                if column.length_code:
                    length = int(next(numbers))
                    row.append([next(numbers) for _ in range(length)])
                elif column.name in ("x", "y", "z"):
                    row.append(next(numbers))
                else:
                    # Some programs leave out the colours that they declare.
                    row.append(next(numbers, 0))
        except (ValueError, OverflowError, StopIteration):
            raise unexpected_line(line, f"numbers for {listing(column.name for column in properties)}") from None
        yield row


def _binary_rows(file: IO[bytes], byte_order: str, properties: list[_Property]) -> Iterator[_Row]:
    """Yield rows of an element with these properties until the file ends. The caller reports an early end."""

    def unpack(count: int, type_code: str) -> tuple:
        layout = f"{byte_order}{count}{type_code}"
        return struct.unpack(layout, file.read(min(struct.calcsize(layout), _MAX_LIST_BYTES)))

    with suppress(struct.error):
        while True:
            row: _Row = []
            for column in properties:
                if column.length_code:
                    (length,) = unpack(1, column.length_code)
                    row.append(unpack(length, column.type_code))
                else:
                    row += unpack(1, column.type_code)
            yield row


def _as_indices(numbers: Sequence[float]) -> list[int]:
    """Convert the corners of a face to integers, or raise BadMesh if one is not a whole number."""
    if not all(abs(number) < 2**63 and number == int(number) for number in numbers):
        raise BadMesh(f"a face names the vertices {listing(numbers)}, which are not all whole numbers")
    return [int(number) for number in numbers]
