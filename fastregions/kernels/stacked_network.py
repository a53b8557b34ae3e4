"""A piecewise-linear network on the square [-1, 1]², lowered to a stack and laid out for the kernels.

Units come in blocks of eight: first those with bits, then the carried ones. A block's *affine map* is
four vectors: the coefficients of u and v, the constant, and the squared tolerance. Unit j sits in
slot packbits_slot(j), so that a vector comparison gives its block's bits in the order of np.packbits.
"""

import math
from typing import NamedTuple

import numpy as np

from ..policy.lowering import TOLERANCE
from ..support.arrays import Array
from .bit_order import byte_shift, packbits_slot
from .jit import ZERO, helper, kernel
from .simd import LANES, load, multiply_add, splat, store

BLOCK = 4 * LANES
DU, DV, CONSTANT, TOLERANCE2 = 0, LANES, 2 * LANES, 3 * LANES
# Columns of StackedNetwork.layers. N_CUT counts the blocks with bits, and LEAKY says whether any of their
# units passes something on while off. WEIGHTS and PITCH locate the weights that leave the layer.
FIRST_BLOCK, N_BLOCKS, N_CUT, FIRST_WORD, WEIGHTS, PITCH, LEAKY = range(7)
_NO_SIZE = -(1 << 40)  # the exponent of a unit that is always 0


class StackedNetwork(NamedTuple):
    layers: Array  # (n_layers, 7)
    leaks: Array  # each slot's slope while it is off
    weights: Array  # a row per slot, holding its weights to the next layer's slots
    base: Array  # each layer's affine map before the previous layer adds to it
    word_bits: Array  # for each working word, the position of its first bit in the pattern
    n_bits: int
    evenness: Array  # one element: over the layers, the product of the least share of a term in its sum


@helper
def slot_index(maps_at: int, slot: int) -> int:
    """Where a slot's u coefficient lies, in the layer map that starts at `maps_at`."""
    return maps_at + (slot >> 3) * BLOCK + (slot & 7)


@helper
def _slot_of(unit: int, n_cut_units: int, n_cut_blocks: int) -> int:
    return packbits_slot(unit if unit < n_cut_units else unit - n_cut_units + n_cut_blocks * LANES)


@helper
def _inherited_size(weight: Array, unit: int, sizes: Array) -> tuple[float, float]:
    """The root-sum-square of what the layer before may add to a unit, and the least of those terms."""
    largest, least, total = 0.0, math.inf, 0.0
    for source in range(weight.shape[1]):
        term = abs(weight[unit, source]) * sizes[source]
        largest = term if term > largest else largest
        least = term if term < least and weight[unit, source] != 0 and sizes[source] != 0 else least
    scale = 1.0 / max(largest, 1e-300)
    for source in range(weight.shape[1]):
        total += (weight[unit, source] * sizes[source] * scale) ** 2
    return math.sqrt(total) / scale, least


@helper
def _own_map(weights: Array, bias: float, plane: Array, first: bool) -> tuple[float, float, float, float]:
    """A unit's map before the layer before adds to it, and the size of that map's terms."""
    one = plane.shape[1] - 1
    du, dv, constant, size = bias * plane[0, one], bias * plane[1, one], bias * plane[2, one], abs(bias)
    for axis in range(len(weights) if first else 0):
        weight = weights[axis]
        du, dv = du + weight * plane[0, axis], dv + weight * plane[1, axis]
        constant += weight * plane[2, axis]
        size += abs(weight) * (abs(plane[0, axis]) + abs(plane[1, axis]) + abs(plane[2, axis]))
    return du, dv, constant, size


@kernel
def place_layer(
    network: StackedNetwork,
    index: int,
    weight: Array,
    bias: Array,
    leaks: Array,
    plane: Array,
    scales: Array,
    common: Array,
) -> bool:
    """Copy a layer into its slots, each unit divided by a power of two near its size. False on overflow.

    That changes no sign, keeps squares within range, and undoes any such scaling in the network itself.
    `plane` (3, inputs + 1) gives the inputs, then 1, in terms of (u, v, 1). Between calls, `scales[index]`
    keeps each unit's size and divisor, as multiples of 2 ** `common[index]`, and where its weights start.
    """
    first_block = network.layers[index, FIRST_BLOCK]
    before, own = scales[index - 1], scales[index]
    common[index], evenness = _NO_SIZE, 1.0
    for unit in range(len(bias)):
        du, dv, constant, size = _own_map(weight[unit], bias[unit], plane, index == 0)
        inherited, least = _inherited_size(weight, unit, before[0]) if index else (0.0, math.inf)
        if not size + inherited < math.inf:
            return False
        exponent = max(
            math.frexp(size)[1] if size else _NO_SIZE,
            math.frexp(inherited)[1] + common[index - 1] if inherited else _NO_SIZE,
        )
        # Limited, for a unit that is all but 0.
        scale = math.ldexp(1.0, min(-exponent, 1023))
        carry = math.ldexp(1.0, min(common[index - 1] - exponent, 1023)) if inherited else 0.0
        evenness = min(evenness, size * scale if size else 1.0, least * carry if least < math.inf else 1.0)
        slot = _slot_of(unit, len(leaks), network.layers[index, N_CUT])
        at = slot_index(first_block * BLOCK, slot)
        network.base[at + DU], network.base[at + DV] = du * scale, dv * scale
        network.base[at + CONSTANT] = constant * scale
        network.base[at + TOLERANCE2] = (TOLERANCE * (size * scale)) ** 2
        leak = leaks[unit] if unit < len(leaks) else 1.0
        network.leaks[first_block * LANES + slot] = leak
        network.layers[index, LEAKY] |= unit < len(leaks) and leak != 0.0
        for source in range(weight.shape[1] if index else 0):
            target = np.uint64(before[2, source]) + np.uint64(slot)
            network.weights[target] = weight[unit, source] * before[1, source] * carry
        own[0, unit] = math.sqrt((size * scale) ** 2 + (inherited * carry) ** 2) * max(1.0, abs(leak))
        own[1, unit] = exponent
        own[2, unit] = network.layers[index, WEIGHTS] + slot * network.layers[index, PITCH]
        common[index] = max(common[index], exponent)
    for unit in range(len(bias)):
        if own[0, unit] and own[1, unit] < common[index] - 900:  # too small beside its layer to be scaled
            evenness = 0.0
        own[1, unit] = math.ldexp(1.0, int(max(own[1, unit] - common[index], -2000))) if own[0, unit] else 0.0
        own[0, unit] *= own[1, unit]
    network.evenness[0] *= evenness
    return True


