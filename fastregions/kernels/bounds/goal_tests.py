"""Decide which goals may still be met in a cell, and where, and try the likeliest points."""

import math
from typing import NamedTuple

import numpy as np

from ..boxes.polytope_stack import MOST_AXES, OFFSET
from ..jit import helper, subroutine
from ..simd import LANES, Vector, larger, load, multiply_add, splat, store, total, where_above
from .cell_record import NO_UNIT
from .cell_shape import TRIMMED, Shape, centre_of, part_below
from .relaxation import LEAST, MARGINS, pull_back, start_sum
from .workspace import MOST_FREE_FACETS, Overflow, Question, Standings, Workspace

_NEGLIGIBLE = 2.0**-50  # A condition counts as affine if units give less than this share of its size.


class Prospects(NamedTuple):
    """What is still open in a cell. The open conditions have been given the places after the kept units'."""

    n_open: int
    shape: Shape  # the part of the cell in which they may be met
    lane: int  # where `pull_back` last had the condition that is furthest from being ruled out
    promise: float


@helper
def _goal_end(work: Workspace, question: Question, row: int, n_rows: int) -> int:
    """The row after the last condition of the goal that starts at `row`."""
    goal = question.goals[work.facts[row].condition]
    while row < n_rows and question.goals[work.facts[row].condition] == goal:
        row += 1
    return row


@subroutine
def _bound_conditions(
    work: Workspace, shape: Shape, rows: tuple[int, int], n_kept: int, has_twins: bool
) -> None:
    """Give each condition a plane below it, that plane's least value, and its margin."""
    for first in range(rows[0], rows[1], LANES):
        count = min(LANES, rows[1] - first)
        for lane in range(count):
            start_sum(work, n_kept + lane, first + lane, lane, 1.0)
        pull_back(work, shape, n_kept, n_kept + count, has_twins)
        for lane in range(count):
            facts = work.facts[first + lane]
            facts.low, facts.margin = work.sums[LEAST + lane], work.sums[MARGINS + lane]
            if not abs(facts.low) + facts.margin < math.inf:
                raise Overflow
            for column in range(LANES):
                value = work.sums[column * LANES + lane] if column <= OFFSET else 0.0
                work.planes[(first + lane) * LANES + column] = value


@helper
def _limit(work: Workspace, question: Question, standings: Standings, row: int) -> float:
    """A point is of no more interest if a condition's plane is above this there."""
    facts = work.facts[row]
    ceiling: float = standings.ceilings[question.ceilings[facts.condition]]
    tie_limit: float = question.tie_limits[facts.condition]
    margin: float = facts.margin
    if question.minimizes:
        return ceiling - min(margin, tie_limit)
    return (
        ceiling - margin if question.is_strict[facts.condition] and margin <= tie_limit else ceiling + margin
    )


@helper
def _trim(
    work: Workspace, question: Question, standings: Standings, shape: Shape, rows: tuple[int, int], depth: int
) -> Shape:
    """The part of the cell in which no plane of a goal's conditions rules it out. It uses two depths."""
    for row in range(rows[0], rows[1]):
        facts = work.facts[row]
        limit = _limit(work, question, standings, row)
        ceiling = question.ceilings[facts.condition]
        standings.floors[ceiling] = min(standings.floors[ceiling], max(facts.low, limit) - facts.margin)
        if facts.low > limit:
            return Shape(shape.depth, 0, shape.n_facets)
    for row in range(rows[0], rows[1]):
        limit = _limit(work, question, standings, row)
        if limit < math.inf and shape.n_vertices:
            store(work.plane, 0, load(work.planes, row * LANES))
            work.plane[OFFSET] -= limit
            shape = part_below(work.cells, shape, work.plane, depth + int(shape.depth == depth))
    return shape


@helper
def _evaluate(work: Workspace, first: int, rows: tuple[int, int], n_kept: int) -> None:
    """Run the cell's network on eight points, from the `first`. The conditions' values follow the units'."""
    for lane in range(LANES):
        for axis in range(MOST_AXES):
            work.sums[axis * LANES + lane] = work.points[first + lane, axis]
    for place in range(n_kept + rows[1] - rows[0]):
        facts = work.facts[work.kept[place] if place < n_kept else rows[0] + place - n_kept]
        values, others = splat(work.rows[facts.start + OFFSET]), splat(0.0)
        for axis in range(MOST_AXES):
            others = multiply_add(load(work.sums, axis * LANES), splat(work.rows[facts.start + axis]), others)
        for source in range(facts.width):
            weight = splat(work.rows[np.uint64(facts.start + LANES + source)])
            # Two sums take turns, so that neither waits for the other.
            values, others = others, multiply_add(load(work.values, source * LANES), weight, values)
        values = values + others
        store(work.values, place * LANES, where_above(values, splat(0.0), values, values * splat(facts.leak)))


