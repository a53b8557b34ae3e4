"""A piecewise-linear network as the kernels read it, and the steps that they all take on it.

The network has been lowered to a plain stack (see `policy/lowering.py`). A layer's units come in blocks of
eight: first those with bits, then the carried ones. Unit j sits in *slot* `packbits_slot(j)`.

Once the bits of the earlier layers are known, a layer's pre-activations are affine in (u, v), the coordinates
of the square [-1, 1]². A block's *affine map* is four vectors: the coefficients of u and of v, the constant,
and the squared tolerance below which a value counts as zero.

A kernel gets the next layer's map in two steps. `enqueue` lists each unit that passes something on, and
`accumulate` adds the queued units, times their weights, to that layer's base map.
"""

from typing import NamedTuple

import numpy as np

from ..support.arrays import Array
from .bit_order import read_bit
from .jit import helper
from .simd import LANES, load, multiply_add, splat, store

BLOCK = 4 * LANES  # the length of a block's affine map
DU, DV, CONSTANT, TOLERANCE2 = 0, LANES, 2 * LANES, 3 * LANES  # where its four vectors start
UnitMap = tuple[float, float, float, float]  # one unit's lane of each
# An entry in a queue of units: such a map, and the unit's slot.
UNIT = np.dtype(
    [("du", float), ("dv", float), ("constant", float), ("tolerance2", float), ("slot", np.uint32)],
    align=True,
)

# The columns of StackedNetwork.layers.
FIRST_BLOCK = 0  # the number of blocks in earlier layers
N_BLOCKS = 1
N_CUT = 2  # the number of blocks whose units have bits; at least one, which may be empty
FIRST_WORD = 3  # the layer's first working word
WEIGHTS = 4  # where the weights that leave the layer start
PITCH = 5  # the distance from one slot's row of those weights to the next
LEAKY = 6  # whether any unit with a bit passes something on while it is off
N_BITS = 7


class StackedNetwork(NamedTuple):
    layers: Array  # (n_layers, 8)
    leaks: Array  # each slot's slope while it is off
    weights: Array  # a row per slot, holding its weights to the next layer's slots
    base: Array  # each layer's affine map before the previous layer adds to it
    word_bits: Array  # for each working word, the position of its first bit in the pattern
    n_bits: int
    widest: int  # the number of blocks in the widest layer
    evenness: float  # over the layers, the product of the least share of a term in its sum


class PassBuffers(NamedTuple):
    """One thread's buffers for a pass through a `StackedNetwork`."""

    maps: Array  # a copy of the base maps, followed by room for computed ones
    words: Array  # the pattern, as working words
    queue: Array  # of UNIT: the output of each unit that passes something on


@helper
def slot_index(maps_at: int, slot: int) -> int:
    """Where a slot's u coefficient lies, in the layer's map that starts at `maps_at`."""
    return maps_at + (slot >> 3) * BLOCK + (slot & 7)


@helper
def gain_of(network: StackedNetwork, layer: int, slot: int, on: int) -> float:
    """A unit's slope: 1 if it is on, and its leak if it is off."""
    # This is arithmetic because a branch on the bit would often be mispredicted.
    leak: float = network.leaks[np.uint64(network.layers[np.uint64(layer), FIRST_BLOCK] * LANES + slot)]
    return on + (1 - on) * leak


@helper
def unit_map(maps: Array, maps_at: int, slot: int) -> UnitMap:
    """A slot's part of the layer's map that starts at `maps_at`."""
    at = slot_index(maps_at, slot)
    du, dv = maps[np.uint64(at + DU)], maps[np.uint64(at + DV)]
    return du, dv, maps[np.uint64(at + CONSTANT)], maps[np.uint64(at + TOLERANCE2)]


@helper
def enqueue(queue: Array, count: int, slot: int, affine_map: UnitMap, gain: float) -> int:
    """Put a unit, times its gain, after the first `count`. Returns the new count, which a gain of 0 keeps."""
    du, dv, constant, tolerance2 = affine_map
    unit = queue[np.uint64(count)]
    unit.du, unit.dv, unit.constant = gain * du, gain * dv, gain * constant
    unit.tolerance2 = gain * gain * tolerance2
    unit.slot = slot
    return count + (gain != 0.0)


@helper
def enqueue_carried(
    network: StackedNetwork, layer: int, maps: Array, maps_at: int, queue: Array, count: int
) -> int:
    """Queue the units of `layer` that have no bit."""
    shape = network.layers[np.uint64(layer)]
    for slot in range(shape[N_CUT] * LANES, shape[N_BLOCKS] * LANES):
        count = enqueue(queue, count, slot, unit_map(maps, maps_at, slot), gain_of(network, layer, slot, 0))
    return count


@helper
def enqueue_layer(
    network: StackedNetwork, layer: int, words: Array, maps: Array, maps_at: int, queue: Array
) -> int:
    """Queue every unit of `layer`, at the gain that its bit in `words` gives it."""
    count = 0
    for slot in range(network.layers[layer, N_CUT] * LANES):
        gain = gain_of(network, layer, slot, read_bit(words, network.layers[layer, FIRST_WORD], slot))
        count = enqueue(queue, count, slot, unit_map(maps, maps_at, slot), gain)
    return enqueue_carried(network, layer, maps, maps_at, queue, count)


@helper
def accumulate(
    network: StackedNetwork, layer: int, queue: Array, count: int, maps: Array, source: int, target: int
) -> None:
    """Add the queued units of `layer` to the next layer's map at `source`, and write the sum at `target`.

    Terms are only ever added, never taken back, so a dead layer leaves no rounding residue.
    """
    weights = network.weights
    offset = network.layers[np.uint64(layer), WEIGHTS]
    pitch = network.layers[np.uint64(layer), PITCH]
    first = 0
    while first < count or source != target:
        last = min(first + 32, count)  # few enough rows for the prefetcher to follow
        for block in range(network.layers[np.uint64(layer + 1), N_BLOCKS]):
            at = source + block * BLOCK
            du, dv = load(maps, at + DU), load(maps, at + DV)
            constant, tolerance2 = load(maps, at + CONSTANT), load(maps, at + TOLERANCE2)
            column = offset + block * LANES
            for term in range(first, last):
                unit = queue[np.uint64(term)]
                weight = load(weights, column + unit.slot * pitch)
                du = multiply_add(weight, splat(unit.du), du)
                dv = multiply_add(weight, splat(unit.dv), dv)
                constant = multiply_add(weight, splat(unit.constant), constant)
                tolerance2 = multiply_add(weight * weight, splat(unit.tolerance2), tolerance2)
            at = target + block * BLOCK
            store(maps, at + DU, du)
            store(maps, at + DV, dv)
            store(maps, at + CONSTANT, constant)
            store(maps, at + TOLERANCE2, tolerance2)
        first = last
        source = target
