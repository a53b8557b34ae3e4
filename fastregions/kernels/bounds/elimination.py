"""Rewrite a cell's network for one of its halves, without the units that are stable there.

A unit that keeps one sign is linear, so its row can be added into the rows that read it. The layers are taken
in order: a layer's rows are rewritten, then bounded, and then each of its units is kept or eliminated.
"""

import math

import numpy as np

from ...support.arrays import Array
from ..boxes.polytope_stack import OFFSET
from ..jit import helper, subroutine
from ..simd import LANES, load, magnitude, multiply_add, splat, store, total
from . import cell_record as layout
from .cell_record import ENTRY, NO_UNIT, TABLE, padded
from .cell_shape import Shape
from .relaxation import LEAST, MARGINS, pull_back, start_sum
from .workspace import ROUNDING, OutOfRoom, Overflow, Workspace

_SLIGHT = 2.0**-44  # A unit counts as stable if it crosses 0 by less than this share of its size.
# The line below a unit has slope 1 if its range reaches this many times as far above 0 as below. The usual
# rule has 1 here. But slope 0 also hides the looseness of earlier layers, which saves a fifth of the cells.
_LEANING_OFF = 1.6
_PAIRS = LANES // 2  # A row takes two lanes: one for itself and one for its negative.


@subroutine
def _rewrite_rows(
    work: Workspace,
    record: Array,
    rows: tuple[int, int],
    n_kept: int,
    n_passing: int,
    end: int,
    n_facets: int,
) -> int:
    """Write a range of rows from `end` on, in terms of the kept units. Returns the new end."""
    length = LANES + padded(n_kept)
    if end + (rows[1] - rows[0]) * length + LANES > len(work.rows):
        raise OutOfRoom
    store(work.reaches, n_kept, splat(0.0))
    # A bound adds a term for each unit twice over, and each cut has rounded the vertices a few times.
    rounding = (2 * n_kept + 4 * n_facets + 32) * ROUNDING
    for row in range(rows[0], rows[1]):
        entry = TABLE + row * ENTRY
        old, first = int(record[entry + layout.START]), int(record[entry + layout.FIRST])
        weights = old + LANES - first
        store(work.rows, end + length - LANES, splat(0.0))
        store(work.rows, end, load(record, old))
        for place in range(n_kept):
            source = work.kept[np.uint64(place)]
            weight = record[np.uint64(weights + source)] if source >= first else 0.0
            work.rows[np.uint64(end + LANES + place)] = weight

        error = record[entry + layout.ERROR]
        n_added, added_size = 0, 0.0
        for index in range(n_passing - 1, -1, -1):
            source = work.passing[np.uint64(index)]
            if source < first:
                break
            weight = record[np.uint64(weights + source)]
            if weight == 0:
                continue
            unit = work.facts[np.uint64(source)]
            factor = splat(weight * unit.gain)
            for at in range(0, LANES + unit.width, LANES):
                summed = multiply_add(factor, load(work.rows, unit.start + at), load(work.rows, end + at))
                store(work.rows, end + at, summed)
            error += abs(weight) * unit.slip
            added_size += abs(weight * unit.gain) * unit.size
            n_added += 1

        unit_sizes = splat(0.0)
        for at in range(0, n_kept, LANES):
            weight_sizes = magnitude(load(work.rows, end + LANES + at))
            unit_sizes = multiply_add(weight_sizes, load(work.reaches, at), unit_sizes)
        facts = work.facts[row]
        facts.start, facts.width, facts.place = end, n_kept, NO_UNIT
        facts.leak = record[entry + layout.LEAK]
        facts.unit_size = total(unit_sizes)
        facts.size = facts.unit_size + total(magnitude(load(work.rows, end)))
        facts.error = error + 2 * n_added * ROUNDING * (facts.size + added_size)
        facts.noise = facts.error + rounding * facts.size
        if not facts.size + facts.noise < 1e290:
            raise Overflow
        end += length
    return end


@helper
def _chord(low: float, high: float) -> tuple[float, float]:
    """The slope and the height at 0 of the line above max(z, 0), for `low` < 0 < `high`."""
    slope = high / (high - low)
    return slope, -low * slope


