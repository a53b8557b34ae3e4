"""A forward pass through a network's own steps, four rows at a time.

Each value has a run of slots, in blocks of eight and in the order of `stack.py`, and each step works in
place on its own. The rows are four pixels here; `enclose.py` uses the same sums for one tile.

A bit is *open* while nothing has proved what it is. No step after the last open bit is computed, and
of that step, only the blocks that have one.
"""

import math
from typing import NamedTuple

from ...support.arrays import Array
from ..bit_order import byte_shift
from ..jit import helper
from ..simd import LANES, Vector, above, load, magnitude, multiply_add, splat, store, total
from ..vector_activations import MOST_PARAMETERS, activate

ROWS = 4
# Columns of SteppedNetwork.steps.
FIRST_SLOT, N_SLOTS, WIDTH, FIRST_TERM, LAST_TERM, NORM, ACTIVATION, N_HINGES, FIRST_WORD = range(9)
NO_NORM, RMS_NORM, LAYER_NORM = range(3)
# Columns of SteppedNetwork.terms. WEIGHTS is -1 for a term that has none.
SOURCE, SOURCE_SLOTS, WEIGHTS = range(3)
# Rows of SteppedNetwork.units. REAL is 0 for padding, and the three after SHIFT are the table's `Bends`.
DU, DV, CONSTANT, REAL, GAIN, SHIFT, SECOND, THIRD, MONOTONE, PARAMETERS = range(10)
# Then each hinge has three: its side, where its bit changes, and where the activation has a kink, if it does.
HINGES, MOST_HINGES = PARAMETERS + MOST_PARAMETERS, 2
SIDE, LIMIT, KINK, PER_HINGE = range(4)


class SteppedNetwork(NamedTuple):
    steps: Array
    terms: Array
    epsilons: Array  # each step's norm's
    units: Array  # a column per slot
    weights: Array  # for each term and each block of its step, a vector per slot of its source
    word_bits: Array  # for each working word, the position of its first bit in the pattern
    n_bits: int
    program: Array  # a surface's, whose results are the first slots; see `surface.py`
    constants: Array


class Rows(NamedTuple):
    values: Array  # (ROWS, slots)
    places: Array  # (ROWS, 3): what each multiplies DU, DV and CONSTANT by
    words: Array  # (ROWS, working words)


@helper
def unit_block(network: SteppedNetwork, row: int, slot: int) -> Vector:
    return load(network.units, row * network.units.shape[1] + slot)


@helper
def word_of(network: SteppedNetwork, step: int, hinge: int, block: int) -> int:
    words_each = (network.steps[step, N_SLOTS] + 63) >> 6
    return int(network.steps[step, FIRST_WORD] + hinge * words_each + (block >> 3))


@helper
def last_open_step(network: SteppedNetwork, open_bits: Array) -> int:
    """-1 if no bit is open."""
    word, step = len(open_bits) - 1, len(network.steps) - 1
    while word >= 0 and not open_bits[word]:
        word -= 1
    while step >= 0 and network.steps[step, FIRST_WORD] > word:
        step -= 1
    return step


@helper
def has_open_bit(network: SteppedNetwork, step: int, block: int, open_bits: Array) -> bool:
    found = 0
    for hinge in range(network.steps[step, N_HINGES]):
        found |= open_bits[word_of(network, step, hinge, block)]
    return (found >> byte_shift(block)) & 255 != 0


@helper
def _own_part(network: SteppedNetwork, rows: Rows, row: int, slot: int, is_bound: bool) -> Vector:
    result = splat(0.0)
    for index in range(3):
        part = unit_block(network, DU + index, slot)
        result = multiply_add(magnitude(part) if is_bound else part, splat(rows.places[row, index]), result)
    return result


@helper
def sum_block(network: SteppedNetwork, rows: Rows, step: int, block: int, last_is_bound: bool) -> None:
    """A row that is a bound takes the magnitudes of the weights."""
    values, stride = rows.values, rows.values.shape[1]
    slot = network.steps[step, FIRST_SLOT] + block * LANES
    a, b = _own_part(network, rows, 0, slot, False), _own_part(network, rows, 1, slot, False)
    c, d = _own_part(network, rows, 2, slot, False), _own_part(network, rows, 3, slot, last_is_bound)
    for term in range(network.steps[step, FIRST_TERM], network.steps[step, LAST_TERM]):
        source, count = network.terms[term, SOURCE], network.terms[term, SOURCE_SLOTS]
        if network.terms[term, WEIGHTS] < 0:
            at = source + block * LANES
            a, b = a + load(values, at), b + load(values, at + stride)
            c, d = c + load(values, at + 2 * stride), d + load(values, at + 3 * stride)
            continue
        first, inputs = network.terms[term, WEIGHTS] + block * count * LANES, values[:, source:]
        for index in range(count):
            weight = load(network.weights, first + index * LANES)
            a = multiply_add(weight, splat(inputs[0, index]), a)
            b = multiply_add(weight, splat(inputs[1, index]), b)
            c = multiply_add(weight, splat(inputs[2, index]), c)
            d = multiply_add(magnitude(weight) if last_is_bound else weight, splat(inputs[3, index]), d)
    store(values, slot, a)
    store(values, slot + stride, b)
    store(values, slot + 2 * stride, c)
    store(values, slot + 3 * stride, d)


