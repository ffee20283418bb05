"""The parser of STL, as text or binary. STL has no vertex indices: each facet lists the coordinates of its corners."""

import io
import re
from array import array
from collections.abc import Iterator
from typing import IO

import numpy as np

from hyperform import limits
from hyperform.io.surfaces.parts import (
    BLOCK,
    UTF16_BYTE_ORDER_MARKS,
    BadMesh,
    Faces,
    Line,
    Vertices,
    parse_point,
    read_blocks,
    read_lines,
    unexpected_line,
)

# A binary file has a comment of 80 bytes, the number of facets in 4 bytes, and then the facets.
_COMMENT_BYTES = 80
_HEADER_BYTES = 84
_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("colour", "<u2")])


def read_stl(file: IO[bytes], vertices: Vertices) -> Faces:
    """Add the corners of the file's facets to `vertices`, and return the facets."""
    header = file.read(_HEADER_BYTES)
    file_size = file.seek(0, io.SEEK_END)
    count_bytes = header[_COMMENT_BYTES:]
    declared_count = int.from_bytes(count_bytes, "little")
    # A binary file may begin with "solid", as a text file does. But its size fits its count, or that has a zero byte.
    has_binary_size = file_size == _HEADER_BYTES + declared_count * _FACET.itemsize
    has_binary_count = b"\0" in count_bytes and not header.startswith(UTF16_BYTE_ORDER_MARKS)
    if not (has_binary_size or has_binary_count):
        if file_size > len("vertex 0 0 0") * limits.OBJECT_NODES:
            _check_text_limit(file, Vertices(vertices.path))
        file.seek(0)
        return _read_text(read_lines(file), vertices)

    count = (file_size - _HEADER_BYTES) // _FACET.itemsize
    if count != declared_count:
        raise BadMesh(f"its header counts {declared_count:,} triangles, but it holds {max(count, 0):,}")
    file.seek(_HEADER_BYTES)
    for block in read_blocks(file, _FACET, count, "triangles"):
        vertices.add_block(block["corners"])
    return Faces(corners=array("q", range(3 * count)), sizes=array("q", [3]) * count)


def _check_text_limit(file: IO[bytes], vertices: Vertices) -> None:
    """Check the limit on vertices in a quick first pass over a text file, which collects them in `vertices`.

    STL repeats a vertex in each of its facets, so parsing line by line would take very long to reach the limit.
    """
    file.seek(0)
    while block := file.read(100 * BLOCK) + file.readline(BLOCK):
        distinct_lines = set(re.findall(rb"vertex[ \t]+([-+.\d][^\r\n]*)", block.lower()))
        if distinct_lines:
            try:
                points = np.loadtxt(list(distinct_lines), usecols=(0, 1, 2), ndmin=2)
            except ValueError:
                return  # The parser will report the invalid line.
            vertices.add_block(points)
    vertices.check_limit()


def _read_text(lines: Iterator[Line], vertices: Vertices) -> Faces:
    """Parse a text file, in which each run of consecutive "vertex" lines is one facet."""
    faces = Faces()
    facet_start = 0
    inside_solid = False
    for line in lines:
        keyword = line.words[0].lower()
        if keyword == "vertex":
            vertices.add(parse_point(line, start=1))
            inside_solid = True
            continue
        if vertices.count > facet_start:
            if vertices.count < facet_start + 3:
                raise unexpected_line(line, "another vertex of the facet")
            faces.add(range(facet_start, vertices.count))
            facet_start = vertices.count
        if keyword.startswith("endsolid") or (keyword == "end" and "solid" in map(str.lower, line.words)):
            inside_solid = False
    if inside_solid:
        raise BadMesh("it ends before 'endsolid', so it may be cut short")
    return faces
