"""Bound a network over a tile by affine arithmetic.

With s and t running from -1 to 1 across the tile, each unit is proved to lie within the *affine form*
`centre + across * s + up * t ± error`. Those four parts are the four rows of `stepped_network.py`. A form's
*reach* is how far it can be from its centre. docs/kernels.md derives the bounds.
"""

import math
from typing import NamedTuple

from ...support.arrays import Array
from .. import simd
from ..bit_order import byte_shift
from ..jit import ZERO, helper
from ..simd import LANES, Vector, above, larger, load, magnitude, smaller, splat, store, where_above
from . import stepped_network as stepped
from .stepped_network import FourRows, Record, SteppedNetwork, block_starts, hinge_block, unit_block

CENTRE, ACROSS, UP, ERROR = range(4)
SLACK = (
    2.0**-48
)  # This share of a value is added to its error, for the rounding of this pass and of a pixel's.
OPEN, SET = range(2)  # the two rows of a tile's working words: its open bits, and those known to be set
MOST_LINES = 62  # so that one word holds a bit for each
_CUBIC = 0.0642  # the greatest |d (d² - 1)| / 6 on [-1, 1], which bounds the error of quadratic interpolation


class BoundaryLines(NamedTuple):
    """A tile's open bits. Each is set where its form is surely positive, and clear where surely negative."""

    forms: Array  # (MOST_LINES, 4)
    bits: Array  # 64 × the working word + the position in it


@helper
def _load_form(values: Array, slot: int) -> tuple[Vector, Vector, Vector, Vector]:
    stride = values.shape[1]
    centre, across = load(values, slot), load(values, slot + stride)
    return centre, across, load(values, slot + 2 * stride), load(values, slot + 3 * stride)


@helper
def _store_form(values: Array, slot: int, centre: Vector, across: Vector, up: Vector, error: Vector) -> None:
    stride = values.shape[1]
    store(values, slot, centre)
    store(values, slot + stride, across)
    store(values, slot + 2 * stride, up)
    store(values, slot + 3 * stride, error)


@helper
def _inner_point(kink: Vector, centre: Vector, reach: Vector) -> Vector:
    """The kink if it lies within reach, and otherwise the centre."""
    return where_above(reach, magnitude(kink - centre), kink, centre)


@helper
def _probe_activation(network: SteppedNetwork, step: Record, values: Array, probes: Array) -> None:
    """Write to `probes` the activation at both ends of a unit's range, then at each hinge's inner point."""
    stride = probes.shape[1]
    for slot in block_starts(step):
        centre, across, up, error = _load_form(values, slot)
        reach = magnitude(across) + magnitude(up) + error
        store(probes, slot, centre - reach)
        store(probes, slot + stride, centre + reach)
        for hinge in range(step.n_hinges):
            kink = hinge_block(network, hinge, stepped.KINK, slot)
            store(probes, slot + (2 + hinge) * stride, _inner_point(kink, centre, reach))
    stepped.activate_rows(network, step, probes, 2 + step.n_hinges)


@helper
def _activate(network: SteppedNetwork, step: Record, values: Array, probes: Array) -> None:
    """Replace the activation by its chord, and add how far it can stray from that chord to the error."""
    _probe_activation(network, step, values, probes)
    stride = probes.shape[1]
    zero, half = splat(0.0), splat(0.5)
    for slot in block_starts(step):
        centre, across, up, error = _load_form(values, slot)
        reach = magnitude(across) + magnitude(up) + error
        low, high = load(probes, slot), load(probes, slot + stride)
        middle = half * (low + high)
        slope = where_above(reach, zero, half * (high - low) / reach, zero)

        # At the inner points, the activation lies between `least` and `most` above the chord.
        least = most = offset = zero
        nearest_kink = splat(math.inf)
        for hinge in range(step.n_hinges):
            kink = hinge_block(network, hinge, stepped.KINK, slot)
            nearest_kink = smaller(magnitude(kink - centre), nearest_kink)
            offset = _inner_point(kink, centre, reach) - centre
            gap = load(probes, slot + (2 + hinge) * stride) - middle - slope * offset
            least, most = smaller(gap, least), larger(gap, most)

        # Between those points it strays by the least of three bounds: that of its second derivative, that of
        # its third if no kink is in reach, and its rise if it is monotone.
        longest_piece = reach + magnitude(offset)
        stray = unit_block(network, stepped.SECOND, slot) * longest_piece * longest_piece * splat(0.125)
        cubic = unit_block(network, stepped.THIRD, slot) * reach * reach * reach * splat(_CUBIC)
        stray = where_above(reach, nearest_kink, stray, smaller(cubic, stray))
        stray = where_above(
            unit_block(network, stepped.MONOTONE, slot), zero, smaller(high - low, stray), stray
        )

        # A centre or reach that isn't finite makes this NaN or infinite, whatever the activation made of it.
        size = magnitude(low) + magnitude(high) + magnitude(slope) * (magnitude(centre) + reach)
        error = magnitude(slope) * error + half * (most - least) + stray + splat(SLACK) * size
        _store_form(values, slot, middle + half * (most + least), slope * across, slope * up, error)


