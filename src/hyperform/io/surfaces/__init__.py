"""The vertices and triangles in an OBJ, OFF, PLY or STL file.

Files are read as streams, so that one past the limit is refused before it is held. Only keywords and numbers are
looked at, so comments and names may hold any bytes.

The parsers are ours for want of a library: trimesh and meshio misread or refuse polygons, plyfile is under the GPL,
and tinyobjloader reads a bad number as 0.
"""

from pathlib import Path

import numpy as np

from hyperform import limits
from hyperform.io.surfaces.obj import read_obj
from hyperform.io.surfaces.off import read_off
from hyperform.io.surfaces.parts import BadMesh, Vertices
from hyperform.io.surfaces.ply import read_ply
from hyperform.io.surfaces.polygons import triangulate
from hyperform.io.surfaces.stl import read_stl

READERS = {".obj": read_obj, ".off": read_off, ".ply": read_ply, ".stl": read_stl}


def read_surface(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """`[V, 3]` vertices as the file lists them, and `[F, 3]` triangles. Too many vertices are an `InputError`."""
    found = Vertices(path)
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
