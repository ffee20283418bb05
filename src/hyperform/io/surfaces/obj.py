"""The parser of Wavefront's OBJ format."""

from typing import IO

from hyperform.io.surfaces.parts import Faces, Vertices, parse_point, read_lines, unexpected_line


def read_obj(file: IO[bytes], vertices: Vertices) -> Faces:
    """Add the vertices ("v" lines) to `vertices`, and return the faces ("f" lines). All other lines are skipped."""
    faces = Faces()
    for line in read_lines(file):
        keyword = line.words[0]
        if keyword == "v":
            vertices.add(parse_point(line, start=1))
        elif keyword == "f":
            try:
                # A corner is written as vertex/texture/normal. A negative index counts back from the latest vertex.
                indices = [int(word.partition("/")[0]) for word in line.words[1:]]
                faces.add([index - 1 if index > 0 else vertices.count + index for index in indices])
            except (ValueError, OverflowError):
                raise unexpected_line(line, "a face of whole numbers") from None
            if 0 in indices or vertices.count + min(indices, default=0) < 0:
                raise unexpected_line(line, "a face whose vertices count from 1, or back from the last one so far")
    return faces
