"""Lay a piecewise-linear network out as a `StackedNetwork`, on a plane of its inputs.

A *plane* is a (3, inputs + 1) array that gives each normalised input, and then 1, in terms of (u, v, 1).

Each unit is divided by a power of two near its *size*, the root-sum-square of the terms that can make it.
That changes no sign, keeps squares within float64's range, and undoes any such scaling in the network itself.
"""

import math
from collections.abc import Sequence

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
from .stacked_network import BLOCK, CONSTANT, DU, DV, TOLERANCE2, PassBuffers, StackedNetwork, slot_index

OVERFLOW = "the network overflows float64 on this window. Check its weights and the window."
# What `_place_layer` notes about each unit for the next layer: its size, what it was divided by, and where
# its outgoing weights start. The first two are in units of the layer's largest divisor, lest they overflow.
_SIZE, _DIVISOR, _WEIGHTS_AT = range(3)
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
        return _lay_out([_carried_layer(network.n_inputs), *layers], network.n_bits, _no_plane())
    return _lay_out(layers, network.n_bits, plane)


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


def widest(network: StackedNetwork) -> int:
    """The number of blocks in the widest layer."""
    return int(max(network.layers[:, columns.N_BLOCKS].tolist()))


def pass_buffers(network: StackedNetwork, room_for_maps: int) -> PassBuffers:
    n_slots = widest(network) * LANES
    return PassBuffers(
        maps=aligned(len(network.base) + room_for_maps, network.base),
        words=np.zeros(len(network.word_bits), np.int64),
        slots=np.empty(n_slots, np.int64),
        terms=np.empty(4 * n_slots),
    )


def _carried_layer(n_units: int) -> Lowered:
    """A layer with no bits and no inputs. A size of 0.5 has the exponent 0, so its units are not scaled."""
    return Lowered(np.zeros((n_units, 0)), np.full(n_units, 0.5), np.zeros(0), 0)


def _no_plane() -> Array:
    """The plane of no inputs, which gives only the constant 1."""
    return np.array([[0.0], [0.0], [1.0]])


def _lay_out(layers: Sequence[Lowered], n_bits: int, plane: Array) -> tuple[StackedNetwork, Array]:
    """Return the network, and what each unit of its last layer was divided by."""
    network = _empty_network(layers, n_bits)
    notes = np.empty((len(layers), 3, widest(network) * LANES))
    exponents = np.zeros(len(layers), np.int64)  # of each layer's largest divisor
    for index, layer in enumerate(layers):
        weight, bias = _plain_array(layer.weight), _plain_array(layer.bias)
        if not _place_layer(network, index, weight, bias, layer.leaks, plane, notes, exponents):
            raise PolicyError(OVERFLOW)
    divisors = notes[-1, _DIVISOR, : len(layers[-1].bias)]
    return network, np.ldexp(divisors, min(max(exponents[-1], -2000), 1000))


def _empty_network(layers: Sequence[Lowered], n_bits: int) -> StackedNetwork:
    """A network with room for `layers`, in which every weight is 0."""
    cut_blocks = [max(1, blocks_of(len(layer.leaks))) for layer in layers]
    blocks = [cut + blocks_of(len(layer.bias) - len(layer.leaks)) for cut, layer in zip(cut_blocks, layers)]
    # A row of weights is an odd number of cache lines long, so that rows don't compete for one cache set.
    pitches = [(count | 1) * LANES for count in blocks[1:]] + [0]
    rows = []
    word_bits: list[int] = []
    total_blocks = n_weights = 0
    for layer, n_cut, n_blocks, pitch in zip(layers, cut_blocks, blocks, pitches):
        rows.append((total_blocks, n_blocks, n_cut, len(word_bits), n_weights, pitch, False))
        word_bits.extend(range(layer.first_bit, layer.first_bit + LANES * n_cut, 64))
        total_blocks += n_blocks
        n_weights += n_blocks * LANES * pitch
    leaks_at = n_weights + total_blocks * BLOCK
    numbers = aligned_zeros(leaks_at + total_blocks * LANES)  # One allocation is quicker for a small map.
    return StackedNetwork(
        layers=np.array(rows, np.int64),
        leaks=numbers[leaks_at:],
        weights=numbers[:n_weights],
        base=numbers[n_weights:leaks_at],
        word_bits=np.array(word_bits, np.int64),
        n_bits=n_bits,
        evenness=np.ones(1),
    )


