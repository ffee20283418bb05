"""The Object File Format."""

import re
from collections.abc import Iterator
from typing import IO

from hyperform.io.surfaces.parts import (
    BadMesh,
    Faces,
    Line,
    Vertices,
    counted,
    finished,
    lines_of,
    point,
    wrong,
)


def read_off(file: IO[bytes], vertices: Vertices) -> list[Faces]:
    lines, faces = lines_of(file), Faces()
    count, polygons = _off_counts(lines)
    vertices.declared = count
    for line in counted(lines, count, "vertices"):
        vertices.add(point(line, 0))
    for line in counted(lines, polygons, "faces"):
        try:
            size, *words = line[1]
            corners = [int(word) for word in words[: int(size)]]  # a colour may follow
            if len(corners) != int(size):
                raise ValueError
            faces.add(corners)
        except (ValueError, OverflowError):
            raise wrong(line, "a face: a count, then as many whole numbers") from None
    finished(line for line in lines if len(line[1]) > 3)  # edges may follow
    return [faces]


def _off_counts(lines: Iterator[Line]) -> tuple[int, int]:
    """The numbers of vertices and of faces. They follow the keyword, even with no space, or stand without it."""
    for line in lines:
        text = " ".join(line[1])
        if re.match(r"\w*[4n]OFF|\w*OFF BINARY", text):
            raise wrong(line, "the start of an OFF file that is text and has three dimensions")
        if counts := re.match(r"(?:[A-Za-z]*(?:OFF|off) ?)?(\d{1,18}) (\d{1,18})(?: -?\d+)*$", text):
            return int(counts[1]), int(counts[2])
        if re.match(r"(?:[A-Za-z]*OFF ?)?[-.\d]", text):
            raise wrong(line, "the numbers of vertices, faces and edges")
    raise BadMesh("it has no OFF header with the numbers of vertices and faces")
