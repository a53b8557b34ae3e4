"""The geometry of regions' outlines in a window: which are in view, how long they are, and their shapes."""

import numpy as np

from ..space.window import Window
from ..support.arrays import Array
from ..support.polygons import Polygons, in_parts, next_corners


def unit_coordinates(polygons: Polygons, window: Window) -> tuple[Array, Array]:
    """The x and the y of each corner, from 0 to 1 across the window."""
    (left, right), (bottom, top) = window.x, window.y
    x, y = polygons.vertices.T
    return (x - left) / (right - left), (y - bottom) / (top - bottom)


def turned_right(vectors: Array) -> Array:
    """(n, 2) vectors turned clockwise by a right angle. A polygon's edges become its outward normals."""
    return np.asarray(vectors @ [[0, -1], [1, 0]])


def regions_in_view(polygons: Polygons, view: Window) -> Array:
    """The numbers of the polygons whose bounding boxes reach into the view."""
    is_in_view = []
    for part in in_parts(polygons):
        x, y = unit_coordinates(part, view)
        # Cohen–Sutherland outcodes: a bit for each side of the view that a corner lies beyond.
        outcodes = (x <= 0) | ((x >= 1) << 1) | ((y <= 0) << 2) | ((y >= 1) << 3)
        is_in_view.append(np.bitwise_and.reduceat(outcodes, part.offsets[:-1]) == 0)
    return np.flatnonzero(np.concatenate(is_in_view))


def boundary_length(polygons: Polygons, window: Window) -> float:
    """The total length of the boundaries inside the window, in window units."""
    perimeters = 0.0
    for part in in_parts(polygons):
        edges = part.vertices.take(next_corners(part), axis=0) - part.vertices
        perimeters += np.hypot(*edges.T).sum()
    frame = 2 * (window.x[1] - window.x[0] + window.y[1] - window.y[0])
    return max(0.0, float(perimeters - frame) / 2)


def centres_and_elongations(polygons: Polygons, window: Window) -> tuple[Array, Array]:
    """Each polygon's centroid in window units, and the ratio of its principal axes in a square window."""
    centres, elongations = zip(*(_moments(part, window) for part in in_parts(polygons)))
    return np.concatenate(centres), np.concatenate(elongations)


@np.errstate(all="ignore")  # a sliver may have no area to divide by
def _moments(polygons: Polygons, window: Window) -> tuple[Array, Array]:
    """Integrate over a fan of triangles from each polygon's first corner, which is taken as the origin."""
    first = polygons.offsets[:-1]
    sizes = np.diff(polygons.offsets)
    following = next_corners(polygons)
    x0, y0 = (values - values[first].repeat(sizes) for values in unit_coordinates(polygons, window))
    x1, y1 = x0[following], y0[following]
    triangle_areas = x0 * y1 - y0 * x1
    polygon_areas = np.add.reduceat(triangle_areas, first)

    def average(over_triangles: Array) -> Array:
        means = np.add.reduceat(triangle_areas * over_triangles, first) / polygon_areas
        return np.nan_to_num(means, posinf=0, neginf=0)

    x, y = average((x0 + x1) / 3), average((y0 + y1) / 3)
    x_variance = average((x0 * x0 + x0 * x1 + x1 * x1) / 6) - x * x
    y_variance = average((y0 * y0 + y0 * y1 + y1 * y1) / 6) - y * y
    covariance = average((2 * x0 * y0 + x0 * y1 + x1 * y0 + 2 * x1 * y1) / 12) - x * y
    # The covariance matrix's larger eigenvalue, and the product of the two.
    major = (x_variance + y_variance) / 2 + np.hypot((x_variance - y_variance) / 2, covariance)
    determinant = np.maximum(x_variance * y_variance - covariance**2, 1e-16 * major**2)
    centres = polygons.vertices[first] + np.column_stack([x, y]) * np.ptp([window.x, window.y], axis=1)
    return centres, np.nan_to_num(major / np.sqrt(determinant), nan=1.0)
