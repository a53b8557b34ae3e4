"""The serial worker for boxes: cut the cube [-1, 1]^d depth-first, unit by unit, as `cut.py` cuts the square.

A block's affine map is d + 2 vectors here: a coefficient for each axis, the constant, and the squared
tolerance. `axes` is a tuple of length d, so that Numba compiles a kernel for each d with its loops unrolled.
"""

import math
from typing import NamedTuple

import numpy as np

from ...support.arrays import Array
from ..bit_order import byte_shift, pack, packbits_slot
from ..jit import ZERO, helper, kernel
from ..simd import (
    LANES,
    Vector,
    above,
    count_bits,
    highest_bit,
    larger,
    load,
    lowest_bit,
    magnitude,
    multiply_add,
    shift_right,
    smaller,
    splat,
    store,
)
from ..stacked_network import (
    FIRST_BLOCK,
    FIRST_WORD,
    LEAKY,
    N_BLOCKS,
    N_CUT,
    PITCH,
    WEIGHTS,
    StackedNetwork,
    gain_of,
)
from .polytope_stack import OFFSET, SLACK, Polytopes, clip, measure, volume

DONE, PAUSED, STACK_FULL, CELL_FULL = range(4)
# Count regions; list them; go down at random; or go down to the region whose bits are given.
COUNT, LIST, DESCEND, FOLLOW = range(4)
LAYER, N_VERTICES, SLOT = range(3)  # columns of BoxStack.frames


class BoxStack(NamedTuple):
    cells: Polytopes
    frames: Array  # a row for each depth
    crossing: Array  # (depths, blocks): a bit for each unit of the layer that is still undecided
    maps: Array  # the base maps; each layer's current map; each depth's share of the next layer's
    words: Array  # the pattern so far
    path: Array
    slots: Array
    terms: Array


class Listing(NamedTuple):
    patterns: Array
    points: Array  # (regions, LANES)
    volumes: Array  # empty unless they are wanted
    values: Array  # (regions, d + 2, count): the last layer's slopes, then its least and greatest values


class Order(NamedTuple):
    """What to do, from the node `path[:length]` on, within its ancestor at depth `floor`."""

    mode: int
    length: int
    floor: int
    most: int  # regions before it pauses; or descents
    seed: int
    bits: Array  # of the pattern to follow


@helper
def _unit_at(maps_at: int, slot: int, size: int) -> int:
    return maps_at + (slot >> 3) * (size + 2) * LANES + (slot & 7)


@helper
def _pick(stack: BoxStack, size: int, maps_at: int, slot: int, gain: float, count: int) -> int:
    at, first = _unit_at(maps_at, slot, size), count * (size + 2)
    stack.slots[np.uint64(count)] = slot
    for row in range(size + 2):
        stack.terms[np.uint64(first + row)] = stack.maps[np.uint64(at + row * LANES)] * (
            gain if row <= size else gain * gain
        )
    return count + (gain != 0.0)


@helper
def _accumulate(
    network: StackedNetwork, stack: BoxStack, size: int, layer: int, count: int, source: int, target: int
) -> None:
    maps, offset, pitch = stack.maps, network.layers[layer, WEIGHTS], network.layers[layer, PITCH]
    for block in range(network.layers[layer + 1, N_BLOCKS]):
        for row in range(size + 2):
            at = (block * (size + 2) + row) * LANES
            summed = load(maps, source + at)
            for term in range(count):
                weight = load(network.weights, offset + block * LANES + stack.slots[term] * pitch)
                factor = splat(stack.terms[np.uint64(term * (size + 2) + row)])
                summed = multiply_add(weight if row <= size else weight * weight, factor, summed)
            store(maps, target + at, summed)


@helper
def _extremes(stack: BoxStack, size: int, depth: int, at: int) -> tuple[Vector, Vector]:
    """The least and greatest values of a block's units on the cell."""
    corners, low, high = stack.cells.corners[depth], splat(math.inf), splat(-math.inf)
    for vertex in range(stack.frames[depth, N_VERTICES]):
        value = load(stack.maps, at + size * LANES)
        for axis in range(size):
            value = multiply_add(load(stack.maps, at + axis * LANES), splat(corners[vertex, axis]), value)
        low, high = smaller(value, low), larger(value, high)
    return low, high