@helper
def _sort_units(
    work: Workspace,
    record: Array,
    shape: Shape,
    side: int,
    rows: tuple[int, int],
    width: int,
    has_twins: bool,
) -> None:
    """Bound up to four units, and give each its `gain` if it is stable, or else its lines and a NaN gain."""
    for lane in range(rows[1] - rows[0]):
        start_sum(work, width + lane, rows[0] + lane, lane, 1.0)
        work.on_rows[(width + lane) * LANES + _PAIRS + lane] = -1.0
    pull_back(work, shape, width, width + rows[1] - rows[0], has_twins)

    for lane in range(rows[1] - rows[0]):
        row = rows[0] + lane
        unit = work.facts[row]
        low, high = work.sums[LEAST + lane], -work.sums[LEAST + _PAIRS + lane]
        unit.low = max(low - work.sums[MARGINS + lane], record[TABLE + row * ENTRY + layout.LOW])
        unit.high = min(high + work.sums[MARGINS + _PAIRS + lane], record[TABLE + row * ENTRY + layout.HIGH])
        is_off = min(high, unit.high) <= _SLIGHT * unit.size
        is_on = max(low, unit.low) >= -_SLIGHT * unit.size
        if row == record[layout.CUT_UNIT]:
            is_off, is_on = side == 0, side == 1
        if is_off or is_on:
            unit.gain = unit.leak if is_off else 1.0
            crossing = max(unit.high if is_off else -unit.low, 0.0)
            unit.slip = abs(unit.gain) * unit.error + abs(1.0 - unit.leak) * crossing
            continue
        unit.gain = math.nan
        unit.floor_slope = 1.0 if unit.high > -_LEANING_OFF * unit.low else 0.0
        unit.chord_slope, unit.chord_height = _chord(unit.low, unit.high)
        for column in range(OFFSET + 1):
            at = column * LANES + lane
            work.planes[row * LANES + column] = 0.5 * (work.sums[at] - work.sums[at + _PAIRS])
        work.planes[row * LANES + OFFSET + 1] = 0.0


@subroutine
def _bound_twins(work: Workspace, shape: Shape, rows: tuple[int, int], record: Array, width: int) -> bool:
    """Bound the difference of each of a layer's unstable twins. Returns whether any is worth using."""
    is_useful = False
    row = rows[0]
    while row < rows[1]:
        n_pairs = 0
        while row < rows[1] and n_pairs < _PAIRS:
            twin = int(record[TABLE + row * ENTRY + layout.TWIN])
            if twin != NO_UNIT and math.isnan(work.facts[row].gain) and math.isnan(work.facts[twin].gain):
                for place, member, sign in (
                    (width + 2 * n_pairs, row, 1.0),
                    (width + 2 * n_pairs + 1, twin, -1.0),
                ):
                    start_sum(work, place, member, n_pairs, sign)
                    work.on_rows[place * LANES + _PAIRS + n_pairs] = -sign
                n_pairs += 1
            row += 1
        if n_pairs:
            pull_back(work, shape, width, width + 2 * n_pairs, width > 0)
        for lane in range(n_pairs):
            unit = work.facts[work.kept[width + 2 * lane]]
            low = min(work.sums[LEAST + lane], -1e-300)
            high = max(-work.sums[LEAST + _PAIRS + lane], 1e-300)
            if max(high, -low) < 2 * unit.chord_height:
                unit.twin_gap = max(high, -low)
                unit.twin_slope, unit.twin_height = _chord(low, high)
                unit.twin_margin = max(work.sums[MARGINS + lane], work.sums[MARGINS + _PAIRS + lane])
                is_useful = True
    return is_useful


@subroutine
def eliminate(work: Workspace, record: Array, shape: Shape, side: int) -> tuple[int, bool]:
    """Rewrite the record's rows for `shape`, its half on one `side` (0 or 1) of its plane.

    Returns the number of units that are kept, and whether any twins among them are worth relaxing together.
    """
    n_units, n_rows = int(record[layout.N_UNITS]), int(record[layout.N_ROWS])
    n_kept = n_passing = end = start = 0
    has_twins = n_kept > 0
    while start < n_units:
        stop = last_cut = start
        may_have_twins = False
        while stop < n_units and record[TABLE + stop * ENTRY + layout.WIDTH] == start:
            may_have_twins |= record[TABLE + stop * ENTRY + layout.TWIN] != NO_UNIT
            work.facts[stop].twin_gap = math.inf
            stop += 1
            if record[TABLE + (stop - 1) * ENTRY + layout.LEAK] != 1:
                last_cut = stop
        end = _rewrite_rows(work, record, (start, stop), n_kept, n_passing, end, shape.n_facets)
        for row in range(start, last_cut, _PAIRS):
            _sort_units(work, record, shape, side, (row, min(row + _PAIRS, last_cut)), n_kept, has_twins)
        for row in range(start, stop):
            unit = work.facts[row]
            if unit.leak == 1:  # a carried unit, which only the first cell has
                unit.gain, unit.slip = 1.0, unit.error
        if may_have_twins:
            has_twins |= _bound_twins(work, shape, (start, stop), record, n_kept)

        for row in range(start, stop):
            unit = work.facts[row]
            if math.isnan(unit.gain):
                twin = int(record[TABLE + row * ENTRY + layout.TWIN])
                unit.place, unit.twin = n_kept, work.facts[twin].place if twin != NO_UNIT else NO_UNIT
                work.kept[n_kept], work.row_starts[n_kept] = row, unit.start
                work.reaches[n_kept] = max(unit.high, -unit.low) * max(1.0, abs(unit.leak))
                n_kept += 1
            elif unit.gain != 0 or unit.slip != 0:
                work.passing[n_passing] = row
                n_passing += 1
        start = stop
    for row in range(n_units, n_rows):
        work.facts[row].condition = int(record[TABLE + row * ENTRY + layout.CONDITION])
    _rewrite_rows(work, record, (n_units, n_rows), n_kept, n_passing, end, shape.n_facets)
    return n_kept, has_twins
