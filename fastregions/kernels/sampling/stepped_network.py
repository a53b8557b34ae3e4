"""Any network as the tile kernel reads it, and a forward pass through it for four rows at a time.

Each step's value has a run of slots, in blocks of eight, and the step works in place on them. Unit j sits in
slot `packbits_slot(j)`. Here the four rows are four pixels. `affine_bounds.py` uses the same sums with the
four parts of an affine form as the rows.

A bit is *open* while nothing has proved what it is. No step after the last open bit is computed, and of
that step, only the blocks that have one.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ...support.arrays import Array
from ..bit_order import byte_shift
from ..jit import helper
from ..simd import LANES, Vector, above, load, magnitude, multiply_add, splat, store, total
from ..vector_activations import MOST_PARAMETERS, activate

ROWS = 4
NO_NORM, RMS_NORM, LAYER_NORM = range(3)
NO_WEIGHTS = -1

Record = (
    Any  # in annotations: an element of a structured array, whose fields compiled code reads as attributes
)
STEP = np.dtype(
    [
        ("first_slot", np.int64),
        ("n_slots", np.int64),
        ("width", np.int64),  # the number of slots that hold a unit
        ("first_term", np.int64),
        ("end_term", np.int64),
        ("norm", np.int64),
        ("epsilon", np.float64),
        ("activation", np.int64),  # one of vector_activations.CODES
        ("n_hinges", np.int64),  # the number of bits for each unit
        ("first_word", np.int64),  # Each hinge in turn has working words from here on.
    ]
)
# A term reads the slots of an earlier step. With NO_WEIGHTS it adds them as they are.
TERM = np.dtype([("first_slot", np.int64), ("n_slots", np.int64), ("weights_at", np.int64)])

# The rows of SteppedNetwork.units.
DU, DV, CONSTANT = 0, 1, 2  # what the plane of inputs and the bias add to the unit
IS_UNIT = 3  # 1, or 0 for a slot that is only padding
GAIN, SHIFT = 4, 5  # of the step's norm
SECOND, THIRD, MONOTONE = 6, 7, 8  # the activation's `Bends`
PARAMETERS = 9  # the first of the activation's parameters
HINGES = PARAMETERS + MOST_PARAMETERS
# From HINGES on, each hinge has three rows: its side, the value at which its bit changes, and where the
# activation has a kink, which is infinite if it has none.
SIDE, LIMIT, KINK = range(3)
ROWS_PER_HINGE = 3


class SteppedNetwork(NamedTuple):
    steps: Array  # of STEP
    terms: Array  # of TERM
    units: Array  # a column for each slot
    weights: Array  # for each term and each block of its step, a vector for each slot that the term reads
    word_bits: Array  # for each working word, the position of its first bit in the pattern
    n_bits: int
    program: Array  # a surface's instructions, whose results are the first slots; empty on a plane


class FourRows(NamedTuple):
    """The buffers of a pass."""

    values: Array  # (ROWS, slots)
    places: Array  # (ROWS, 3): what each row multiplies DU, DV and CONSTANT by; for a pixel, (u, v, 1)
    words: Array  # (ROWS, working words)


@helper
def unit_block(network: SteppedNetwork, row: int, slot: int) -> Vector:
    """A row of `network.units`, for the block that starts at `slot`."""
    return load(network.units, row * network.units.shape[1] + slot)


@helper
def hinge_block(network: SteppedNetwork, hinge: int, row: int, slot: int) -> Vector:
    """A hinge's SIDE, LIMIT or KINK, for the block that starts at `slot`."""
    return unit_block(network, HINGES + ROWS_PER_HINGE * hinge + row, slot)


@helper
def block_starts(step: Record) -> range:
    """The first slot of each of a step's blocks."""
    return range(step.first_slot, step.first_slot + step.n_slots, LANES)


@helper
def word_of(step: Record, hinge: int, block: int) -> int:
    """The working word that holds a block's bits for one hinge."""
    words_per_hinge = (step.n_slots + 63) >> 6
    return int(step.first_word + hinge * words_per_hinge + (block >> 3))


@helper
def last_open_step(network: SteppedNetwork, open_bits: Array) -> int:
    """The last step that has an open bit, or -1 if none has."""
    word = len(open_bits) - 1
    while word >= 0 and not open_bits[word]:
        word -= 1
    index = len(network.steps) - 1
    while index >= 0 and network.steps[index].first_word > word:
        index -= 1
    return index


@helper
def _has_open_bit(step: Record, block: int, open_bits: Array) -> bool:
    word = 0
    for hinge in range(step.n_hinges):
        word |= open_bits[word_of(step, hinge, block)]
    return (word >> byte_shift(block)) & 0xFF != 0


@helper
def _plane_part(network: SteppedNetwork, rows: FourRows, row: int, slot: int, is_error: bool) -> Vector:
    """What the plane of inputs and the bias add to a block."""
    result = splat(0.0)
    for index in range(3):
        part = unit_block(network, DU + index, slot)
        result = multiply_add(magnitude(part) if is_error else part, splat(rows.places[row, index]), result)
    return result


