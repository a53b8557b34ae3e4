"""A network restricted to the square [-1, 1]², laid out for the kernels.

Units come in blocks of eight. A block's *affine map* is four vectors: the coefficients of u and v,
the constant, and the squared tolerance. Unit j sits in slot j ^ 7, so that a vector comparison
gives its block's bits in the order of np.packbits.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from .jit import helper, kernel
from .simd import LANES, load, multiply_add, shift_right, splat, store

# A value counts as zero below this share of the root-sum-square of the terms that made it.
TOLERANCE = 2.0**-43
BLOCK = 4 * LANES
DU, DV, CONSTANT, TOLERANCE2 = 0, LANES, 2 * LANES, 3 * LANES
# Columns of Network.layers. WEIGHTS and PITCH locate the weights that leave the layer.
FIRST_BLOCK, N_BLOCKS, FIRST_WORD, WEIGHTS, PITCH, ACTIVATION = range(6)
RELU, LEAKY_RELU, TANH, ELU, SILU, GELU, GELU_TANH = range(7)
_NO_WEIGHTS = np.zeros((1, 0))


class Network(NamedTuple):
    layers: Array  # (n_layers, 6)
    slopes: Array  # each layer's activation parameter
    weights: Array  # a row per slot, holding its weights to the next layer's slots
    base: Array  # each layer's affine map before the previous layer adds to it
    word_bits: Array  # for each working word, the position of its first bit in the pattern
    n_bits: int


class Stage(NamedTuple):
    """A layer on its way into a Network."""

    incoming: Array | None  # (width, previous width)
    base: Array  # (4, width): the three coefficients, then the size of their terms
    activation: int
    slope: float
    first_bit: int


def build_network(stages: Sequence[Stage], n_bits: int) -> Network:
    blocks = [max(1, -(-stage.base.shape[1] // LANES)) for stage in stages]
    layers, n_weights = [], 0
    word_bits: list[int] = []
    for index, (stage, following) in enumerate(zip(stages, [*blocks[1:], 0])):
        pitch = following and (following | 1) * LANES  # an odd count of cache lines avoids set conflicts
        layers.append(
            (sum(blocks[:index]), blocks[index], len(word_bits), n_weights, pitch, stage.activation)
        )
        word_bits.extend(range(stage.first_bit, stage.first_bit + LANES * blocks[index], 64))
        n_weights += blocks[index] * LANES * pitch
    numbers = aligned(_NO_WEIGHTS[0], n_weights + sum(blocks) * BLOCK)
    numbers.fill(0.0)
    slopes = np.array([stage.slope for stage in stages], np.float64)
    network = Network(
        np.array(layers, np.int64),
        slopes,
        numbers[:n_weights],
        numbers[n_weights:],
        np.array(word_bits, np.int64),
        n_bits,
    )
    rescale, exponent = all(stage.activation <= LEAKY_RELU for stage in stages), 0
    for index, stage in enumerate(stages):
        incoming = np.ascontiguousarray(stage.incoming) if index else _NO_WEIGHTS
        exponent = _place(network, index, incoming, stage.base, exponent, rescale)
    return network


@kernel
def _place(network: Network, layer: int, incoming: Array, base: Array, previous: int, rescale: bool) -> int:
    """Copy a layer into its slots, divided by 2 to the power that is returned.

    That scaling changes no sign of a piecewise-linear network, and keeps squares within range.
    """
    largest_base = largest_weight = 0.0
    for unit in range(base.shape[1]):
        largest_base = max(largest_base, base[3, unit])
    for unit in range(len(incoming)):
        for source in range(incoming.shape[1]):
            if abs(incoming[unit, source]) > largest_weight:
                largest_weight = abs(incoming[unit, source])
    exponent = math.frexp(largest_base)[1] if rescale else 0
    if rescale and largest_weight > 0:
        from_weights = math.frexp(largest_weight)[1] + previous
        exponent = max(exponent, from_weights) if largest_base > 0 else from_weights
    for unit in range(base.shape[1]):
        at = slot_index(network.layers[layer, FIRST_BLOCK] * BLOCK, unit ^ 7)
        for row in range(4):
            network.base[at + row * LANES] = math.ldexp(base[row, unit], -exponent)
        network.base[at + TOLERANCE2] = (TOLERANCE * network.base[at + TOLERANCE2]) ** 2
    scale = math.ldexp(1.0, min(previous - exponent, 1023))
    for source in range(incoming.shape[1]):
        start = network.layers[layer - 1, WEIGHTS] + (source ^ 7) * network.layers[layer - 1, PITCH]
        for unit in range(len(incoming)):
            network.weights[np.uint64(start + (unit ^ 7))] = scale * incoming[unit, source]
    return exponent


def aligned(values: Array, length: int | None = None) -> Array:
    """A float64 buffer on a cache-line boundary, starting with `values`."""
    length = len(values) if length is None else length
    raw = np.empty(length + LANES)
    start = -raw.ctypes.data % 64 // 8
    buffer = raw[start : start + length]
    if len(values):
        buffer[: len(values)] = values
    return buffer


def zoomed(network: Network, u: float, v: float, half_side: float) -> Network:
    """The same network on the small square around (u, v)."""
    base = aligned(network.base)
    maps = base.reshape(-1, 4, LANES)
    maps[:, 2] += u * maps[:, 0] + v * maps[:, 1]
    maps[:, :2] *= half_side
    return network._replace(base=base)


def widest(network: Network) -> int:
    """The number of blocks in the widest layer."""
    return int(max(network.layers[:, N_BLOCKS].tolist()))


def pattern_words(network: Network) -> int:
    return max(1, -(-network.n_bits // 64))


def pattern_bytes(packed: Array, n_bits: int) -> Array:
    """Rows written by `pack`, as np.packbits would have them."""
    return np.ascontiguousarray(packed.astype(">i8").view(np.uint8)[:, : -(-n_bits // 8)])


@helper
def slot_index(maps_at: int, slot: int) -> int:
    """Where a slot's u coefficient lies, in the layer map that starts at `maps_at`."""
    return maps_at + (slot >> 3) * BLOCK + (slot & 7)


@helper
def byte_shift(block: int) -> int:
    """Where a block's bits lie in their working word."""
    return 56 - 8 * (block & 7)


@helper
def pack(word_bits: Array, words: Array, out: Array, row: int) -> None:
    """Close the gaps between layers: working words in, one row of pattern words out."""
    n_words = out.shape[1]
    for word in range(n_words):
        out[row, word] = 0
    for word in range(len(word_bits)):
        target, shift = word_bits[word] >> 6, word_bits[word] & 63
        if target < n_words:
            out[row, target] |= shift_right(words[word], shift)
        if shift > 0 and target + 1 < n_words:
            out[row, target + 1] |= words[word] << (64 - shift)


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
def accumulate(
    network: Network,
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


@helper
def pick_layer(
    network: Network, layer: int, words: Array, maps: Array, maps_at: int, slots: Array, terms: Array
) -> int:
    """Queue every unit of `layer`, at the gain that its bit in `words` gives it."""
    count, slope = np.int64(0), network.slopes[layer]
    for slot in range(network.layers[layer, N_BLOCKS] * LANES):
        word = words[network.layers[layer, FIRST_WORD] + (slot >> 6)]
        gain = 1.0 if (word >> (byte_shift(slot >> 3) + (slot & 7))) & 1 else slope
        count = pick(maps, slot_index(maps_at, slot), slot, gain, slots, terms, count)  # type: ignore[arg-type, assignment]
    return count  # type: ignore[return-value]
