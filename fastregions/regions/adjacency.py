"""Which regions touch: by the edges that their polygons share, or by their pixels."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..space.window import Window, in_unit_square
from ..support.arrays import Array
from ..support.polygons import Polygons, in_parts, next_corners, owners
from .outlines import unit_coordinates

_SHORTEST_EDGE, _TWIN_DISTANCE = 1e-11, 1e-7  # as shares of the window's sides
_TWIN_SEARCH = 6  # how far apart twins may lie in the sorted list of edges
_LABEL_ROWS = 512
_GENERIC_DIRECTION = np.array([1.0, math.e])


class SharedEdges(NamedTuple):
    """The boundaries between regions, each listed once."""

    ends: Array  # (n, 2, 2), in window units
    regions: Array  # (n, 2): those on its two sides


def inner_edges(polygons: Polygons, window: Window) -> Array:
    """For each corner, whether the edge that leaves it borders another region."""
    is_inner = []
    for part in in_parts(polygons):
        following = next_corners(part)
        on_frame, is_long = np.zeros((2, len(following)), bool)
        for start in unit_coordinates(part, window):  # x, then y
            step = start[following] - start
            on_frame |= (step == 0) & ((start == 0) | (start == 1))
            is_long |= abs(step) > _SHORTEST_EDGE
        is_inner.append(is_long & ~on_frame)
    return np.concatenate(is_inner)


def boundary_segments(polygons: Polygons, window: Window) -> Array:
    """The (n, 2, 2) ends of the boundaries between regions, in window units.

    Each is an edge of two polygons, which run along it in opposite directions, so one direction is kept.
    """
    forward = _GENERIC_DIRECTION / np.ptp([window.x, window.y], axis=1)
    segments = []
    for part in in_parts(polygons):
        following = next_corners(part)
        runs_forward = (part.vertices.take(following, axis=0) - part.vertices) @ forward > 0
        starts = np.flatnonzero(runs_forward & inner_edges(part, window))
        segments.append(part.vertices.take(np.column_stack([starts, following[starts]]), axis=0))
    return np.concatenate(segments)


def shared_edges(polygons: Polygons, window: Window) -> SharedEdges:
    """Pair each inner edge with its *twin*, the neighbour's edge that runs the other way along it.

    Regions of a network meet edge to edge, so there always is one.
    """
    following = next_corners(polygons)
    start = in_unit_square(polygons.vertices, window)
    end = start[following]
    edges = np.flatnonzero(inner_edges(polygons, window))
    # Twins share a midpoint, so sorting midpoints along a generic direction brings them together.
    edges = edges[np.argsort((start + end)[edges] @ _GENERIC_DIRECTION)]
    owner = owners(polygons)[edges]
    one, other = _twins(start[edges], end[edges], owner)
    ends = np.stack([polygons.vertices[edges[one]], polygons.vertices[following[edges[one]]]], axis=1)
    return SharedEdges(ends, np.column_stack([owner[one], owner[other]]))


def _twins(start: Array, end: Array, owner: Array) -> tuple[Array, Array]:
    """Pairs of edges, near each other in the list, each of which is the other's closest match reversed."""
    index = np.arange(len(owner))
    twin = np.full(len(owner), -1)
    # The distance that a match must beat. Distances are the largest difference in any coordinate.
    closest = np.minimum(_TWIN_DISTANCE, np.maximum(*abs(end - start).T) / 4)
    for shift in range(1, min(_TWIN_SEARCH + 1, len(owner))):
        earlier, later = slice(None, -shift), slice(shift, None)
        gaps = np.maximum(abs(start[later] - end[earlier]), abs(end[later] - start[earlier]))
        distance = np.maximum(*gaps.T)
        distance[owner[later] == owner[earlier]] = np.inf
        for edges, candidates in ((earlier, later), (later, earlier)):
            is_closer = distance < closest[edges]
            closest[edges][is_closer] = distance[is_closer]
            twin[edges][is_closer] = index[candidates][is_closer]
    first = np.flatnonzero((twin > index) & (twin[twin] == index))
    return first, twin[first]


def touching_pixels(labels: Any) -> Array:
    """(n, 2) pairs of labels that lie side by side. The grid may be on disk, so it is read in bands."""
    pairs = []
    for row in range(0, len(labels), _LABEL_ROWS):
        band = labels[row : row + _LABEL_ROWS + 1]
        for first, second in ((band[1:], band[:-1]), (band[:, 1:], band[:, :-1])):
            differ = first != second
            pairs.append(np.unique(np.column_stack([first[differ], second[differ]]), axis=0))
    return np.concatenate(pairs)


def distinct_pairs(pairs: Array, n_regions: int) -> Array:
    """Each pair once, with its lower number first, in sorted order."""
    codes = np.sort(pairs.astype(np.int64), axis=1) @ [n_regions, 1]  # numbers sort much quicker than rows
    return np.column_stack(np.divmod(np.unique(codes), n_regions))
