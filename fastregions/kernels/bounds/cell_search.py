"""The kernel: a depth-first search of a stack of cells, which stops when it has done its share of work."""

from ...support.arrays import Array
from ..boxes.polytope_stack import Polytopes, volume
from ..jit import helper, kernel, subroutine
from ..simd import LANES, load, splat, store
from . import cell_record as layout
from .branching import choose_plane
from .cell_record import ENTRY, NO_UNIT, PLANE, PROMISE, SIZE, TABLE, padded
from .cell_shape import HALF, part_below, read_shape, stored_size, write_shape
from .elimination import eliminate
from .goal_tests import Prospects, judge_goals
from .workspace import OutOfRoom, Question, Standings, Workspace


@helper
def _copy(source: Array, source_start: int, target: Array, target_start: int, count: int) -> None:
    for at in range(0, count, LANES):
        store(target, target_start + at, load(source, source_start + at))


@subroutine
def _write_record(work: Workspace, n_rows: int, n_kept: int, prospects: Prospects, record: Array) -> None:
    """Store those of the `n_rows` that have a place, and the part of the cell that is open."""
    record[layout.N_UNITS], record[layout.N_ROWS] = n_kept, n_kept + prospects.n_open
    record[PROMISE] = prospects.promise
    end = TABLE + (n_kept + prospects.n_open) * ENTRY
    shape_size = stored_size(work.cells, prospects.shape)
    for row in range(n_rows):
        facts = work.facts[row]
        if facts.place == NO_UNIT:
            continue
        length = LANES + padded(facts.width)
        if end + length + shape_size > len(record):
            raise OutOfRoom
        entry = record[TABLE + facts.place * ENTRY :]
        entry[layout.START], entry[layout.FIRST], entry[layout.WIDTH] = end, 0, facts.width
        entry[layout.LOW], entry[layout.HIGH] = facts.low, facts.high
        entry[layout.LEAK], entry[layout.ERROR] = facts.leak, facts.error
        if facts.place < n_kept:
            entry[layout.TWIN] = facts.twin
        else:
            entry[layout.CONDITION] = facts.condition
        _copy(work.rows, facts.start, record, end, length)
        end += length
    write_shape(work.cells, prospects.shape, record, end)
    record[SIZE] = end + shape_size


@kernel
def search_cells(
    work: Workspace, question: Question, standings: Standings, n_cells: int, budget: int
) -> tuple[int, int]:
    """Search the `n_cells` on the stack, from the top. Returns what is left of them and of `budget`.

    It pauses once the budget is spent, which counts roughly nanoseconds, or a point is seen to meet a goal.
    """
    while n_cells and budget > 0 and (question.minimizes or standings.values[0] > standings.ceilings[0]):
        n_cells -= 1
        record = work.stack[work.starts[n_cells] :]
        whole = read_shape(work.cells, record)
        conditions = (int(record[layout.N_UNITS]), int(record[layout.N_ROWS]))
        n_halves = 0
        for side in range(2):
            store(work.plane, 0, load(record, PLANE) * splat(1.0 - 2.0 * side))
            half = part_below(work.cells, whole, work.plane, HALF)
            if half.n_vertices == 0:
                continue
            n_kept, has_twins = eliminate(work, record, half, side)
            prospects = judge_goals(work, question, standings, conditions, half, n_kept, has_twins)
            budget -= 8000 + int(record[SIZE]) * (128 + n_kept) // 32
            if prospects.n_open:
                new_record = work.halves[n_halves]
                _write_record(work, conditions[1], n_kept, prospects, new_record)
                new_record[layout.CUT_UNIT] = choose_plane(
                    work, prospects.shape, prospects.lane, n_kept, new_record[PLANE:]
                )
                n_halves += 1

        # The more promising half goes on top.
        is_swapped = n_halves == 2 and work.halves[0, PROMISE] < work.halves[1, PROMISE]
        for index in range(n_halves):
            new_record = work.halves[index ^ int(is_swapped)]
            start, size = work.starts[n_cells], int(new_record[SIZE])
            if start + size > len(work.stack) or n_cells + 2 > len(work.starts):
                raise OutOfRoom
            _copy(new_record, 0, work.stack, start, size)
            n_cells += 1
            work.starts[n_cells] = start + size
    return n_cells, budget


@kernel
def cell_volume(cells: Polytopes, record: Array) -> float:
    shape = read_shape(cells, record)
    return volume(cells, shape.depth, shape.n_vertices, shape.n_facets)
