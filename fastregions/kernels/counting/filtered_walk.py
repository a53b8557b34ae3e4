"""The depth-first walk that counts regions, and pauses whenever floats leave a sign in doubt.

Planes and points are (2, axes + 1) arrays. The row VALUE has the homogeneous coordinates, and the row ERROR a
bound on how far each is from the truth. A bound is 0 only for an exact zero. An overflow makes NaN, which
passes no comparison, and so ends as a doubt.

`axes` is any tuple with an element for each axis, so that Numba unrolls the loops for each dimension.
"""

from typing import NamedTuple

from ...support.arrays import Array
from ..boxes.box_cutter import StackTooShallow
from ..boxes.polytope_stack import FACETS, NEIGHBOURS, Polytopes, clip
from ..jit import helper, kernel
from ..simd import LANES, above, count_bits, load, magnitude, multiply_add, splat
from .unit_table import FIRST_CUT, FIRST_UNIT, LEAST_ERROR, N_KINKS, REACH, WEIGHTS_AT, WIDTH, UnitTable

VALUE, ERROR = range(2)
UNDECIDED = 2  # in place of a bit
ABOVE, BELOW, DOUBTFUL = range(3)  # the rows of Walk.signs
_LARGEST_ERROR = 1e280  # Beyond it, the value may have overflowed.
PAUSED, IN_DOUBT, FINISHED = range(3)
# The columns of Walk.frames. A cell is split by its first open cut, and SIDE is that cut's bit in the half
# that is being walked.
N_VERTICES, STEP, N_OPEN, SIDE = range(4)


class Walk(NamedTuple):
    """The cells on the current path, one for each depth."""

    cells: Polytopes  # only for their links and sides, which say which facets meet at each vertex
    frames: Array  # (depths, 4)
    facets: Array  # planes, numbered as in `cells`, that are positive inside the cell
    vertices: Array  # (depths, most vertices) points
    orientations: Array  # for each vertex, the sign that turns its facets' cofactors into that point
    open_cuts: Array  # (depths, most cuts): those of the cell's step that may still cross it
    open_planes: Array  # (depths, 2, axes + 1, most cuts): their planes
    sums: Array  # (depths, 2, axes + 1, units): the later units' planes, with the terms decided so far
    totals: Array  # (2, axes + 1, units): the plane of each unit's z, up to the current step
    bits: Array  # the pattern so far
    signs: Array  # (3, most vertices, most cuts / 8): where each vertex lies, in a bit for each open cut
    minors: Array  # (2 ** (axes + 1), 2): scratch space for `_place_vertex`
    on_seams: Array  # (room, cuts): patterns of regions that may go on in another start cell
    n_seams: int  # The first facets of the start cell are seams.


@helper
def _copy(source: Array, target: Array, count: int) -> None:
    for index in range(count):
        target[index] = source[index]


@helper
def _widened(value: float, error: float, rounding: float) -> float:
    """A bound that also covers the rounding of `value`, and of the sum of products that it goes into."""
    if (value == 0) & (error == 0):
        return 0.0
    return error + rounding * abs(value) + LEAST_ERROR


@helper
def _product_error(first: float, first_error: float, second: float, second_error: float) -> float:
    return abs(first) * second_error + first_error * (abs(second) + second_error)


@helper
def _affine(z: float, z_error: float, slope: float, intercept: float, rounding: float) -> tuple[float, float]:
    """Returns `slope * z + intercept`, and its error."""
    value = slope * z + intercept
    error = 0.0 if slope == 0 else (abs(slope) + LEAST_ERROR) * _widened(z, z_error, rounding)
    return value, _widened(value, error + _widened(intercept, 0.0, rounding), rounding)


@helper
def _pass_on(table: UnitTable, walk: Walk, n_axes: int, depth: int, step: int, unit: int) -> None:
    """If all the bits of a step's unit are decided, add its output to the later units' planes."""
    shape = table.steps[step]
    choice = 0
    for kink in range(shape[N_KINKS]):
        bit = walk.bits[shape[FIRST_CUT] + kink * shape[WIDTH] + unit]
        if bit == UNDECIDED:
            return
        choice |= bit << kink
    slope = table.pieces[shape[FIRST_UNIT] + unit, choice, 0]
    intercept = table.pieces[shape[FIRST_UNIT] + unit, choice, 1]
    if slope == 0 and intercept == 0:
        return
    reach = shape[REACH]
    weights = table.weights[shape[WEIGHTS_AT] + unit * reach :]
    sizes = table.weight_sizes[shape[WEIGHTS_AT] + unit * reach :]
    for axis in range(n_axes + 1):
        z = walk.totals[:, axis, shape[FIRST_UNIT] + unit]
        constant = intercept if axis == n_axes else 0.0
        value, error = _affine(z[VALUE], z[ERROR], slope, constant, table.rounding)
        values = walk.sums[depth, VALUE, axis, shape[FIRST_UNIT] + shape[WIDTH] :]
        errors = walk.sums[depth, ERROR, axis, shape[FIRST_UNIT] + shape[WIDTH] :]
        for later in range(reach):
            values[later] += weights[later] * value
        for later in range(reach):
            errors[later] += sizes[later] * error


