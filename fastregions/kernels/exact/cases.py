"""Divide pieces among cases, each of which is a set of linear conditions on a piece's values."""

from typing import NamedTuple

from ...policy.lowering import TOLERANCE
from ...support.arrays import Array
from ..jit import ZERO, helper, kernel
from .polygon_stack import Pieces, area, split, sure_sides


class Cases(NamedTuple):
    """They mustn't overlap. A condition is `weights @ (*values, 1) >= 0`, or `> 0` if it is strict."""

    weights: Array  # (conditions, count + 1)
    is_strict: Array
    offsets: Array  # of each case's conditions


@helper
def _condition(cases: Cases, index: int, values: Array) -> tuple[float, float, float, float]:
    du, dv, constant = 0.0, 0.0, cases.weights[index, values.shape[1]]
    tolerance = TOLERANCE * abs(constant)
    for value in range(values.shape[1]):
        weight = cases.weights[index, value]
        du, dv = du + weight * values[0, value], dv + weight * values[1, value]
        constant, tolerance = constant + weight * values[2, value], tolerance + abs(weight) * values[3, value]
    return du, dv, constant, tolerance


@helper
def _clip(
    cases: Cases, case: int, values: Array, polygons: Array, n: int, heights: Array
) -> tuple[int, bool]:
    """Leave in `polygons[0]` the part that meets a case. Returns its size, and whether it is the whole."""
    is_whole = True
    for index in range(cases.offsets[case], cases.offsets[case + 1]):
        du, dv, constant, tolerance = _condition(cases, index, values)
        n_above = n_below = 0
        total = 0.0
        for i in range(n):
            heights[i] = du * polygons[0, i, 0] + dv * polygons[0, i, 1] + constant
            n_above, n_below = n_above + (heights[i] > tolerance), n_below + (heights[i] < -tolerance)
            total += heights[i]
        holds = n_above > 0 or (n_below == 0 and not cases.is_strict[index])
        if n_above and n_below:
            sides = sure_sides(polygons, ZERO, n, heights, du, dv, tolerance)
            holds = sides & 1 == 1 or (sides == 0 and total > 0)
            if sides == 3:
                n, is_whole = split(polygons, ZERO, n, heights, du, dv, tolerance)[0], False
        if not holds:
            return ZERO, False
    return n, is_whole


@kernel
def divide(cases: Cases, pieces: Pieces, out: Pieces, origins: Array, polygons: Array, heights: Array) -> int:
    """Write each part to `out`, and its piece and case to `origins`. Returns their count, or -1 if full."""
    count = out.offsets[0] = 0
    for piece in range(len(pieces.areas)):
        start, size, values = (
            pieces.offsets[piece],
            pieces.offsets[piece + 1] - pieces.offsets[piece],
            pieces.values[piece],
        )
        for case in range(len(cases.offsets) - 1):
            for i in range(size):
                for column in range(4):
                    polygons[0, i, column] = pieces.vertices[start + i, column]
            n, is_whole = _clip(cases, case, values, polygons, size, heights)
            if n == 0:
                continue
            first = out.offsets[count]
            if count == len(out.areas) or first + n > len(out.vertices):
                return -1
            for i in range(n):
                for column in range(4):
                    out.vertices[first + i, column] = polygons[0, i, column]
            for part in range(4):
                for value in range(values.shape[1]):
                    out.values[count, part, value] = values[part, value]
            out.areas[count] = pieces.areas[piece] if is_whole else area(polygons, ZERO, n)
            origins[0, count], origins[1, count] = piece, case
            count += 1
            out.offsets[count] = first + n
            if is_whole:
                break
    return count