@helper
def sum_step(
    network: SteppedNetwork, rows: Rows, step: int, is_last: bool, open_bits: Array, last_is_bound: bool
) -> None:
    needs_all = not is_last or network.steps[step, NORM] != NO_NORM
    for block in range(network.steps[step, N_SLOTS] // LANES):
        if needs_all or has_open_bit(network, step, block, open_bits):
            sum_block(network, rows, step, block, last_is_bound)


@helper
def mean_of(network: SteppedNetwork, step: int, values: Array, start: int) -> float:
    """What a norm subtracts from the row that begins at `start`."""
    first, summed = network.steps[step, FIRST_SLOT], splat(0.0)
    if network.steps[step, NORM] == LAYER_NORM:
        for slot in range(first, first + network.steps[step, N_SLOTS], LANES):
            summed = multiply_add(load(values, start + slot), unit_block(network, REAL, slot), summed)
    return float(total(summed) / network.steps[step, WIDTH])


@helper
def _normalize(network: SteppedNetwork, step: int, values: Array, start: int) -> None:
    first = network.steps[step, FIRST_SLOT]
    last, mean = first + network.steps[step, N_SLOTS], splat(mean_of(network, step, values, start))
    squares = splat(0.0)
    for slot in range(first, last, LANES):
        centred = (load(values, start + slot) - mean) * unit_block(network, REAL, slot)
        squares = multiply_add(centred, centred, squares)
    spread = math.sqrt(total(squares) / network.steps[step, WIDTH] + network.epsilons[step])
    scale = splat(1.0 / spread if spread > 0 else 1.0)
    for slot in range(first, last, LANES):
        standard = (load(values, start + slot) - mean) * scale
        gain, shift = unit_block(network, GAIN, slot), unit_block(network, SHIFT, slot)
        store(values, start + slot, multiply_add(gain, standard, shift))


@helper
def _write_bits(network: SteppedNetwork, rows: Rows, step: int, open_bits: Array) -> None:
    for hinge in range(network.steps[step, N_HINGES]):
        for block in range(network.steps[step, N_SLOTS] // LANES):
            word, slot = word_of(network, step, hinge, block), network.steps[step, FIRST_SLOT] + block * LANES
            if (open_bits[word] >> byte_shift(block)) & 255:
                side = unit_block(network, HINGES + PER_HINGE * hinge + SIDE, slot)
                limit = side * unit_block(network, HINGES + PER_HINGE * hinge + LIMIT, slot)
                for row in range(ROWS):
                    bits = above(side * load(rows.values, row * rows.values.shape[1] + slot), limit)
                    rows.words[row, word] |= bits << byte_shift(block)


@helper
def activate_rows(network: SteppedNetwork, step: int, values: Array, n_rows: int) -> None:
    first, code = network.steps[step, FIRST_SLOT], network.steps[step, ACTIVATION]
    for slot in range(first, first + network.steps[step, N_SLOTS], LANES):
        one, other = unit_block(network, PARAMETERS, slot), unit_block(network, PARAMETERS + 1, slot)
        for row in range(n_rows):
            at = row * values.shape[1] + slot
            store(values, at, activate(code, load(values, at), one, other))


@helper
def forward(network: SteppedNetwork, rows: Rows, open_bits: Array) -> None:
    """Write the open bits of four pixels to `rows.words`. Their other bits mean nothing."""
    for row in range(ROWS):
        for word in range(len(open_bits)):
            rows.words[row, word] = 0
    last = last_open_step(network, open_bits)
    for step in range(last + 1):
        sum_step(network, rows, step, step == last, open_bits, False)
        for row in range(ROWS if network.steps[step, NORM] != NO_NORM else 0):
            _normalize(network, step, rows.values, row * rows.values.shape[1])
        _write_bits(network, rows, step, open_bits)
        if network.steps[step, N_HINGES] and step < last:
            activate_rows(network, step, rows.values, ROWS)
