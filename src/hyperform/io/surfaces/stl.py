"""STL, as text or binary."""

import io
import re
from array import array
from collections.abc import Iterator
from typing import IO

import numpy as np

from hyperform import limits
from hyperform.io.surfaces.parts import (
    BLOCK,
    UTF16,
    BadMesh,
    Faces,
    Line,
    Vertices,
    blocks,
    lines_of,
    point,
    wrong,
)

_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("colour", "<u2")])


def read_stl(file: IO[bytes], vertices: Vertices) -> list[Faces]:
    start, size = file.read(84), file.seek(0, io.SEEK_END)
    count = int.from_bytes(start[80:], "little")
    # A binary file may begin with "solid" too, but its count has a zero byte.
    if size != 84 + count * _FACET.itemsize and (b"\0" not in start[80:] or start.startswith(UTF16)):
        if size > len("vertex 0 0 0") * limits.OBJECT_NODES:
            _count_stl_text(file, Vertices(vertices.name))
        file.seek(0)
        return [_stl_text(lines_of(file), vertices)]
    if (held := (size - 84) // _FACET.itemsize) != count:
        raise BadMesh(f"its header counts {count:,} triangles, but it holds {max(held, 0):,}")
    file.seek(84)
    for block in blocks(file, _FACET, count, "triangles"):
        vertices.add_block(block["corners"])
    return [Faces(array("q", range(3 * count)), array("q", [3]) * count)]


def _count_stl_text(file: IO[bytes], vertices: Vertices) -> None:
    """Check the limit in bulk. STL repeats a vertex in each of its facets, so line by line the limit is far off."""
    file.seek(0)
    while block := file.read(100 * BLOCK) + file.readline(BLOCK):
        if points := set(re.findall(rb"vertex[ \t]+([-+.\d][^\r\n]*)", block.lower())):
            try:
                numbers = np.loadtxt(list(points), usecols=(0, 1, 2), ndmin=2)
            except ValueError:
                return  # reading will name the line
            vertices.add_block(numbers)
    vertices.check()


def _stl_text(lines: Iterator[Line], vertices: Vertices) -> Faces:
    faces, first, unfinished = Faces(by_size=False), 0, False
    for line in lines:
        if (key := line[1][0].lower()) == "vertex":
            vertices.add(point(line, 1))
            unfinished = True
            continue
        if vertices.count > first:
            if vertices.count < first + 3:
                raise wrong(line, "another vertex of the facet")
            faces.add(range(first, vertices.count))
            first = vertices.count
        if key.startswith("endsolid") or (key == "end" and "solid" in map(str.lower, line[1])):
            unfinished = False
    if unfinished:
        raise BadMesh("it ends before 'endsolid', so it may be cut short")
    return faces