@helper
def _narrow(
    network: StackedNetwork, stack: BoxStack, size: int, depth: int, layer: int, maps_at: int, n_picked: int
) -> tuple[int, int, int]:
    """Decide the units that miss the cell.

    Returns the picks, the first that crosses or -1, and how many do.
    """
    feeds, first, n_crossing = layer + 1 < len(network.layers), -1, 0
    for block in range(network.layers[layer, N_CUT]):
        undecided = stack.crossing[depth, block]
        if not undecided:
            continue
        at = maps_at + block * (size + 2) * LANES
        (low, high), tolerance2 = _extremes(stack, size, depth, at), load(stack.maps, at + (size + 1) * LANES)
        on = undecided & above(high * magnitude(high), tolerance2)
        crossing = stack.crossing[depth, block] = on & above(splat(0.0) - tolerance2, low * magnitude(low))
        word, shift = network.layers[layer, FIRST_WORD] + (block >> 3), byte_shift(block)
        stack.words[word] = stack.words[word] & ~(undecided << shift) | on << shift
        if crossing:
            n_crossing += count_bits(crossing)
            first = block * LANES + highest_bit(crossing) if first < 0 else first
        decided = ((undecided if network.layers[layer, LEAKY] else on) ^ crossing) if feeds else 0
        while decided:
            lane = lowest_bit(decided)
            decided &= decided - 1
            gain = gain_of(network, layer, block * LANES + lane, (on >> lane) & 1)
            n_picked = _pick(stack, size, maps_at, block * LANES + lane, gain, n_picked)
    return n_picked, first, n_crossing


@helper
def _enter(network: StackedNetwork, stack: BoxStack, size: int, depth: int, layer: int, maps_at: int) -> int:
    """Open all of a layer's units, and pick the carried ones."""
    n_cut, n_picked = network.layers[layer, N_CUT], ZERO
    for block in range(n_cut):
        stack.crossing[depth, block] = 255
    for slot in range(n_cut * LANES, network.layers[layer, N_BLOCKS] * LANES):
        n_picked = _pick(stack, size, maps_at, slot, gain_of(network, layer, slot, ZERO), n_picked)
    return n_picked


@helper
def _decide(
    network: StackedNetwork, stack: BoxStack, size: int, layer: int, maps_at: int, slot: int, on: int
) -> int:
    word, shift = network.layers[layer, FIRST_WORD] + (slot >> 6), byte_shift(slot >> 3) + (slot & 7)
    stack.words[word] = stack.words[word] & ~(1 << shift) | on << shift
    if layer + 1 == len(network.layers):
        return ZERO
    return _pick(stack, size, maps_at, slot, gain_of(network, layer, slot, on), ZERO)


@helper
def _list(
    network: StackedNetwork, stack: BoxStack, out: Listing, size: int, depth: int, maps_at: int, region: int
) -> None:
    n, summed = stack.frames[depth, N_VERTICES], splat(0.0)
    pack(network.word_bits, stack.words, out.patterns, region)
    for vertex in range(n):
        summed = summed + load(stack.cells.corners[depth], vertex * LANES)
    store(out.points, region * LANES, summed / splat(float(n)))
    if len(out.volumes):
        out.volumes[region] = volume(stack.cells, depth, n)
    for unit in range(out.values.shape[2]):
        at = _unit_at(maps_at, packbits_slot(LANES + unit), size)
        low, high = _extremes(stack, size, depth, at & ~7)
        store(stack.cells.matrix, ZERO, low)
        store(stack.cells.matrix, ZERO + LANES, high)
        for row in range(size + 2):
            out.values[region, row, unit] = (
                stack.maps[at + row * LANES] if row < size else stack.cells.matrix[row - size, at & 7]
            )


@helper
def _chance_of_on(over: float, under: float, n_crossing: int, layers_left: int, size: int) -> float:
    """A guess at the positive side's share of the regions: by its bulk if many cuts
    remain, and else a half.
    """
    cuts = n_crossing * layers_left + (layers_left - 1) * size
    return float(1 / (1 + (under / over) ** (cuts / (cuts + 2 * size))))


@helper
def _uniform(seed: int) -> tuple[int, float]:
    """SplitMix64: the next seed, and a number in [0, 1)."""
    seed += -0x61C8864680B583EB
    mixed = (seed ^ shift_right(seed, 30)) * -0x40A7B892E31B1A47
    mixed = (mixed ^ shift_right(mixed, 27)) * -0x6B2FB644ECCEEE15
    return seed, shift_right(mixed ^ shift_right(mixed, 31), 11) * 2.0**-53


