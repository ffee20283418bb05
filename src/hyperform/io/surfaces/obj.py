"""Wavefront's OBJ."""

from collections import defaultdict
from typing import IO

from hyperform.io.surfaces.parts import Faces, Vertices, lines_of, point, wrong


def read_obj(file: IO[bytes], vertices: Vertices) -> list[Faces]:
    materials: dict[str, Faces] = defaultdict(Faces)
    widths: dict[str, int] = {}
    material = ""
    for line in lines_of(file):
        key, *words = line[1]
        if key == "v":
            vertices.add(point(line, 1))
        elif key == "f":
            faces = materials[material]
            try:
                indices = [int(word.partition("/")[0]) for word in words]
                faces.add([index - 1 if index > 0 else vertices.count + index for index in indices])
            except (ValueError, OverflowError):
                raise wrong(line, "a face of whole numbers") from None
            if 0 in indices or vertices.count + min(indices, default=0) < 0:
                raise wrong(line, "a face whose vertices count from 1, or back from the last one so far")
            width = len(" ".join(words).replace("/", " ").split())
            faces.by_size &= widths.setdefault(material, width) == width
        elif key == "usemtl":
            material = " ".join(words)
    # Stored runs depend on trimesh's order: the last material first, by size if its lines hold equally many numbers.
    return [*materials.values()][::-1]
