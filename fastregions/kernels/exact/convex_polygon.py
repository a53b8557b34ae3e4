"""The geometry of one convex polygon: which side of a line it lies on, how the line splits it, and its area.

A polygon is the first `n` entries of an array of `VERTEX`, in counter-clockwise order.
"""

import math
from typing import NamedTuple

import numpy as np

from ...support.arrays import Array
from ...support.polygons import PolygonFields
from ..jit import ZERO, helper

# The normal belongs to the edge that leaves the vertex. It is the gradient of the line that made that edge,
# divided by the line's tolerance, so the edge's position is known to within 1 / (the normal's length).
VERTEX = np.dtype([("u", float), ("v", float), ("normal_u", float), ("normal_v", float)], align=True)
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
def measure_heights(polygon: Array, n: int, line: Line, heights: Array) -> tuple[bool, bool]:
    """Write each vertex's height to `heights`. Returns (any is positive, any is negative)."""
    has_positive = has_negative = False
    for i in range(n):
        height = line.du * polygon[i].u + line.dv * polygon[i].v + line.constant
        heights[i] = height
        has_positive |= height > line.tolerance
        has_negative |= height < -line.tolerance
    return has_positive, has_negative


@helper
def side_of(polygon: Array, n: int, line: Line, heights: Array) -> int:
    """The side of the line that the polygon lies on, or `BOTH_SIDES` if the line surely crosses it.

    Where two edges meet at a slight angle, a small error in either moves their vertex far along the other.
    A vertex counts only if no such move could bring it to the line. Without that rule, many lines through
    one point would cut false slivers around it.
    """
    has_positive = has_negative = False
    total = 0.0
    incoming = polygon[n - 1]
    for i in range(n):
        outgoing = polygon[i]
        # By Cramer's rule, the edges' errors change the height by up to `doubt / determinant`.
        determinant = abs(incoming.normal_u * outgoing.normal_v - incoming.normal_v * outgoing.normal_u)
        doubt = abs(line.du * outgoing.normal_v - line.dv * outgoing.normal_u)
        doubt += abs(line.du * incoming.normal_v - line.dv * incoming.normal_u)
        is_sure = (abs(heights[i]) - line.tolerance) * determinant > doubt
        has_positive |= is_sure & (heights[i] > 0)
        has_negative |= is_sure & (heights[i] < 0)
        total += heights[i]
        incoming = outgoing
    if has_positive and has_negative:
        return BOTH_SIDES
    if has_positive or has_negative:
        return POSITIVE if has_positive else NEGATIVE
    return POSITIVE if total > 0 else NEGATIVE


@helper
def _append(polygon: Array, n: int, u: float, v: float, normal_u: float, normal_v: float) -> int:
    vertex = polygon[n]
    vertex.u, vertex.v = u, v
    vertex.normal_u, vertex.normal_v = normal_u, normal_v
    return n + 1


@helper
def split(
    polygon: Array, n: int, line: Line, heights: Array, negative: Array, scratch: Array
) -> tuple[int, int]:
    """Sutherland–Hodgman clipping that keeps both halves. Returns their sizes, the positive one first.

    The positive half replaces `polygon`, and the other is written to `negative`. The walk goes from the
    highest vertex down to the lowest, and on up to the highest again. It crosses the line once on each leg,
    whatever rounding has done to the signs in between.
    """
    highest = lowest = 0
    for i in range(n):
        if heights[i] > heights[highest]:
            highest = i
        if heights[i] < heights[lowest]:
            lowest = i
    cut_normal_u, cut_normal_v = line.du / line.tolerance, line.dv / line.tolerance
    half, other_half = scratch, negative  # the walk is in `half`
    n_half = n_other = ZERO
    leg_sign = 1.0  # that of the heights where this leg began
    has_crossed = False
    i = highest
    for _ in range(n):
        j = i + 1 if i + 1 < n else 0
        start, end = polygon[i], polygon[j]
        if i == lowest:
            leg_sign = -1.0
            has_crossed = False
        n_half = _append(half, n_half, start.u, start.v, start.normal_u, start.normal_v)
        if not has_crossed and leg_sign * heights[j] <= line.tolerance:
            u, v = end.u, end.v
            if leg_sign * heights[j] < -line.tolerance:  # the line meets this edge before its end
                share = heights[i] / (heights[i] - heights[j])
                u, v = start.u + share * (u - start.u), start.v + share * (v - start.v)
                n_other = _append(other_half, n_other, u, v, start.normal_u, start.normal_v)
            n_half = _append(half, n_half, u, v, cut_normal_u, cut_normal_v)
            half, other_half = other_half, half
            n_half, n_other = n_other, n_half
            has_crossed = True
        i = j
    for i in range(n_half):
        _append(polygon, i, half[i].u, half[i].v, half[i].normal_u, half[i].normal_v)
    return n_half, n_other


@helper
def area(polygon: Array, n: int) -> float:
    """The shoelace formula, about the first vertex."""
    u, v = polygon[0].u, polygon[0].v
    twice = 0.0
    for i in range(1, n - 1):
        twice += (polygon[i].u - u) * (polygon[i + 1].v - v)
        twice -= (polygon[i + 1].u - u) * (polygon[i].v - v)
    return 0.5 * math.fabs(twice)


@helper
def read_piece(pieces: PolygonFields, index: int, polygon: Array) -> int:
    """Copy the outline of piece `index` to `polygon`. Returns its size."""
    vertices, offsets, _, normals, _ = pieces
    n = ZERO
    for at in range(offsets[index], offsets[index + 1]):
        n = _append(polygon, n, vertices[at, 0], vertices[at, 1], normals[at, 0], normals[at, 1])
    return n


@helper
def write_polygon(polygon: Array, n: int, polygon_area: float, out: PolygonFields, index: int) -> bool:
    """Make `polygon` entry `index` of `out`, after those before it. Returns False if there is no room."""
    vertices, offsets, areas, normals, _ = out
    first = offsets[index]
    if index == len(areas) or first + n > len(vertices):
        return False
    for i in range(n):
        at = np.uint64(first + i)  # an unsigned index spares Numba its test for negative ones
        vertices[at, 0], vertices[at, 1] = polygon[i].u, polygon[i].v
        if len(normals):
            normals[at, 0], normals[at, 1] = polygon[i].normal_u, polygon[i].normal_v
    offsets[index + 1] = first + n
    areas[index] = polygon_area
    return True
