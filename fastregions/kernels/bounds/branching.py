"""Choose the plane that halves a cell: a unit's own plane, or one across an axis.

Each unstable unit gets a *blame*, an estimate of how much its relaxation loosens the bound of the leading
condition. A cut narrows a unit's range in so far as their planes are parallel. So a cut's score is the sum
over the units of their blame times their squared correlation with it, over the cell's vertices.

Only a unit that reads no unstable unit has a true plane. A cut along it makes that unit stable in each half.
"""

import math

from ...support.arrays import Array
from ..boxes.polytope_stack import MOST_AXES, OFFSET
from ..jit import helper, subroutine
from ..simd import LANES, Vector, load, magnitude, multiply_add, splat, store, total
from .cell_record import NO_UNIT
from .cell_shape import Shape, centre_of
from .workspace import MOST_FREE_FACETS, Workspace

# These were tuned on ACAS Xu and on random networks. They change only the speed, and not by much.
_HANDED_BACK = 0.4  # the share of a unit's influence that the units before it get, through its bounds
_FROM_BELOW = 0.7  # how much a line below a unit counts, beside a line above it
_FEW_UNITS = 24  # With no more unstable units than this, a cell is only cut exactly.
_NARROWEST = 2.0**-12  # Nor is it cut across an axis along which its vertices spread less than this.

# Where two matrices are kept in `Workspace.sums`. For a plane v, the score is v'Bv / v'Cv.
_COVARIANCE, _BLAME = 0, LANES * LANES


@helper
def _assign_blame(work: Workspace, lane: int, n_kept: int) -> None:
    """Fill `blames`, from the coefficients that `pull_back` left in one lane."""
    for at in range(0, n_kept, LANES):
        store(work.blames, at, splat(0.0))
    for place in range(n_kept - 1, -1, -1):
        unit = work.facts[work.kept[place]]
        coefficient = work.on_outputs[place * LANES + lane]
        influence = work.blames[place] + max(-coefficient, _FROM_BELOW * coefficient)
        handed_back = splat(_HANDED_BACK * influence)
        for at in range(0, unit.width, LANES):
            weights = magnitude(load(work.rows, unit.start + LANES + at))
            store(work.blames, at, multiply_add(handed_back, weights, load(work.blames, at)))
        work.blames[place] = influence * unit.chord_height
        if unit.twin_gap < math.inf:
            work.blames[place] += 0.5 * abs(work.on_twins[place * LANES + lane]) * unit.twin_gap


@helper
def _times(work: Workspace, matrix: int, planes: Array, at: int) -> Vector:
    product = splat(0.0)
    for axis in range(MOST_AXES):
        product = multiply_add(load(work.sums, matrix + axis * LANES), splat(planes[at + axis]), product)
    return product


@helper
def _add_outer_product(work: Workspace, matrix: int, vector: Vector, factor: float) -> None:
    store(work.plane, 0, vector * splat(factor))
    for axis in range(MOST_AXES):
        at = matrix + axis * LANES
        store(work.sums, at, multiply_add(vector, splat(work.plane[axis]), load(work.sums, at)))


@subroutine
def choose_plane(work: Workspace, shape: Shape, lane: int, n_kept: int, plane: Array) -> int:
    """Write the plane, for the condition that was last bounded in `lane`. Returns its unit, or NO_UNIT."""
    _assign_blame(work, lane, n_kept)
    for at in range(0, 2 * LANES * LANES, LANES):
        store(work.sums, at, splat(0.0))
    centre = centre_of(work.cells, shape)
    for vertex in range(shape.n_vertices):
        offset = load(work.cells.corners[shape.depth], vertex * LANES) - centre
        _add_outer_product(work, _COVARIANCE, offset, 1.0)
    for place in range(n_kept):
        at = work.kept[place] * LANES
        covariances = _times(work, _COVARIANCE, work.planes, at)
        variance = total(covariances * load(work.planes, at))
        if variance > 0:
            _add_outer_product(work, _BLAME, covariances, work.blames[place] / variance)

    best_place, best_score = 0, -1.0  # The first unit always has a plane.
    for place in range(n_kept):
        unit, at = work.facts[work.kept[place]], work.kept[place] * LANES
        if unit.unit_size == 0:
            variance = total(_times(work, _COVARIANCE, work.planes, at) * load(work.planes, at))
            score = total(_times(work, _BLAME, work.planes, at) * load(work.planes, at)) / variance
            balance = 4 * unit.chord_slope * (1 - unit.chord_slope)  # 1 for a plane through the middle
            score = balance * score + work.blames[place]
            if score > best_score:
                best_place, best_score = place, score
    store(plane, 0, load(work.rows, work.row_starts[best_place]))

    if n_kept > _FEW_UNITS and shape.n_facets < MOST_FREE_FACETS:
        store(work.plane, 0, centre)
        for axis in range(MOST_AXES):
            variance = work.sums[_COVARIANCE + axis * LANES + axis]
            score = work.sums[_BLAME + axis * LANES + axis] / variance
            if variance > shape.n_vertices * _NARROWEST**2 and score > best_score:
                best_place, best_score = NO_UNIT, score
                store(plane, 0, splat(0.0))
                plane[axis], plane[OFFSET] = 1.0, -work.plane[axis]
    return best_place
