"""Lay a piecewise-linear network out as a `StackedNetwork`, on a plane of its inputs.

A *plane* is a (3, inputs + 1) array that gives each normalised input, and then 1, in terms of (u, v, 1).

Each unit is divided by a power of two near its *size*, the root-sum-square of the terms that can make it.
That changes no sign, keeps squares within float64's range, and undoes any such scaling in the network itself.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from ..errors import PolicyError
from ..policy.lowering import TOLERANCE, Lowered, lower
from ..policy.network import Network
from ..support.arrays import Array
from . import stacked_network as columns
from .bit_order import packbits_slot
from .buffers import aligned, aligned_zeros
from .jit import helper, kernel
from .simd import LANES
from .stacked_network import (
    BLOCK,
    CONSTANT,
    DU,
    DV,
    TOLERANCE2,
    UNIT,
    PassBuffers,
    StackedNetwork,
    slot_index,
)

OVERFLOW = "the network overflows float64 on this window. Check its weights and the window."
# What `_place_layer` notes about each unit for the next layer: its size, what it was divided by, and where
# its outgoing weights start. The first two are in units of the layer's largest divisor, lest they overflow.
_NOTE = np.dtype([("magnitude", float), ("divisor", float), ("weights_at", np.uint64)], align=True)
_FLOAT64 = np.dtype(np.float64)
_NO_NOTES = np.empty(0, _NOTE)
_LEAST_EXPONENT, _GREATEST_EXPONENT = -1075, 1023  # The least power of two rounds to 0.
_POWERS_OF_TWO = np.array([math.ldexp(1.0, n) for n in range(_LEAST_EXPONENT, _GREATEST_EXPONENT + 1)])
_NO_SIZE = -(1 << 40)  # the exponent of a unit that is always 0


def stacked(network: Network, plane: Array) -> StackedNetwork:
    """The layers that have bits, on `plane`."""
    return _lay_out(lower(network) or [_carried_layer(0)], network.n_bits, plane)[0]


def stacked_on_inputs(network: Network) -> StackedNetwork:
    """The layers that have bits, behind a first layer that stands for the inputs. A kernel writes its map."""
    return _lay_out([_carried_layer(network.n_inputs), *lower(network)], network.n_bits, _no_plane())[0]


def stacked_with_output(network: Network, plane: Array | None) -> tuple[StackedNetwork, Array]:
    """Like `stacked`, or `stacked_on_inputs` if `plane` is None, with the output as a last layer.

    Also returns what each output was divided by.
    """
    layers = lower(network, with_output=True)
    if plane is None:
        layers, plane = [_carried_layer(network.n_inputs), *layers], _no_plane()
    stack, notes, exponent = _lay_out(layers, network.n_bits, plane)
    return stack, np.ldexp(notes["divisor"], min(max(exponent, -2000), 1000))


def blank_network() -> StackedNetwork:
    """A network of one region. Unlike any other, it is made without calling a kernel."""
    shapes, word_bits, widest, _, _ = _shapes_of((0, 0, 0))
    leaks, weights, base = aligned_zeros(LANES), aligned_zeros(0), aligned_zeros(BLOCK)
    return StackedNetwork(shapes, leaks, weights, base, word_bits, n_bits=0, widest=widest, evenness=1.0)


def zoomed(network: StackedNetwork, u: float, v: float, half_side: float) -> StackedNetwork:
    """The same network on the small square around (u, v)."""
    base = aligned(len(network.base), network.base)
    du, dv, constant, _ = base.reshape(-1, 4, LANES).swapaxes(0, 1)
    constant += u * du + v * dv
    du *= half_side
    dv *= half_side
    return network._replace(base=base)


def blocks_of(units: int) -> int:
    """The number of blocks that hold this many units."""
    return (units + LANES - 1) // LANES


def pass_buffers(network: StackedNetwork, room_for_maps: int) -> PassBuffers:
    return PassBuffers(
        maps=aligned(len(network.base) + room_for_maps, network.base),
        words=np.zeros(len(network.word_bits), np.int64),
        queue=np.empty(network.widest * LANES, UNIT),
    )


def _carried_layer(n_units: int) -> Lowered:
    """A layer with no bits and no inputs. A size of 0.5 has the exponent 0, so its units are not scaled."""
    return Lowered(np.zeros((n_units, 0)), np.full(n_units, 0.5), np.zeros(0), 0)


def _no_plane() -> Array:
    """The plane of no inputs, which gives only the constant 1."""
    return np.array([[0.0], [0.0], [1.0]])


def _lay_out(layers: Sequence[Lowered], n_bits: int, plane: Array) -> tuple[StackedNetwork, Array, int]:
    """Return the network, the notes on its last layer, and the exponent of that layer's largest divisor."""
    sizes = [(len(layer.bias), len(layer.leaks), layer.first_bit) for layer in layers]
    shapes, word_bits, widest, n_blocks, n_weights = _shapes_of(*sizes)
    shapes = shapes.copy()  # `_place_layer` marks the leaky layers.
    leaks_at = n_weights + n_blocks * BLOCK
    numbers = aligned_zeros(leaks_at + n_blocks * LANES)  # One allocation is quicker for a small map.
    weights, base, leaks = numbers[:n_weights], numbers[n_weights:leaks_at], numbers[leaks_at:]
    notes, exponent, evenness = _NO_NOTES, 0, 1.0
    for index, layer in enumerate(layers):
        before, notes = notes, np.empty(len(layer.bias), _NOTE)
        weight, bias = _plain_array(layer.weight), _plain_array(layer.bias)
        exponent, layer_evenness = _place_layer(
            weight, bias, layer.leaks, plane, before, exponent, shapes[index], weights, base, leaks, notes
        )
        if math.isnan(layer_evenness):
            raise PolicyError(OVERFLOW)
        evenness *= layer_evenness
    return StackedNetwork(shapes, leaks, weights, base, word_bits, n_bits, widest, evenness), notes, exponent


