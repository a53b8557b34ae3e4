"""One step of cutting a box: `visit` makes a cell of the cutting tree, and finds the unit that splits it.

A cell is named by its *path*, the sides taken to reach it: 0 where the splitting unit is off, and 1 where it
is on. The stack holds the cells along the current path, one for each depth.

The network's maps are as in `stacked_network.py`, except that a block's map is `n_axes + 2` vectors: a
coefficient for each axis, the constant, and the squared tolerance.
"""

import math
from typing import NamedTuple

import numpy as np

from ...support.arrays import Array
from .. import simd
from .. import stacked_network as stacked
from ..bit_order import byte_shift, lane_of_first_unit, write_bit
from ..jit import helper
from ..simd import LANES, Vector, above, load, magnitude, multiply_add, splat
from ..stacked_network import FIRST_BLOCK, FIRST_WORD, N_BLOCKS, N_CUT, StackedNetwork, gain_of
from .polytope_stack import OFFSET, PLANE_TOLERANCE, Polytopes, clip, measure_heights

# The columns of BoxStack.frames: a cell's vertex count, and the layer and slot of the unit that splits it.
N_VERTICES, LAYER, SLOT = range(3)


class StackTooShallow(Exception):
    """The cutting tree is deeper than the stack. The driver makes a deeper one and starts again."""


class BoxStack(NamedTuple):
    cells: Polytopes
    path: Array
    frames: Array  # (depths, 3)
    undecided: Array  # (depths, blocks): a bit for each unit of the layer that may still cross the cell
    maps: Array  # the base maps, then each layer's current map, then each depth's partial map
    words: Array  # the pattern so far, as working words
    slots: Array  # the units that `_pick` has queued
    terms: Array  # for each of those, the affine map of its output


class Visit(NamedTuple):
    """What `visit` found in a cell. The fields after `layer` describe the split, if there is one."""

    n_regions: int  # 1 if the cell is a region, 2 if both of its halves are, and 0 if it holds more
    layer: int
    slot: int
    n_crossing: int  # how many units of that layer cross the cell
    height_above: float  # the sum of the vertices' heights over the splitting plane
    height_below: float


@helper
def _base_map_at(network: StackedNetwork, n_axes: int, layer: int) -> int:
    return int(network.layers[layer, FIRST_BLOCK] * LANES * (n_axes + 2))


@helper
def current_map_at(network: StackedNetwork, n_axes: int, layer: int) -> int:
    """Where a layer's map on the current cell starts. The first layer's is always its base map."""
    if layer == 0:
        return 0
    return len(network.leaks) * (n_axes + 2) + _base_map_at(network, n_axes, layer)


@helper
def _partial_map_at(network: StackedNetwork, stack: BoxStack, n_axes: int, depth: int) -> int:
    """Where a cell keeps the next layer's map, with the terms of the units that are decided so far."""
    return int((2 * len(network.leaks) + depth * stack.undecided.shape[1] * LANES) * (n_axes + 2))


@helper
def unit_at(maps_at: int, slot: int, n_axes: int) -> int:
    """Where a slot's first coefficient lies. The rest of its map follows at steps of LANES."""
    return maps_at + (slot >> 3) * (n_axes + 2) * LANES + (slot & 7)


@helper
def _pick(stack: BoxStack, n_axes: int, maps_at: int, slot: int, gain: float, count: int) -> int:
    """Queue a unit for `_accumulate`, unless its gain is 0. Returns the queue's new length."""
    at = unit_at(maps_at, slot, n_axes)
    stack.slots[np.uint64(count)] = slot
    for row in range(n_axes + 2):
        factor = gain if row <= n_axes else gain * gain  # The last row is a square.
        stack.terms[np.uint64(count * (n_axes + 2) + row)] = stack.maps[np.uint64(at + row * LANES)] * factor
    return count + int(gain != 0.0)


@helper
def _accumulate(
    network: StackedNetwork, stack: BoxStack, n_axes: int, layer: int, count: int, source: int, target: int
) -> None:
    """Add the queued units of `layer` to the next layer's map at `source`, and write the sum at `target`."""
    offset = network.layers[layer, stacked.WEIGHTS]
    pitch = network.layers[layer, stacked.PITCH]
    for block in range(network.layers[layer + 1, N_BLOCKS]):
        for row in range(n_axes + 2):
            at = (block * (n_axes + 2) + row) * LANES
            summed = load(stack.maps, source + at)
            for term in range(count):
                weight = load(network.weights, offset + block * LANES + stack.slots[term] * pitch)
                factor = splat(stack.terms[np.uint64(term * (n_axes + 2) + row)])
                summed = multiply_add(weight if row <= n_axes else weight * weight, factor, summed)
            simd.store(stack.maps, target + at, summed)


@helper
def block_range(stack: BoxStack, n_axes: int, depth: int, at: int) -> tuple[Vector, Vector]:
    """The least and greatest values on a cell of the eight units whose map is at `at`."""
    corners = stack.cells.corners[depth]
    low, high = splat(math.inf), splat(-math.inf)
    for vertex in range(stack.frames[depth, N_VERTICES]):
        value = load(stack.maps, at + n_axes * LANES)
        for axis in range(n_axes):
            value = multiply_add(load(stack.maps, at + axis * LANES), splat(corners[vertex, axis]), value)
        low, high = simd.smaller(value, low), simd.larger(value, high)
    return low, high


@helper
def _open_layer(network: StackedNetwork, stack: BoxStack, n_axes: int, depth: int, layer: int) -> int:
    """Mark a layer's units as undecided, and queue the carried ones. Returns the queue's length."""
    n_cut = network.layers[layer, N_CUT]
    for block in range(n_cut):
        stack.undecided[depth, block] = 0xFF
    maps_at = current_map_at(network, n_axes, layer)
    n_picked = 0
    for slot in range(n_cut * LANES, network.layers[layer, N_BLOCKS] * LANES):
        n_picked = _pick(stack, n_axes, maps_at, slot, gain_of(network, layer, slot, 0), n_picked)
    return n_picked


