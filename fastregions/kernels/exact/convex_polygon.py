"""The geometry of one convex polygon: which side of a line it lies on, how the line splits it, and its area.

A polygon is the first `n` entries of an array of `VERTEX`, in counter-clockwise order.
"""

import math
from typing import NamedTuple

import numpy as np

from ...support.arrays import Array
from ...support.polygons import PolygonFields
from ..jit import helper

# The normal belongs to the edge that leaves the vertex. It is the gradient of the line that made that edge,
# divided by the line's tolerance, so the edge's position is known to within 1 / (the normal's length).
# The height is that above the line that `measure_heights` was last given.
VERTEX = np.dtype([(name, float) for name in ("u", "v", "normal_u", "normal_v", "height")], align=True)
# The square [-1, 1]², whose own edges are known to within rounding.
SQUARE_CORNERS = np.array([[-1.0, -1.0], [1.0, -1.0], [1.0, 1.0], [-1.0, 1.0]])
SQUARE_NORMALS = 2.0**50 * np.array([[0.0, 1.0], [1.0, 0.0], [0.0, 1.0], [1.0, 0.0]])
# The sides of a line. The first two are also the bit of the unit whose line it is.
NEGATIVE, POSITIVE, BOTH_SIDES = range(3)


class Line(NamedTuple):
    """Where the *height* `du * u + dv * v + constant` is zero. A height within `tolerance` counts as zero."""

    du: float
    dv: float
    constant: float
    tolerance: float


@helper
def measure_heights(polygon: Array, n: int, line: Line) -> tuple[int, int]:
    """Set each vertex's height. Returns the numbers of the highest vertex and the lowest."""
    highest = lowest = 0
    high, low = -math.inf, math.inf
    for i in range(n):
        vertex = polygon[i]
        height = vertex.height = line.du * vertex.u + line.dv * vertex.v + line.constant
        highest, high = (i, height) if height > high else (highest, high)
        lowest, low = (i, height) if height < low else (lowest, low)
    return highest, lowest


@helper
def _sure_height(polygon: Array, n: int, i: int, line: Line) -> float:
    """Vertex i's height, or 0 if the errors of its two edges could move it to the line."""
    incoming, outgoing = polygon[np.uint64(i - 1 if i else n - 1)], polygon[np.uint64(i)]
    height: float = outgoing.height
    # By Cramer's rule, the edges' errors change the height by up to `doubt / determinant`.
    determinant = abs(incoming.normal_u * outgoing.normal_v - incoming.normal_v * outgoing.normal_u)
    doubt = abs(line.du * outgoing.normal_v - line.dv * outgoing.normal_u)
    doubt += abs(line.du * incoming.normal_v - line.dv * incoming.normal_u)
    return height if (abs(height) - line.tolerance) * determinant > doubt else 0.0


@helper
def side_of(polygon: Array, n: int, line: Line, highest: int, lowest: int) -> int:
    """The side of the line that the polygon lies on, or `BOTH_SIDES` if the line surely crosses it.

    Where two edges meet at a slight angle, a small error in either moves their vertex far along the other.
    A vertex counts only if no such move could bring it to the line. Without that rule, many lines through
    one point would cut false slivers around it.
    """
    has_positive = _sure_height(polygon, n, highest, line) > 0
    has_negative = _sure_height(polygon, n, lowest, line) < 0
    if has_positive and has_negative:  # Nearly always, these two vertices settle it.
        return BOTH_SIDES
    total = 0.0
    for i in range(n):
        height = _sure_height(polygon, n, i, line)
        has_positive |= height > 0
        has_negative |= height < 0
        total += polygon[i].height
    if has_positive and has_negative:
        return BOTH_SIDES
    if has_positive or has_negative:
        return POSITIVE if has_positive else NEGATIVE
    return POSITIVE if total > 0 else NEGATIVE


@helper
def _append(polygon: Array, n: int, u: float, v: float, normal_u: float, normal_v: float) -> int:
    vertex = polygon[np.uint64(n)]
    vertex.u, vertex.v = u, v
    vertex.normal_u, vertex.normal_v = normal_u, normal_v
    return n + 1


@helper
def split(
    polygon: Array, n: int, line: Line, highest: int, lowest: int, positive: Array, negative: Array
) -> tuple[int, int]:
    """Sutherland–Hodgman clipping that writes both halves. Returns their sizes, the positive one first.

    The walk goes from the highest vertex down to the lowest, and on up to the highest again. It crosses the
    line once on each leg, whatever rounding has done to the signs in between.
    """
    cut_normal_u, cut_normal_v = line.du / line.tolerance, line.dv / line.tolerance
    half, other_half = positive, negative  # the walk is in `half`
    n_half = n_other = 0
    i = highest
    for leg_sign, leg_start in ((1.0, highest), (-1.0, lowest)):
        is_on_leg = False
        while True:
            j = i + 1 if i + 1 < n else 0
            start, end = polygon[np.uint64(i)], polygon[np.uint64(j)]
            n_half = _append(half, n_half, start.u, start.v, start.normal_u, start.normal_v)
            is_on_leg |= i == leg_start
            i = j
            if is_on_leg & (leg_sign * end.height <= line.tolerance):
                break
        u, v = end.u, end.v
        if leg_sign * end.height < -line.tolerance:  # the line meets this edge before its end
            share = start.height / (start.height - end.height)
            u, v = start.u + share * (u - start.u), start.v + share * (v - start.v)
            n_other = _append(other_half, n_other, u, v, start.normal_u, start.normal_v)
        n_half = _append(half, n_half, u, v, cut_normal_u, cut_normal_v)
        half, other_half = other_half, half
        n_half, n_other = n_other, n_half
    while i != highest:
        start = polygon[np.uint64(i)]
        n_half = _append(half, n_half, start.u, start.v, start.normal_u, start.normal_v)
        i = i + 1 if i + 1 < n else 0
    return n_half, n_other


@helper
def read_piece(pieces: PolygonFields, index: int, polygon: Array) -> int:
    """Copy the outline of piece `index` to `polygon`. Returns its size."""
    vertices, offsets, _, normals, _ = pieces
    n = 0
    for at in range(offsets[index], offsets[index + 1]):
        n = _append(polygon, n, vertices[at, 0], vertices[at, 1], normals[at, 0], normals[at, 1])
    return n


@helper
def write_polygon(polygon: Array, n: int, out: PolygonFields, index: int) -> bool:
    """Make `polygon` entry `index` of `out`, after those before it. Returns False if there is no room."""
    vertices, offsets, areas, normals, _ = out
    first = offsets[np.uint64(index)]
    if index == len(areas) or first + n > len(vertices):
        return False
    first_u, first_v = polygon[0].u, polygon[0].v
    twice_area = last_du = last_dv = 0.0
    for i in range(n):
        at = np.uint64(first + i)  # an unsigned index spares Numba its test for negative ones
        u, v = polygon[i].u, polygon[i].v
        vertices[at, 0], vertices[at, 1] = u, v
        if len(normals):
            normals[at, 0], normals[at, 1] = polygon[i].normal_u, polygon[i].normal_v
        du, dv = u - first_u, v - first_v  # The shoelace formula, about the first vertex.
        twice_area = twice_area + last_du * dv - du * last_dv
        last_du, last_dv = du, dv
    offsets[np.uint64(index + 1)] = first + n
    areas[np.uint64(index)] = 0.5 * abs(twice_area)
    return True
