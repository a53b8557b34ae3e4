"""The depth-first walk that cuts a polygon into the regions of a network, on one thread.

A cell is always split by the first unit that crosses it, and its negative half is cut first, so regions come
out in the order of their patterns. A cell is named by its *path*: the side taken at each split above it.
Replaying a path repeats the same arithmetic, so results don't depend on how threads share the tree.
"""

import math

import numpy as np

from ...policy.lowering import TOLERANCE
from ...support.arrays import Array
from ...support.polygons import INTERCEPT, ROUNDING, U_SLOPE, V_SLOPE, PolygonFields
from .. import stacked_network as stacked
from ..bit_order import packbits_slot
from ..jit import helper, kernel
from ..simd import LANES
from ..stacked_network import BLOCK, CONSTANT, DU, DV, TOLERANCE2, StackedNetwork
from . import convex_polygon as geometry
from .cell_stack import DONE, OUTPUT_FULL, POLYGON_FULL, STACK_FULL, CellStack
from .convex_polygon import BOTH_SIDES, NEGATIVE, POSITIVE, SQUARE_CORNERS, SQUARE_NORMALS, Line
from .running_pattern import write_pattern
from .unit_sorting import sort_all_units, sort_crossing_units


@helper
def _walk(
    network: StackedNetwork,
    stack: CellStack,
    out: PolygonFields,
    patterns: Array,
    quota: Array,
    n_regions: int,
    n_replayed: int,
    root_depth: int,
) -> tuple[int, int, int]:
    """Cut the stack's first cell into regions, and write them after the `n_regions` that `out` holds.

    The first `n_replayed` splits take the sides in `stack.path`. The walk never goes back to any of the
    first `root_depth` splits. It stops early if `out` holds over `quota[0]` regions for each level of its
    depth, and another thread may lower that number. Returns (status, the regions now in `out`, its depth).
    """
    maps = stack.maps
    partial_size = stack.units.shape[1] // LANES * BLOCK
    top = depth = 0  # the current cell's place on the stack, and its depth in the tree
    stack.cells[0].layer = 0
    parent = side = 0  # the place of the cell that it was cut from, and which side of the cut it is on
    map_at = 0  # where the layer's complete map starts, when the cell enters it
    is_new_layer = True
    # Each place on the stack gets a row of `polygons` when it is first reached, and one row is kept spare.
    stack.cells[0].outline, spare_row, n_rows = 0, 1, 2
    stack.words[-1] = 0  # No unit sets the bits beyond the pattern's end.
    while True:
        cell = stack.cells[np.uint64(top)]
        layer, polygon, n = cell.layer, stack.polygons[cell.outline], cell.n_vertices
        is_last_layer = layer + 1 == len(network.layers)

        # 1. Decide the units whose lines miss the cell, and add their outputs to the next layer's map.
        if is_new_layer:
            n_queued, n_crossing = sort_all_units(network, stack, top, layer, map_at, polygon, n)
            shape = network.layers[np.uint64(layer)]
            sum_at = (shape[stacked.FIRST_BLOCK] + shape[stacked.N_BLOCKS]) * BLOCK  # the next layer's base
        else:
            n_queued, n_crossing = sort_crossing_units(network, stack, top, parent, side, polygon, n)
            sum_at = stack.cells[np.uint64(parent)].sum_at
        if n_queued:
            own_sum_at = len(network.base) + top * partial_size
            stacked.accumulate(network, layer, stack.units[-1], n_queued, maps, sum_at, own_sum_at)
            sum_at = own_sum_at
        cell.n_crossing, cell.sum_at = n_crossing, sum_at
        parent = top
        is_new_layer = False

        if n_crossing:
            # 2. Split the cell by the first unit that crosses it.
            if top + 1 == len(stack.cells):
                return STACK_FULL, n_regions, depth
            if n + 2 > len(polygon):
                return POLYGON_FULL, n_regions, depth
            unit = stack.units[np.uint64(top), 0]
            line = Line(unit.du, unit.dv, unit.constant, math.sqrt(unit.tolerance2))
            highest, lowest = geometry.measure_heights(polygon, n, line)
            side = geometry.side_of(polygon, n, line, highest, lowest)
            if side != BOTH_SIDES:
                # The line only grazes the cell, which stays whole. Step 1 now gives the unit this `side`.
                continue
            # The positive half takes the cell's place. It waits there while the negative half is cut.
            half = stack.cells[np.uint64(top + 1)]
            if n_rows == top + 2:
                half.outline = n_rows
                n_rows += 1
            cell.outline, spare_row = spare_row, cell.outline
            positive, negative = stack.polygons[cell.outline], stack.polygons[half.outline]
            sizes = geometry.split(polygon, n, line, highest, lowest, positive, negative)
            cell.n_vertices, half.n_vertices = sizes
            side = stack.path[np.uint64(depth)] if depth < n_replayed else NEGATIVE
            stack.path[np.uint64(depth)] = side
            depth += 1
            cell.depth, half.layer = depth, layer
            if side == NEGATIVE:
                top += 1
        elif not is_last_layer:
            # 3. Every unit of this layer is decided, so the next layer is affine on the cell.
            cell.layer += 1
            map_at = sum_at
            is_new_layer = True
        else:
            # 4. Every unit is decided, so the cell is a region. Write it, and go back to the last that waits.
            if n_regions > quota[0] * (depth + 1) or not geometry.write_polygon(polygon, n, out, n_regions):
                return OUTPUT_FULL, n_regions, depth
            write_pattern(stack.words, patterns, n_regions)
            _write_outputs(maps, map_at, out, n_regions)
            n_regions += 1
            if top == 0 or stack.cells[np.uint64(top - 1)].depth <= root_depth:
                return DONE, n_regions, depth
            top = parent = top - 1
            depth = stack.cells[np.uint64(top)].depth
            side = stack.path[np.uint64(depth - 1)] = POSITIVE
            # The walk has left the replayed path, so new splits start on the negative side.
            n_replayed = 0