@kernel
def cut_box(
    axes: tuple[int, ...], network: StackedNetwork, stack: BoxStack, out: Listing, order: Order
) -> tuple[int, int, int]:
    """Returns (status, regions found, depth). Once PAUSED, `stack.path[:depth]` is the next node.

    Descents write their estimates to `out.volumes`. FOLLOW leaves its cell at that depth.
    """
    size, cells, frames, mode = len(axes), stack.cells, stack.frames, order.mode
    block_size, n_layers = (size + 2) * LANES, len(network.layers)
    current = (
        network.layers[n_layers - 1, FIRST_BLOCK] + network.layers[n_layers - 1, N_BLOCKS]
    ) * block_size
    frame_size, length, seed, weight = stack.crossing.shape[1] * block_size, order.length, order.seed, 1.0
    depth = layer = found = source = n_picked = ZERO
    entering = True
    while True:
        is_last = layer + 1 == n_layers
        maps_at = (current if layer else 0) + network.layers[layer, FIRST_BLOCK] * block_size
        next_at = (network.layers[layer, FIRST_BLOCK] + network.layers[layer, N_BLOCKS]) * block_size
        if entering:
            n_picked, source, entering = _enter(network, stack, size, depth, layer, maps_at), next_at, False
        n_picked, slot, n_crossing = _narrow(network, stack, size, depth, layer, maps_at, n_picked)
        if not is_last:
            target = 2 * current + depth * frame_size if slot >= 0 else current + next_at
            _accumulate(network, stack, size, layer, n_picked, source, target)
            source = target
            if slot < 0:
                layer, entering = layer + 1, True
                continue

        n_here, on = 1, ZERO
        if slot >= 0:
            if depth + 1 == len(frames):
                return STACK_FULL, found, depth
            stack.crossing[depth, slot >> 3] ^= 1 << (slot & 7)
            at, plane = _unit_at(maps_at, slot, size), cells.planes[2 * size + depth]
            for axis in range(size):
                plane[axis] = stack.maps[at + axis * LANES]
            plane[OFFSET], plane[SLACK] = (
                stack.maps[at + size * LANES],
                math.sqrt(stack.maps[at + (size + 1) * LANES]),
            )
            sides, over, under = measure(cells, size, depth, frames[depth, N_VERTICES])
            if sides != 3:
                on = 1 if sides == 1 or (sides == 0 and over > under) else 0
                n_picked = _decide(network, stack, size, layer, maps_at, slot, on)
                continue
            frames[depth, LAYER], frames[depth, SLOT], n_here = layer, slot, 0
            if is_last and n_crossing == 1 and mode in (COUNT, DESCEND):
                n_here = 2  # neither half need be made
            elif mode == DESCEND:  # the larger side is the likelier, which lessens the variance
                chance = _chance_of_on(over, under, n_crossing, n_layers - layer, size)
                seed, draw = _uniform(seed)
                on = 1 if draw < chance else 0
                weight /= chance if on else 1 - chance
            elif mode == FOLLOW:
                on = order.bits[network.word_bits[network.layers[layer, FIRST_WORD]] + packbits_slot(slot)]
            elif depth < length:
                on = stack.path[depth]

        if n_here and mode == FOLLOW:
            return DONE, 1, depth
        if n_here and mode == DESCEND:
            out.volumes[found], found = weight * n_here, found + 1
            if found == order.most:
                return DONE, found, depth
            depth, layer, weight, entering = ZERO, ZERO, 1.0, True
            continue
        if n_here:
            if mode == LIST:
                _list(network, stack, out, size, depth, maps_at, found)
            found, length, on = found + n_here, 0, 1
            while depth > order.floor and stack.path[depth - 1]:
                depth -= 1
            if depth <= order.floor:
                return DONE, found, depth
            depth -= 1
            if found >= order.most:
                stack.path[depth] = 1
                return PAUSED, found, depth + 1
            layer, slot, source = frames[depth, LAYER], frames[depth, SLOT], 2 * current + depth * frame_size
            maps_at = (current if layer else 0) + network.layers[layer, FIRST_BLOCK] * block_size

        stack.path[depth] = on
        frames[depth + 1, N_VERTICES] = clip(cells, size, depth, frames[depth, N_VERTICES], 2 * on - 1)
        if frames[depth + 1, N_VERTICES] < 0:
            return CELL_FULL, found, depth
        for block in range(network.layers[layer, N_CUT]):
            stack.crossing[depth + 1, block] = stack.crossing[depth, block]
        n_picked, depth = _decide(network, stack, size, layer, maps_at, slot, on), depth + 1
