"""Sort a layer's units into those that are on all over a cell, off all over it, and crossing it.

An affine function has its extremes on a convex polygon at vertices, so only those are tested. A unit that is
on or off is *decided*: its bit is set in `stack.words`, and its output is queued for the next layer. The
others are listed in `stack.crossing`. Maps hold squared tolerances, so it is `height * abs(height)` that is
compared with them.

`map_at` is where the layer's affine map starts in `stack.maps`.
"""

import math

from .. import stacked_network as stacked
from ..bit_order import byte_shift, write_bit
from ..jit import ZERO, helper
from ..simd import LANES, above, larger, load, lowest_bit, magnitude, multiply_add, smaller, splat
from ..stacked_network import BLOCK, CONSTANT, DU, DV, FIRST_WORD, TOLERANCE2, StackedNetwork
from .cell_stack import CellStack

_ALL_LANES = (1 << LANES) - 1


@helper
def sort_all_units(
    network: StackedNetwork, stack: CellStack, top: int, layer: int, map_at: int
) -> tuple[int, int]:
    """Sort every unit of a layer on cell `top`, eight at a time. Returns (units queued, units crossing)."""
    maps = stack.maps
    polygon = stack.polygons[top]
    is_leaky = network.layers[layer, stacked.LEAKY]
    has_next_layer = layer + 1 < len(network.layers)
    n_queued = n_crossing = word = ZERO
    for block in range(network.layers[layer, stacked.N_CUT]):
        at = map_at + block * BLOCK
        du, dv, constant = load(maps, at + DU), load(maps, at + DV), load(maps, at + CONSTANT)
        low, high = splat(math.inf), splat(-math.inf)
        for i in range(stack.cells[top].n_vertices):
            height = multiply_add(du, splat(polygon[i].u), multiply_add(dv, splat(polygon[i].v), constant))
            low, high = smaller(height, low), larger(height, high)

        # These masks have a bit for each lane. A crossing unit counts as on until it is decided.
        tolerance2 = load(maps, at + TOLERANCE2)
        on = above(high * magnitude(high), tolerance2)
        crossing = on & above(splat(0.0) - tolerance2, low * magnitude(low))
        if block & 7 == 0:  # eight blocks fill a word
            word = ZERO
        word |= on << byte_shift(block)
        stack.words[network.layers[layer, FIRST_WORD] + (block >> 3)] = word

        to_queue = (_ALL_LANES if is_leaky else on) ^ crossing  # a ReLU that is off adds nothing
        while has_next_layer and to_queue:
            lane = lowest_bit(to_queue)
            to_queue &= to_queue - 1
            slot = block * LANES + lane
            gain = stacked.gain_of(network, layer, slot, (on >> lane) & 1) if is_leaky else 1.0
            n_queued = stacked.pick(maps, at + lane, slot, gain, stack.slots, stack.terms, n_queued)
        if crossing:
            for lane in range(LANES - 1, -1, -1):  # a block's first unit is in its last lane
                # To avoid a branch, every slot is written, and is overwritten unless it crosses.
                stack.crossing[top, n_crossing] = block * LANES + lane
                n_crossing += (crossing >> lane) & 1
    if has_next_layer:
        n_queued = stacked.pick_carried(network, layer, maps, map_at, stack.slots, stack.terms, n_queued)
    return n_queued, n_crossing


@helper
def sort_crossing_units(
    network: StackedNetwork, stack: CellStack, top: int, parent: int, layer: int, map_at: int, side: int
) -> tuple[int, int]:
    """Sort again the units that crossed cell `parent`, on the part of it that is cell `top`.

    The first of them made the cut, and the cell is on its `side`. Returns (units queued, units crossing).
    """
    maps = stack.maps
    polygon = stack.polygons[top]
    n_queued = n_crossing = ZERO
    for index in range(stack.cells[parent].n_crossing):
        slot = stack.crossing[parent, index]
        at = stacked.slot_index(map_at, slot)
        bit = side
        if index > 0:
            low, high = math.inf, -math.inf
            for i in range(stack.cells[top].n_vertices):
                height = maps[at + DU] * polygon[i].u + maps[at + DV] * polygon[i].v
                low = height if height < low else low
                high = height if height > high else high
            low, high = low + maps[at + CONSTANT], high + maps[at + CONSTANT]
            bit = 1 if high * abs(high) > maps[at + TOLERANCE2] else 0
            if bit and low * abs(low) < -maps[at + TOLERANCE2]:
                stack.crossing[top, n_crossing] = slot
                n_crossing += 1
                continue

        write_bit(stack.words, network.layers[layer, FIRST_WORD], slot, bit)
        if layer + 1 < len(network.layers):
            gain = stacked.gain_of(network, layer, slot, bit)
            n_queued = stacked.pick(maps, at, slot, gain, stack.slots, stack.terms, n_queued)
    return n_queued, n_crossing