@helper
def _carried_unit_at(map_at: int, unit: int) -> int:
    """Where a unit lies in the map of a layer of inputs or of outputs, whose first block is left empty."""
    return stacked.slot_index(map_at, packbits_slot(LANES + unit))


@helper
def _write_outputs(maps: Array, map_at: int, out: PolygonFields, region: int) -> None:
    """If `out` has room for values, give a region those of the last layer, which is then the output."""
    _, _, _, _, values = out
    for unit in range(values.shape[2]):
        at = _carried_unit_at(map_at, unit)
        values[region, U_SLOPE, unit] = maps[at + DU]
        values[region, V_SLOPE, unit] = maps[at + DV]
        values[region, INTERCEPT, unit] = maps[at + CONSTANT]
        values[region, ROUNDING, unit] = math.sqrt(maps[at + TOLERANCE2])


@kernel
def cut_subtree(
    network: StackedNetwork,
    stack: CellStack,
    out: PolygonFields,
    patterns: Array,
    quota: Array,
    depth: int,
    root_depth: int,
) -> tuple[int, int, int]:
    """Write the regions from the cell `stack.path[:depth]` on, within its ancestor at `root_depth`.

    Returns (status, regions written, depth). If the output is full, `stack.path[:depth]` is the next region.
    """
    for i in range(4):
        corner = stack.polygons[0, i]
        corner.u, corner.v = SQUARE_CORNERS[i, 0], SQUARE_CORNERS[i, 1]
        corner.normal_u, corner.normal_v = SQUARE_NORMALS[i, 0], SQUARE_NORMALS[i, 1]
    stack.cells[0].n_vertices = 4
    return _walk(network, stack, out, patterns, quota, 0, depth, root_depth)


@kernel
def cut_pieces(
    network: StackedNetwork,
    stack: CellStack,
    out: PolygonFields,
    patterns: Array,
    quota: Array,
    parents: Array,
    pieces: PolygonFields,
    first_piece: int,
    mean: Array,
    std: Array,
) -> tuple[int, int, int]:
    """Cut pieces, from `first_piece` on, by a network whose first layer stands for its inputs.

    The inputs are a piece's values, normalised by `mean` and `std`. `parents` gets the piece that each part
    came from. Returns (status, parts written, the first piece that isn't done).
    """
    _, offsets, areas, _, values = pieces
    n_parts = 0
    for piece in range(first_piece, len(areas)):
        if offsets[piece + 1] - offsets[piece] + 2 > stack.polygons.shape[1]:
            return POLYGON_FULL, n_parts, piece
        stack.cells[0].n_vertices = geometry.read_piece(pieces, piece, stack.polygons[0])
        for unit in range(len(mean)):
            at = _carried_unit_at(0, unit)
            scale = 1 / std[unit]
            rounding = values[piece, ROUNDING, unit] + TOLERANCE * abs(mean[unit])
            stack.maps[at + DU] = values[piece, U_SLOPE, unit] * scale
            stack.maps[at + DV] = values[piece, V_SLOPE, unit] * scale
            stack.maps[at + CONSTANT] = (values[piece, INTERCEPT, unit] - mean[unit]) * scale
            stack.maps[at + TOLERANCE2] = (rounding * scale) ** 2
        status, n_after, _ = _walk(network, stack, out, patterns, quota, n_parts, 0, 0)
        if status != DONE:
            return status, n_parts, piece
        for part in range(n_parts, n_after):
            parents[part] = piece
        n_parts = n_after
    return DONE, n_parts, len(areas)
