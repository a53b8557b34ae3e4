"""Convex polygons on a stack, and how a line splits one.

A polygon is counter-clockwise rows of (u, v, nu, nv). (nu, nv) is the normal of the edge that
leaves the vertex, divided by that edge's tolerance: it tells how well the vertex is known.
"""

import math
from typing import NamedTuple

import numpy as np

from ...support.arrays import Array
from ..jit import ZERO, helper

_SURE = 2.0**50  # the window's own edges are known to rounding
SQUARE = np.array([[-1, -1, 0, _SURE], [1, -1, _SURE, 0], [1, 1, 0, _SURE], [-1, 1, _SURE, 0]], float)


class Pieces(NamedTuple):
    """Polygons in the square [-1, 1]², each with some values that are affine on it."""

    vertices: Array  # (n, 4)
    offsets: Array
    areas: Array
    values: Array  # (pieces, 4, count): the coefficients of u and v, the constant, and the tolerance


@helper
def sure_sides(
    polygons: Array, row: int, n: int, values: Array, du: float, dv: float, tolerance: float
) -> int:
    """Bit 0: a vertex is surely on the line's positive side. Bit 1: one is surely on the negative.

    Where two edges meet at a slight angle, their vertex may slide far along them. Without allowing
    for that, many lines through one point would cut false slivers around it.
    """
    sides, before = 0, n - 1
    for i in range(n):
        au, av = polygons[row, before, 2], polygons[row, before, 3]
        bu, bv = polygons[row, i, 2], polygons[row, i, 3]
        slide = abs(du * bv - dv * bu) + abs(du * av - dv * au)
        if (abs(values[i]) - tolerance) * abs(au * bv - av * bu) > slide:
            sides |= 1 if values[i] > 0 else 2
        before = i
    return sides


@helper
def _append(polygons: Array, row: int, count: int, u: float, v: float, nu: float, nv: float) -> int:
    polygons[row, count, 0] = u
    polygons[row, count, 1] = v
    polygons[row, count, 2] = nu
    polygons[row, count, 3] = nv
    return count + 1


@helper
def split(
    polygons: Array, row: int, n: int, values: Array, du: float, dv: float, tolerance: float
) -> tuple[int, int]:
    """Leave the positive part in `row` and the negative in `row + 1`. Returns their sizes.

    Row `row + 2` is scratch. Walking from the highest vertex to the lowest and back meets the line
    exactly twice, whatever rounding has done to the signs.
    """
    highest = lowest = 0
    for i in range(n):
        if values[i] > values[highest]:
            highest = i
        if values[i] < values[lowest]:
            lowest = i
    nu, nv = du / tolerance, dv / tolerance
    here, there = row + 2, row + 1
    n_here = n_there = ZERO
    sign, crossed, i = 1.0, False, highest
    for _ in range(n):
        j = i + 1 if i + 1 < n else 0
        u, v, eu, ev = polygons[row, i, 0], polygons[row, i, 1], polygons[row, i, 2], polygons[row, i, 3]
        if i == lowest:
            sign, crossed = -1.0, False
        n_here = _append(polygons, here, n_here, u, v, eu, ev)
        if not crossed and sign * values[j] <= tolerance:
            cu, cv = polygons[row, j, 0], polygons[row, j, 1]
            if sign * values[j] < -tolerance:
                share = values[i] / (values[i] - values[j])
                cu, cv = u + share * (cu - u), v + share * (cv - v)
                n_there = _append(polygons, there, n_there, cu, cv, eu, ev)
            n_here = _append(polygons, here, n_here, cu, cv, nu, nv)
            here, there, n_here, n_there, crossed = there, here, n_there, n_here, True
        i = j
    for i in range(n_here):
        for column in range(4):
            polygons[row, i, column] = polygons[here, i, column]
    return n_here, n_there


@helper
def area(polygons: Array, row: int, n: int) -> float:
    u, v, twice = polygons[row, 0, 0], polygons[row, 0, 1], 0.0
    for i in range(1, n - 1):
        twice += (polygons[row, i, 0] - u) * (polygons[row, i + 1, 1] - v)
        twice -= (polygons[row, i + 1, 0] - u) * (polygons[row, i, 1] - v)
    return 0.5 * math.fabs(twice)
