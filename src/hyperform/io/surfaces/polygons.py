"""Triangulating polygons in three dimensions."""

import numpy as np

from hyperform.errors import require

# The fraction of a polygon's area that its fan may cover with flipped triangles. It is not 0, because rounded
# coordinates bend a straight side a little.
_FLIPPED_TOLERANCE = 1e-5


def triangulate(vertices: np.ndarray, corners: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Split polygons into `[F, 3]` triangles. Polygons with fewer than three corners give none.

    A polygon becomes a fan of triangles around its first corner. If it is concave and the fan reaches outside it, it
    gets a constrained Delaunay triangulation instead, whose triangles come after all the fans.

    Args:
        vertices: `[V, 3]` coordinates.
        corners: The vertex indices of all polygons, concatenated.
        sizes: The number of corners of each polygon.
    """
    first_corner = sizes.cumsum() - sizes
    triangle_counts = (sizes - 2).clip(0)
    first_triangle = triangle_counts.cumsum() - triangle_counts
    polygon_of_triangle = np.repeat(np.arange(len(sizes)), triangle_counts)
    # Triangle i of a fan has the polygon's corners 0, i + 1 and i + 2.
    i = np.arange(len(polygon_of_triangle)) - first_triangle[polygon_of_triangle]
    fans = corners[first_corner[polygon_of_triangle, None] + np.stack([np.zeros_like(i), i + 1, i + 2], 1)]

    may_flip = sizes[polygon_of_triangle] > 3
    normals, is_flipped = _find_flipped_fans(vertices[fans[may_flip]], polygon_of_triangle[may_flip], len(sizes))
    replacements = []
    is_replaced = np.zeros(len(sizes), bool)
    for polygon in np.flatnonzero(is_flipped):
        outline = corners[first_corner[polygon] : first_corner[polygon] + sizes[polygon]]
        triangles = _triangulate_concave(vertices[outline], normals[polygon])
        if len(triangles):
            replacements.append(outline[triangles])
            is_replaced[polygon] = True
    return np.vstack([fans[~is_replaced[polygon_of_triangle]], *replacements])


def _find_flipped_fans(
    triangles: np.ndarray, polygon_of_triangle: np.ndarray, polygon_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """From the `[T, 3, 3]` coordinates of the fans' triangles, return each polygon's normal and whether its fan flips.

    A fan flips if one of its triangles faces against the normal, which means that it reaches outside the polygon.
    """
    area_vectors = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    normals = np.stack([np.bincount(polygon_of_triangle, component, polygon_count) for component in area_vectors.T], 1)
    signed_areas = (area_vectors * normals[polygon_of_triangle]).sum(1)
    flipped_areas = -np.bincount(polygon_of_triangle, signed_areas.clip(max=0), polygon_count)
    return normals, flipped_areas > _FLIPPED_TOLERANCE * np.square(normals).sum(1)


def _triangulate_concave(points: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """Triangulate the projection of an outline along its normal, and orient the triangles like the outline.

    Returns `[T, 3]` indices into `points`, or no triangles if the outline crosses itself.
    """
    shapely = require("shapely", "meshes")
    plane_basis = np.linalg.svd(normal[None])[2][1:]
    # Unlike a matrix product, this rounds in the same way each time that the outline returns to a point.
    projected = ((points - points[0])[:, None] * plane_basis).sum(2)
    # An outline that goes in and out along the same cut becomes a polygon with a hole.
    shape = shapely.make_valid(shapely.Polygon(projected), method="structure", keep_collapsed=False)
    index_of_point = {tuple(point): index for index, point in enumerate(projected.tolist())}
    try:
        ring_points = shapely.get_coordinates(shapely.constrained_delaunay_triangles(shape))
        indices = [index_of_point[tuple(point)] for point in ring_points.tolist()]
    except (KeyError, shapely.errors.GEOSException):  # Two sides cross at a point that is not a vertex.
        return np.empty((0, 3), int)
    # Shapely closes each triangle by repeating its first point.
    triangles = np.array(indices, int).reshape(-1, 4)[:, :3]
    a, b, c = points[triangles.T]
    is_reversed = np.cross(b - a, c - a) @ normal < 0
    return np.where(is_reversed[:, None], triangles[:, ::-1], triangles)