@helper
def _set_bit(table: UnitTable, walk: Walk, n_axes: int, depth: int, cut: int, bit: int) -> None:
    walk.bits[cut] = bit
    step = walk.frames[depth, STEP]
    if table.steps[step, REACH]:
        unit = (cut - table.steps[step, FIRST_CUT]) % table.steps[step, WIDTH]
        _pass_on(table, walk, n_axes, depth, step, unit)


@helper
def _open_next_step(table: UnitTable, walk: Walk, n_axes: int, depth: int) -> None:
    """Every earlier bit is decided on this cell, so the step's units are affine on it."""
    step = walk.frames[depth, STEP] + 1
    shape = table.steps[step]
    walk.frames[depth, STEP] = step
    walk.frames[depth, N_OPEN] = shape[N_KINKS] * shape[WIDTH]
    for index in range(walk.frames[depth, N_OPEN]):
        walk.open_cuts[depth, index] = shape[FIRST_CUT] + index
    walk.bits[shape[FIRST_CUT] : shape[FIRST_CUT] + walk.frames[depth, N_OPEN]] = UNDECIDED
    for axis in range(n_axes + 1):
        z = walk.sums[depth, VALUE, axis, shape[FIRST_UNIT] :]
        z_errors = walk.sums[depth, ERROR, axis, shape[FIRST_UNIT] :]
        if shape[REACH]:
            _copy(z, walk.totals[VALUE, axis, shape[FIRST_UNIT] :], shape[WIDTH])
            _copy(z_errors, walk.totals[ERROR, axis, shape[FIRST_UNIT] :], shape[WIDTH])
        for kink in range(shape[N_KINKS]):
            sides = table.cuts[0, shape[FIRST_CUT] + kink * shape[WIDTH] :]
            offsets = table.cuts[1, shape[FIRST_CUT] + kink * shape[WIDTH] :]
            values = walk.open_planes[depth, VALUE, axis, kink * shape[WIDTH] :]
            errors = walk.open_planes[depth, ERROR, axis, kink * shape[WIDTH] :]
            for unit in range(shape[WIDTH]):
                offset = offsets[unit] if axis == n_axes else 0.0
                values[unit], errors[unit] = _affine(
                    z[unit], z_errors[unit], sides[unit], offset, table.rounding
                )
    if shape[N_KINKS] == 0:
        for unit in range(shape[WIDTH]):
            _pass_on(table, walk, n_axes, depth, step, unit)


