"""Scan-convert the polygons of the square [-1, 1]² into runs."""

import math
from typing import NamedTuple

import numpy as np

from ...support.arrays import Array
from ..jit import helper, kernel
from ..simd import lowest_bit
from .row_runs import Runs

# Pixel centres move by this much. Boundaries that pass exactly through centres are common, and
# neighbours, whose shared vertices differ by rounding, would disagree about who owns those pixels.
_NUDGE_U, _NUDGE_V = 2.0**-42 * math.sqrt(2), 2.0**-42 * math.e


class Shapes(NamedTuple):
    vertices: Array
    offsets: Array
    rows: Array  # (polygons, 2): the first row of each, and the row after its last
    width: int
    height: int


@helper
def _first_pixel_from(position: float, count: int) -> int:
    return math.ceil(min(max((position + 1.0) * 0.5 * count - 0.5, 0.0), float(count)))


@kernel
def find_rows(shapes: Shapes, spans_before: Array) -> None:
    for polygon in range(len(shapes.rows)):
        low, high = math.inf, -math.inf
        for i in range(shapes.offsets[polygon], shapes.offsets[polygon + 1]):
            low, high = min(low, shapes.vertices[i, 1]), max(high, shapes.vertices[i, 1])
        shapes.rows[polygon, 0] = _first_pixel_from(low - _NUDGE_V, shapes.height)
        shapes.rows[polygon, 1] = _first_pixel_from(high - _NUDGE_V, shapes.height)
        spans_before[shapes.rows[polygon, 0]] += 1
        spans_before[shapes.rows[polygon, 1]] -= 1
    active = total = 0
    for row in range(shapes.height + 1):
        active += spans_before[row]
        spans_before[row] = total
        total += max(active, 1)  # a row that no polygon covers still gets a run


@kernel
def scan(shapes: Shapes, first_row: int, runs: Runs, sides: Array) -> None:
    """List each row's spans, unordered. `sides` holds a row's left end, right end and next free run."""
    vertices, last_row, step = shapes.vertices, first_row + len(sides), 2.0 / shapes.height
    for row in range(len(sides)):
        sides[row, 2] = runs.offsets[row]
    for polygon in range(len(shapes.rows)):
        low, high = max(shapes.rows[polygon, 0], first_row), min(shapes.rows[polygon, 1], last_row)
        if low >= high:
            continue
        before = shapes.offsets[polygon + 1] - 1
        for i in range(shapes.offsets[polygon], shapes.offsets[polygon + 1]):
            rising = vertices[i, 1] > vertices[before, 1]
            bottom, top, side = (before, i, 1) if rising else (i, before, 0)
            before = i
            u, v = vertices[bottom, 0] - _NUDGE_U, vertices[bottom, 1] - _NUDGE_V
            start = max(_first_pixel_from(v, shapes.height), low)
            stop = min(_first_pixel_from(vertices[top, 1] - _NUDGE_V, shapes.height), high)
            slope = (vertices[top, 0] - vertices[bottom, 0]) / (vertices[top, 1] - vertices[bottom, 1])
            for row in range(start, stop):
                across = u + slope * ((row + 0.5) * step - 1.0 - v)
                sides[np.uint64(row - first_row), side] = _first_pixel_from(across, shapes.width)
        for row in range(low - first_row, high - first_row):
            if sides[row, 0] < sides[row, 1]:
                runs.starts[sides[row, 2]], runs.labels[sides[row, 2]] = sides[row, 0], polygon
                sides[row, 2] += 1


@kernel
def order_spans(runs: Runs, sides: Array, owners: Array, marks: Array) -> None:
    """Sort each row's spans and close up the rows. Only starts are kept, so no pixel is left out."""
    count = 0
    for row in range(len(sides)):
        first = runs.offsets[row]
        for run in range(first, sides[row, 2]):
            start = runs.starts[run]
            owners[start] = runs.labels[run]
            marks[start >> 6] |= 1 << (start & 63)
        runs.offsets[row] = count
        for word in range(len(marks)):
            bits, marks[word] = marks[word], 0
            while bits:
                start = 64 * word + lowest_bit(bits)
                bits &= bits - 1
                runs.starts[count], runs.labels[count] = start, owners[start]
                count += 1
        if count == runs.offsets[row]:
            runs.labels[count], count = 0, count + 1
        runs.starts[runs.offsets[row]] = 0
    runs.offsets[len(sides)] = count


@kernel
def stretch(square: Array, bounds: Array, out: Array) -> None:
    """Move points of the square to the rectangle `bounds`, its edges landing exactly on the bounds."""
    for i in range(len(square)):
        for axis in range(2):
            low, high, position = bounds[axis, 0], bounds[axis, 1], square[i, axis]
            half = 0.5 * (high - low)
            out[i, axis] = low + (1.0 + position) * half if position < 0 else high - (1.0 - position) * half