@lru_cache(maxsize=16)  # A run's checkpoints all have the same sizes.
def _shapes_of(*sizes: tuple[int, int, int]) -> tuple[Array, Array, int, int, int]:
    """The network's `layers`, `word_bits` and `widest`, and its numbers of blocks and of weights.

    Each layer's size is its number of units, the number of those with bits, and the first bit's position.
    """
    rows: list[list[int]] = []
    word_bits: list[int] = []
    widest = total_blocks = n_weights = 0
    for n_units, n_bits, first_bit in sizes:
        n_cut = blocks_of(n_bits) or 1
        n_blocks = n_cut + blocks_of(n_units - n_bits)
        if rows:
            # A row of weights is an odd number of cache lines, so that rows don't compete for a cache set.
            pitch = rows[-1][columns.PITCH] = (n_blocks | 1) * LANES
            n_weights += rows[-1][columns.N_BLOCKS] * LANES * pitch
        rows.append([total_blocks, n_blocks, n_cut, len(word_bits), n_weights, 0, 0, n_bits])
        word_bits.extend(range(first_bit, first_bit + LANES * n_cut, 64))
        widest = max(widest, n_blocks)
        total_blocks += n_blocks
    return np.array(rows, np.int64), np.array(word_bits, np.int64), widest, total_blocks, n_weights


def _plain_array(values: Array) -> Array:
    """A writable, contiguous float64 array. Numba would compile a kernel again for each other kind."""
    if values.dtype is _FLOAT64 and values.flags.carray:
        return values
    return np.array(values, np.float64, order="C")


@helper
def _power_of_two(exponent: int) -> float:
    """The nearest one that float64 has. A table is much quicker than `math.ldexp`."""
    power: float = _POWERS_OF_TWO[min(max(exponent, _LEAST_EXPONENT), _GREATEST_EXPONENT) - _LEAST_EXPONENT]
    return power


@helper
def _base_map(weights: Array, bias: float, plane: Array, n_inputs: int) -> tuple[float, float, float, float]:
    """A unit's (du, dv, constant) from its bias and first `n_inputs` weights, and those terms' size."""
    one = plane.shape[1] - 1
    du, dv, constant = bias * plane[0, one], bias * plane[1, one], bias * plane[2, one]
    size = abs(bias)
    for axis in range(n_inputs):
        weight = weights[axis]
        du += weight * plane[0, axis]
        dv += weight * plane[1, axis]
        constant += weight * plane[2, axis]
        size += abs(weight) * (abs(plane[0, axis]) + abs(plane[1, axis]) + abs(plane[2, axis]))
    return du, dv, constant, size


