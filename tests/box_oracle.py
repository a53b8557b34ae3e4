"""The regions of a box in exact arithmetic, by a method that shares nothing with the product's.

A cell is a list of constraints `plane · (*point, 1) >= 0`. Its vertices are found by solving every choice of
d of them. Planes and points are homogeneous tuples of whole numbers, which are far quicker than fractions.
"""

import math
from fractions import Fraction
from itertools import combinations
from operator import mul
from typing import NamedTuple

import numpy as np

exact = np.vectorize(Fraction, otypes=[object])


class RationalCell(NamedTuple):
    constraints: list
    vertices: set
    bits: list


def _whole(fractions):
    denominator = math.lcm(*(Fraction(value).denominator for value in fractions))
    return tuple(int(value * denominator) for value in fractions)


def _height(plane, point):
    return sum(map(mul, plane, point))


def _meeting_point(planes):
    """Where d planes meet, or None, by Bareiss's fraction-free Gauss-Jordan elimination."""
    rows = list(planes)
    determinant = 1
    for column in range(len(rows)):
        chosen = next((index for index in range(column, len(rows)) if rows[index][column]), None)
        if chosen is None:
            return None
        rows[column], rows[chosen] = rows[chosen], rows[column]
        pivot = rows[column]
        for index, row in enumerate(rows):
            if index != column:
                rows[index] = [
                    (a * pivot[column] - row[column] * b) // determinant for a, b in zip(row, pivot)
                ]
        determinant = pivot[column]
    point = [*(-row[-1] for row in rows), determinant]
    divisor = math.gcd(*point) if determinant > 0 else -math.gcd(*point)
    return tuple(value // divisor for value in point)


def _clipped(cell, plane, bit):
    """The part of a cell where `plane` is 0 or more."""
    n_axes = len(plane) - 1
    vertices = {vertex for vertex in cell.vertices if _height(plane, vertex) >= 0}
    for others in combinations(cell.constraints, n_axes - 1):
        point = _meeting_point([plane, *others])
        if point and all(_height(constraint, point) >= 0 for constraint in cell.constraints):
            vertices.add(point)
    constraints = [
        constraint
        for constraint in [*cell.constraints, plane]
        if sum(_height(constraint, vertex) == 0 for vertex in vertices) >= n_axes
    ]
    return RationalCell(constraints, vertices, [*cell.bits, bit])


def _split(cell, plane):
    heights = [_height(plane, vertex) for vertex in cell.vertices]
    if min(heights) < 0 < max(heights):
        return [_clipped(cell, tuple(-value for value in plane), False), _clipped(cell, plane, True)]
    return [cell._replace(bits=[*cell.bits, max(heights) > 0])]


def _patterns_in(cell, values, layers, slope):
    """The patterns in a cell on which the inputs of `layers` are the affine functions `values`."""
    if not layers:
        return [np.packbits(cell.bits).tobytes()]
    weight, bias = layers[0]
    planes = exact(weight) @ values
    planes[:, -1] += exact(bias)
    parts = [cell]
    for plane in map(_whole, planes):
        parts = [half for part in parts for half in _split(part, plane)]
    patterns = []
    for part in parts:
        gains = exact(np.where(part.bits[len(cell.bits) :], 1.0, slope))
        patterns += _patterns_in(part, planes * gains[:, None], layers[1:], slope)
    return patterns


def rational_patterns(layers, low, high, slope=0):
    """The sorted, packed patterns of the regions of a plain stack of leaky ReLU layers."""
    identity = np.eye(len(low))
    sides = [_whole(row) for row in exact(np.r_[np.c_[identity, np.negative(low)], np.c_[-identity, high]])]
    corners = set(filter(None, map(_meeting_point, combinations(sides, len(low)))))
    inputs = exact(np.eye(len(low), len(low) + 1))
    return sorted(_patterns_in(RationalCell(sides, corners, []), inputs, layers[:-1], slope))
