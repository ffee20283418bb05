"""The parser of the Object File Format (OFF)."""

import re
from collections.abc import Iterator
from typing import IO

from hyperform.io.surfaces.parts import (
    BadMesh,
    Faces,
    Line,
    Vertices,
    check_no_more_data,
    parse_point,
    read_lines,
    take_exactly,
    unexpected_line,
)


def read_off(file: IO[bytes], vertices: Vertices) -> Faces:
    """Add the file's vertices to `vertices`, and return its faces."""
    lines = read_lines(file)
    vertex_count, face_count = _read_counts(lines)
    vertices.declared_count = vertex_count
    for line in take_exactly(lines, vertex_count, "vertices"):
        vertices.add(parse_point(line, start=0))
    faces = Faces()
    for line in take_exactly(lines, face_count, "faces"):
        try:
            size = int(line.words[0])
            corners = [int(word) for word in line.words[1 : 1 + size]]  # A colour may follow.
            if len(corners) != size:
                raise ValueError
            faces.add(corners)
        except (ValueError, OverflowError):
            raise unexpected_line(line, "a face: a count, then as many whole numbers") from None
    # Shorter lines may follow, which are edges.
    check_no_more_data(line for line in lines if len(line.words) > 3)
    return faces


def _read_counts(lines: Iterator[Line]) -> tuple[int, int]:
    """Read the numbers of vertices and of faces from the header.

    They may follow the keyword OFF on its line, even without a space, and the keyword may be missing.
    """
    for line in lines:
        text = " ".join(line.words)
        if re.match(r"\w*[4n]OFF|\w*OFF BINARY", text):
            raise unexpected_line(line, "the start of an OFF file that is text and has three dimensions")
        counts = re.match(r"(?:[A-Za-z]*(?:OFF|off) ?)?(\d{1,18}) (\d{1,18})(?: -?\d+)*$", text)
        if counts:
            return int(counts[1]), int(counts[2])
        if re.match(r"(?:[A-Za-z]*OFF ?)?[-.\d]", text):
            raise unexpected_line(line, "the numbers of vertices, faces and edges")
    raise BadMesh("it has no OFF header with the numbers of vertices and faces")