@helper
def _inverse_spread(
    network: SteppedNetwork, step: Record, values: Array
) -> tuple[float, float, float, float]:
    """Subtract a norm's mean from the step's forms, and return the form of 1 / sqrt(variance + epsilon)."""
    mean_centre = splat(stepped.norm_mean(network, step, values, ZERO + CENTRE))
    mean_across = splat(stepped.norm_mean(network, step, values, ZERO + ACROSS))
    mean_up = splat(stepped.norm_mean(network, step, values, ZERO + UP))
    mean_error = splat(stepped.norm_mean(network, step, values, ZERO + ERROR))
    squares = by_across = by_up = quadratic = mixed = splat(0.0)
    for slot in block_starts(step):
        centre, across, up, error = _load_form(values, slot)
        is_unit = unit_block(network, stepped.IS_UNIT, slot)
        centre = (centre - mean_centre) * is_unit
        across = (across - mean_across) * is_unit
        up = (up - mean_up) * is_unit
        linear = magnitude(across) + magnitude(up)
        squares = squares + centre * centre
        by_across = by_across + centre * across
        by_up = by_up + centre * up
        quadratic = quadratic + linear * linear + error * error
        mixed = mixed + (magnitude(centre) + linear) * error
        _store_form(values, slot, centre, across, up, (error + mean_error) * is_unit)

    # The variance's form. Its quadratic part lies between 0 and `quadratic`, so half joins the centre.
    variance = (simd.total(squares) + 0.5 * simd.total(quadratic)) / step.width + step.epsilon
    across, up = 2 * simd.total(by_across) / step.width, 2 * simd.total(by_up) / step.width
    error = (0.5 * simd.total(quadratic) + 2 * simd.total(mixed)) / step.width + SLACK * variance
    reach = abs(across) + abs(up) + error
    if not variance > reach:
        return 0.0, 0.0, 0.0, math.inf

    # The inverse root is convex, so it lies between its tangent and that tangent moved up.
    value = 1 / math.sqrt(variance)
    slope = -0.5 * value / variance
    above_tangent = abs(1 / math.sqrt(variance - reach) - value + slope * reach)
    return value + 0.5 * above_tangent, slope * across, slope * up, 0.5 * above_tangent - slope * error


@helper
def _normalize(network: SteppedNetwork, step: Record, values: Array) -> None:
    """Multiply each unit's form by that of the inverse spread, and apply the norm's gain and shift."""
    factor, factor_across, factor_up, factor_error = _inverse_spread(network, step, values)
    factor_reach = splat(abs(factor_across) + abs(factor_up) + factor_error)
    for slot in block_starts(step):
        centre, across, up, error = _load_form(values, slot)
        gain, shift = unit_block(network, stepped.GAIN, slot), unit_block(network, stepped.SHIFT, slot)
        reach = magnitude(across) + magnitude(up) + error
        error = error * splat(factor) + magnitude(centre) * splat(factor_error) + reach * factor_reach
        error = magnitude(gain) * error + splat(SLACK) * magnitude(shift)
        across = gain * (across * splat(factor) + centre * splat(factor_across))
        up = gain * (up * splat(factor) + centre * splat(factor_up))
        _store_form(values, slot, gain * centre * splat(factor) + shift, across, up, error)


@helper
def _settle_bits(
    network: SteppedNetwork, step: Record, values: Array, bits: Array, lines: BoundaryLines, n_lines: int
) -> int:
    """Settle the step's bits that its forms prove, and add the others to `lines`. Returns their new count."""
    for hinge in range(step.n_hinges):
        hinge_rows = stepped.HINGES + stepped.ROWS_PER_HINGE * hinge
        for block in range(step.n_slots // LANES):
            word, shift = stepped.word_of(step, hinge, block), byte_shift(block)
            was_open = (bits[OPEN, word] >> shift) & 0xFF
            if not was_open:
                continue
            slot = step.first_slot + block * LANES
            centre, across, up, error = _load_form(values, slot)
            reach = magnitude(across) + magnitude(up) + error
            side = hinge_block(network, hinge, stepped.SIDE, slot)
            beyond = side * (centre - hinge_block(network, hinge, stepped.LIMIT, slot))
            is_finite = above(splat(math.inf), magnitude(centre) + reach)
            is_set = was_open & is_finite & above(beyond, reach)
            still_open = was_open & ~is_set & (above(beyond + reach, splat(0.0)) | ~is_finite)
            bits[OPEN, word] ^= (was_open ^ still_open) << shift
            bits[SET, word] |= is_set << shift
            while still_open:
                lane = simd.lowest_bit(still_open)
                still_open &= still_open - 1
                if n_lines < MOST_LINES:
                    unit = slot + lane
                    sign = network.units[hinge_rows + stepped.SIDE, unit]
                    limit = network.units[hinge_rows + stepped.LIMIT, unit]
                    lines.bits[n_lines] = 64 * word + shift + lane
                    lines.forms[n_lines, CENTRE] = sign * (values[CENTRE, unit] - limit)
                    lines.forms[n_lines, ACROSS] = sign * values[ACROSS, unit]
                    lines.forms[n_lines, UP] = sign * values[UP, unit]
                    lines.forms[n_lines, ERROR] = values[ERROR, unit] if (is_finite >> lane) & 1 else math.inf
                n_lines += 1
    return n_lines


@helper
def bound_network(
    network: SteppedNetwork, rows: FourRows, probes: Array, bits: Array, lines: BoundaryLines
) -> int:
    """Carry the forms through the network, settling `bits` on the way. Returns how many stay open."""
    last = stepped.last_open_step(network, bits[OPEN])
    n_lines = ZERO
    for index in range(last + 1):
        step = network.steps[index]
        stepped.sum_step(network, rows, step, index == last, bits[OPEN], True)
        if step.norm != stepped.NO_NORM:
            _normalize(network, step, rows.values)
        n_lines = _settle_bits(network, step, rows.values, bits, lines, n_lines)
        if step.n_hinges and index < last:
            _activate(network, step, rows.values, probes)
    return n_lines
