"""Any network as the tile kernel reads it, and what `forward_pass.py` and `network_bounds.py` both do to it.

Each step's value has a run of slots, in blocks of eight, and the step works in place on them. Unit j sits in
slot `packbits_slot(j)`. The first slots hold u, v and 1, so a bias is a weight like any other. Several rows
of slots go through the network together. They are six pixels, or the parts of a Taylor model.

A bit is *open* while nothing has proved what it is. No step after the last open bit is computed. Of a step
that no later one needs, only the blocks with an open bit are.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ...support.arrays import Array
from ..bit_order import byte_shift
from ..buffers import aligned_zeros
from ..jit import helper, subroutine
from ..simd import LANES, VECTOR, Vector, above, call, load, magnitude, operation, splat, store
from ..vector_activations import MOST_PARAMETERS, activate

ROWS = 6  # Their sums fill the sixteen vector registers of AVX2.
U, V, ONE, FIRST_COMPUTED = range(4)  # the first slots; the inputs that a surface computes follow them
NO_NORM = 0
NO_FACTOR = -1
_LEAST_POSITIVE = math.ulp(0.0)

# In annotations: an element of a structured array, whose fields compiled code reads as attributes.
Record = Any
STEP = np.dtype(
    [
        ("first_slot", np.int64),
        ("n_slots", np.int64),
        ("width", np.int64),  # the number of slots that hold a unit
        ("first_link", np.int64),
        ("end_link", np.int64),
        ("first_reader", np.int64),  # the first step that reads its slots; past the last step if none does
        ("norm", np.int64),  # one of norm_steps.NORM_CODES
        ("epsilon", np.float64),
        ("follows_twin", np.int64),  # 1 if its norm sums the step before it; see `norm_rewrites.py`
        ("activation", np.int64),  # one of vector_activations.CODES
        ("is_smooth", np.int64),
        ("is_periodic", np.int64),
        ("lists_nonzero", np.int64),  # whether it or an earlier step may give exact zeros, as ReLU does
        ("n_hinges", np.int64),  # the number of bits for each unit
        ("first_word", np.int64),  # Each hinge in turn has working words from here on.
    ]
)
# A block of units reads a span of consecutive slots, with a vector of weights for each.
SPAN = np.dtype([("first_slot", np.int64), ("n_slots", np.int64), ("weights_at", np.int64)])
# A step adds an earlier step's slots to its own, times those of another unless that is NO_FACTOR.
LINK = np.dtype([("first_slot", np.int64), ("factor_slot", np.int64)])

# The rows of SteppedNetwork.units.
MONOTONE = 0  # 1 if the activation is
FIRST_SLOPE = 1  # of a piecewise-linear activation, to the left of all its kinks
JUMPS = 2  # the first of three rows: the sizes of a smooth activation's `Bends.jumps`
PARAMETERS = 5  # the first of the activation's parameters
HINGES = PARAMETERS + MOST_PARAMETERS
# From HINGES on, each hinge has four rows: its side, the value at which its bit changes, where it lies, and
# how much a piecewise-linear activation's slope grows there.
SIDE, LIMIT, KINK, SLOPE_JUMP = range(4)
ROWS_PER_HINGE = 4


class SteppedNetwork(NamedTuple):
    steps: Array  # of STEP
    spans: Array  # of SPAN
    span_offsets: Array  # block k reads spans[span_offsets[k] : span_offsets[k + 1]]
    links: Array  # of LINK
    units: Array  # a column for each slot
    weights: Array
    word_bits: Array  # for each working word, the position of its first bit in the pattern
    n_bits: int
    slack: float  # This share of a value covers the rounding of its Taylor model, and of a pixel's pass.
    # Numba drops the code for whichever of these is None, so most networks never wait for it to compile.
    norms: Array | None  # a column for each slot, and the rows that `norm_steps.py` names
    program: Array | None  # a curved surface's instructions


class Rows(NamedTuple):
    """The rows that go through the network, and the slots that a weighted sum can't skip."""

    values: Array  # (rows, slots)
    nonzero: Array  # in order, the slots that may be other than 0 in some row
    n_before: Array  # for each slot, how many of those come before it


def rows_of_slots(n_rows: int, n_slots: int) -> Array:
    stride = n_slots | LANES  # an odd number of cache lines
    return aligned_zeros(n_rows * stride).reshape(n_rows, stride)


