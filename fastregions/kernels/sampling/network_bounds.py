"""Bound a network over a tile, by carrying a Taylor model of each unit through its steps.

The models lie in the slots of `stepped_network.py`, with a row for each of their parts.
"""

import math
from typing import NamedTuple

from ...support.arrays import Array
from ..bit_order import byte_shift
from ..jit import helper, subroutine
from ..simd import LANES, Vector, above, load, lowest_bit, magnitude, smaller, splat, store, where_above
from ..vector_activations import fourth_derivative
from . import curve_fits as fits
from . import stepped_network as stepped
from . import taylor_models as models
from .curve_fits import NODES
from .norm_steps import normalize_models
from .stepped_network import ROWS, Record, Rows, SteppedNetwork, block_starts, hinge_block, unit_block
from .taylor_models import CENTRE, ERROR, Model, load_model, store_model

OPEN, SET = range(2)  # the two rows of a tile's working words: its open bits, and those known to be set


class Boundaries(NamedTuple):
    """A tile's open bits. Each is set where its model is surely positive, and clear where surely not."""

    models: Array  # (n_bits, PARTS)
    bits: Array  # 64 × the working word + the position in it


@helper
def _sum_block(network: SteppedNetwork, step: Record, rows: Rows, slot: int) -> None:
    values = rows.values
    # The two runs of rows overlap by one, and the compiler drops the sum that isn't used.
    first = stepped.weighted_sums(network, rows, slot, 0, False)
    for row in range(ROWS):
        store(values, row * values.shape[1] + slot, first[row])
    rest = stepped.weighted_sums(network, rows, slot, ROWS - 1, True)[1:]
    for row in range(ROWS - 1):
        store(values, (ROWS + row) * values.shape[1] + slot, rest[row])
    for number in range(step.first_link, step.end_link):
        link = network.links[number]
        added = load_model(values, link.first_slot + slot - step.first_slot)
        if link.factor_slot != stepped.NO_FACTOR:
            added = models.multiply(added, load_model(values, link.factor_slot + slot - step.first_slot))
        store_model(values, slot, models.add(load_model(values, slot), added))


@helper
def _slope_at(network: SteppedNetwork, step: Record, slot: int, z: Vector) -> tuple[Vector, Vector]:
    """A piecewise-linear activation's slope at `z`, and the distance from there to its nearest kink."""
    slope, distance = unit_block(network, stepped.FIRST_SLOPE, slot), splat(math.inf)
    for hinge in range(step.n_hinges):
        kink = hinge_block(network, hinge, stepped.KINK, slot)
        slope = where_above(kink, z, slope, slope + hinge_block(network, hinge, stepped.SLOPE_JUMP, slot))
        distance = smaller(magnitude(kink - z), distance)
    return slope, distance


@helper
def _corner_fit(
    network: SteppedNetwork, step: Record, slot: int, model: Model, value: Vector, slope: Vector
) -> Model:
    """The model of a piecewise-linear activation, which has that `value` and `slope` at the centre."""
    centre, reach = model[CENTRE], models.reach(model)
    fit = (value, slope * reach, splat(0.0), splat(0.0))
    for hinge in range(step.n_hinges):
        offset = hinge_block(network, hinge, stepped.KINK, slot) - centre
        fit = fits.plus_corner(fit, offset, reach, hinge_block(network, hinge, stepped.SLOPE_JUMP, slot))
    return fits.through_corners(model, fit)


@helper
def _smooth_fit(network: SteppedNetwork, step: Record, slot: int, model: Model, probes: Array) -> Model:
    """The model of a smooth activation, whose values at the nodes are in `probes`."""
    centre, reach = model[CENTRE], models.reach(model)
    stride = network.units.shape[1]
    ends = (centre - reach, centre + reach)
    fourth = fourth_derivative(
        network.units, stepped.PARAMETERS * stride + slot, stride, step.activation, ends
    )
    jumps = (
        unit_block(network, stepped.JUMPS, slot),
        unit_block(network, stepped.JUMPS + 1, slot),
        unit_block(network, stepped.JUMPS + 2, slot),
    )
    at_nodes = (load(probes, 0), load(probes, LANES), load(probes, 2 * LANES), load(probes, 3 * LANES))
    return fits.through_probes(model, at_nodes, fourth, fits.stray_at_zero(centre, reach, jumps))


