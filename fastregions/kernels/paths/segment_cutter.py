"""Cut straight segments exactly at the units' boundaries, in any dimension.

The network's first layer carries the inputs: their map is written anew for each piece, with
u running from 0 to 1 along the segment.
"""

import math
from typing import NamedTuple

from ...policy.lowering import TOLERANCE
from ...support.arrays import Array
from ..bit_order import byte_shift, pack, packbits_slot
from ..jit import ZERO, helper, kernel
from ..sampling.pattern_table import Table, clear, intern
from ..simd import LANES
from ..stacked_network import (
    BLOCK,
    CONSTANT,
    DU,
    FIRST_BLOCK,
    FIRST_WORD,
    N_CUT,
    TOLERANCE2,
    StackedNetwork,
    accumulate,
    pick_layer,
    slot_index,
)


class Scratch(NamedTuple):
    maps: Array  # the base maps, then the current ones
    words: Array
    pattern: Array
    slots: Array
    terms: Array


@helper
def _side(start: float, slope: float, tolerance: float, u: float, until: float) -> tuple[bool, float]:
    """Whether `start + slope * u` is positive just after u, and `until` cut short where that ends."""
    value, end = start + slope * u, start + slope
    if abs(value) <= tolerance:
        return end > tolerance, until
    if (end < -tolerance) if value > 0 else (end > tolerance):
        until = min(until, -start / slope)
    return value > 0, until


@helper
def _pick_inputs(network: StackedNetwork, scratch: Scratch, ends: Array) -> int:
    for axis in range(ends.shape[1]):
        start, end = ends[0, axis], ends[1, axis]
        scratch.slots[axis] = network.layers[0, N_CUT] * LANES + packbits_slot(axis)
        scratch.terms[4 * axis], scratch.terms[4 * axis + 1] = end - start, 0.0
        scratch.terms[4 * axis + 2] = start
        scratch.terms[4 * axis + 3] = (TOLERANCE * (abs(start) + abs(end))) ** 2
    return len(ends[0])


@kernel
def walk(network: StackedNetwork, scratch: Scratch, table: Table, segments: Array) -> int:
    """The changes of pattern along (n, 2, inputs) `segments`, or -1 if `table` can't hold the patterns."""
    clear(table)
    maps, words = scratch.maps, scratch.words
    changes, previous = 0, -1
    for segment in range(len(segments)):
        u = 0.0
        while u < 1.0:
            for word in range(len(words)):
                words[word] = 0
            count, until = _pick_inputs(network, scratch, segments[segment]), 1.0
            for layer in range(1, len(network.layers)):
                base = network.layers[layer, FIRST_BLOCK] * BLOCK
                maps_at = len(network.base) + base
                accumulate(network, layer - 1, scratch.slots, scratch.terms, count, maps, base, maps_at)
                for slot in range(network.layers[layer, N_CUT] * LANES):
                    at = slot_index(maps_at, slot)
                    on, until = _side(
                        maps[at + CONSTANT], maps[at + DU], math.sqrt(maps[at + TOLERANCE2]), u, until
                    )
                    word = network.layers[layer, FIRST_WORD] + (slot >> 6)
                    words[word] |= (1 if on else 0) << (byte_shift(slot >> 3) + (slot & 7))
                count = pick_layer(network, layer, words, maps, maps_at, scratch.slots, scratch.terms)
            pack(network.word_bits, words, scratch.pattern, ZERO)
            label = intern(table, scratch.pattern, ZERO)
            if label < 0:
                return -1
            changes += previous >= 0 and label != previous
            previous, u = label, max(until, u + 2.0**-52)
    return changes
