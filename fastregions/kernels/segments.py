"""Cut a path of straight segments exactly at the units' boundaries, in any dimension.

The network's first layer stands for the inputs: its map is written anew for each piece, with
u running from 0 to 1 along the segment.
"""

import math
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from .jit import helper, kernel
from .network import (
    BLOCK,
    CONSTANT,
    DU,
    FIRST_BLOCK,
    FIRST_WORD,
    N_BLOCKS,
    TOLERANCE,
    TOLERANCE2,
    Network,
    accumulate,
    aligned,
    byte_shift,
    pick,
    slot_index,
    widest,
)
from .simd import LANES
from .table import Table, intern, new_table

PATTERNS = 1024  # the table's first size


class _Scratch(NamedTuple):
    maps: Array  # the base maps, then the current ones
    key: Array  # (1, words): the working words, then two clip bits per input
    slots: Array
    terms: Array


def cut_path(network: Network, points: Array, clip: float) -> tuple[int, int]:
    """(changes of pattern, distinct patterns) along the path through normalised `points`."""
    blocks, n_words = widest(network), len(network.word_bits) + -(-points.shape[1] // 32)
    scratch = _Scratch(
        aligned(network.base, 2 * len(network.base)),
        np.zeros((1, n_words), np.int64),
        np.empty(blocks * LANES, np.int64),
        np.empty(blocks * BLOCK),
    )
    capacity = PATTERNS
    while (changes := _walk(network, scratch, table := new_table(capacity, n_words), points, clip)) < 0:
        capacity *= 8
    return changes, int(table.size[0])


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
def _pick_inputs(scratch: _Scratch, points: Array, segment: int, clip: float, u: float) -> tuple[int, float]:
    until, n_words = 1.0, scratch.key.shape[1]
    for axis in range(points.shape[1]):
        start, end = points[segment, axis], points[segment + 1, axis]
        slope, size = end - start, abs(start) + abs(end)
        if clip < math.inf:
            over, until = _side(start - clip, slope, TOLERANCE * (size + clip), u, until)
            under, until = _side(-start - clip, -slope, TOLERANCE * (size + clip), u, until)
            scratch.key[0, n_words - 1 - (axis >> 5)] |= (2 * over + under) << 2 * (axis & 31)
            if over or under:
                start, slope, size = clip if over else -clip, 0.0, clip
        scratch.slots[axis] = axis ^ 7
        scratch.terms[4 * axis], scratch.terms[4 * axis + 1] = slope, 0.0
        scratch.terms[4 * axis + 2], scratch.terms[4 * axis + 3] = start, (TOLERANCE * size) ** 2
    return points.shape[1], until


@kernel
def _walk(network: Network, scratch: _Scratch, table: Table, points: Array, clip: float) -> int:
    """Returns the number of changes, or -1 if the table is too small."""
    maps, key = scratch.maps, scratch.key
    changes, previous = 0, -1
    for segment in range(len(points) - 1):
        u = 0.0
        while u < 1.0:
            for word in range(key.shape[1]):
                key[0, word] = 0
            count, until = _pick_inputs(scratch, points, segment, clip, u)
            for layer in range(1, len(network.layers)):
                base = network.layers[layer, FIRST_BLOCK] * BLOCK
                maps_at = len(network.base) + base
                accumulate(network, layer - 1, scratch.slots, scratch.terms, count, maps, base, maps_at)
                count -= count
                for slot in range(network.layers[layer, N_BLOCKS] * LANES):
                    at = slot_index(maps_at, slot)
                    on, until = _side(
                        maps[at + CONSTANT], maps[at + DU], math.sqrt(maps[at + TOLERANCE2]), u, until
                    )
                    word = network.layers[layer, FIRST_WORD] + (slot >> 6)
                    key[0, word] |= (1 if on else 0) << (byte_shift(slot >> 3) + (slot & 7))
                    gain = 1.0 if on else network.slopes[layer]
                    count = pick(maps, at, slot, gain, scratch.slots, scratch.terms, count)
            label = intern(table, key, segment - segment)
            if label < 0:
                return -1
            changes += previous >= 0 and label != previous
            previous, u = label, max(until, u + 2.0**-52)
    return changes
