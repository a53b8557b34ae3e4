"""The serial worker of the exact method: cut the square depth-first, unit by unit.

A cell is always split by its lowest-numbered crossing unit, negative side first, so regions come
out in pattern order. A node of the tree is named by its *path*, the sides taken to reach it.
Replaying a path repeats the same arithmetic, so results don't depend on how the work is shared.
"""

import math
from typing import NamedTuple

import numpy as np

from ...policy.lowering import TOLERANCE
from ...support.arrays import Array
from ..bit_order import byte_shift, pack, packbits_slot
from ..jit import ZERO, helper, kernel
from ..simd import LANES, above, larger, load, lowest_bit, magnitude, multiply_add, smaller, splat
from ..stacked_network import (
    BLOCK,
    CONSTANT,
    DU,
    DV,
    FIRST_BLOCK,
    FIRST_WORD,
    LEAKY,
    N_BLOCKS,
    N_CUT,
    TOLERANCE2,
    StackedNetwork,
    accumulate,
    gain_of,
    pick,
    pick_carried,
    slot_index,
)
from .polygon_stack import SQUARE, Pieces, area, split, sure_sides

DONE, OUTPUT_FULL, STACK_FULL, POLYGON_FULL = range(4)
# Columns of Stack.frames. DEPTH is the length of the cell's path.
LAYER, N_VERTICES, N_CROSSING, DEPTH = range(4)


class Stack(NamedTuple):
    """Cells that wait their turn, one per frame, and scratch space."""

    frames: Array
    polygons: Array  # (frames + 2, most vertices, 4)
    crossing: Array  # (frames, slots): the units of the frame's layer still undecided
    maps: Array  # the base maps; each layer's current map; each frame's share of the next layer's
    words: Array  # the pattern so far
    path: Array
    values: Array
    slots: Array
    terms: Array


class Output(NamedTuple):
    patterns: Array
    ends: Array  # where each region's vertices end
    areas: Array
    vertices: Array  # (n, 2), or (n, 4) to keep their edges' normals
    values: Array  # (regions, 4, count): the first carried units of the last layer, as in `Pieces`


@helper
def _enter_layer(
    network: StackedNetwork, stack: Stack, top: int, layer: int, maps_at: int
) -> tuple[int, int]:
    """Sort a layer's units into on, off and crossing. Returns (units picked, units crossing)."""
    maps, polygons, leaky = stack.maps, stack.polygons, network.layers[layer, LEAKY]
    feeds = layer + 1 < len(network.layers)
    n_picked = n_crossing = word = ZERO
    for block in range(network.layers[layer, N_CUT]):
        at = maps_at + block * BLOCK
        du, dv, constant = load(maps, at + DU), load(maps, at + DV), load(maps, at + CONSTANT)
        low, high = splat(math.inf), splat(-math.inf)
        for i in range(stack.frames[top, N_VERTICES]):
            u, v = splat(polygons[top, i, 0]), splat(polygons[top, i, 1])
            value = multiply_add(du, u, multiply_add(dv, v, constant))
            low, high = smaller(value, low), larger(value, high)
        tolerance2 = load(maps, at + TOLERANCE2)
        on = above(high * magnitude(high), tolerance2)
        crossing = on & above(splat(0.0) - tolerance2, low * magnitude(low))
        word = (word if block & 7 else 0) | on << byte_shift(block)
        stack.words[network.layers[layer, FIRST_WORD] + (block >> 3)] = word
        decided = ((255 if leaky else on) ^ crossing) if feeds else 0
        while decided:
            lane = lowest_bit(decided)
            decided &= decided - 1
            gain = gain_of(network, layer, block * LANES + lane, (on >> lane) & 1) if leaky else 1.0
            n_picked = pick(maps, at + lane, block * LANES + lane, gain, stack.slots, stack.terms, n_picked)
        if crossing:
            for lane in range(LANES - 1, -1, -1):
                stack.crossing[top, n_crossing] = block * LANES + lane
                n_crossing += (crossing >> lane) & 1
    if feeds:
        n_picked = pick_carried(network, layer, maps, maps_at, stack.slots, stack.terms, n_picked)
    return n_picked, n_crossing