@helper
def _decide_units_that_miss(
    network: StackedNetwork, stack: BoxStack, n_axes: int, depth: int, layer: int, n_picked: int
) -> tuple[int, int, int]:
    """Write the bits of the undecided units that keep one sign on the cell, and queue those units.

    Returns the queue's length, the number of units that cross the cell, and the slot of the first of them.
    """
    maps_at = current_map_at(network, n_axes, layer)
    n_crossing = first_slot = 0
    for block in range(network.layers[layer, N_CUT]):
        undecided = stack.undecided[depth, block]
        if not undecided:
            continue
        at = unit_at(maps_at, block * LANES, n_axes)
        low, high = block_range(stack, n_axes, depth, at)
        tolerance2 = load(stack.maps, at + (n_axes + 1) * LANES)
        on = undecided & above(high * magnitude(high), tolerance2)
        crossing = on & above(splat(0.0) - tolerance2, low * magnitude(low))
        stack.undecided[depth, block] = crossing
        word = network.layers[layer, FIRST_WORD] + (block >> 3)
        stack.words[word] = stack.words[word] & ~(undecided << byte_shift(block)) | on << byte_shift(block)
        if crossing:
            if n_crossing == 0:
                first_slot = block * LANES + lane_of_first_unit(crossing)
            n_crossing += simd.count_bits(crossing)
        if layer + 1 == len(network.layers):
            continue
        passing = (undecided if network.layers[layer, stacked.LEAKY] else on) & ~crossing
        while passing:
            lane = simd.lowest_bit(passing)
            passing &= passing - 1
            gain = gain_of(network, layer, block * LANES + lane, (on >> lane) & 1)
            n_picked = _pick(stack, n_axes, maps_at, block * LANES + lane, gain, n_picked)
    return n_picked, n_crossing, first_slot


@helper
def _decide_unit(
    network: StackedNetwork, stack: BoxStack, n_axes: int, layer: int, slot: int, on: int
) -> int:
    """Write one unit's bit, and start a new queue with that unit. Returns the queue's length."""
    write_bit(stack.words, network.layers[layer, FIRST_WORD], slot, on)
    if layer + 1 == len(network.layers):
        return 0
    gain = gain_of(network, layer, slot, on)
    return _pick(stack, n_axes, current_map_at(network, n_axes, layer), slot, gain, 0)


@helper
def _set_cutting_plane(stack: BoxStack, n_axes: int, depth: int, at: int) -> None:
    """Make the unit whose map is at `at` the plane that cuts the cell at `depth`."""
    plane = stack.cells.planes[2 * n_axes + depth]
    for axis in range(n_axes):
        plane[axis] = stack.maps[at + axis * LANES]
    plane[OFFSET] = stack.maps[at + n_axes * LANES]
    plane[PLANE_TOLERANCE] = math.sqrt(stack.maps[at + (n_axes + 1) * LANES])


@helper
def visit(network: StackedNetwork, stack: BoxStack, n_axes: int, depth: int) -> Visit:
    """Make the cell `stack.path[:depth]`, and go on through the layers until some unit splits it.

    Its parent must be the last cell that was visited at the depth before.
    """
    frames = stack.frames
    layer = n_picked = source = 0
    is_new_layer = depth == 0
    if depth > 0:
        parent = depth - 1
        layer = frames[parent, LAYER]
        on = stack.path[parent]
        frames[depth, N_VERTICES] = clip(stack.cells, n_axes, parent, frames[parent, N_VERTICES], 2 * on - 1)
        for block in range(network.layers[layer, N_CUT]):
            stack.undecided[depth, block] = stack.undecided[parent, block]
        n_picked = _decide_unit(network, stack, n_axes, layer, frames[parent, SLOT], on)
        source = _partial_map_at(network, stack, n_axes, parent)

    while True:
        is_last_layer = layer + 1 == len(network.layers)
        if is_new_layer:
            n_picked = _open_layer(network, stack, n_axes, depth, layer)
        n_picked, n_crossing, slot = _decide_units_that_miss(network, stack, n_axes, depth, layer, n_picked)
        if not is_last_layer:
            if is_new_layer:
                source = _base_map_at(network, n_axes, layer + 1)
            if n_crossing:
                target = _partial_map_at(network, stack, n_axes, depth)
            else:
                target = current_map_at(network, n_axes, layer + 1)
            _accumulate(network, stack, n_axes, layer, n_picked, source, target)
            source = target

        is_new_layer = n_crossing == 0
        if is_new_layer:
            if is_last_layer:
                return Visit(1, layer, slot, n_crossing, 0.0, 0.0)
            layer += 1
            continue

        if depth + 1 == len(frames):
            raise StackTooShallow
        stack.undecided[depth, slot >> 3] ^= 1 << (slot & 7)
        _set_cutting_plane(
            stack, n_axes, depth, unit_at(current_map_at(network, n_axes, layer), slot, n_axes)
        )
        is_above, is_below, over, under = measure_heights(
            stack.cells, n_axes, depth, frames[depth, N_VERTICES]
        )
        if is_above and is_below:
            frames[depth, LAYER] = layer
            frames[depth, SLOT] = slot
            n_regions = 2 if is_last_layer and n_crossing == 1 else 0
            return Visit(n_regions, layer, slot, n_crossing, over, under)
        # The unit crosses only within rounding error, so it takes the side on which most of the cell lies.
        on = int(is_above or (not is_below and over > under))
        n_picked = _decide_unit(network, stack, n_axes, layer, slot, on)