@helper
def _find_signs(walk: Walk, n_axes: int, depth: int) -> bool:
    """Fill `walk.signs` for the cell at `depth`, eight cuts at a time. Returns whether all are sure."""
    n_open = walk.frames[depth, N_OPEN]
    any_doubts = 0
    for block in range((n_open + LANES - 1) // LANES):
        in_use = (1 << min(n_open - block * LANES, LANES)) - 1
        for vertex in range(walk.frames[depth, N_VERTICES]):
            point = walk.vertices[depth, vertex]
            height = error = splat(0.0)
            for axis in range(n_axes + 1):
                slope = load(walk.open_planes[depth, VALUE, axis], block * LANES)
                slope_error = load(walk.open_planes[depth, ERROR, axis], block * LANES)
                height = multiply_add(slope, splat(point[VALUE, axis]), height)
                error = multiply_add(magnitude(slope), splat(point[ERROR, axis]), error)
                error = multiply_add(slope_error, splat(abs(point[VALUE, axis]) + point[ERROR, axis]), error)
            is_above, is_below = above(height, error), above(splat(0.0) - error, height)
            is_zero = above(splat(LEAST_ERROR**2 / 2), error)
            is_in_range = above(splat(_LARGEST_ERROR), error)
            doubts = in_use & ~(is_zero | (is_in_range & (is_above | is_below)))
            walk.signs[ABOVE, vertex, block] = is_above
            walk.signs[BELOW, vertex, block] = is_below
            walk.signs[DOUBTFUL, vertex, block] = doubts
            any_doubts |= doubts
    return any_doubts == 0


@helper
def _move_cut(walk: Walk, n_axes: int, depth: int, index: int, new_depth: int, new_index: int) -> None:
    walk.open_cuts[new_depth, new_index] = walk.open_cuts[depth, index]
    for row in range(2):
        for axis in range(n_axes + 1):
            walk.open_planes[new_depth, row, axis, new_index] = walk.open_planes[depth, row, axis, index]


@helper
def _decide_cuts_that_miss(table: UnitTable, walk: Walk, n_axes: int, depth: int) -> int:
    """Leave open only the cuts that cross the cell, and return their number."""
    n_vertices = walk.frames[depth, N_VERTICES]
    n_crossing = reaches_above = reaches_below = 0
    for index in range(walk.frames[depth, N_OPEN]):
        block, lane = index >> 3, index & 7
        if lane == 0:
            reaches_above = reaches_below = 0
            for vertex in range(n_vertices):
                reaches_above |= int(walk.signs[ABOVE, vertex, block])
                reaches_below |= int(walk.signs[BELOW, vertex, block])
        if not ((reaches_above & reaches_below) >> lane) & 1:
            _set_bit(table, walk, n_axes, depth, walk.open_cuts[depth, index], (reaches_above >> lane) & 1)
            continue
        if n_crossing == 0:
            for vertex in range(n_vertices):
                is_above = (walk.signs[ABOVE, vertex, block] >> lane) & 1
                is_below = (walk.signs[BELOW, vertex, block] >> lane) & 1
                walk.cells.sides[depth, vertex] = is_above - is_below
        _move_cut(walk, n_axes, depth, index, depth, n_crossing)
        n_crossing += 1
    walk.frames[depth, N_OPEN] = n_crossing
    return n_crossing


@helper
def _place_vertex(walk: Walk, n_axes: int, depth: int, vertex: int, rounding: float) -> None:
    """Find where a vertex's facets meet, by Laplace expansion, as `rational_planes.cofactors` does.

    A set of k columns is a mask with k bits. Its minor is the determinant of the first k facets on them.
    """
    minors = walk.minors
    minors[0, VALUE], minors[0, ERROR] = 1.0, 0.0
    all_columns = (2 << n_axes) - 1
    for columns in range(1, all_columns):
        row = count_bits(columns) - 1
        facet = walk.facets[walk.cells.links[depth, vertex, FACETS, row]]
        sign = -1.0 if row & 1 else 1.0
        value = error = 0.0
        for column in range(n_axes + 1):
            if (columns >> column) & 1:
                rest = minors[columns ^ (1 << column)]
                value += sign * facet[VALUE, column] * rest[VALUE]
                error += _product_error(facet[VALUE, column], facet[ERROR, column], rest[VALUE], rest[ERROR])
                sign = -sign
        minors[columns, VALUE] = value
        minors[columns, ERROR] = _widened(value, error, rounding)
    sign = float(walk.orientations[depth, vertex])
    for column in range(n_axes + 1):
        walk.vertices[depth, vertex, VALUE, column] = sign * minors[all_columns ^ (1 << column), VALUE]
        walk.vertices[depth, vertex, ERROR, column] = minors[all_columns ^ (1 << column), ERROR]
        sign = -sign


@helper
def _clip_half(walk: Walk, n_axes: int, parent: int, rounding: float) -> None:
    """Make the polytope of the half of a cell that its SIDE names."""
    depth = parent + 1
    side = 2 * walk.frames[parent, SIDE] - 1
    plane = walk.open_planes[parent, :, :, 0]
    steepest = 0.0  # Dividing by it keeps products of facets in range.
    for axis in range(n_axes):
        steepest = max(steepest, abs(plane[VALUE, axis]) + plane[ERROR, axis])
    scale = side / min(steepest, _LARGEST_ERROR)
    new_facet = 2 * n_axes + parent
    for axis in range(n_axes + 1):
        value, error = _affine(plane[VALUE, axis], plane[ERROR, axis], scale, 0.0, rounding)
        walk.facets[new_facet, VALUE, axis] = value
        walk.facets[new_facet, ERROR, axis] = error

    n_vertices = clip(walk.cells, n_axes, parent, walk.frames[parent, N_VERTICES], side)
    walk.frames[depth, N_VERTICES] = n_vertices
    n_kept = 0
    for old in range(walk.frames[parent, N_VERTICES]):
        if walk.cells.sides[parent, old] == side:
            walk.orientations[depth, n_kept] = walk.orientations[parent, old]
            for axis in range(n_axes + 1):
                walk.vertices[depth, n_kept, VALUE, axis] = walk.vertices[parent, old, VALUE, axis]
                walk.vertices[depth, n_kept, ERROR, axis] = walk.vertices[parent, old, ERROR, axis]
            n_kept += 1
    for vertex in range(n_kept, n_vertices):
        # It has the facets of the kept vertex on its edge, but for one. Each of the two is inside the facet
        # that it lacks, and those two determinants differ by a swap of rows, so their orientations differ.
        links = walk.cells.links[depth, vertex]
        for place in range(n_axes):
            if links[FACETS, place] == new_facet:
                walk.orientations[depth, vertex] = -walk.orientations[depth, links[NEIGHBOURS, place]]
        _place_vertex(walk, n_axes, depth, vertex, rounding)


@helper
def _inherit(table: UnitTable, walk: Walk, n_axes: int, parent: int) -> None:
    """Give a half what was known of the network on the whole cell, and the bit of the cut that made it."""
    depth = parent + 1
    step = walk.frames[parent, STEP]
    walk.frames[depth, STEP] = step
    walk.frames[depth, N_OPEN] = walk.frames[parent, N_OPEN] - 1
    for index in range(walk.frames[depth, N_OPEN]):
        _move_cut(walk, n_axes, parent, index + 1, depth, index)
        walk.bits[walk.open_cuts[depth, index]] = UNDECIDED
    later = table.steps[step, FIRST_UNIT] + table.steps[step, WIDTH]
    for row in range(2):
        for axis in range(n_axes + 1):
            source, target = walk.sums[parent, row, axis, later:], walk.sums[depth, row, axis, later:]
            _copy(source, target, len(source))
    _set_bit(table, walk, n_axes, depth, walk.open_cuts[parent, 0], walk.frames[parent, SIDE])


@helper
def _touches_a_seam(walk: Walk, n_axes: int, depth: int) -> bool:
    for vertex in range(walk.frames[depth, N_VERTICES]):
        for place in range(n_axes):
            if walk.cells.links[depth, vertex, FACETS, place] < walk.n_seams:
                return True
    return False


@kernel
def count_cells(
    axes: tuple[int, ...], table: UnitTable, walk: Walk, depth: int, has_signs: bool, most: int
) -> tuple[int, int, int, int]:
    """Walk on from the cell at `depth`, for about `most` regions.

    Returns (status, depth, regions counted, rows written to `walk.on_seams`). After IN_DOUBT, correct the
    doubtful ones of `walk.signs`, and call it again with `has_signs`.
    """
    n_axes = len(axes)
    frames = walk.frames
    count = n_on_seams = 0
    while count < most and n_on_seams < len(walk.on_seams):
        if not has_signs and not _find_signs(walk, n_axes, depth):
            return IN_DOUBT, depth, count, n_on_seams
        has_signs = False
        n_crossing = _decide_cuts_that_miss(table, walk, n_axes, depth)
        is_last_step = frames[depth, STEP] + 1 == len(table.steps)
        if n_crossing == 0 and not is_last_step:
            _open_next_step(table, walk, n_axes, depth)
            continue

        is_done = is_last_step and n_crossing <= 1 and not _touches_a_seam(walk, n_axes, depth)
        if is_done:
            count += 1 + n_crossing  # The halves of a last cut needn't be made.
        elif n_crossing == 0:
            _copy(walk.bits, walk.on_seams[n_on_seams], len(walk.bits))
            n_on_seams += 1
            is_done = True

        if is_done:  # Go back to the last split whose second half is still to come.
            while depth > 0 and frames[depth - 1, SIDE] == 1:
                depth -= 1
            if depth == 0:
                return FINISHED, depth, count, n_on_seams
            frames[depth - 1, SIDE] = 1
        else:
            if depth + 1 == len(frames):
                raise StackTooShallow
            frames[depth, SIDE] = 0
            depth += 1
        _clip_half(walk, n_axes, depth - 1, table.rounding)
        _inherit(table, walk, n_axes, depth - 1)
    return PAUSED, depth, count, n_on_seams
