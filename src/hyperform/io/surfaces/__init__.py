"""Reading the vertices and triangles of a mesh from an OBJ, OFF, PLY or STL file.

Files are read as streams, so that a file that exceeds the limit on vertices is refused before it is in memory. Only
keywords and numbers are interpreted, so comments and names may hold any bytes.

The parsers are our own because no library fits: trimesh and meshio misread or refuse polygons, plyfile is under the
GPL, and tinyobjloader reads an invalid number as 0.
"""

from pathlib import Path

import numpy as np

from hyperform import limits
from hyperform.io.surfaces.obj import read_obj
from hyperform.io.surfaces.off import read_off
from hyperform.io.surfaces.parts import BadMesh, Faces, Vertices
from hyperform.io.surfaces.ply import read_ply
from hyperform.io.surfaces.polygons import triangulate
from hyperform.io.surfaces.stl import read_stl

# Each reader adds the file's vertices to the `Vertices` that it is given, and returns the faces.
READERS = {".obj": read_obj, ".off": read_off, ".ply": read_ply, ".stl": read_stl}


def read_surface(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Read a mesh as `[V, 3]` vertices, in the order of the file, and `[F, 3]` triangles.

    Raises:
        BadMesh: The file is not a valid mesh.
        InputError: It has too many vertices.
    """
    vertices, faces = _parse(path)
    if max(faces.sizes, default=0) < 3:
        raise BadMesh("it has no faces")
    points = np.reshape(vertices.coordinates, (-1, 3))
    corners = np.asarray(faces.corners)
    out_of_range = corners[(corners < 0) | (corners >= len(points))]
    if len(out_of_range):
        first_index = 1 if path.suffix.lower() == ".obj" else 0
        number = int(out_of_range[0]) + first_index
        raise BadMesh(f"a face names vertex {number}, which is not among its {len(points):,} vertices")
    if not (np.abs(points[corners]) < 1e30).all():
        raise BadMesh("a vertex is not finite")
    return points, triangulate(points, corners, np.asarray(faces.sizes))


def _parse(path: Path) -> tuple[Vertices, Faces]:
    """Parse a file with the reader for its suffix, and enforce the limits on its size and its vertices."""
    vertices = Vertices(path)
    try:
        size = path.stat().st_size
        if size > limits.BYTES:
            raise BadMesh(f"it has {size:,} bytes, and the most is {limits.BYTES:,}")
        if not size:
            raise BadMesh("it is empty")
        with path.open("rb") as file, np.errstate(all="ignore"):
            faces = READERS[path.suffix.lower()](file, vertices)
    except OSError as error:
        raise BadMesh(f"it cannot be opened ({error.strerror})") from None
    except BadMesh:
        # If the header declares too many vertices, that is reported instead, because repairing the file would not help.
        vertices.check_count(vertices.declared_count, "nodes by its header")
        raise
    vertices.check_limit()
    return vertices, faces
