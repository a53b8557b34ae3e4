"""Convex polytopes on a stack, and how a plane clips one.

Each is *simple*: in d dimensions, a vertex lies on d facets, and has a neighbour across each. A vertex on a
cutting plane is clipped off both sides, as if the plane had moved a little into each. That leaves several
vertices in one place where many planes meet, and needs no case for it.
"""

import math
from typing import NamedTuple

import numpy as np

from ...support.arrays import Array
from ..jit import helper, subroutine
from ..simd import LANES, load, multiply_add, shift_right, splat, store, total

MOST_AXES = 6
OFFSET, SLACK = 6, 7  # where a plane keeps its constant and its tolerance
FACETS, NEIGHBOURS = range(2)
_DOUBTFUL = 2.0**26  # times the tolerance: below this, a vertex's own error may matter


class Polytopes(NamedTuple):
    """One for each depth of the cutting tree. Facet 2 d + k is the plane that cut depth k."""

    corners: Array  # (depths, most vertices, LANES), with 0 beyond the last axis
    links: Array  # (depths, most vertices, 2, d)
    heights: Array  # (depths, most vertices): over the plane that cuts it
    sides: Array  # likewise: 1, -1, or 0 on the plane
    planes: Array  # (facets, LANES)
    hashes: Array  # a random word for each facet
    numbers: Array  # (most vertices,): each vertex's number in the next depth
    edges: Array  # those that the plane crosses, as 8 × the vertex + its facet
    ridges: Array  # (a power of two, 3): a hash table of (stamp, key, the edge end that waits for its twin)
    stamp: Array  # one element
    matrix: Array  # (MOST_AXES + 1, LANES)
    faces: Array  # (MOST_AXES + 1, most vertices + 2): a face's vertices, their count, and a place among them
    seen: Array  # (MOST_AXES + 1, facets)


@subroutine
def _slide(cells: Polytopes, depth: int, vertex: int, plane: int) -> float:
    """How far a plane's height at a vertex may be off, because the vertex's own facets are only so well
    known.

    The plane is written as a sum of those facets, by elimination. Where they meet at slight angles, its
    weights are large.
    """
    size, matrix, facets = cells.links.shape[3], cells.matrix, cells.links[depth, vertex, FACETS]
    for axis in range(size):
        for column in range(size + 1):
            matrix[axis, column] = cells.planes[facets[column] if column < size else plane, axis]
    for column in range(size):
        pivot = column
        for row in range(column, size):
            pivot = row if abs(matrix[row, column]) > abs(matrix[pivot, column]) else pivot
        if matrix[pivot, column] == 0:
            return math.inf
        chosen = load(matrix, pivot * LANES) / splat(matrix[pivot, column])
        store(matrix, pivot * LANES, load(matrix, column * LANES))
        for row in range(size):
            store(matrix, row * LANES, load(matrix, row * LANES) - splat(matrix[row, column]) * chosen)
        store(matrix, column * LANES, chosen)
    slide = 0.0
    for column in range(size):
        slide += abs(matrix[column, size]) * cells.planes[facets[column], SLACK]
    return slide


@helper
def measure(cells: Polytopes, size: int, depth: int, n: int) -> tuple[int, float, float]:
    """Find the vertices' sides of this depth's plane.

    Returns the sides that surely have one, as bit 0 for the positive and bit 1 for the negative; and the sums
    of the heights above and below.
    """
    plane, corners = cells.planes[2 * size + depth], cells.corners[depth]
    tolerance, found, above, below = plane[SLACK], 0, 0.0, 0.0
    for vertex in range(n):
        height = plane[OFFSET]
        for axis in range(size):
            height += plane[axis] * corners[vertex, axis]
        side = (height > 0) * 2 - 1
        if abs(height) <= _DOUBTFUL * tolerance:
            if abs(height) <= tolerance:
                height, side = 0.0, 0
            elif not abs(height) > tolerance + _slide(cells, depth, vertex, 2 * size + depth):
                side = 0
        cells.heights[depth, vertex], cells.sides[depth, vertex] = height, side
        found |= (side > 0) | (side < 0) << 1
        above, below = above + max(height, 0.0), below - min(height, 0.0)
    return found, above, below


@helper
def _join(cells: Polytopes, links: Array, key: int, vertex: int, facet: int, mask: int) -> None:
    """Two new vertices are neighbours if they share all old facets but one. `key` is a hash of those."""
    ridges, bucket = cells.ridges, np.uint64(shift_right(key, 32) & mask)
    links[vertex, NEIGHBOURS, facet] = vertex
    while ridges[bucket, 0] == cells.stamp[0]:
        if ridges[bucket, 1] == key:
            other = ridges[bucket, 2]
            links[vertex, NEIGHBOURS, facet] = other >> 3
            links[np.uint64(other >> 3), NEIGHBOURS, np.uint64(other & 7)] = vertex
            ridges[bucket, 1] = 0
            return
        bucket = np.uint64((np.int64(bucket) + 1) & mask)
    ridges[bucket, 0], ridges[bucket, 1], ridges[bucket, 2] = cells.stamp[0], key, 8 * vertex + facet