@helper
def pick(maps: Array, index: int, slot: int, gain: float, slots: Array, terms: Array, count: int) -> int:
    """Queue a unit's output for `accumulate`. Returns the new count."""
    slots[count] = slot
    terms[4 * count] = gain * maps[index + DU]
    terms[4 * count + 1] = gain * maps[index + DV]
    terms[4 * count + 2] = gain * maps[index + CONSTANT]
    terms[4 * count + 3] = gain * gain * maps[index + TOLERANCE2]
    return count + (gain != 0.0)


@helper
def gain_of(network: StackedNetwork, layer: int, slot: int, on: int) -> float:
    # Loaded either way, since a branch on the bit would often be mispredicted.
    leak: float = network.leaks[np.uint64(network.layers[layer, FIRST_BLOCK] * LANES + slot)]
    return on + (1 - on) * leak


@helper
def pick_carried(
    network: StackedNetwork, layer: int, maps: Array, maps_at: int, slots: Array, terms: Array, count: int
) -> int:
    for slot in range(network.layers[layer, N_CUT] * LANES, network.layers[layer, N_BLOCKS] * LANES):
        count = pick(
            maps, slot_index(maps_at, slot), slot, gain_of(network, layer, slot, ZERO), slots, terms, count
        )
    return count


@helper
def pick_layer(
    network: StackedNetwork, layer: int, words: Array, maps: Array, maps_at: int, slots: Array, terms: Array
) -> int:
    """Queue every unit of `layer`, at the gain that its bit in `words` gives it."""
    count = ZERO
    for slot in range(network.layers[layer, N_CUT] * LANES):
        word = words[network.layers[layer, FIRST_WORD] + (slot >> 6)]
        gain = gain_of(network, layer, slot, (word >> (byte_shift(slot >> 3) + (slot & 7))) & 1)
        count = pick(maps, slot_index(maps_at, slot), slot, gain, slots, terms, count)
    return pick_carried(network, layer, maps, maps_at, slots, terms, count)


@helper
def accumulate(
    network: StackedNetwork,
    layer: int,
    slots: Array,
    terms: Array,
    count: int,
    maps: Array,
    source: int,
    target: int,
) -> None:
    """Add the picked units of `layer` to the next layer's map at `source`, writing it at `target`.

    Terms are only ever added, never taken back, so a dead layer leaves no rounding residue.
    """
    weights, offset, pitch = network.weights, network.layers[layer, WEIGHTS], network.layers[layer, PITCH]
    first = 0
    while first < count or source != target:
        last = min(first + 32, count)  # few enough rows for the prefetcher to follow
        for block in range(network.layers[layer + 1, N_BLOCKS]):
            at = source + block * BLOCK
            du, dv = load(maps, at + DU), load(maps, at + DV)
            constant, tolerance2 = load(maps, at + CONSTANT), load(maps, at + TOLERANCE2)
            column = offset + block * LANES
            for term in range(first, last):
                weight = load(weights, column + slots[np.uint64(term)] * pitch)
                du = multiply_add(weight, splat(terms[np.uint64(4 * term)]), du)
                dv = multiply_add(weight, splat(terms[np.uint64(4 * term + 1)]), dv)
                constant = multiply_add(weight, splat(terms[np.uint64(4 * term + 2)]), constant)
                tolerance2 = multiply_add(weight * weight, splat(terms[np.uint64(4 * term + 3)]), tolerance2)
            at = target + block * BLOCK
            store(maps, at + DU, du)
            store(maps, at + DV, dv)
            store(maps, at + CONSTANT, constant)
            store(maps, at + TOLERANCE2, tolerance2)
        first, source = last, target
