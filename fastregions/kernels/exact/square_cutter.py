"""The depth-first walk that cuts a polygon into the regions of a network, on one thread.

A cell is always split by the first unit that crosses it, and its negative half is cut first, so regions come
out in the order of their patterns. A cell is named by its *path*: the side taken at each split above it.
Replaying a path repeats the same arithmetic, so results don't depend on how threads share the tree.
"""

import math

from ...policy.lowering import TOLERANCE
from ...support.arrays import Array
from ...support.polygons import INTERCEPT, ROUNDING, U_SLOPE, V_SLOPE, PolygonFields
from .. import stacked_network as stacked
from ..bit_order import pack, packbits_slot
from ..jit import ZERO, helper, kernel
from ..simd import LANES
from ..stacked_network import BLOCK, CONSTANT, DU, DV, TOLERANCE2, StackedNetwork
from . import convex_polygon as geometry
from .cell_stack import DONE, OUTPUT_FULL, POLYGON_FULL, STACK_FULL, CellStack
from .convex_polygon import BOTH_SIDES, NEGATIVE, POSITIVE, SQUARE_CORNERS, SQUARE_NORMALS, Line
from .unit_sorting import sort_all_units, sort_crossing_units


@helper
def _walk(
    network: StackedNetwork,
    stack: CellStack,
    out: PolygonFields,
    patterns: Array,
    n_regions: int,
    n_replayed: int,
    root_depth: int,
) -> tuple[int, int, int]:
    """Cut the stack's first cell into regions, and write them after the `n_regions` that `out` holds.

    The first `n_replayed` splits take the sides in `stack.path`. The walk never goes back to any of the
    first `root_depth` splits. Returns (status, the regions now in `out`, the depth where it stopped).
    """
    maps = stack.maps
    # Where the second and third parts of `maps` start.
    complete_maps = len(network.base)
    partial_maps = 2 * len(network.base)
    partial_size = stack.crossing.shape[1] // LANES * BLOCK
    top = layer = depth = ZERO  # the current cell's place on the stack, its layer, and its depth in the tree
    parent = side = ZERO  # the place of the cell that it was cut from, and which side of the cut it is on
    is_new_layer = True
    while True:
        cell = stack.cells[top]
        polygon = stack.polygons[top]
        n = cell.n_vertices
        is_last_layer = layer + 1 == len(network.layers)
        base_at = network.layers[layer, stacked.FIRST_BLOCK] * BLOCK
        next_base_at = base_at + network.layers[layer, stacked.N_BLOCKS] * BLOCK
        map_at = complete_maps + base_at if layer > 0 else base_at

        # 1. Decide the units whose lines miss the cell, and add their outputs to the next layer's map.
        if is_new_layer:
            n_queued, n_crossing = sort_all_units(network, stack, top, layer, map_at)
            sum_so_far = next_base_at
        else:
            n_queued, n_crossing = sort_crossing_units(network, stack, top, parent, layer, map_at, side)
            sum_so_far = partial_maps + parent * partial_size
        if not is_last_layer:
            new_sum = partial_maps + top * partial_size if n_crossing else complete_maps + next_base_at
            stacked.accumulate(network, layer, stack.slots, stack.terms, n_queued, maps, sum_so_far, new_sum)
        cell.n_crossing = n_crossing
        parent = top
        is_new_layer = False

        if n_crossing:
            # 2. Split the cell by the first unit that crosses it.
            if top + 2 >= len(stack.cells):
                return STACK_FULL, n_regions, depth
            if n + 2 > len(polygon):
                return POLYGON_FULL, n_regions, depth
            at = stacked.slot_index(map_at, stack.crossing[top, 0])
            line = Line(maps[at + DU], maps[at + DV], maps[at + CONSTANT], math.sqrt(maps[at + TOLERANCE2]))
            geometry.measure_heights(polygon, n, line, stack.heights)
            side = geometry.side_of(polygon, n, line, stack.heights)
            if side != BOTH_SIDES:
                # The line only grazes the cell, which stays whole. Step 1 now gives the unit this `side`.
                continue
            n_positive, n_negative = geometry.split(
                polygon, n, line, stack.heights, stack.polygons[top + 1], stack.polygons[top + 2]
            )
            side = stack.path[depth] if depth < n_replayed else NEGATIVE
            stack.path[depth] = side
            depth += 1
            # The positive half takes the cell's place. It waits there while the negative half is cut.
            cell.n_vertices = n_positive
            cell.layer = layer
            cell.depth = depth
            if side == NEGATIVE:
                top += 1
                stack.cells[top].n_vertices = n_negative
        elif not is_last_layer:
            # 3. Every unit of this layer is decided, so the next layer is affine on the cell.
            layer += 1
            is_new_layer = True
        else:
            # 4. Every unit is decided, so the cell is a region. Write it, and go back to the last that waits.
            area = geometry.area(polygon, n)
            if n_regions == len(patterns) or not geometry.write_polygon(polygon, n, area, out, n_regions):
                return OUTPUT_FULL, n_regions, depth
            pack(network.word_bits, stack.words, patterns, n_regions)
            _write_outputs(maps, map_at, out, n_regions)
            n_regions += 1
            if top == 0 or stack.cells[top - 1].depth <= root_depth:
                return DONE, n_regions, depth
            top -= 1
            parent = top
            layer = stack.cells[top].layer
            depth = stack.cells[top].depth
            side = stack.path[depth - 1] = POSITIVE
            n_replayed = (
                ZERO  # The walk has left the replayed path, so new splits start on the negative side.
            )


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
    return _walk(network, stack, out, patterns, ZERO, depth, root_depth)


@kernel
def cut_pieces(
    network: StackedNetwork,
    stack: CellStack,
    out: PolygonFields,
    patterns: Array,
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
    n_parts = ZERO
    for piece in range(first_piece, len(areas)):
        if offsets[piece + 1] - offsets[piece] + 2 > stack.polygons.shape[1]:
            return POLYGON_FULL, n_parts, piece
        stack.cells[0].n_vertices = geometry.read_piece(pieces, piece, stack.polygons[0])
        for unit in range(len(mean)):
            at = _carried_unit_at(ZERO, unit)
            scale = 1 / std[unit]
            rounding = values[piece, ROUNDING, unit] + TOLERANCE * abs(mean[unit])
            stack.maps[at + DU] = values[piece, U_SLOPE, unit] * scale
            stack.maps[at + DV] = values[piece, V_SLOPE, unit] * scale
            stack.maps[at + CONSTANT] = (values[piece, INTERCEPT, unit] - mean[unit]) * scale
            stack.maps[at + TOLERANCE2] = (rounding * scale) ** 2
        status, n_after, _ = _walk(network, stack, out, patterns, n_parts, ZERO, ZERO)
        if status != DONE:
            return status, n_parts, piece
        for part in range(n_parts, n_after):
            parents[part] = piece
        n_parts = n_after
    return DONE, n_parts, len(areas)