@helper
def clip(cells: Polytopes, size: int, depth: int, n: int, side: int) -> int:
    """Write the part on one side of this depth's plane to the next depth.

    Returns its size, or -1 if too large.
    """
    links, new_links, numbers, edges = cells.links[depth], cells.links[depth + 1], cells.numbers, cells.edges
    corners, new_corners, heights = cells.corners[depth], cells.corners[depth + 1], cells.heights[depth]
    n_kept = n_edges = 0
    for vertex in range(n):
        is_kept = cells.sides[depth, vertex] == side
        numbers[vertex], cells.faces[0, np.uint64(n_kept)] = n_kept if is_kept else -1, vertex
        n_kept += is_kept
    for kept in range(n_kept):
        vertex = np.uint64(cells.faces[0, kept])  # type: ignore[assignment]
        store(new_corners, kept * LANES, load(corners, np.int64(vertex) * LANES))
        for facet in range(size):
            number = numbers[np.uint64(links[vertex, NEIGHBOURS, facet])]
            new_links[kept, FACETS, facet], new_links[kept, NEIGHBOURS, facet] = (
                links[vertex, FACETS, facet],
                number,
            )
            edges[np.uint64(n_edges)] = 8 * kept + facet
            n_edges += number < 0
    if n_kept + n_edges > len(numbers):
        return -1
    mask = 31
    while mask < 2 * n_edges * size:
        mask = 2 * mask + 1
    cells.stamp[0] += 1
    for edge in range(n_edges):
        kept, left, made = edges[edge] >> 3, edges[edge] & 7, n_kept + edge
        inner = cells.faces[0, np.uint64(kept)]
        outer = links[np.uint64(inner), NEIGHBOURS, np.uint64(left)]
        near, far = heights[np.uint64(inner)], heights[np.uint64(outer)]
        start, end = load(corners, inner * LANES), load(corners, outer * LANES)
        back = far / (far - near) if far * side < 0.5 * near * side else 0.0
        store(new_corners, made * LANES, multiply_add(splat(back), start - end, end))
        new_links[np.uint64(kept), NEIGHBOURS, np.uint64(left)] = made
        key = 0
        for facet in range(size):
            own = new_links[made, FACETS, facet] = links[np.uint64(inner), FACETS, facet]
            key ^= cells.hashes[np.uint64(own)] if facet != left else 0
        for step in range(1, size):
            facet = left + step - size * (left + step >= size)
            _join(
                cells,
                new_links,
                key ^ cells.hashes[np.uint64(new_links[made, FACETS, np.uint64(facet)])],
                made,
                facet,
                mask,
            )
        new_links[made, FACETS, np.uint64(left)], new_links[made, NEIGHBOURS, np.uint64(left)] = (
            2 * size + depth,
            kept,
        )
    return n_kept + n_edges


@subroutine
def volume(cells: Polytopes, depth: int, n: int) -> float:
    """A face is a union of cones from its first vertex over its other facets; those are faces in turn."""
    size, links, faces, frame = cells.links.shape[3], cells.links[depth], cells.faces, cells.matrix
    count, place, origin = faces.shape[1] - 2, faces.shape[1] - 1, load(cells.corners[depth], 0)
    for vertex in range(n):
        faces[0, vertex] = vertex
    faces[0, count], frame[MOST_AXES, 0] = n, 1.0  # that row holds the volume of the chain so far
    level, summed, is_new = 0, 0.0, True
    while level >= 0:
        if is_new:
            for facet in range(2 * size + depth):
                cells.seen[level, facet] = 0
            faces[level, place], is_new = 0, False
        index, slot = divmod(faces[level, place], size)
        if index == faces[level, count]:
            level -= 1
            continue
        faces[level, place] += 1
        facet = links[faces[level, index], FACETS, slot]
        was_seen, cells.seen[level, facet] = cells.seen[level, facet], 1
        if was_seen or index == 0:
            continue
        rest = load(cells.corners[depth], faces[level, index] * LANES) - origin
        for earlier in range(level):
            direction = load(frame, earlier * LANES)
            rest = rest - splat(total(rest * direction)) * direction
        length = math.sqrt(total(rest * rest))
        content = frame[MOST_AXES, level] * length / (level + 1)
        if level + 1 == size or content == 0:
            summed += content
            continue
        store(frame, level * LANES, rest / splat(length))
        members = 0
        for later in range(index, faces[level, count]):
            faces[level + 1, members] = faces[level, later]
            for own in range(size):
                members += links[faces[level, later], FACETS, own] == facet
        level, is_new = level + 1, True
        faces[level, count], frame[MOST_AXES, level] = members, content
    return summed
