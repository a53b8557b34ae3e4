"""Edges, neighbours and shapes of regions."""

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..region_map import Polygons, RegionMap
from ..window import Window

_SHORTEST_EDGE, _TWIN_DISTANCE = 1e-11, 1e-7  # as shares of the window's sides
_NEIGHBOURS_IN_ORDER = 6
_LABEL_ROWS = 512


class Edges(NamedTuple):
    """Boundaries between regions, each once."""

    ends: Array  # (n, 2, 2), in window units
    regions: Array  # (n, 2)


def _following(polygons: Polygons) -> Array:
    """The index of the next corner around each corner's polygon."""
    following = np.arange(1, len(polygons.vertices) + 1)
    following[polygons.offsets[1:] - 1] = polygons.offsets[:-1]
    return following


def owners(polygons: Polygons) -> Array:
    return np.repeat(np.arange(len(polygons)), np.diff(polygons.offsets))


def in_unit_square(points: Array, window: Window) -> Array:
    low, high = np.array([window.x, window.y]).T
    return np.asarray((points - low) / (high - low))


def shared_edges(polygons: Polygons, window: Window) -> Edges:
    """Regions of a network meet edge to edge, so every inner edge has a twin that runs the other way."""
    following = _following(polygons)
    start = in_unit_square(polygons.vertices, window)
    end = start[following]
    inner = ~((start == end) & ((start == 0) | (start == 1))).any(axis=1)
    edges = np.flatnonzero(inner & (abs(end - start).max(axis=1) > _SHORTEST_EDGE))
    # Twins share a midpoint, so they lie close together in the order along any direction.
    edges = edges[np.argsort((start + end)[edges] @ [1.0, np.e])]
    start, end, owner = start[edges], end[edges], owners(polygons)[edges]
    best, twin = np.minimum(_TWIN_DISTANCE, abs(end - start).max(axis=1) / 4), np.full(len(edges), -1)
    for shift in range(1, min(_NEIGHBOURS_IN_ORDER + 1, len(edges))):
        apart = np.maximum(abs(start[shift:] - end[:-shift]), abs(end[shift:] - start[:-shift]))
        gap = np.where(owner[shift:] == owner[:-shift], np.inf, np.maximum(apart[:, 0], apart[:, 1]))
        for own, other in ((0, shift), (shift, 0)):
            closer = np.flatnonzero(gap < best[own : own + len(gap)])
            best[closer + own], twin[closer + own] = gap[closer], closer + other
    first = np.flatnonzero((twin > np.arange(len(edges))) & (twin[twin] == np.arange(len(edges))))
    ends = np.stack([polygons.vertices[edges[first]], polygons.vertices[following[edges[first]]]], axis=1)
    return Edges(ends, np.column_stack([owner[first], owner[twin[first]]]))


def adjacency(region_map: RegionMap) -> Array:
    if region_map.polygons is not None:
        found = [shared_edges(region_map.polygons, region_map.window).regions]
    else:
        found = []
        for row in range(0, len(region_map.labels), _LABEL_ROWS):
            band = region_map.labels[row : row + _LABEL_ROWS + 1]
            for first, second in ((band[1:], band[:-1]), (band[:, 1:], band[:, :-1])):
                differ = first != second
                found.append(np.unique(np.column_stack([first[differ], second[differ]]), axis=0))
    pairs = np.sort(np.concatenate(found).astype(np.int64), axis=1)
    return np.column_stack(np.divmod(np.unique(pairs @ [region_map.n_regions, 1]), region_map.n_regions))


def boundary_length(polygons: Polygons, window: Window) -> float:
    """The total length of the boundaries inside the window, in window units."""
    perimeters = np.hypot(*(polygons.vertices[_following(polygons)] - polygons.vertices).T).sum()
    frame = 2 * (window.x[1] - window.x[0] + window.y[1] - window.y[0])
    return max(0.0, float(perimeters - frame) / 2)


def centres_and_elongations(polygons: Polygons, window: Window) -> tuple[Array, Array]:
    """Centroids in window units, and the ratio of principal axes with the window scaled to a square."""
    first, square = polygons.offsets[:-1], in_unit_square(polygons.vertices, window)
    a = square - square[first][owners(polygons)]
    b = a[_following(polygons)]
    cross = a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0]

    def mean(values: Array) -> Array:
        """The average over each polygon, from the averages over the triangles of its fan."""
        return np.asarray(np.add.reduceat(cross * values, first) / np.add.reduceat(cross, first))

    with np.errstate(all="ignore"):
        centre = np.nan_to_num(
            np.column_stack([mean((a + b)[:, axis] / 3) for axis in (0, 1)]), posinf=0, neginf=0
        )
        xx, xy, yy = (
            mean(((a + b)[:, i] * (a + b)[:, j] + a[:, i] * a[:, j] + b[:, i] * b[:, j]) / 12)
            - centre[:, i] * centre[:, j]
            for i, j in ((0, 0), (0, 1), (1, 1))
        )
        major = (xx + yy) / 2 + np.hypot((xx - yy) / 2, xy)
        elongations = major / np.sqrt(np.maximum(xx * yy - xy**2, 1e-16 * major**2))
    sides = np.ptp([window.x, window.y], axis=1)
    return polygons.vertices[first] + centre * sides, np.nan_to_num(elongations, nan=1.0)