@helper
def _sum_block(
    network: SteppedNetwork, rows: FourRows, step: Record, block: int, last_is_error: bool
) -> None:
    """The four rows' sums are `a` to `d`, so that they stay in registers and share each load of a weight."""
    values = rows.values
    stride = values.shape[1]
    slot = step.first_slot + block * LANES
    a, b = _plane_part(network, rows, 0, slot, False), _plane_part(network, rows, 1, slot, False)
    c, d = _plane_part(network, rows, 2, slot, False), _plane_part(network, rows, 3, slot, last_is_error)
    for number in range(step.first_term, step.end_term):
        term = network.terms[number]
        if term.weights_at == NO_WEIGHTS:
            at = term.first_slot + block * LANES
            a, b = a + load(values, at), b + load(values, at + stride)
            c, d = c + load(values, at + 2 * stride), d + load(values, at + 3 * stride)
            continue
        weights_at = term.weights_at + block * term.n_slots * LANES
        inputs = values[:, term.first_slot :]
        for index in range(term.n_slots):
            weight = load(network.weights, weights_at + index * LANES)
            a = multiply_add(weight, splat(inputs[0, index]), a)
            b = multiply_add(weight, splat(inputs[1, index]), b)
            c = multiply_add(weight, splat(inputs[2, index]), c)
            d = multiply_add(magnitude(weight) if last_is_error else weight, splat(inputs[3, index]), d)
    store(values, slot, a)
    store(values, slot + stride, b)
    store(values, slot + 2 * stride, c)
    store(values, slot + 3 * stride, d)


@helper
def sum_step(
    network: SteppedNetwork,
    rows: FourRows,
    step: Record,
    is_last: bool,
    open_bits: Array,
    last_is_error: bool,
) -> None:
    """Sum a step's terms and bias. If the last row is a bound on errors, it takes the weights' magnitudes."""
    needs_all = not is_last or step.norm != NO_NORM
    for block in range(step.n_slots // LANES):
        if needs_all or _has_open_bit(step, block, open_bits):
            _sum_block(network, rows, step, block, last_is_error)


@helper
def norm_mean(network: SteppedNetwork, step: Record, values: Array, row: int) -> float:
    """What a step's norm subtracts from a row: the mean for LayerNorm, and 0 for RMSNorm."""
    summed = splat(0.0)
    if step.norm == LAYER_NORM:
        for slot in block_starts(step):
            value = load(values, row * values.shape[1] + slot)
            summed = multiply_add(value, unit_block(network, IS_UNIT, slot), summed)
    return float(total(summed) / step.width)


@helper
def _normalize(network: SteppedNetwork, step: Record, values: Array, row: int) -> None:
    start = row * values.shape[1]
    mean = splat(norm_mean(network, step, values, row))
    squares = splat(0.0)
    for slot in block_starts(step):
        centred = (load(values, start + slot) - mean) * unit_block(network, IS_UNIT, slot)
        squares = multiply_add(centred, centred, squares)
    spread = math.sqrt(total(squares) / step.width + step.epsilon)
    scale = splat(1.0 / spread if spread > 0 else 1.0)
    for slot in block_starts(step):
        standard = (load(values, start + slot) - mean) * scale
        gain, shift = unit_block(network, GAIN, slot), unit_block(network, SHIFT, slot)
        store(values, start + slot, multiply_add(gain, standard, shift))


@helper
def _write_bits(network: SteppedNetwork, rows: FourRows, step: Record, open_bits: Array) -> None:
    for hinge in range(step.n_hinges):
        for block in range(step.n_slots // LANES):
            word = word_of(step, hinge, block)
            if (open_bits[word] >> byte_shift(block)) & 0xFF:
                slot = step.first_slot + block * LANES
                side = hinge_block(network, hinge, SIDE, slot)
                limit = side * hinge_block(network, hinge, LIMIT, slot)
                for row in range(ROWS):
                    bits = above(side * load(rows.values, row * rows.values.shape[1] + slot), limit)
                    rows.words[row, word] |= bits << byte_shift(block)


@helper
def activate_rows(network: SteppedNetwork, step: Record, values: Array, n_rows: int) -> None:
    code = step.activation
    stride = network.units.shape[1]
    for slot in block_starts(step):
        for row in range(n_rows):
            at = row * values.shape[1] + slot
            store(
                values,
                at,
                activate(network.units, PARAMETERS * stride + slot, stride, code, load(values, at)),
            )


@helper
def forward(network: SteppedNetwork, rows: FourRows, open_bits: Array) -> None:
    """Write the open bits of the pixels at `rows.places` to `rows.words`. Other bits mean nothing."""
    for row in range(ROWS):
        for word in range(len(open_bits)):
            rows.words[row, word] = 0
    last = last_open_step(network, open_bits)
    for index in range(last + 1):
        step = network.steps[index]
        sum_step(network, rows, step, index == last, open_bits, False)
        if step.norm != NO_NORM:
            for row in range(ROWS):
                _normalize(network, step, rows.values, row)
        _write_bits(network, rows, step, open_bits)
        if step.n_hinges and index < last:
            activate_rows(network, step, rows.values, ROWS)
