"""Cutting polygons in space into triangles."""

import numpy as np

from hyperform.errors import require

# The share of a polygon's area that its fan may cover backwards: rounded coordinates bend a straight side a little.
_ROUNDING = 1e-5


def triangulate(vertices: np.ndarray, corners: np.ndarray, sizes: np.ndarray, by_size: bool) -> np.ndarray:
    """`[F, 3]` triangles of the polygons that take `sizes` of `corners` in turn. Points and lines give none.

    Stored runs depend on the order, which is trimesh's: the polygons' own or, `by_size`, the triangles, then the first
    halves of quads, their second halves and the rest. The pieces of polygons that no fan covers come last.
    """
    starts, counts = sizes.cumsum() - sizes, (sizes - 2).clip(0)
    owner = np.repeat(np.arange(len(sizes)), counts)
    rank = np.arange(len(owner)) - (counts.cumsum() - counts)[owner]
    fans = corners[starts[owner, None] + np.stack([0 * rank, rank + 1, rank + 2], 1)]
    halves = (sizes[owner] == 4) & (rank == 1)
    fans[halves] = np.roll(fans[halves], -1, 1)

    larger = sizes[owner] > 3
    normals, folded = _folds(vertices[fans[larger]], owner[larger], len(sizes))
    pieces, replaced = [], np.zeros(len(sizes), bool)
    for polygon in np.flatnonzero(folded):
        ring = corners[starts[polygon] :][: sizes[polygon]]
        if len(inside := _inside(vertices[ring], normals[polygon])):
            pieces.append(ring[inside])
            replaced[polygon] = True
    order = np.lexsort((halves, sizes[owner].clip(max=5))) if by_size else np.arange(len(owner))
    return np.vstack([fans[order[~replaced[owner[order]]]], *pieces])


def _folds(fans: np.ndarray, owner: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each polygon's normal, and whether a triangle of its fan faces against it, and so reaches outside."""
    areas = np.cross(fans[:, 1] - fans[:, 0], fans[:, 2] - fans[:, 0])
    normals = np.stack([np.bincount(owner, part, count) for part in areas.T], 1)
    backwards = np.bincount(owner, (areas * normals[owner]).sum(1).clip(max=0), count)
    return normals, -backwards > _ROUNDING * np.square(normals).sum(1)


def _inside(points: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """Triangles that fill an outline as it is seen along its normal, and turn as it does. None if it crosses itself."""
    shapely = require("shapely", "meshes")
    # Unlike a matrix product, this rounds alike each time that an outline comes back to a point.
    flat = ((points - points[0])[:, None] * np.linalg.svd(normal[None])[2][1:]).sum(2)
    # An outline that goes in and out along one cut becomes a polygon with a hole.
    shape = shapely.make_valid(shapely.Polygon(flat), method="structure", keep_collapsed=False)
    try:
        filling = shapely.get_coordinates(shapely.constrained_delaunay_triangles(shape))
        places = {tuple(point): place for place, point in enumerate(flat.tolist())}
        triangles = np.array([places[tuple(point)] for point in filling.tolist()], int).reshape(-1, 4)[:, :3]
    except (KeyError, shapely.errors.GEOSException):  # where sides cross there is no vertex
        return np.empty((0, 3), int)
    a, b, c = points[triangles.T]
    return np.where((np.cross(b - a, c - a) @ normal < 0)[:, None], triangles[:, ::-1], triangles)
