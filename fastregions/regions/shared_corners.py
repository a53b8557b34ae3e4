"""Make neighbours share their corners exactly, as geometry libraries require."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ..space.window import Window
from ..support.arrays import Array
from .polygons import Polygons, next_corners, owners, subset, unit_coordinates

_REACHES = (1e-12, 1e-11, 1e-10, 1e-9, 1e-8, 1e-7)  # as shares of the window's sides


class Welded(NamedTuple):
    polygons: Polygons
    kept: Array  # the number that each had before; one thinner than the weld is left out


def welded(polygons: Polygons, window: Window) -> Welded:
    """Neighbours work a corner out separately.

    Corners are joined from ever farther apart, until all edges pair.
    """
    attempts = []
    for reach in _REACHES:
        attempts.append(_weld(polygons, window, reach))
        if attempts[-1][0] == 0:
            break
    return min(attempts, key=lambda attempt: attempt[0])[1]


def _groups(values: Array, within: Array, reach: float) -> Array:
    """Split each group wherever its sorted values leave a gap."""
    order, numbers = np.lexsort((values, within)), np.empty(len(values), np.int64)
    numbers[order] = np.cumsum(np.r_[False, (np.diff(values[order]) > reach) | (np.diff(within[order]) != 0)])
    return numbers


def _weld(polygons: Polygons, window: Window, reach: float) -> tuple[int, Welded]:
    """Also returns how many inner edges have no twin."""
    x, y = unit_coordinates(polygons, window)
    corner = _groups(x, _groups(y, _groups(x, np.zeros(len(x), np.int64), reach), reach), reach)
    places = np.empty((corner.max() + 1, 2))
    places[corner] = polygons.vertices
    for axis, (shares, bounds) in enumerate(((x, window.x), (y, window.y))):
        for side in (0, 1):
            places[corner[shares == side], axis] = bounds[side]
    is_kept = corner != corner[next_corners(polygons)]
    sizes = np.bincount(owners(polygons)[is_kept], minlength=len(polygons))
    numbered = Polygons(corner[is_kept], np.r_[0, np.cumsum(sizes)], polygons.areas)
    numbered = subset(numbered, kept := np.flatnonzero(sizes >= 3))
    start, end = numbered.vertices, numbered.vertices[next_corners(numbered)]
    frame = np.array([window.x, window.y]).T
    on_frame = ((places[start] == places[end]) & (places[start][:, None] == frame).any(axis=1)).any(axis=1)
    has_twin = np.isin(start * len(places) + end, end * len(places) + start)
    return int((~on_frame & ~has_twin).sum()), Welded(
        Polygons(places[start], numbered.offsets, numbered.areas), kept
    )


def half_planes(polygons: Polygons) -> Array:
    """A row (a, b, c) for the edge that leaves each corner: inside, `a x + b y <= c`,
    with (a, b) of length 1.
    """
    normals = (polygons.vertices[next_corners(polygons)] - polygons.vertices) @ [[0, -1], [1, 0]]
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    return np.asarray(np.column_stack([normals, (normals * polygons.vertices).sum(axis=1)]) + 0.0)


def feature_collection(polygons: Polygons, properties: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """As GeoJSON, in the window's units."""
    rings = ([*(corners := polygons[piece].tolist()), corners[0]] for piece in range(len(polygons)))
    features = [
        {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [ring]}, "properties": own}
        for ring, own in zip(rings, properties)
    ]
    return {"type": "FeatureCollection", "features": features}