@helper
def _inherited_size(weights: Array, before: Array) -> tuple[float, float]:
    """The root-sum-square of the terms that the previous layer can add to a unit, and the least of them."""
    scale = 1.0
    while True:
        largest, least, squares = 1e-300, math.inf, 0.0
        for source in range(len(before)):
            term = abs(weights[source]) * before[source].magnitude
            squares += (term * scale) * (term * scale)
            largest = term if term > largest else largest
            if term > 0:
                least = term if term < least else least
            elif weights[source] and before[source].magnitude:  # Their product has underflowed.
                least = 0.0
        if scale != 1.0 or 1e-140 < largest < 1e140:
            return math.sqrt(squares) / scale, least
        scale = 1.0 / largest  # The squares were out of range, so add them up again.


@kernel
def _place_layer(
    weight: Array,
    bias: Array,
    unit_leaks: Array,
    plane: Array,
    before: Array,
    exponent_before: int,
    shape: Array,
    weights: Array,
    base: Array,
    leaks: Array,
    notes: Array,
) -> tuple[int, float]:
    """Scale a layer's units, and copy them into their slots in the network's `weights`, `base` and `leaks`.

    `before` has the notes on the previous layer. Returns the exponent of this one's largest divisor, and its
    evenness, which is NaN if a size overflows.
    """
    n_inputs = weight.shape[1] - len(before)  # Only the first layer reads the plane.
    largest_exponent, evenness = _NO_SIZE, 1.0
    for unit in range(len(bias)):
        row = weight[unit]
        du, dv, constant, size = _base_map(row, bias[unit], plane, n_inputs)
        inherited, least = _inherited_size(row, before)
        if not size + inherited < math.inf:
            return largest_exponent, math.nan

        # The unit's base map is multiplied by `scale`, and what it inherits by `carry`. Both are limited,
        # for a unit that is all but 0.
        exponent = math.frexp(size)[1] if size else _NO_SIZE
        carry = 0.0
        if inherited:
            exponent = max(exponent, math.frexp(inherited)[1] + exponent_before)
            carry = _power_of_two(exponent_before - exponent)
        scale = _power_of_two(-exponent)
        if size:
            evenness = min(evenness, size * scale)
        if least < math.inf:
            evenness = min(evenness, least * carry)
        size, inherited = size * scale, inherited * carry

        if unit < len(unit_leaks):
            slot = packbits_slot(unit)
            leak = unit_leaks[unit]
            shape[columns.LEAKY] |= leak != 0.0
        else:
            slot = packbits_slot(shape[columns.N_CUT] * LANES + unit - len(unit_leaks))
            leak = 1.0
        leaks[shape[columns.FIRST_BLOCK] * LANES + slot] = leak
        at = slot_index(shape[columns.FIRST_BLOCK] * BLOCK, slot)
        base[at + DU] = du * scale
        base[at + DV] = dv * scale
        base[at + CONSTANT] = constant * scale
        base[at + TOLERANCE2] = (TOLERANCE * size) * (TOLERANCE * size)
        for source in range(len(before)):
            weights[before[source].weights_at + np.uint64(slot)] = (
                row[source] * before[source].divisor * carry
            )

        note = notes[unit]
        note.magnitude = math.sqrt(size * size + inherited * inherited) * max(1.0, abs(leak))
        note.divisor = exponent  # It becomes a divisor below, once the layer's largest is known.
        note.weights_at = shape[columns.WEIGHTS] + slot * shape[columns.PITCH]
        largest_exponent = max(largest_exponent, exponent)

    for unit in range(len(bias)):
        note = notes[unit]
        relative_exponent = int(note.divisor) - largest_exponent
        note.divisor = _power_of_two(relative_exponent) if note.magnitude else 0.0
        if note.magnitude and relative_exponent < -900:
            evenness = 0.0  # The unit is too small, beside the others, to be scaled.
        note.magnitude *= note.divisor
    return largest_exponent, evenness