@helper
def _decide(
    network: StackedNetwork, stack: Stack, layer: int, maps_at: int, slot: int, on: int, n_picked: int
) -> int:
    word = network.layers[layer, FIRST_WORD] + (slot >> 6)
    shift = byte_shift(slot >> 3) + (slot & 7)
    stack.words[word] = stack.words[word] & ~(1 << shift) | on << shift
    if layer + 1 == len(network.layers):
        return n_picked
    gain = gain_of(network, layer, slot, on)
    return pick(stack.maps, slot_index(maps_at, slot), slot, gain, stack.slots, stack.terms, n_picked)


@helper
def _narrow(
    network: StackedNetwork, stack: Stack, top: int, source: int, layer: int, maps_at: int, side: int
) -> tuple[int, int]:
    """After a cut, decide the units listed in frame `source` that miss the smaller cell."""
    maps, polygons = stack.maps, stack.polygons
    n_picked = n_crossing = ZERO
    for index in range(stack.frames[top, N_CROSSING]):
        slot = stack.crossing[source, index]
        on = side
        if index > 0:  # the first is the unit that made the cut
            at = slot_index(maps_at, slot)
            low, high = math.inf, -math.inf
            for i in range(stack.frames[top, N_VERTICES]):
                value = maps[at + DU] * polygons[top, i, 0] + maps[at + DV] * polygons[top, i, 1]
                low, high = value if value < low else low, value if value > high else high
            low, high = low + maps[at + CONSTANT], high + maps[at + CONSTANT]
            on = 1 if high * abs(high) > maps[at + TOLERANCE2] else 0
            if on and low * abs(low) < -maps[at + TOLERANCE2]:
                stack.crossing[top, n_crossing] = slot
                n_crossing += 1
                continue
        n_picked = _decide(network, stack, layer, maps_at, slot, on, n_picked)
    return n_picked, n_crossing


@helper
def _emit(network: StackedNetwork, stack: Stack, out: Output, top: int, maps_at: int, region: int) -> None:
    polygons, n, first = stack.polygons, stack.frames[top, N_VERTICES], out.ends[region - 1] if region else 0
    pack(network.word_bits, stack.words, out.patterns, region)
    for i in range(n):
        out.vertices[np.uint64(first + i), 0] = polygons[top, i, 0]
        out.vertices[np.uint64(first + i), 1] = polygons[top, i, 1]
    out.ends[region], out.areas[region] = first + n, area(polygons, top, n)
    for i in range(n if out.values.shape[2] else 0):
        out.vertices[np.uint64(first + i), 2] = polygons[top, i, 2]
        out.vertices[np.uint64(first + i), 3] = polygons[top, i, 3]
    for unit in range(out.values.shape[2]):
        at = slot_index(maps_at, packbits_slot(LANES + unit))
        out.values[region, 0, unit], out.values[region, 1, unit] = stack.maps[at + DU], stack.maps[at + DV]
        out.values[region, 2, unit] = stack.maps[at + CONSTANT]
        out.values[region, 3, unit] = math.sqrt(stack.maps[at + TOLERANCE2])