def _plain_array(values: Array) -> Array:
    """A writable, contiguous float64 array. Numba would compile a kernel again for each other kind."""
    if values.dtype == np.float64 and values.flags.carray:
        return values
    return np.array(values, np.float64, order="C")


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
def _inherited_size(weight: Array, unit: int, sizes: Array) -> tuple[float, float]:
    """The root-sum-square of the terms that the previous layer can add to a unit, and the least of them."""
    largest, least = 0.0, math.inf
    for source in range(weight.shape[1]):
        term = abs(weight[unit, source]) * sizes[source]
        largest = term if term > largest else largest
        least = term if term < least and weight[unit, source] != 0 and sizes[source] != 0 else least
    scale = 1.0 / max(largest, 1e-300)  # It keeps the squares in range.
    squares = 0.0
    for source in range(weight.shape[1]):
        squares += (weight[unit, source] * sizes[source] * scale) ** 2
    return math.sqrt(squares) / scale, least


@kernel
def _place_layer(
    network: StackedNetwork,
    layer: int,
    weight: Array,
    bias: Array,
    leaks: Array,
    plane: Array,
    notes: Array,
    exponents: Array,
) -> bool:
    """Scale a layer's units and copy them into their slots. Returns False if a size overflows."""
    shape = network.layers[layer]
    before, noted = notes[layer - 1], notes[layer]
    n_inputs = weight.shape[1] if layer == 0 else 0  # Only the first layer reads the plane.
    n_sources = weight.shape[1] - n_inputs
    exponents[layer] = _NO_SIZE
    evenness = 1.0
    for unit in range(len(bias)):
        du, dv, constant, size = _base_map(weight[unit], bias[unit], plane, n_inputs)
        inherited, least = _inherited_size(weight, unit, before[_SIZE]) if layer > 0 else (0.0, math.inf)
        if not size + inherited < math.inf:
            return False

        # The unit's base map is multiplied by `scale`, and what it inherits by `carry`. Both are limited,
        # for a unit that is all but 0.
        exponent = math.frexp(size)[1] if size else _NO_SIZE
        carry = 0.0
        if inherited:
            exponent = max(exponent, math.frexp(inherited)[1] + exponents[layer - 1])
            carry = math.ldexp(1.0, min(exponents[layer - 1] - exponent, 1023))
        scale = math.ldexp(1.0, min(-exponent, 1023))
        if size:
            evenness = min(evenness, size * scale)
        if least < math.inf:
            evenness = min(evenness, least * carry)

        if unit < len(leaks):
            slot = packbits_slot(unit)
            leak = leaks[unit]
            shape[columns.LEAKY] |= leak != 0.0
        else:
            slot = packbits_slot(shape[columns.N_CUT] * LANES + unit - len(leaks))
            leak = 1.0
        network.leaks[shape[columns.FIRST_BLOCK] * LANES + slot] = leak
        at = slot_index(shape[columns.FIRST_BLOCK] * BLOCK, slot)
        network.base[at + DU] = du * scale
        network.base[at + DV] = dv * scale
        network.base[at + CONSTANT] = constant * scale
        network.base[at + TOLERANCE2] = (TOLERANCE * (size * scale)) ** 2
        for source in range(n_sources):
            target = np.uint64(before[_WEIGHTS_AT, source]) + np.uint64(slot)
            network.weights[target] = weight[unit, source] * before[_DIVISOR, source] * carry

        noted[_SIZE, unit] = math.sqrt((size * scale) ** 2 + (inherited * carry) ** 2) * max(1.0, abs(leak))
        noted[_DIVISOR, unit] = exponent  # It becomes a divisor below, once the layer's largest is known.
        noted[_WEIGHTS_AT, unit] = shape[columns.WEIGHTS] + slot * shape[columns.PITCH]
        exponents[layer] = max(exponents[layer], exponent)

    for unit in range(len(bias)):
        relative_exponent = noted[_DIVISOR, unit] - exponents[layer]
        divisor = 0.0
        if noted[_SIZE, unit]:
            divisor = math.ldexp(1.0, int(max(relative_exponent, -2000)))
            if relative_exponent < -900:  # The unit is too small, beside the others, to be scaled.
                evenness = 0.0
        noted[_DIVISOR, unit] = divisor
        noted[_SIZE, unit] *= divisor
    network.evenness[0] *= evenness
    return True