@subroutine
def _activate(network: SteppedNetwork, step: Record, values: Array, probes: Array) -> None:
    # A piecewise-linear activation is probed at the centre, in place of the two inner nodes.
    nodes = NODES if step.is_smooth else (-1.0, 0.0, 0.0, 1.0)
    slack = splat(network.slack)
    for slot in block_starts(step):
        model = load_model(values, slot)
        centre, reach = model[CENTRE], models.reach(model)
        for index in range(len(nodes)):
            store(probes, index * LANES, centre + splat(nodes[index]) * reach)
        stepped.activate_rows(network, step, slot, probes, 0)
        if step.is_smooth:
            result = _smooth_fit(network, step, slot, model, probes)
        else:
            slope, distance = _slope_at(network, step, slot, centre)
            if not above(reach, distance):
                store_model(values, slot, fits.on_one_piece(model, load(probes, LANES), slope, slack))
                continue
            result = _corner_fit(network, step, slot, model, load(probes, LANES), slope)
        is_monotone = unit_block(network, stepped.MONOTONE, slot)
        result = fits.or_between(result, load(probes, 0), load(probes, 3 * LANES), is_monotone)
        store_model(values, slot, fits.with_rounding(result, model, slack))


@helper
def _add_slack(network: SteppedNetwork, step: Record, values: Array) -> None:
    for slot in block_starts(step):
        store_model(values, slot, models.with_slack(load_model(values, slot), splat(network.slack)))


@helper
def _settle_bits(
    network: SteppedNetwork, step: Record, values: Array, bits: Array, boundaries: Boundaries, n_open: int
) -> int:
    """Settle the bits that the step's models prove. Add the rest to `boundaries`, and return its length."""
    for hinge in range(step.n_hinges):
        hinge_rows = stepped.HINGES + stepped.ROWS_PER_HINGE * hinge
        for block in range(step.n_slots // LANES):
            word, shift = stepped.word_of(step, hinge, block), byte_shift(block)
            was_open = (bits[OPEN, word] >> shift) & 0xFF
            if not was_open:
                continue
            slot = step.first_slot + block * LANES
            model = load_model(values, slot)
            centre, reach = model[CENTRE], models.reach(model)
            side = hinge_block(network, hinge, stepped.SIDE, slot)
            beyond = side * (centre - hinge_block(network, hinge, stepped.LIMIT, slot))
            is_finite = above(splat(math.inf), magnitude(centre) + reach)
            is_set = was_open & is_finite & above(beyond, reach)
            still_open = was_open & ~is_set & (above(beyond + reach, splat(0.0)) | ~is_finite)
            bits[OPEN, word] ^= (was_open ^ still_open) << shift
            bits[SET, word] |= is_set << shift
            while still_open:
                lane = lowest_bit(still_open)
                still_open &= still_open - 1
                unit = slot + lane
                sign = network.units[hinge_rows + stepped.SIDE, unit]
                for part in range(ERROR):
                    boundaries.models[n_open, part] = sign * values[part, unit]
                boundaries.models[n_open, CENTRE] -= sign * network.units[hinge_rows + stepped.LIMIT, unit]
                boundaries.models[n_open, ERROR] = (
                    values[ERROR, unit] if (is_finite >> lane) & 1 else math.inf
                )
                boundaries.bits[n_open] = 64 * word + shift + lane
                n_open += 1
    return n_open


@subroutine
def bound_network(
    network: SteppedNetwork, rows: Rows, probes: Array, bits: Array, boundaries: Boundaries
) -> int:
    """Carry the models through the network, settling `bits` on the way. Returns how many stay open."""
    open_bits = bits[OPEN]
    last = stepped.last_open_step(network, open_bits)
    values = rows.values
    n_open = 0
    for index in range(last + 1):
        step = network.steps[index]
        is_read = step.first_reader <= last
        for slot in block_starts(step):
            if is_read or stepped.needs_block(step, slot, open_bits):
                _sum_block(network, step, rows, slot)
        if step.norm != stepped.NO_NORM:
            summed_step = network.steps[index - step.follows_twin]
            normalize_models(network.norms, step, summed_step, values, open_bits, splat(network.slack))
        elif not step.n_hinges:
            _add_slack(network, step, values)
        if step.is_periodic:
            _activate(network, step, values, probes)
        n_open = _settle_bits(network, step, values, bits, boundaries, n_open)
        if step.n_hinges and is_read and not step.is_periodic:
            _activate(network, step, values, probes)
        if step.lists_nonzero and index < last:
            stepped.list_nonzero(step, rows)
    return n_open