def new_rows(network: SteppedNetwork, n_rows: int) -> Rows:
    n_slots = network.units.shape[1]
    every_slot = np.arange(n_slots + 1, dtype=np.uint32)
    return Rows(rows_of_slots(n_rows, n_slots), every_slot, every_slot.copy())


@helper
def unit_block(network: SteppedNetwork, row: int, slot: int) -> Vector:
    """A row of `network.units`, for the block that starts at `slot`."""
    return load(network.units, row * network.units.shape[1] + slot)


@helper
def hinge_block(network: SteppedNetwork, hinge: int, row: int, slot: int) -> Vector:
    """One of a hinge's rows, for the block that starts at `slot`."""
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
def needs_block(step: Record, slot: int, open_bits: Array) -> bool:
    """Whether the step's own open bits depend on the block that starts at `slot`."""
    if step.norm != NO_NORM and not step.follows_twin:
        return True
    block = (slot - step.first_slot) // LANES
    word = 0
    for hinge in range(step.n_hinges):
        word |= open_bits[word_of(step, hinge, block)]
    return (word >> byte_shift(block)) & 0xFF != 0


@subroutine
def list_nonzero(step: Record, rows: Rows) -> None:
    """Add a finished step's slots to `rows.nonzero`. About half of a ReLU layer is off, and is left out."""
    values, nonzero, n_before = rows.values, rows.nonzero, rows.n_before
    count = int(n_before[step.first_slot])
    for slot in block_starts(step):
        size = splat(0.0)
        for row in range(len(values)):
            size = size + magnitude(load(values, row * values.shape[1] + slot))
        is_listed = ~above(splat(_LEAST_POSITIVE), size)
        for lane in range(LANES):
            nonzero[np.uint64(count)] = slot + lane
            count += (is_listed >> lane) & 1
            n_before[np.uint64(slot + lane + 1)] = count


@operation(VECTOR, VECTOR, VECTOR, VECTOR)
def _plus_term(builder: Any, weight: Any, value: Any, total: Any) -> Any:
    """`multiply_add`, which no later load may overtake.

    The fence becomes no instruction. Without it, LLVM loads all six values first, and runs out of registers.
    """
    result = call(builder, "llvm.fmuladd.v8f64", weight, value, total)
    builder.fence("seq_cst", "singlethread")
    return result


@helper
def weighted_sums(
    network: SteppedNetwork, rows: Rows, slot: int, first_row: int, last_is_error: bool
) -> tuple[Vector, ...]:
    """A block's sums for six of the rows. A row of errors takes the weights' magnitudes.

    The sums are `a` to `f`, so that they stay in registers and share each load of a weight.
    """
    a = b = c = d = e = f = splat(0.0)
    values, nonzero, weights = rows.values, rows.nonzero, network.weights
    block = slot // LANES
    for number in range(network.span_offsets[block], network.span_offsets[block + 1]):
        span = network.spans[number]
        weights_at = span.weights_at - span.first_slot * LANES
        for index in range(rows.n_before[span.first_slot], rows.n_before[span.first_slot + span.n_slots]):
            source = nonzero[np.uint64(index)]
            weight = load(weights, weights_at + source * LANES)
            a = _plus_term(weight, splat(values[first_row, source]), a)
            b = _plus_term(weight, splat(values[first_row + 1, source]), b)
            c = _plus_term(weight, splat(values[first_row + 2, source]), c)
            d = _plus_term(weight, splat(values[first_row + 3, source]), d)
            e = _plus_term(weight, splat(values[first_row + 4, source]), e)
            last_weight = magnitude(weight) if last_is_error else weight
            f = _plus_term(last_weight, splat(values[first_row + 5, source]), f)
    return a, b, c, d, e, f


@subroutine
def activate_rows(network: SteppedNetwork, step: Record, slot: int, values: Array, column: int) -> None:
    """Activate the block at `column` in each row of `values`, with the parameters of the block at `slot`."""
    units = network.units
    parameters_at = PARAMETERS * units.shape[1] + slot
    for row in range(len(values)):
        at = row * values.shape[1] + column
        store(values, at, activate(units, parameters_at, units.shape[1], step.activation, load(values, at)))
