"""The compiled worker that follows straight segments from one unit's boundary to the next.

The network's first layer stands for its inputs. Their affine map is written anew for each segment, with u
running from 0 to 1 along it.
"""

import math

from ...policy.lowering import TOLERANCE
from ...support.arrays import Array
from .. import stacked_network as stacked
from ..bit_order import packbits_slot, write_bit
from ..jit import helper, kernel
from ..pattern_table import PatternTable, clear, intern_pattern
from ..simd import LANES
from ..stacked_network import BLOCK, CONSTANT, DU, TOLERANCE2, PassBuffers, StackedNetwork


@helper
def _sign_after(start: float, slope: float, tolerance: float, u: float, until: float) -> tuple[int, float]:
    """Return the bit of `start + slope * u` just after u, and `until`, cut short where that bit changes."""
    value = start + slope * u
    end = start + slope
    if abs(value) <= tolerance:
        return int(end > tolerance), until
    if (value > 0 and end < -tolerance) or (value < 0 and end > tolerance):
        until = min(until, -start / slope)
    return int(value > 0), until


@helper
def _enqueue_inputs(buffers: PassBuffers, segment: Array) -> int:
    """Queue the inputs along a (2, inputs) segment, as `pick` queues units. Returns their count."""
    for axis in range(segment.shape[1]):
        start, end = segment[0, axis], segment[1, axis]
        slot = packbits_slot(LANES + axis)  # They follow one empty block of units with bits.
        tolerance = TOLERANCE * (abs(start) + abs(end))
        stacked.enqueue(buffers.queue, axis, slot, (end - start, 0.0, start, tolerance * tolerance), 1.0)
    return len(segment[0])


@helper
def _pattern_after(network: StackedNetwork, buffers: PassBuffers, segment: Array, u: float) -> float:
    """Write the pattern just after u to `buffers.words`, and return the u at which it ends."""
    maps, words, queue = buffers
    n_queued = _enqueue_inputs(buffers, segment)
    until = 1.0
    for layer in range(1, len(network.layers)):
        base_at = network.layers[layer, stacked.FIRST_BLOCK] * BLOCK
        maps_at = len(network.base) + base_at
        stacked.accumulate(network, layer - 1, queue, n_queued, maps, base_at, maps_at)
        for slot in range(network.layers[layer, stacked.N_CUT] * LANES):
            at = stacked.slot_index(maps_at, slot)
            tolerance = math.sqrt(maps[at + TOLERANCE2])
            bit, until = _sign_after(maps[at + CONSTANT], maps[at + DU], tolerance, u, until)
            write_bit(words, network.layers[layer, stacked.FIRST_WORD], slot, bit)
        n_queued = stacked.enqueue_layer(network, layer, words, maps, maps_at, queue)
    return until


@kernel
def count_changes(network: StackedNetwork, buffers: PassBuffers, table: PatternTable, segments: Array) -> int:
    """Count the changes of pattern along (n, 2, inputs) `segments`, and put the patterns in `table`.

    Returns -1 if the table is too small.
    """
    clear(table)
    changes = 0
    previous = -1
    for segment in range(len(segments)):
        u = 0.0
        while u < 1.0:
            until = _pattern_after(network, buffers, segments[segment], u)
            label = intern_pattern(table, network.word_bits, buffers.words)
            if label < 0:
                return -1
            if previous >= 0 and label != previous:
                changes += 1
            previous = label
            u = max(until, u + 2.0**-52)  # Always move on, even if rounding put the boundary behind us.
    return changes
