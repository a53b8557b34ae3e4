"""The forward pass through a `SteppedNetwork`, for six pixels at a time. Each pixel is a row."""

from ...support.arrays import Array
from ..bit_order import byte_shift
from ..jit import helper
from ..simd import LANES, above, load, store
from . import stepped_network as stepped
from .norm_steps import normalize_pixels
from .stepped_network import NO_NORM, ROWS, Record, Rows, SteppedNetwork, block_starts, hinge_block


@helper
def _sum_block(network: SteppedNetwork, step: Record, rows: Rows, slot: int) -> None:
    values = rows.values
    stride = values.shape[1]
    sums = stepped.weighted_sums(network, rows, slot, 0, False)
    for row in range(ROWS):
        store(values, row * stride + slot, sums[row])
    for number in range(step.first_link, step.end_link):
        link = network.links[number]
        for row in range(len(values)):
            at = row * stride + slot - step.first_slot
            added = load(values, at + link.first_slot)
            if link.factor_slot != stepped.NO_FACTOR:
                added = added * load(values, at + link.factor_slot)
            store(values, at + step.first_slot, load(values, at + step.first_slot) + added)


@helper
def _write_bits(network: SteppedNetwork, step: Record, values: Array, open_bits: Array, words: Array) -> None:
    for hinge in range(step.n_hinges):
        for block in range(step.n_slots // LANES):
            word, shift = stepped.word_of(step, hinge, block), byte_shift(block)
            if (open_bits[word] >> shift) & 0xFF:
                slot = step.first_slot + block * LANES
                side = hinge_block(network, hinge, stepped.SIDE, slot)
                limit = side * hinge_block(network, hinge, stepped.LIMIT, slot)
                for row in range(ROWS):
                    bits = above(side * load(values, row * values.shape[1] + slot), limit)
                    words[row, word] = words[row, word] & ~(0xFF << shift) | bits << shift


@helper
def _activate(network: SteppedNetwork, step: Record, values: Array) -> None:
    for slot in block_starts(step):
        stepped.activate_rows(network, step, slot, values, slot)


@helper
def forward(network: SteppedNetwork, rows: Rows, open_bits: Array, words: Array) -> None:
    """Write the open bits of the pixels in `rows` to `words`. Other bits mean nothing."""
    last = stepped.last_open_step(network, open_bits)
    for index in range(last + 1):
        step = network.steps[index]
        is_read = step.first_reader <= last
        for slot in block_starts(step):
            if is_read or stepped.needs_block(step, slot, open_bits):
                _sum_block(network, step, rows, slot)
        if step.norm != NO_NORM:
            summed_step = network.steps[index - step.follows_twin]
            normalize_pixels(network.norms, step, summed_step, rows.values, open_bits)
        if step.is_periodic:
            _activate(network, step, rows.values)
        _write_bits(network, step, rows.values, open_bits, words)
        if step.n_hinges and is_read and not step.is_periodic:
            _activate(network, step, rows.values)
        if step.lists_nonzero and index < last:
            stepped.list_nonzero(step, rows)