@helper
def _cut_cell(
    network: StackedNetwork, stack: Stack, out: Output, length: int, floor: int, n_regions: int
) -> tuple[int, int, int]:
    """Cut the polygon in frame 0, adding to the `n_regions` that `out` holds."""
    frames, polygons, maps, values = stack.frames, stack.polygons, stack.maps, stack.values
    current = len(network.base)
    frame_size = (stack.crossing.shape[1] // LANES) * BLOCK
    top = layer = depth = side = source = ZERO
    n_vertices = out.ends[n_regions - 1] if n_regions else ZERO
    entering = True
    while True:
        last = layer + 1 == len(network.layers)
        maps_at = (current if layer else 0) + network.layers[layer, FIRST_BLOCK] * BLOCK
        next_at = (network.layers[layer, FIRST_BLOCK] + network.layers[layer, N_BLOCKS]) * BLOCK
        if entering:
            n_picked, n_crossing = _enter_layer(network, stack, top, layer, maps_at)
        else:
            n_picked, n_crossing = _narrow(network, stack, top, source, layer, maps_at, side)
        if not last:
            so_far = next_at if entering else 2 * current + source * frame_size
            target = 2 * current + top * frame_size if n_crossing else current + next_at
            accumulate(network, layer, stack.slots, stack.terms, n_picked, maps, so_far, target)
        n, source, entering = frames[top, N_VERTICES], top, False
        frames[top, N_CROSSING], frames[top, LAYER], frames[top, DEPTH] = n_crossing, layer, depth

        if n_crossing:
            if top + 2 >= len(frames):
                return STACK_FULL, n_regions, top
            if n + 2 > polygons.shape[1]:
                return POLYGON_FULL, n_regions, top
            at = slot_index(maps_at, stack.crossing[top, 0])
            du, dv, tolerance, total = maps[at + DU], maps[at + DV], math.sqrt(maps[at + TOLERANCE2]), 0.0
            for i in range(n):
                values[i] = du * polygons[top, i, 0] + dv * polygons[top, i, 1] + maps[at + CONSTANT]
                total += values[i]
            sides = sure_sides(polygons, top, n, values, du, dv, tolerance)
            if sides != 3:
                side = 1 if sides == 1 or (sides == 0 and total > 0) else 0
                continue
            n_positive, n_negative = split(polygons, top, n, values, du, dv, tolerance)
            side = stack.path[depth] if depth < length else 0
            stack.path[depth] = side
            depth += 1
            frames[top, N_VERTICES], frames[top, DEPTH] = n_positive, depth
            if side == 0:
                top += 1
                frames[top, N_VERTICES], frames[top, N_CROSSING] = n_negative, n_crossing
        elif not last:
            layer, entering = layer + 1, True
        else:
            if n_regions == len(out.ends) or n_vertices + n > len(out.vertices):
                return OUTPUT_FULL, n_regions, top
            _emit(network, stack, out, top, maps_at, n_regions)
            n_regions, n_vertices = n_regions + 1, n_vertices + n
            if top == 0 or frames[top - 1, DEPTH] <= floor:
                return DONE, n_regions, top
            top -= 1
            layer, depth, source, side, length = frames[top, LAYER], frames[top, DEPTH], top, 1, 0
            stack.path[depth - 1] = 1


@kernel
def cut(network: StackedNetwork, stack: Stack, out: Output, length: int, floor: int) -> tuple[int, int, int]:
    """Emit the square's regions from the node `stack.path[:length]` on, within its ancestor at depth `floor`.

    Returns (status, regions emitted, top frame). On OUTPUT_FULL the frames say what is left.
    """
    for i in range(4):
        for column in range(4):
            stack.polygons[0, i, column] = SQUARE[i, column]
    stack.frames[0, N_VERTICES] = 4
    return _cut_cell(network, stack, out, length, floor, ZERO)


@kernel
def cut_each(
    network: StackedNetwork,
    stack: Stack,
    out: Output,
    pieces: Pieces,
    scaling: Array,
    parents: Array,
    first: int,
) -> tuple[int, int, int]:
    """Cut pieces from `first` on, by a network whose inputs are their values. `scaling` is means, then stds.

    Returns (status, regions emitted, the first piece that isn't done).
    """
    n_regions = ZERO
    for piece in range(first, len(pieces.areas)):
        start, n = pieces.offsets[piece], pieces.offsets[piece + 1] - pieces.offsets[piece]
        if n + 2 > stack.polygons.shape[1]:
            return POLYGON_FULL, n_regions, piece
        for i in range(n):
            for column in range(4):
                stack.polygons[0, i, column] = pieces.vertices[start + i, column]
        stack.frames[0, N_VERTICES] = n
        for unit in range(scaling.shape[1]):
            at, mean, scale = (
                slot_index(ZERO, packbits_slot(LANES + unit)),
                scaling[0, unit],
                1 / scaling[1, unit],
            )
            stack.maps[at + DU] = pieces.values[piece, 0, unit] * scale
            stack.maps[at + DV] = pieces.values[piece, 1, unit] * scale
            stack.maps[at + CONSTANT] = (pieces.values[piece, 2, unit] - mean) * scale
            stack.maps[at + TOLERANCE2] = (
                (pieces.values[piece, 3, unit] + TOLERANCE * abs(mean)) * scale
            ) ** 2
        status, count, _ = _cut_cell(network, stack, out, ZERO, ZERO, n_regions)
        if status != DONE:
            return status, n_regions, piece
        for region in range(n_regions, count):
            parents[region] = piece
        n_regions = count
    return DONE, n_regions, len(pieces.areas)
