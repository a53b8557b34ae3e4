"""Cut pieces by *cases*, such as "action 2 has the greatest Q-value".

A case is a set of linear conditions on a piece's values. The values are affine on the piece, so each
condition is a half-plane. The part of the piece that meets a case is found by clipping it to each in turn.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...policy.lowering import TOLERANCE
from ...support.arrays import Array
from ...support.polygons import (
    INTERCEPT,
    ROUNDING,
    U_SLOPE,
    V_SLOPE,
    PolygonFields,
    Polygons,
    allocate_polygons,
    fields_of,
    sliced,
)
from ..jit import helper, kernel
from . import convex_polygon as geometry
from .convex_polygon import BOTH_SIDES, NEGATIVE, VERTEX, Line


class Cases(NamedTuple):
    """Cases that don't overlap. A condition is `weights @ (*values, 1) >= 0`, or `> 0` if it is strict."""

    weights: Array  # (conditions, values + 1)
    is_strict: Array  # (conditions,)
    offsets: Array  # (cases + 1,): where each case's conditions start


class Subdivision(NamedTuple):
    """The result of cutting pieces into smaller ones."""

    pieces: Polygons
    parents: Array  # for each, the number of the piece that it was cut from
    cases: Array  # for each, the case that it meets


def cases_of(conditions: Sequence[Array], is_strict: Sequence[Sequence[bool]] | None = None) -> Cases:
    """`conditions` has an array for each case, with a row of weights for each of its conditions."""
    weights = np.concatenate(conditions).astype(float)
    strict = np.zeros(len(weights), bool) if is_strict is None else np.concatenate(is_strict).astype(bool)
    return Cases(weights, strict, np.cumsum([0, *map(len, conditions)]))


def divide(pieces: Polygons, cases: Cases) -> Subdivision:
    """Cut each piece into its part in each case. Whatever meets no case is dropped."""
    sizes = pieces.offsets[1:] - pieces.offsets[:-1]
    most_vertices = int(sizes.max(initial=0)) + 2 * len(cases.weights) + 2
    scratch = np.empty((3, most_vertices), VERTEX)
    room = 3 * len(sizes) // 2 + 16
    while True:
        out = allocate_polygons(room, 5 * room + most_vertices, pieces.values.shape[2])
        parents, met = np.empty(room, np.int64), np.empty(room, np.int64)
        count = _write_parts(fields_of(pieces), cases, fields_of(out), parents, met, scratch)
        if count >= 0:
            return Subdivision(sliced(out, 0, count), parents[:count], met[:count])
        room *= 3


@kernel
def _write_parts(
    pieces: PolygonFields,
    cases: Cases,
    out: PolygonFields,
    parents: Array,
    met: Array,
    scratch: Array,
) -> int:
    """Write each part to `out`, its piece to `parents` and its case to `met`. Returns their count, or -1."""
    _, _, areas, _, values = pieces
    _, _, _, _, out_values = out
    count = 0
    for piece in range(len(areas)):
        for case in range(len(cases.offsets) - 1):
            n = geometry.read_piece(pieces, piece, scratch[0])
            polygon, n, is_whole = _clip(scratch, n, cases, case, values[piece])
            if n == 0:
                continue
            if not geometry.write_polygon(polygon, n, out, count):
                return -1
            for row in range(4):
                for column in range(values.shape[2]):
                    out_values[count, row, column] = values[piece, row, column]
            parents[count] = piece
            met[count] = case
            count += 1
            if is_whole:
                break
    return count


@helper
def _clip(scratch: Array, n: int, cases: Cases, case: int, values: Array) -> tuple[Array, int, bool]:
    """Clip the polygon `scratch[0]` to a case. Returns the rest, its size or 0, and whether it is whole."""
    polygon, spare = scratch[0], scratch[1]
    is_whole = True
    for condition in range(cases.offsets[case], cases.offsets[case + 1]):
        line = _line_of(cases.weights[condition], values)
        highest, lowest = geometry.measure_heights(polygon, n, line)
        has_positive, has_negative = (
            polygon[highest].height > line.tolerance,
            polygon[lowest].height < -line.tolerance,
        )
        if not has_positive and (has_negative or cases.is_strict[condition]):
            return polygon, 0, False
        if has_negative:
            side = geometry.side_of(polygon, n, line, highest, lowest)
            if side == NEGATIVE:
                return polygon, 0, False
            if side == BOTH_SIDES:
                n, _ = geometry.split(polygon, n, line, highest, lowest, spare, scratch[2])
                polygon, spare = spare, polygon
                is_whole = False
    return polygon, n, is_whole


@helper
def _line_of(weights: Array, values: Array) -> Line:
    """The line on whose positive side a condition holds, for a piece with these values."""
    du = dv = 0.0
    constant = float(weights[values.shape[1]])
    tolerance = TOLERANCE * abs(constant)
    for column in range(values.shape[1]):
        du += weights[column] * values[U_SLOPE, column]
        dv += weights[column] * values[V_SLOPE, column]
        constant += weights[column] * values[INTERCEPT, column]
        tolerance += abs(weights[column]) * values[ROUNDING, column]
    return Line(du, dv, constant, tolerance)
