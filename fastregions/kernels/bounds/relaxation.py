"""Backward linear relaxation: an affine function of the point that lies below a sum of rows on a whole cell.

Each unstable unit's output is replaced by a line below it or above it, as the sign of its coefficient asks.
That leaves a sum of earlier rows, and so on back to the first layer. The eight lanes hold eight sums.

When two policies are compared, a unit may have a *twin* in the other, with nearly the opposite coefficient.
Then max(a, 0) - max(b, 0) is relaxed as a whole: it lies between 0 and a - b (ReluDiff, Paulsen and others
2020). Without that, policies that differ by little could only be told apart region by region.
"""

import math

import numpy as np

from ...support.arrays import Array
from ..boxes.polytope_stack import MOST_AXES, OFFSET
from ..jit import helper, subroutine
from ..simd import LANES, Vector, larger, load, magnitude, multiply_add, smaller, splat, store, where_above
from .cell_shape import Shape
from .workspace import Workspace

# After `pull_back`, `Workspace.sums` holds a vector for each axis, and then these.
OFFSETS, MARGINS, LEAST = OFFSET * LANES, (OFFSET + 1) * LANES, (OFFSET + 2) * LANES


@helper
def start_sum(work: Workspace, place: int, row: int, lane: int, coefficient: float) -> None:
    """Put a row at a borrowed place, with a coefficient in one lane and 0 in the others."""
    work.kept[place] = row
    work.row_starts[place] = work.facts[row].start
    store(work.on_rows, place * LANES, splat(0.0))
    work.on_rows[place * LANES + lane] = coefficient


@helper
def _sum_columns(
    rows: Array,
    row_starts: Array,
    on_rows: Array,
    places: tuple[int, int],
    columns: tuple[int, int],
    sums: Array,
) -> None:
    """For a range of columns, four at a time, add up the rows at a range of places."""
    for column in range(columns[0], columns[1], 4):
        first = second = third = fourth = splat(0.0)
        for place in range(places[0], places[1]):
            coefficients = load(on_rows, place * LANES)
            at = row_starts[np.uint64(place)] + column
            first = multiply_add(coefficients, splat(rows[np.uint64(at)]), first)
            second = multiply_add(coefficients, splat(rows[np.uint64(at + 1)]), second)
            third = multiply_add(coefficients, splat(rows[np.uint64(at + 2)]), third)
            fourth = multiply_add(coefficients, splat(rows[np.uint64(at + 3)]), fourth)
        at = (column - columns[0]) * LANES
        store(sums, at, first)
        store(sums, at + LANES, second)
        store(sums, at + 2 * LANES, third)
        store(sums, at + 3 * LANES, fourth)


@helper
def _relax_twins(work: Workspace, start: int, stop: int) -> tuple[Vector, Vector]:
    """Move the opposed parts of twins' coefficients to `on_twins`. Returns their offsets and margins."""
    zero = offsets = margins = splat(0.0)
    for place in range(start, stop):
        unit = work.facts[work.kept[place]]
        if unit.twin_gap < math.inf:
            own_at, twin_at = place * LANES, unit.twin * LANES
            own, opposed = load(work.on_outputs, own_at), zero - load(work.on_outputs, twin_at)
            shared = larger(smaller(own, opposed), smaller(larger(own, opposed), zero))
            store(work.on_twins, own_at, shared)
            store(work.on_outputs, own_at, own - shared)
            store(work.on_outputs, twin_at, shared - opposed)
            slope = where_above(shared, zero, splat(1.0 - unit.twin_slope), splat(unit.twin_slope))
            store(work.on_rows, own_at, load(work.on_rows, own_at) + slope * shared)
            store(work.on_rows, twin_at, load(work.on_rows, twin_at) - slope * shared)
            offsets = offsets - magnitude(shared) * splat(unit.twin_height)
            margins = multiply_add(magnitude(shared), splat(unit.twin_margin), margins)
    return offsets, margins


@subroutine
def pull_back(work: Workspace, shape: Shape, n_units: int, n_places: int, has_twins: bool) -> None:
    """Bound the sums of the rows at the places from `n_units` to `n_places`. The result is in `sums`."""
    zero = offsets = margins = splat(0.0)
    for place in range(n_units, n_places):
        noise = splat(work.facts[work.kept[place]].noise)
        margins = multiply_add(magnitude(load(work.on_rows, place * LANES)), noise, margins)
    stop = n_units
    while stop > 0:
        start = work.facts[work.kept[stop - 1]].width
        columns = (LANES + start, LANES + stop)
        _sum_columns(work.rows, work.row_starts, work.on_rows, (stop, n_places), columns, work.sums)
        # A unit's output is leak * z + (1 - leak) * max(z, 0), and only the second term needs relaxing.
        for place in range(start, stop):
            coefficients = load(work.sums, (place - start) * LANES)
            leak = work.facts[np.uint64(work.kept[np.uint64(place)])].leak
            store(work.on_rows, place * LANES, coefficients * splat(leak))
            store(work.on_outputs, place * LANES, coefficients * splat(1.0 - leak))
        if has_twins:
            twin_offsets, twin_margins = _relax_twins(work, start, stop)
            offsets, margins = offsets + twin_offsets, margins + twin_margins
        for place in range(start, stop):
            unit = work.facts[np.uint64(work.kept[np.uint64(place)])]
            coefficients = load(work.on_outputs, place * LANES)
            slopes = where_above(coefficients, zero, splat(unit.floor_slope), splat(unit.chord_slope))
            on_row = multiply_add(coefficients, slopes, load(work.on_rows, place * LANES))
            store(work.on_rows, place * LANES, on_row)
            offsets = multiply_add(smaller(coefficients, zero), splat(unit.chord_height), offsets)
            margins = multiply_add(magnitude(on_row), splat(unit.noise), margins)
        stop = start
    _sum_columns(work.rows, work.row_starts, work.on_rows, (0, n_places), (0, LANES), work.sums)
    offsets = offsets + load(work.sums, OFFSETS)

    corners = work.cells.corners[shape.depth]
    least = splat(math.inf)
    for vertex in range(shape.n_vertices):
        values = offsets
        for axis in range(MOST_AXES):
            values = multiply_add(load(work.sums, axis * LANES), splat(corners[vertex, axis]), values)
        least = smaller(values, least)
    store(work.sums, OFFSETS, offsets)
    store(work.sums, MARGINS, margins + splat(1e-300))  # The constant covers underflow.
    store(work.sums, LEAST, least)
