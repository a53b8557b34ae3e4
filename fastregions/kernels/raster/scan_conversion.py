"""Scan conversion of convex polygons that tile the square [-1, 1]².

A polygon covers one *span* of pixel centres in each row that it reaches. The spans of a row, put in order,
are its runs. `vertices` and `offsets` are those of `Polygons`.
"""

import math

import numpy as np

from ...support.arrays import Array
from ..jit import helper, kernel
from ..simd import lowest_bit
from .row_runs import Runs

# Pixel centres move by this much. Boundaries that pass exactly through centres are common, and
# neighbours, whose shared vertices differ by rounding, would disagree about who owns those pixels.
_NUDGE_U, _NUDGE_V = 2.0**-42 * math.sqrt(2), 2.0**-42 * math.e
_LEFT, _RIGHT = range(2)


@helper
def _first_pixel_from(position: float, count: int) -> int:
    """Of `count` pixels from -1 to 1, the first whose centre isn't before `position`, or else `count`."""
    return math.ceil(min(max((position + 1.0) * 0.5 * count - 0.5, 0.0), float(count)))


@kernel
def find_row_ranges(vertices: Array, offsets: Array, row_ranges: Array, spans_before: Array) -> None:
    """Write each polygon's (first row, row after its last), and the most spans that come before each row.

    `spans_before` is (height + 1,), and must be zero at first.
    """
    height = len(spans_before) - 1
    for polygon in range(len(row_ranges)):
        low, high = math.inf, -math.inf
        for i in range(offsets[polygon], offsets[polygon + 1]):
            low, high = min(low, vertices[i, 1]), max(high, vertices[i, 1])
        start = _first_pixel_from(low - _NUDGE_V, height)
        stop = _first_pixel_from(high - _NUDGE_V, height)
        row_ranges[polygon, 0], row_ranges[polygon, 1] = start, stop
        spans_before[start] += 1  # for now, the change in the number of polygons at each row
        spans_before[stop] -= 1
    n_active = total = 0
    for row in range(height + 1):
        n_active += spans_before[row]
        spans_before[row] = total
        total += max(n_active, 1)  # a row that no polygon covers still gets a run


@kernel
def list_spans(
    vertices: Array,
    offsets: Array,
    row_ranges: Array,
    height: int,
    first_row: int,
    runs: Runs,
    row_ends: Array,
    span: Array,
) -> None:
    """Write the spans of a band of rows to `runs`, in no order.

    `row_ends` begins as the start of each row's runs, and moves on as they are written. `span` is (rows, 2)
    scratch space for one polygon's left and right ends.
    """
    pixel_height = 2.0 / height
    for polygon in range(len(row_ranges)):
        low = max(row_ranges[polygon, 0], first_row)
        high = min(row_ranges[polygon, 1], first_row + len(span))
        if low >= high:
            continue
        before = offsets[polygon + 1] - 1
        for i in range(offsets[polygon], offsets[polygon + 1]):
            # Going counter-clockwise, the edges that rise are on the right.
            is_rising = vertices[i, 1] > vertices[before, 1]
            bottom, top = (before, i) if is_rising else (i, before)
            side = _RIGHT if is_rising else _LEFT
            before = i
            u, v = vertices[bottom, 0] - _NUDGE_U, vertices[bottom, 1] - _NUDGE_V
            start = max(_first_pixel_from(v, height), low)
            stop = min(_first_pixel_from(vertices[top, 1] - _NUDGE_V, height), high)
            slope = (vertices[top, 0] - vertices[bottom, 0]) / (vertices[top, 1] - vertices[bottom, 1])
            for row in range(start, stop):
                edge_u = u + slope * ((row + 0.5) * pixel_height - 1.0 - v)
                span[np.uint64(row - first_row), side] = _first_pixel_from(edge_u, runs.width)
        for row in range(low - first_row, high - first_row):
            if span[row, _LEFT] < span[row, _RIGHT]:
                runs.starts[row_ends[row]] = span[row, _LEFT]
                runs.labels[row_ends[row]] = polygon
                row_ends[row] += 1


@kernel
def sort_spans(runs: Runs, row_ends: Array, label_at: Array, marks: Array) -> None:
    """Bucket-sort each row's spans by their first columns, and close the gaps between rows.

    Only starts are kept, so no pixel is left out. `label_at` is scratch space with an entry for each column,
    and `marks` has a bit for each, which must be zero at first.
    """
    count = 0
    for row in range(len(row_ends)):
        for run in range(runs.offsets[row], row_ends[row]):
            start = runs.starts[run]
            label_at[start] = runs.labels[run]
            marks[start >> 6] |= 1 << (start & 63)
        runs.offsets[row] = count
        for word in range(len(marks)):
            bits = marks[word]
            marks[word] = 0
            while bits:
                start = 64 * word + lowest_bit(bits)
                bits &= bits - 1
                runs.starts[count] = start
                runs.labels[count] = label_at[start]
                count += 1
        if count == runs.offsets[row]:  # no polygon covers this row
            runs.labels[count] = 0
            count += 1
        runs.starts[runs.offsets[row]] = 0
    runs.offsets[len(row_ends)] = count
