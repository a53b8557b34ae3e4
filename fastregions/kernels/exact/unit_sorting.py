"""Sort a layer's units into those that are on all over a cell, off all over it, and crossing it.

An affine function has its extremes on a convex polygon at vertices, so only those are tested. A unit that is
on or off is *decided*: its bit is set in `stack.words`, and its output is queued for the next layer. The
others are listed in the cell's row of `stack.units`, and count as on until they are decided. Maps hold
squared tolerances, so it is `height * abs(height)` that is compared with them.
"""

import numpy as np

from ...support.arrays import Array
from .. import simd
from .. import stacked_network as stacked
from ..bit_order import packbits_slot
from ..jit import helper
from ..simd import LANES, above, load, magnitude, multiply_add, splat
from ..stacked_network import BLOCK, CONSTANT, DU, DV, FIRST_WORD, LEAKY, N_BITS, TOLERANCE2, StackedNetwork
from .cell_stack import CellStack
from .running_pattern import bytes_reversed, set_bits


@helper
def _test_blocks(maps: Array, map_at: int, n_blocks: int, polygon: Array, n: int) -> tuple[int, int]:
    """Test up to eight blocks of units. Returns the slots that are on somewhere, and those that cross.

    Each is a word whose lowest bit is the first slot's. With its bytes reversed, it is part of a pattern.
    """
    positive = negative = 0
    for block in range(n_blocks):
        at = map_at + block * BLOCK
        du, dv, constant = load(maps, at + DU), load(maps, at + DV), load(maps, at + CONSTANT)
        low = high = multiply_add(du, splat(polygon[0].u), multiply_add(dv, splat(polygon[0].v), constant))
        for i in range(1, n):
            height = multiply_add(du, splat(polygon[i].u), multiply_add(dv, splat(polygon[i].v), constant))
            low, high = simd.smaller(height, low), simd.larger(height, high)
        tolerance2 = load(maps, at + TOLERANCE2)
        positive |= above(high * magnitude(high), tolerance2) << (block * LANES)
        negative |= above(splat(0.0) - tolerance2, low * magnitude(low)) << (block * LANES)
    return positive, positive & negative


@helper
def sort_all_units(
    network: StackedNetwork, stack: CellStack, top: int, layer: int, map_at: int, polygon: Array, n: int
) -> tuple[int, int]:
    """Sort every unit of a layer, whose map starts at `map_at`, on cell `top`, whose outline is `polygon`.

    Returns (units queued, units crossing).
    """
    maps, crossing, queue = stack.maps, stack.units[np.uint64(top)], stack.units[-1]
    shape = network.layers[np.uint64(layer)]
    has_next_layer = layer + 1 < len(network.layers)
    n_queued = n_crossing = 0
    for word in range((shape[N_BITS] + 63) >> 6):
        first = 64 * word
        n_units = min(64, shape[N_BITS] - first)
        on, crosses = _test_blocks(maps, map_at + 8 * word * BLOCK, (n_units + 7) >> 3, polygon, n)
        first_bit = network.word_bits[np.uint64(shape[FIRST_WORD] + word)]
        set_bits(stack.words, first_bit, bytes_reversed(on), n_units)

        # A ReLU that is off adds nothing.
        to_queue = (bytes_reversed(-1 << (64 - n_units)) if shape[LEAKY] else on) ^ crosses
        while has_next_layer and to_queue:
            bit = simd.lowest_bit(to_queue)
            to_queue &= to_queue - 1
            slot = first + bit
            gain = stacked.gain_of(network, layer, slot, (on >> bit) & 1) if shape[LEAKY] else 1.0
            n_queued = stacked.enqueue(queue, n_queued, slot, stacked.unit_map(maps, map_at, slot), gain)

        to_list = bytes_reversed(crosses)
        while to_list:
            bit = simd.highest_bit(to_list)  # that of the first unit
            to_list ^= 1 << bit
            slot = packbits_slot(first + 63 - bit)
            affine_map = stacked.unit_map(maps, map_at, slot)
            n_crossing = stacked.enqueue(crossing, n_crossing, slot, affine_map, 1.0)
    if has_next_layer:
        n_queued = stacked.enqueue_carried(network, layer, maps, map_at, queue, n_queued)
    return n_queued, n_crossing


@helper
def sort_crossing_units(
    network: StackedNetwork, stack: CellStack, top: int, parent: int, side: int, polygon: Array, n: int
) -> tuple[int, int]:
    """Sort again the units that crossed cell `parent`, on the part of it that is cell `top`.

    The first of them made the cut, and the cell is on its `side`. Returns (units queued, units crossing).
    """
    whole, units = stack.cells[np.uint64(parent)], stack.units[np.uint64(parent)]
    crossing, queue = stack.units[np.uint64(top)], stack.units[-1]
    layer = whole.layer
    shape = network.layers[np.uint64(layer)]
    first_bit, is_leaky = network.word_bits[np.uint64(shape[FIRST_WORD])], shape[LEAKY]
    n_queued = n_crossing = 0
    for index in range(whole.n_crossing):
        unit, slot = units[index], units[index].slot
        affine_map = du, dv, constant, tolerance2 = unit.du, unit.dv, unit.constant, unit.tolerance2
        on, crosses = side, 0
        # To avoid branches, a unit is written to both lists, and is overwritten where it doesn't belong.
        if index > 0:
            low = high = du * polygon[0].u + dv * polygon[0].v
            for i in range(1, n):
                height = du * polygon[i].u + dv * polygon[i].v
                low = height if height < low else low
                high = height if height > high else high
            low, high = low + constant, high + constant
            on = int(high * abs(high) > tolerance2)
            crosses = on & (low * abs(low) < -tolerance2)
            stacked.enqueue(crossing, n_crossing, slot, affine_map, 1.0)
            n_crossing += crosses
        set_bits(stack.words, first_bit + packbits_slot(slot), on << 63, 1)
        if layer + 1 < len(network.layers):
            gain = stacked.gain_of(network, layer, slot, on) if is_leaky else 1.0
            n_with_unit = stacked.enqueue(queue, n_queued, slot, affine_map, gain)
            n_queued = n_with_unit if (on | is_leaky) ^ crosses else n_queued
    return n_queued, n_crossing