@helper
def _note_values(
    work: Workspace, question: Question, standings: Standings, first: int, rows: tuple[int, int], n_kept: int
) -> float:
    """Enter what `_evaluate` found in the standings. Returns the least height of a goal over its ceiling."""
    promise = math.inf
    row = rows[0]
    while row < rows[1]:
        start, row = row, _goal_end(work, question, row, rows[1])
        values = splat(-math.inf)
        for member in range(start, row):
            facts = work.facts[member]
            tie = facts.noise + 1e-300 if question.is_strict[facts.condition] else 0.0
            values = larger(values, load(work.values, (n_kept + member - rows[0]) * LANES) + splat(tie))
        store(work.plane, 0, values)
        ceiling = question.ceilings[work.facts[start].condition]
        for lane in range(LANES):
            value = work.plane[lane]
            if value < standings.values[ceiling]:
                standings.values[ceiling] = value
                store(standings.points, ceiling * LANES, load(work.points, (first + lane) * LANES))
                if question.minimizes:
                    standings.ceilings[ceiling] = min(value, standings.ceilings[ceiling])
            promise = min(promise, value - standings.ceilings[ceiling])
    return promise


@helper
def _likeliest_point(work: Workspace, part: Shape, goal: tuple[int, int]) -> Vector:
    """For one condition, the vertex where its plane is lowest. For several, the middle of what they leave."""
    point, least = centre_of(work.cells, part), math.inf
    for vertex in range(part.n_vertices if goal[1] - goal[0] == 1 else 0):
        corner = load(work.cells.corners[part.depth], vertex * LANES)
        value = total(load(work.planes, goal[0] * LANES) * corner)
        if value < least:
            point, least = corner, value
    return point


@helper
def _leading_row(work: Workspace, question: Question, standings: Standings, goal: tuple[int, int]) -> int:
    """Of a goal's conditions that aren't affine, the one that is nearest to ruling it out.

    If all are affine, then its likeliest point settles the goal, and the result is NO_UNIT.
    """
    leader, margin = NO_UNIT, 0.0
    for row in range(goal[0], goal[1]):
        facts = work.facts[row]
        margin = max(margin, facts.margin)
        is_affine = facts.unit_size <= _NEGLIGIBLE * facts.size
        if not is_affine and (leader == NO_UNIT or facts.low > work.facts[leader].low):
            leader = row
    if leader == NO_UNIT:
        ceiling = question.ceilings[work.facts[goal[0]].condition]
        standings.doubts[ceiling] = max(standings.doubts[ceiling], margin)
        standings.floors[ceiling] = min(standings.floors[ceiling], work.facts[goal[0]].low - margin)
    return leader


@subroutine
def judge_goals(
    work: Workspace,
    question: Question,
    standings: Standings,
    rows: tuple[int, int],
    shape: Shape,
    n_kept: int,
    has_twins: bool,
) -> Prospects:
    """Close the goals that are ruled out or settled in a cell. `rows` are its conditions, once rewritten."""
    _bound_conditions(work, shape, rows, n_kept, has_twins)
    n_open = n_points = n_open_goals = 0
    leader, deepest = NO_UNIT, math.inf
    open_part = shape
    row = rows[0]
    while row < rows[1]:
        goal = (row, _goal_end(work, question, row, rows[1]))
        row = goal[1]
        # The first open goal's part is kept out of the way of the others'.
        part = _trim(work, question, standings, shape, goal, TRIMMED + 2 * min(n_open_goals, 1))
        if part.n_vertices == 0:
            continue
        store(work.points, n_points * LANES, _likeliest_point(work, part, goal))
        n_points += 1
        goal_leader = _leading_row(work, question, standings, goal)
        if goal_leader == NO_UNIT:
            continue
        facts = work.facts[goal_leader]
        depth = facts.low - standings.ceilings[question.ceilings[facts.condition]]
        if leader == NO_UNIT or depth < deepest:
            leader, deepest = goal_leader, depth
        n_open_goals += 1
        open_part = part if n_open_goals == 1 and part.n_facets < MOST_FREE_FACETS else shape
        for member in range(goal[0], goal[1]):
            work.facts[member].place = n_kept + n_open
            n_open += 1

    while n_points % LANES:  # Spare lanes try some of the vertices.
        vertex = n_points % LANES * open_part.n_vertices // LANES
        store(work.points, n_points * LANES, load(work.cells.corners[open_part.depth], vertex * LANES))
        n_points += 1
    promise = math.inf
    for first in range(0, n_points, LANES):
        _evaluate(work, first, rows, n_kept)
        promise = min(promise, _note_values(work, question, standings, first, rows, n_kept))

    lane = leader - rows[0]
    if n_open and rows[1] - rows[0] > LANES:  # Other conditions may have been bounded in its lane since.
        _bound_conditions(work, shape, (leader, leader + 1), n_kept, has_twins)
        lane = 0
    return Prospects(n_open, open_part, lane, promise)
